/* Lets the reader share out the window among the timeline, the graph, the table and the chosen function. */
import { byId } from "./dom.js";

/**
 * @param {string} id @param {string} panelId @param {"width" | "height"} size
 * @param {number} sign 1 if the panel comes before the divider, or else -1.
 */
export function connectDivider(id, panelId, size, sign) {
  const divider = byId(id), panel = byId(panelId), axis = size === "width" ? "clientX" : "clientY";
  let offset = 0;
  divider.addEventListener("pointerdown", event => {
    event.preventDefault();
    offset = panel.getBoundingClientRect()[size] - sign * event[axis];
    divider.setPointerCapture(event.pointerId);
  });
  divider.addEventListener("pointermove", event => {
    if (divider.hasPointerCapture(event.pointerId))
      panel.style.setProperty(`--dragged-${size}`, `${Math.max(offset + sign * event[axis], 0)}px`);
  });
}
