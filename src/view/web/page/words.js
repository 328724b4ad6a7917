/* Numbers as text, and back. */
import { NS_PER_TICK } from "./profile.js";

const NANOSECONDS = new Map([["ns", 1], ["us", 1e3], ["µs", 1e3], ["ms", 1e6], ["s", 1e9], ["m", 60e9], ["h", 3600e9]]);

/** @param {number} count @param {string} noun @returns {string} */
export function countText(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Data} data @param {number} weight @returns {string} */
export function amountText(data, weight) {
  if (data.unit === "nanoseconds")
    return durationText(weight);
  return weight < 1e7
    ? weight.toLocaleString("en", { maximumFractionDigits: weight < 100 ? 1 : 0 })
    : weight.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

/** @param {number} weight Nanoseconds. @returns {string} */
export function durationText(weight) {
  if (weight && weight < 1e3)
    return `${weight.toFixed(0)} ns`;
  if (weight >= 0.9995e9)
    return `${(weight / 1e9).toFixed(weight >= 100e9 ? 0 : 2)} s`;
  if (weight && weight < 1e5)
    return `${(weight / 1e3).toFixed(0)} µs`;
  return `${(weight / 1e6).toFixed(weight >= 10e6 || !weight ? 0 : 1)} ms`;
}

/** @param {number} part @param {number} whole @returns {string} */
export function shareText(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  if (percent && percent < 0.005)
    return "<0.01%";
  return `${percent.toFixed(percent && percent < 1 ? 2 : 1)}%`;
}

/** @param {Data} data @param {Change} change @returns {string} */
export function differenceText(data, { old, now }) {
  return `${now < old ? "−" : "+"}${amountText(data, Math.abs(now - old))}`;
}

/** @param {Change} change @returns {string} */
export function ratioText({ old, now }) {
  if (!old !== !now)
    return now ? "new" : "gone";
  return `${now < old ? "−" : "+"}${shareText(Math.abs(now - old), old)}`;
}

/** @param {Data} data @param {Change} change @returns {string} */
export function verdictText(data, { direction }) {
  return (direction ? "" : "within ") + data.verdicts[direction + 1];
}

/** @param {Change} change @returns {string} */
export function changeClass({ direction }) {
  return ["better", "noise", "worse"][direction + 1];
}

/** @param {number} time Nanoseconds. @returns {string} Exactly, in seconds. */
export function timeText(time) {
  return `${(time / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
}

/** @param {Interval} interval @returns {string} As --time takes it. */
export function intervalText(interval) {
  return interval.map(timeText).join("-");
}

/**
 * A number without a unit has the other's, or is seconds.
 * @param {string} text Such as "2s-3.5s". @returns {Interval | null}
 */
export function parseInterval(text) {
  const match = /^(\d*\.?\d+)([a-zµ]*)[-–](\d*\.?\d+)([a-zµ]*)$/.exec(text.replace(/\s/g, ""));
  if (!match)
    return null;
  const from = Math.round(Number(match[1]) * Number(NANOSECONDS.get(match[2] || match[4] || "s")));
  const to = Math.round(Number(match[3]) * Number(NANOSECONDS.get(match[4] || match[2] || "s")));
  return from < to && to < Infinity ? inTicks([from, to]) : null;
}

/** @param {Interval} interval @returns {Interval} The shortest one of whole ticks that holds it. */
export function inTicks([from, to]) {
  return [Math.floor(from / NS_PER_TICK) * NS_PER_TICK, Math.ceil(to / NS_PER_TICK) * NS_PER_TICK];
}

/** @param {string} text @returns {number} */
export function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++)
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}
