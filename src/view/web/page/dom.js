/* Text as elements. Names reach the page only as text nodes. */

/** @param {string} id @returns {HTMLElement} */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {...(Node | string)} children @returns {HTMLElement} */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className)
    made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour The name of a variable in page.css. @returns {HTMLElement} */
export function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/** @param {string} text @param {string} title @param {() => void} action @returns {HTMLElement} */
export function button(text, title, action) {
  const made = element("button", "", text);
  made.title = title;
  made.addEventListener("click", action);
  return made;
}

/** @param {Fact[]} facts @returns {HTMLElement} */
export function factList(facts) {
  return element("dl", "", ...facts.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
}

/** @param {string} id A list. @param {string[][]} entries Each is a colour and what it means. */
export function fillLegend(id, entries) {
  byId(id).replaceChildren(...entries.map(([colour, text]) => element("li", "", swatch(colour), text)));
}

/** @returns {(name: string) => string} The value of each colour in page.css, under the present theme. */
export function palette() {
  const style = getComputedStyle(document.body), known = new Map();
  return name => known.get(name) || known.set(name, style.getPropertyValue(`--${name}`)).get(name);
}

/**
 * Empties a canvas, and gives it a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height @returns {CanvasRenderingContext2D}
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
