/* Draws a tree: boxes on a canvas, and their names as text above it. Only the rows in view cost anything. */
"use strict";

const ROW_HEIGHT = 20;
const MIN_ROWS = 6;
const MAX_SHARE_OF_WINDOW = 0.6;
const NARROWEST_LABEL = 30;
const CHARACTER_WIDTH = 6.4;
const ROWS_BEFORE_ZOOM = 2;
const NEARLY_ALL = 0.95;

/** @typedef {{box: number, left: number, right: number}} Placed */

/** @param {string} text @returns {number} From 0 to 1, and always the same for one text. */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++)
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 8) % 64 / 63;
}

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

class Graph {
  /** @param {Profile} profile */
  constructor(profile) {
    this.frame = byId("graph");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    this.profile = profile;
    this.tree = profile.tree(false);
    this.side = NEW;
    this.zoom = 0;
    this.selected = -1;
    this.hovered = -1;
    /** @type {Set<number> | null} */
    this.matches = null;
    /** @type {Placed[][]} By depth. */
    this.rows = [];
    this.width = 0;
    this.height = 0;
    this.extent = 0;
    this.frame.addEventListener("scroll", () => this.paint());
    addEventListener("resize", () => this.layOut());
    /* The page's own scroll bar comes and goes with the table's rows. */
    new ResizeObserver(() => requestAnimationFrame(() => this.frame.clientWidth !== this.width && this.layOut()))
      .observe(this.frame);
  }

  /**
   * Places the boxes that are under a zoom. Of those thinner than a pixel, one stands for each pixel.
   * @param {number} zoom @returns {Placed[][]}
   */
  place(zoom) {
    const { depths, ends, parents } = this.tree, weights = this.tree.total.weight[this.side];
    /** @type {Placed[][]} */
    const rows = [];
    for (let box = zoom, depth = depths[zoom]; depth >= 0; box = parents[box], depth--)
      rows[depth] = [{ box, left: 0, right: this.width }];
    const scale = this.width / weights[zoom];
    /** @type {number[]} By depth: the weight to the left of the next box. */
    const next = [];
    next[depths[zoom] + 1] = 0;
    for (let box = zoom + 1; box < ends[zoom];) {
      const depth = depths[box], start = next[depth];
      next[depth] = start + weights[box];
      const left = Math.round(start * scale), right = Math.round(next[depth] * scale);
      if (right > left) {
        (rows[depth] || (rows[depth] = [])).push({ box, left, right });
        next[depth + 1] = start;
      }
      box = right > left ? box + 1 : ends[box];
    }
    return rows;
  }

  /** Call this when anything but the colours has changed. The frame keeps its height from zoom to zoom. */
  layOut() {
    if (!this.tree.total.weight[this.side][this.zoom])
      this.zoom = 0;
    this.width = this.frame.clientWidth;
    const most = Math.max(Math.floor(innerHeight * MAX_SHARE_OF_WINDOW / ROW_HEIGHT), MIN_ROWS);
    this.height = Math.min(Math.max(this.place(0).length, MIN_ROWS), most) * ROW_HEIGHT;
    this.extent = Math.max(this.place(this.zoom).length * ROW_HEIGHT, this.height);
    this.frame.style.height = byId("window").style.height = `${this.height}px`;
    byId("extent").style.height = `${this.extent}px`;
    /* A scroll bar may have come or gone. */
    this.width = this.frame.clientWidth;
    this.rows = this.place(this.zoom);
    const hidden = Math.max(this.tree.depths[this.zoom] - ROWS_BEFORE_ZOOM, 0) * ROW_HEIGHT;
    this.frame.scrollTop = this.tree.inverted ? hidden : this.extent - this.height - hidden;
    this.hovered = -1;
    if (!this.placed(this.selected))
      this.selected = -1;
    this.paint();
  }

  /** @param {number} depth @returns {number} How far the row is from the top of what is in view. */
  top(depth) {
    const top = this.tree.inverted ? depth * ROW_HEIGHT : this.extent - (depth + 1) * ROW_HEIGHT;
    return top - Math.round(this.frame.scrollTop);
  }

  /** @param {number} box @returns {Placed | undefined} */
  placed(box) {
    return (this.rows[this.tree.depths[box]] || []).find(each => each.box === box);
  }

  /** @param {MouseEvent} event @returns {number} The box under the pointer, or -1. */
  boxAt(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = event.clientX - bounds.left, y = event.clientY - bounds.top + this.frame.scrollTop;
    const row = this.rows[Math.floor((this.tree.inverted ? y : this.extent - y) / ROW_HEIGHT)] || [];
    const found = row.find(each => each.left <= x && x < each.right);
    return found ? found.box : -1;
  }

  /** @param {number} box @returns {{colour: string, strength: number}} */
  shade(box) {
    const { total, functions } = this.tree, func = this.profile.function(functions[box]);
    if (this.matches && this.matches.has(functions[box]))
      return { colour: "match", strength: 1 };
    if (this.profile.compared) {
      const { deviations } = this.profile.data;
      const { old, now, direction } = total.change(box, box ? deviations.part : deviations.whole);
      if (!direction)
        return { colour: "other", strength: 0.8 };
      const strength = 0.4 + 0.6 * Math.min(1.5 * Math.abs(now - old) / Math.max(now, old), 1);
      return { colour: direction > 0 ? "grew" : "shrank", strength };
    }
    const waits = func.kind !== "other" && total.waiting[NEW][box] >= NEARLY_ALL * total.weight[NEW][box];
    return { colour: waits ? "waiting" : func.kind, strength: 0.76 + 0.24 * scatter(func.short) };
  }

  /** @param {number} box @returns {boolean} */
  isFaint(box) {
    if (this.matches)
      return !this.matches.has(this.tree.functions[box]);
    return this.tree.depths[box] < this.tree.depths[this.zoom] || this.tree.functions[box] === PRUNED_FUNCTION;
  }

  /** @param {Placed} placed @param {number} top @returns {HTMLElement} */
  label({ box, left, right }, top) {
    const name = this.profile.function(this.tree.functions[box]).short;
    const made = element("div", this.isFaint(box) ? "faint" : "", fitName(name, (right - left - 8) / CHARACTER_WIDTH));
    made.style.cssText = `left:${left}px;top:${top}px;width:${right - left - 1}px`;
    return made;
  }

  paint() {
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(this.frame);
    const colours = new Map([...KINDS, "match", "grew", "shrank", "text"].map(name =>
      [name, style.getPropertyValue(`--${name}`)]));
    const labels = document.createDocumentFragment(), origin = this.top(0);
    const step = this.tree.inverted ? ROW_HEIGHT : -ROW_HEIGHT;
    this.rows.forEach((row, depth) => {
      const top = origin + depth * step;
      if (top <= -ROW_HEIGHT || top >= this.height)
        return;
      for (const placed of row) {
        const { colour, strength } = this.shade(placed.box), width = placed.right - placed.left;
        context.fillStyle = String(colours.get(colour));
        context.globalAlpha = strength * (this.isFaint(placed.box) ? 0.4 : 1);
        context.fillRect(placed.left, top, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
        if (width >= NARROWEST_LABEL)
          labels.append(this.label(placed, top));
        if (placed.box === this.selected || placed.box === this.hovered) {
          context.globalAlpha = 1;
          context.strokeStyle = String(colours.get("text"));
          context.lineWidth = placed.box === this.selected ? 2 : 1;
          const inset = context.lineWidth / 2;
          context.strokeRect(placed.left + inset, top + inset, width - 1 - 2 * inset, ROW_HEIGHT - 1 - 2 * inset);
        }
      }
    });
    byId("labels").replaceChildren(labels);
  }

  /** @param {number} box One that is placed. It is scrolled into view. */
  select(box) {
    this.selected = box;
    const top = this.top(this.tree.depths[box]);
    this.frame.scrollTop += Math.min(top, 0) + Math.max(top + ROW_HEIGHT - this.height, 0);
    this.paint();
  }

  /** @param {string} key An arrow. @returns {number} The box that it leads to from the selected one. */
  neighbour(key) {
    const from = this.placed(this.selected);
    if (!from)
      return this.zoom;
    const depth = this.tree.depths[from.box], row = this.rows[depth];
    if (key === "ArrowLeft" || key === "ArrowRight")
      return (row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)] || from).box;
    if (key === (this.tree.inverted ? "ArrowUp" : "ArrowDown"))
      return this.tree.parents[from.box];
    const children = (this.rows[depth + 1] || []).filter(each => this.tree.parents[each.box] === from.box);
    children.sort((a, b) => (b.right - b.left) - (a.right - a.left));
    return (children[0] || from).box;
  }
}
