/* Draws a tree: boxes on a canvas, and their names as text above it. Only the rows in view cost anything. */
import { changeOf } from "./change.js";
import { byId, element, freshContext, palette } from "./dom.js";
import { ROOT_FUNCTION } from "./profile.js";
import { hashOf } from "./words.js";

export const ROW_HEIGHT = 20;
export const NARROWEST_LABEL = 30;
const CHARACTER_WIDTH = 6.4;
const ROWS_BEFORE_ZOOM = 2;
const NEARLY_ALL = 0.95;

/** @typedef {{box: Box, left: number, right: number}} Placed */

/**
 * Drops namespaces from the front of a name until it fits, since its end says most.
 * @param {string} name @param {number} room @returns {string}
 */
function fitName(name, room) {
  let start = 0;
  for (let next; name.length - start > room && (next = name.indexOf("::", start)) >= 0;)
    start = next + 2;
  return name.slice(start);
}

/**
 * Places the boxes that are under a zoom. Of those thinner than a pixel, one stands for each pixel.
 * @param {Tree} tree @param {Box} zoom @param {number} width @returns {Placed[][]} By depth.
 */
function placeBoxes(tree, zoom, width) {
  /** @type {Placed[][]} */
  const rows = [];
  for (let box = /** @type {Box | null} */ (zoom); box; box = box.parent)
    rows[box.depth] = [{ box, left: 0, right: width }];
  const scale = width / zoom.weight;
  for (let parents = [{ box: zoom, start: 0 }]; parents.length;) {
    const row = [];
    for (const parent of parents) {
      let start = parent.start;
      for (const box of tree.childrenOf(parent.box)) {
        const left = Math.round(start * scale), right = Math.round((start + box.weight) * scale);
        if (right > left)
          row.push({ box, left, right, start });
        start += box.weight;
      }
    }
    if (row.length)
      rows.push(row);
    parents = row;
  }
  return rows;
}

export class Graph {
  /** @param {Tree} tree */
  constructor(tree) {
    this.frame = byId("graph");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    this.tree = tree;
    this.zoom = tree.root;
    /** @type {Box | null} */
    this.selected = null;
    /** @type {Box | null} */
    this.hovered = null;
    /** @type {Uint8Array | null} By function. */
    this.matches = null;
    this.chosen = -1;
    /** @type {Placed[][]} */
    this.rows = [];
    this.width = 0;
    this.height = 0;
    this.extent = 0;
    this.frame.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => {
      if (this.frame.clientWidth !== this.width || this.frame.clientHeight !== this.height)
        requestAnimationFrame(() => this.layOut());
    }).observe(this.frame);
  }

  /** @param {Tree} tree @param {Box} zoom @param {Uint8Array | null} matches @param {number} chosen */
  show(tree, zoom, matches, chosen) {
    const isPlaced = zoom === this.zoom && this.rows.length;
    Object.assign(this, { tree, zoom, matches, chosen });
    if (isPlaced)
      this.paint();
    else
      this.layOut();
  }

  layOut() {
    this.width = this.frame.clientWidth;
    this.height = this.frame.clientHeight;
    this.rows = placeBoxes(this.tree, this.zoom, this.width);
    this.extent = Math.max(this.rows.length * ROW_HEIGHT, this.height);
    byId("window").style.height = `${this.height}px`;
    byId("extent").style.height = `${this.extent}px`;
    const hidden = Math.max(this.zoom.depth - ROWS_BEFORE_ZOOM, 0) * ROW_HEIGHT;
    this.frame.scrollTop = this.tree.step < 0 ? hidden : this.extent - this.height - hidden;
    this.hovered = null;
    this.select(this.placed(this.selected) ? this.selected : null);
  }

  /** @param {number} depth @returns {number} How far the row is from the top of what is in view. */
  top(depth) {
    const top = this.tree.step < 0 ? depth * ROW_HEIGHT : this.extent - (depth + 1) * ROW_HEIGHT;
    return top - Math.round(this.frame.scrollTop);
  }

  /** @param {Box | null} box @returns {Placed | undefined} */
  placed(box) {
    return box ? (this.rows[box.depth] || []).find(each => each.box === box) : undefined;
  }

  /** @param {MouseEvent} event @returns {Box | null} */
  boxAt(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = event.clientX - bounds.left, y = event.clientY - bounds.top + this.frame.scrollTop;
    const row = this.rows[Math.floor((this.tree.step < 0 ? y : this.extent - y) / ROW_HEIGHT)] || [];
    const found = row.find(each => each.left <= x && x < each.right);
    return found ? found.box : null;
  }

  /** @param {Box} box @returns {{colour: string, strength: number}} */
  shade(box) {
    const { scope } = this.tree, func = scope.profile.function(box.func);
    if (this.matches && this.matches[box.func])
      return { colour: "match", strength: 1 };
    if (scope.profile.compared) {
      const { old, now, direction } = changeOf(scope, this.tree.totalOf(box), box.func === ROOT_FUNCTION);
      if (!direction)
        return { colour: "other", strength: 0.8 };
      const strength = 0.4 + 0.6 * Math.min(1.5 * Math.abs(now - old) / Math.max(now, old), 1);
      return { colour: direction > 0 ? "grew" : "shrank", strength };
    }
    const mayWait = scope.profile.hasWaits && func.kind !== "other";
    const waits = mayWait && this.tree.totalOf(box).weight[1] >= NEARLY_ALL * box.weight;
    return { colour: waits ? "waiting" : func.kind, strength: 0.76 + 0.24 * ((hashOf(func.short) >>> 8) % 64 / 63) };
  }

  /** @param {Box} box @returns {boolean} */
  isFaint(box) {
    return this.matches ? !this.matches[box.func] : box.depth < this.zoom.depth;
  }

  /** @param {Placed} placed @param {number} top @returns {HTMLElement} */
  label({ box, left, right }, top) {
    const name = this.tree.scope.profile.function(box.func).short;
    const made = element("div", this.isFaint(box) ? "faint" : "", fitName(name, (right - left - 8) / CHARACTER_WIDTH));
    made.style.cssText = `left:${left}px;top:${top}px;width:${right - left - 1}px`;
    return made;
  }

  /** @param {Box} box @returns {number} The width of its outline. */
  outline(box) {
    if (box === this.selected)
      return 2;
    return Number(box === this.hovered || (box.func === this.chosen && box.func !== ROOT_FUNCTION));
  }

  paint() {
    const context = freshContext(this.canvas, this.width, this.height), colours = palette();
    const labels = document.createDocumentFragment(), origin = this.top(0);
    context.strokeStyle = colours("text");
    this.rows.forEach((row, depth) => {
      const top = origin - this.tree.step * depth * ROW_HEIGHT;
      if (top <= -ROW_HEIGHT || top >= this.height)
        return;
      for (const placed of row) {
        const { colour, strength } = this.shade(placed.box), width = placed.right - placed.left;
        const drawn = width > 2 ? width - 1 : width, outline = this.outline(placed.box);
        context.fillStyle = colours(colour);
        context.globalAlpha = strength * (this.isFaint(placed.box) ? 0.4 : 1);
        context.fillRect(placed.left, top, drawn, ROW_HEIGHT - 1);
        if (width >= NARROWEST_LABEL)
          labels.append(this.label(placed, top));
        if (outline) {
          context.globalAlpha = 1;
          context.lineWidth = outline;
          context.strokeRect(placed.left + outline / 2, top + outline / 2, drawn - outline, ROW_HEIGHT - 1 - outline);
        }
      }
    });
    byId("labels").replaceChildren(labels);
  }

  /** @param {Box | null} box One that is placed. It is scrolled into view. */
  select(box) {
    this.selected = box;
    if (box) {
      const top = this.top(box.depth), margin = Math.min(ROWS_BEFORE_ZOOM * ROW_HEIGHT, (this.height - ROW_HEIGHT) / 2);
      this.frame.scrollTop += Math.min(top - margin, 0) + Math.max(top + ROW_HEIGHT + margin - this.height, 0);
    }
    this.paint();
  }

  /** @param {string} key An arrow. @returns {Box} The box that it leads to from the selected one. */
  neighbour(key) {
    const from = this.placed(this.selected);
    if (!from)
      return this.zoom;
    const row = this.rows[from.box.depth];
    if (key === "ArrowLeft" || key === "ArrowRight")
      return (row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)] || from).box;
    if (key === (this.tree.step < 0 ? "ArrowUp" : "ArrowDown"))
      return from.box.parent || from.box;
    const children = (this.rows[from.box.depth + 1] || []).filter(each => each.box.parent === from.box);
    children.sort((a, b) => b.box.weight - a.box.weight);
    return (children[0] || from).box;
  }
}
