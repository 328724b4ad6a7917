/* The axis of time, and what the pointer does along it: choosing a range, zooming, and asking what is there. */
import { byId, element, fillLegend } from "./dom.js";
import { NS_PER_TICK, STATES } from "./profile.js";
import { elided, hideTooltip, showTooltip } from "./tooltip.js";
import { TrackList } from "./track_list.js";
import { amountText, durationText, inTicks, intervalText, parseInterval, shareText, timeText } from "./words.js";

const PIXELS_FOR_TICK = 90;
const SHORTEST_DRAG = 4;
const NARROWEST_WINDOW_NS = 10 * NS_PER_TICK;
const WHEEL_PIXELS_TO_DOUBLE = 200, WHEEL_REST_MS = 200;

/** @param {number} length @returns {number} The greatest power of ten that is no longer, and at least a tick. */
function roundLength(length) {
  return Math.max(10 ** Math.floor(Math.log10(length)), NS_PER_TICK);
}

export class Timeline {
  /** @param {Profile} profile @param {Navigate} navigate */
  constructor(profile, navigate) {
    this.profile = profile;
    this.navigate = navigate;
    this.axis = byId("axis");
    this.field = /** @type {HTMLInputElement} */ (byId("range"));
    /** @type {Interval} */
    this.extent = inTicks(profile.data.extent || [0, 1]);
    this.window = this.extent;
    /** @type {Interval | null} */
    this.range = null;
    /** @type {{x: number, anchor: number, hasMoved: boolean, span: Span | null, threads: number[]} | null} */
    this.drag = null;
    this.wheelTimer = 0;
    byId("timeline").hidden = byId("timeline-divider").hidden = !profile.data.extent && profile.threads.length < 2;
    byId("timeline").classList.toggle("untimed", !profile.data.extent);
    this.list = new TrackList(profile, navigate);
    if (profile.data.extent)
      this.connect();
  }

  connect() {
    const frame = this.list.frame;
    frame.addEventListener("pointerdown", event => this.press(event));
    frame.addEventListener("pointermove", event => this.drag ? this.dragTo(event) : this.hover(event));
    frame.addEventListener("pointerup", event => this.release(event));
    frame.addEventListener("pointercancel", () => {
      this.drag = null;
      this.navigate({ range: this.range });
    });
    frame.addEventListener("pointerleave", hideTooltip);
    frame.addEventListener("wheel", event => this.turnWheel(event), { passive: false });
    this.field.addEventListener("input", () => this.field.setCustomValidity(""));
    this.field.addEventListener("change", () => {
      const range = parseInterval(this.field.value);
      this.field.setCustomValidity(range || !this.field.value.trim() ? "" : "Give a range such as 2s-3.5s.");
      if (this.field.reportValidity())
        this.navigate({ range });
    });
    byId("zoom-in").addEventListener("click", () => this.navigate({ window: this.range }));
    byId("zoom-out").addEventListener("click", () => this.navigate({ window: null }));
    new ResizeObserver(() => requestAnimationFrame(() => {
      this.drawAxis();
      this.list.paint();
    })).observe(frame);
  }

  /** @param {View} view @param {Uint8Array | null} marked By recorded stack. @param {string} markedName */
  show(view, marked, markedName) {
    const { data, hasWaits } = this.profile;
    this.window = view.window || this.extent;
    this.range = view.range;
    this.list.show(view, data.extent && this.window, marked);
    if (!this.drag)
      this.list.rankForRange();
    this.field.value = view.range ? intervalText(view.range) : "";
    this.field.setCustomValidity("");
    byId("zoom-in").toggleAttribute("disabled", !view.range || String(view.range) === String(view.window));
    byId("zoom-out").toggleAttribute("disabled", !view.window);
    const activity = data.unit === "events" ? data.event : "running";
    const layers = hasWaits ? STATES.map(state => [state, state]) : [["running", activity]];
    fillLegend("timeline-legend", [...layers, ["unusual", "unusual function"], ...marked ? [["marked", markedName]] : []]);
    this.drawAxis();
    this.drawSelection(view.range);
  }

  /** @param {number} time @returns {number} How far along the axis it is, from 0 to 1 if it is in view. */
  placeOf(time) {
    return (time - this.window[0]) / (this.window[1] - this.window[0]);
  }

  /** @param {number} x In the window. @returns {number} The time there, with no more digits than a pixel deserves. */
  timeAt(x) {
    const { left, width } = this.axis.getBoundingClientRect(), [from, to] = this.window;
    const step = roundLength((to - from) / width), place = (x - left) / width;
    if (place >= 1)
      return Math.ceil(to / step) * step;
    return Math.round((from + Math.max(place, 0) * (to - from)) / step) * step;
  }

  drawAxis() {
    const [from, to] = this.window, least = (to - from) * PIXELS_FOR_TICK / Math.max(this.axis.clientWidth, 1);
    const step = roundLength(least) * ([1, 2, 5].find(factor => factor * roundLength(least) >= least) || 10);
    const ticks = [];
    for (let time = Math.ceil(from / step) * step; time < to && ticks.length < 100; time += step) {
      ticks.push(element("span", "", timeText(time)));
      ticks[ticks.length - 1].style.left = `${100 * this.placeOf(time)}%`;
    }
    this.axis.replaceChildren(...ticks);
  }

  /** @param {Interval | null} range */
  drawSelection(range) {
    const selection = byId("selection");
    selection.hidden = !range;
    byId("range-length").textContent = range ? `${durationText(range[1] - range[0])} chosen` : "Drag for a range";
    if (!range)
      return;
    const [left, right] = range.map(time => 100 * Math.min(Math.max(this.placeOf(time), -0.01), 1.01));
    selection.style.left = `${left}%`;
    selection.style.width = `${right - left}%`;
  }

  /** @param {PointerEvent} event */
  pointedAt({ target, clientX, clientY }) {
    const row = this.list.rows.find(({ picture }) => picture.canvas === target);
    if (!row)
      return null;
    const { left, top } = row.picture.canvas.getBoundingClientRect();
    return { ...row, x: clientX - left, span: row.picture.spanAt(clientX - left, clientY - top) };
  }

  /**
   * An edge of the range can be dragged.
   * @param {number} x @returns {number} Which of them is there, or -1.
   */
  edgeAt(x) {
    const { left, width } = this.axis.getBoundingClientRect();
    return this.range ? this.range.findIndex(time => Math.abs(left + this.placeOf(time) * width - x) <= SHORTEST_DRAG) : -1;
  }

  /** @param {PointerEvent} event */
  press(event) {
    const pointed = this.pointedAt(event), x = event.clientX, edge = this.edgeAt(x);
    if (event.button || (!pointed && event.target !== this.axis))
      return;
    const anchor = this.range && edge >= 0 ? this.range[1 - edge] : this.timeAt(x);
    this.drag = { x, anchor, hasMoved: false, span: pointed && pointed.span, threads: pointed ? pointed.track.threads : [] };
    this.list.frame.setPointerCapture(event.pointerId);
    hideTooltip();
  }

  /** @param {number} anchor @param {number} x @returns {Interval | null} */
  rangeTo(anchor, x) {
    const time = this.timeAt(x);
    return time === anchor ? null : [Math.min(anchor, time), Math.max(anchor, time)];
  }

  /** @param {PointerEvent} event */
  dragTo({ clientX }) {
    if (!this.drag || (!this.drag.hasMoved && Math.abs(clientX - this.drag.x) < SHORTEST_DRAG))
      return;
    this.drag.hasMoved = true;
    this.range = this.rangeTo(this.drag.anchor, clientX);
    this.drawSelection(this.range);
    this.navigate({ range: this.range }, "preview");
  }

  /** @param {PointerEvent} event */
  release({ clientX }) {
    if (!this.drag)
      return;
    const { anchor, hasMoved, span, threads } = this.drag;
    this.drag = null;
    if (hasMoved)
      this.navigate({ range: this.rangeTo(anchor, clientX) });
    else if (span && span.end > span.start)
      this.navigate({ range: inTicks([span.start, span.end]), threads: this.profile.threads.length > 1 ? threads : [] });
    else
      this.navigate({ range: null });
  }

  /** @param {Activity} activity @param {number} column @returns {Fact[]} */
  factsOfColumn(activity, column) {
    const { data } = this.profile, length = (this.window[1] - this.window[0]) / activity.count;
    /** @param {number} weight @returns {string} */
    const text = weight => {
      if (!activity.isTime)
        return amountText(data, weight);
      return activity.isGroup ? `${(weight / length).toFixed(2)} threads` : shareText(Math.min(weight, length), length);
    };
    const names = activity.isTime ? ["Running", "Blocked", "Preempted"] : [data.event];
    /** @type {Fact[]} */
    const facts = names.flatMap((name, state) => {
      const weight = activity.byState[state][column];
      return weight ? [[name, text(weight)]] : [];
    });
    const func = activity.mainFunction(column);
    if (func >= 0)
      facts.push([activity.isUnusual(column) ? "Unusual" : "Mostly in", this.profile.function(func).short]);
    return facts;
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const pointed = this.pointedAt(event), { clientX: x, clientY: y } = event;
    const activity = pointed && pointed.picture.activity, span = pointed && pointed.span;
    this.list.frame.dataset.pointer = span ? "span" : this.edgeAt(x) >= 0 ? "edge" : "";
    if (span) {
      /** @type {Fact[]} */
      const length = span.kind === "mark" ? [] : [["Length", durationText(span.end - span.start)]];
      showTooltip(x, y, span.name, [span.kind], [["At", timeText(span.start)], ...length]);
    } else if (pointed && activity) {
      const column = Math.min(Math.floor(pointed.x / pointed.picture.width * activity.count), activity.count - 1);
      const { name, command } = pointed.track;
      const place = [`at ${timeText(this.timeAt(x))}`, element("div", "", elided(command))];
      showTooltip(x, y, name, place, this.factsOfColumn(activity, column));
    } else {
      hideTooltip();
    }
  }

  /**
   * With Ctrl it zooms, as a pinch does. Sideways, it moves along.
   * @param {WheelEvent} event
   */
  turnWheel(event) {
    const zooms = event.ctrlKey || event.metaKey, sideways = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
    if (!zooms && !event.shiftKey && Math.abs(sideways) <= Math.abs(event.deltaY))
      return;
    event.preventDefault();
    const [from, to] = this.window, [first, last] = this.extent, pivot = this.timeAt(event.clientX);
    const factor = zooms ? 2 ** (event.deltaY / WHEEL_PIXELS_TO_DOUBLE) : 1;
    const length = Math.round(Math.max((to - from) * factor, NARROWEST_WINDOW_NS));
    const wanted = zooms ? pivot - this.placeOf(pivot) * length : from + sideways * length / this.axis.clientWidth;
    const start = Math.round(Math.max(Math.min(wanted, last - length), first));
    /** @type {Interval | null} */
    const window = length < last - first ? [start, start + length] : null;
    this.window = window || this.extent;
    this.navigate({ window }, "preview");
    /* Browsers limit how often the address may change. */
    clearTimeout(this.wheelTimer);
    this.wheelTimer = setTimeout(() => this.navigate({ window }, "amend"), WHEEL_REST_MS);
  }
}
