/* Numbers as text, and text as elements. Names reach the page only as text nodes. */
"use strict";

/** @param {string} id @returns {HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {...(Node | string)} children @returns {HTMLElement} */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className)
    made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour The name of a variable in page.css. @returns {HTMLElement} */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/** @param {number} count @param {string} noun @returns {string} */
function countText(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Data} data @param {number} weight @returns {string} */
function amountText(data, weight) {
  if (data.unit !== "nanoseconds") {
    return weight < 1e7
      ? weight.toLocaleString("en", { maximumFractionDigits: weight < 100 ? 1 : 0 })
      : weight.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
  }
  if (weight >= 0.9995e9)
    return `${(weight / 1e9).toFixed(weight >= 100e9 ? 0 : 2)} s`;
  if (weight && weight < 1e5)
    return `${(weight / 1e3).toFixed(0)} µs`;
  return `${(weight / 1e6).toFixed(weight >= 10e6 || !weight ? 0 : 1)} ms`;
}

/** @param {number} part @param {number} whole @returns {string} */
function shareText(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  if (percent && percent < 0.005)
    return "<0.01%";
  return `${percent.toFixed(percent && percent < 1 ? 2 : 1)}%`;
}

/** @param {Data} data @param {Change} change @returns {string} */
function differenceText(data, { old, now }) {
  return `${now < old ? "−" : "+"}${amountText(data, Math.abs(now - old))}`;
}

/** @param {Change} change @returns {string} */
function ratioText({ old, now }) {
  if (!old !== !now)
    return now ? "new" : "gone";
  return `${now < old ? "−" : "+"}${shareText(Math.abs(now - old), old)}`;
}

/** @param {Data} data @param {Change} change @returns {string} */
function verdictText(data, { direction }) {
  return (direction ? "" : "within ") + data.verdicts[direction + 1];
}

/** @param {Change} change @returns {string} */
function changeClass({ direction }) {
  return ["better", "noise", "worse"][direction + 1];
}
