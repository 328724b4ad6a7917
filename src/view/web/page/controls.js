/* Turns the toolbar, the keys and the pointer on the graph into what the page should do. */
import { connectDivider } from "./dividers.js";
import { byId } from "./dom.js";
import { NEW, OLD, STATES } from "./profile.js";
import { hideTooltip } from "./tooltip.js";
import { MODES, isAroundFunction, pathTo } from "./tree.js";

/** @typedef {import("./page.js").Page} Page */

/** @type {[string, Partial<View>][]} Each is the id of a button that stays pressed, and what it sets. */
const SWITCHES = [
  ...MODES.map(mode => /** @type {[string, Partial<View>]} */ ([mode, { mode }])),
  ...["", ...STATES].map(state => /** @type {[string, Partial<View>]} */ ([state || "any-state", { state }])),
  ["by-old", { side: OLD }],
  ["by-new", { side: NEW }],
];

/** @type {Record<string, string>} The button that each key presses. */
const SHORTCUTS = { r: "fold", f: "focus", x: "ignore", h: "hide", z: "zoom-in", Z: "zoom-out", t: "theme", "?": "help" };

/** @param {View} view @param {boolean} isZoomed */
export function showControls(view, isZoomed) {
  for (const [id, setting] of SWITCHES) {
    const isSet = Object.entries(setting).every(([name, value]) => view[/** @type {keyof View} */ (name)] === value);
    byId(id).setAttribute("aria-pressed", String(isSet));
  }
  for (const mode of MODES.filter(isAroundFunction))
    byId(mode).toggleAttribute("disabled", view.chosen < 0);
  byId("fold").setAttribute("aria-pressed", String(view.fold));
  byId("reset").toggleAttribute("disabled", !isZoomed);
}

/** @param {Page} page */
function connectToolbar(page) {
  byId("widths").hidden = !page.profile.compared;
  byId("states").hidden = !page.profile.hasWaits;
  for (const [id, setting] of SWITCHES)
    byId(id).addEventListener("click", () => page.navigate(setting));
  byId("fold").addEventListener("click", () => page.navigate({ fold: !page.view.fold }));
  byId("reset").addEventListener("click", () => page.navigate({ zoom: [] }));
  byId("help").addEventListener("click", () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal());
  page.field.addEventListener("input", () =>
    page.navigate({ search: page.field.value }, page.view.search ? "amend" : "step"));
}

/** @param {Page} page */
function connectTheme(page) {
  const root = document.documentElement, darkness = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const darken = dark => {
    root.classList.toggle("dark", dark);
    page.repaint();
  };
  root.classList.toggle("dark", darkness.matches);
  darkness.addEventListener("change", () => darken(darkness.matches));
  byId("theme").addEventListener("click", () => darken(!root.classList.contains("dark")));
}

/** @param {Page} page */
function connectGraph(page) {
  const graph = page.graph;
  /** @param {Box | null} box @param {MouseEvent} event */
  const hover = (box, event) => {
    page.describe(box, event.clientX, event.clientY);
    graph.frame.style.cursor = box ? "pointer" : "";
    if (box !== graph.hovered) {
      graph.hovered = box;
      graph.paint();
    }
  };
  graph.frame.addEventListener("mousemove", event => hover(graph.boxAt(event), event));
  graph.frame.addEventListener("mouseleave", event => hover(null, event));
  graph.frame.addEventListener("blur", hideTooltip);
  graph.frame.addEventListener("click", event => {
    /* By the second click of a pair, the first has put another box under the pointer. */
    const box = event.detail > 1 ? null : graph.boxAt(event);
    if (box) {
      graph.selected = null;
      page.zoomTo(box);
    }
  });
}

/** @param {Page} page Undoes the most passing of the reader's choices. */
function escape(page) {
  const { search, chosen, range, window } = page.view;
  if (search)
    page.navigate({ search: "" });
  else if (page.graph.zoom.parent)
    page.navigate({ zoom: [] });
  else if (chosen >= 0)
    page.navigate({ chosen: -1 });
  else if (range || window)
    page.navigate({ range: null, window: null });
}

/** @param {Page} page To the nearest caller that is wider. */
function zoomOut(page) {
  const from = page.graph.zoom;
  let box = from;
  while (box.parent && box.weight === from.weight)
    box = box.parent;
  page.navigate({ zoom: pathTo(box) });
}

/** @param {HTMLElement} row @param {string} key */
function stepThroughRows(row, key) {
  const next = key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling;
  for (const each of next ? next.querySelectorAll("button") : [])
    each.focus();
}

/** @param {Page} page @param {KeyboardEvent} event @returns {(() => void) | undefined} */
function actionFor(page, { key, target, shiftKey }) {
  const { graph, view } = page, isVertical = key === "ArrowUp" || key === "ArrowDown";
  if (target === page.field && key === "Enter")
    return () => page.goToMatch(shiftKey ? -1 : 1);
  if (target === page.field && isVertical)
    return () => page.goTo(graph.selected || graph.zoom);
  if (target === page.field)
    return key === "Escape" ? () => view.search ? escape(page) : graph.frame.focus() : undefined;
  if (target instanceof HTMLInputElement && target.type !== "checkbox")
    return undefined;
  const row = target instanceof HTMLElement && target.closest("tbody > tr");
  if (row instanceof HTMLElement && isVertical)
    return () => stepThroughRows(row, key);
  if (key.startsWith("Arrow"))
    return () => page.goTo(graph.neighbour(key));
  if (key === "Enter" && (target === graph.frame || target === document.body))
    return () => graph.selected && page.zoomTo(graph.selected);
  const pressed = document.getElementById(SHORTCUTS[key] || "");
  if (pressed)
    return () => pressed.click();
  return new Map([
    ["Escape", () => escape(page)],
    ["Backspace", () => zoomOut(page)],
    ["/", () => { page.field.focus(); page.field.select(); }],
    ["n", () => page.goToMatch(1)],
    ["N", () => page.goToMatch(-1)],
    ["i", () => page.navigate({ mode: view.mode === "inverted" ? "flame" : "inverted" })],
    ["c", () => page.navigate({ mode: { callers: "callees", callees: "flame" }[view.mode] || "callers" })],
    ["w", () => page.navigate({ side: page.profile.compared && view.side === NEW ? OLD : NEW })],
  ]).get(key);
}

/** @param {Page} page */
export function connectControls(page) {
  connectToolbar(page);
  connectTheme(page);
  connectGraph(page);
  connectDivider("timeline-divider", "timeline", "height", 1);
  connectDivider("side-divider", "side", "width", -1);
  connectDivider("details-divider", "details-card", "height", -1);
  document.addEventListener("keydown", event => {
    const isOurs = !event.ctrlKey && !event.metaKey && !event.altKey && !byId("keys").hasAttribute("open");
    const action = isOurs && actionFor(page, event);
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
