/* The one tooltip, which always fits the window. */
import { byId, element, factList } from "./dom.js";

const TOOLTIP_GAP = 14, TOOLTIP_MARGIN = 8;
const LONGEST_HEADING = 400;

/** @param {string} text @returns {string} Its two ends, if it is too long to read. */
export function elided(text) {
  const half = LONGEST_HEADING / 2;
  return text.length > LONGEST_HEADING ? `${text.slice(0, half)} … ${text.slice(-half)}` : text;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {number} x @param {number} y @param {string} heading @param {(Node | string)[]} place @param {Fact[]} facts */
export function showTooltip(x, y, heading, place, facts) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  tooltip.replaceChildren(element("div", "name", elided(heading)), element("div", "place", ...place), factList(facts));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(x + TOOLTIP_GAP, document.documentElement.clientWidth - width - TOOLTIP_MARGIN);
  const top = y + TOOLTIP_GAP + height < innerHeight ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - height;
  tooltip.style.left = `${Math.max(left, TOOLTIP_MARGIN)}px`;
  tooltip.style.top = `${Math.max(top, TOOLTIP_MARGIN)}px`;
}
