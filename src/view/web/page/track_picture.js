/* Draws one track on its canvas: a column for each stretch of time, and then rows of spans and marks. */
import { freshContext } from "./dom.js";
import { hashOf } from "./words.js";

export const COLUMN_WIDTH = 2;
export const ACTIVITY_HEIGHT = 22;
const UNUSUAL_HEIGHT = 4;
const SPAN_HEIGHT = 15;
const MAX_SPAN_ROWS = 6;
const NARROWEST_SPAN_LABEL = 24;
const REACH = 3;

export class TrackPicture {
  /** @param {Track} track */
  constructor(track) {
    this.track = track;
    this.canvas = document.createElement("canvas");
    this.hasMarks = track.spans.some(span => span.kind === "mark");
    const depths = new Set(track.spans.flatMap(span => span.kind === "mark" ? [] : [span.depth]));
    /** Those that have a row. */
    this.depths = [...depths].sort((a, b) => a - b).slice(0, MAX_SPAN_ROWS);
    this.height = ACTIVITY_HEIGHT + (this.depths.length + Number(this.hasMarks)) * SPAN_HEIGHT;
    this.canvas.style.height = `${this.height}px`;
    /** @type {Activity | null} What it shows now. */
    this.activity = null;
    this.width = 0;
  }

  /** @param {Span} span @returns {number} */
  rowOf({ kind, depth }) {
    return kind === "mark" ? this.depths.length : this.depths.indexOf(depth);
  }

  /** @param {Activity} activity @param {number} width @param {(name: string) => string} colours */
  paint(activity, width, colours) {
    this.activity = activity;
    this.width = width;
    const context = freshContext(this.canvas, width, this.height), step = width / activity.count;
    const room = ACTIVITY_HEIGHT - 2, [running, blocked, preempted] = activity.byState;
    for (let column = 0; column < activity.count; column++) {
      const left = Math.round(column * step), right = Math.round((column + 1) * step);
      /** @param {string} colour @param {number} weight From the bottom, so each layer covers part of the last. */
      const fill = (colour, weight) => {
        const height = weight && Math.min(Math.max(room * weight / activity.full, 1), room);
        context.fillStyle = colours(colour);
        context.fillRect(left, ACTIVITY_HEIGHT - 1 - height, right - left, height);
      };
      if (blocked[column])
        fill("blocked", running[column] + preempted[column] + blocked[column]);
      if (preempted[column])
        fill("preempted", running[column] + preempted[column]);
      fill("running", running[column]);
      const isUnusual = activity.isUnusual(column);
      if (isUnusual)
        fill("unusual", Math.min(activity.leaderWeight[column], running[column]));
      if (activity.marked[column])
        fill("marked", activity.marked[column]);
      if (isUnusual) {
        context.fillStyle = colours("unusual");
        context.fillRect(left, 1, right - left, UNUSUAL_HEIGHT);
      }
    }
    this.paintSpans(context, activity.window, colours);
  }

  /** @param {CanvasRenderingContext2D} context @param {Interval} window @param {(name: string) => string} colours */
  paintSpans(context, [from, to], colours) {
    const scale = this.width / (to - from), paintedTo = new Array(MAX_SPAN_ROWS + 1).fill(-1);
    context.font = "11px system-ui, sans-serif";
    for (const span of this.track.spans) {
      const row = this.rowOf(span), top = ACTIVITY_HEIGHT + row * SPAN_HEIGHT;
      const left = Math.max(Math.floor((span.start - from) * scale), 0);
      const right = Math.min(Math.max(Math.floor((span.end - from) * scale), left + 1), this.width);
      if (row < 0 || span.end < from || span.start > to || right <= paintedTo[row])
        continue;
      paintedTo[row] = right;
      if (span.kind === "mark") {
        context.fillStyle = colours("text");
        context.fill(new Path2D(`M${left + 0.5} ${top + 2}l4 9h-8z`));
        continue;
      }
      context.fillStyle = colours(`span${(hashOf(span.name) >>> 8) % 4}`);
      context.fillRect(left, top, right - left - Number(right - left > 2), SPAN_HEIGHT - 1);
      if (right - left >= NARROWEST_SPAN_LABEL) {
        context.save();
        context.clip(new Path2D(`M${left} ${top}H${right - 3}v${SPAN_HEIGHT}H${left}z`));
        context.fillStyle = colours("label");
        context.fillText(span.name, left + 3, top + SPAN_HEIGHT - 4);
        context.restore();
      }
    }
  }

  /** @param {number} x @param {number} y @returns {Span | null} The nearest, or of several the longest. */
  spanAt(x, y) {
    if (!this.activity || y < ACTIVITY_HEIGHT)
      return null;
    const [from, to] = this.activity.window, pixel = (to - from) / this.width, time = from + x * pixel;
    const row = Math.floor((y - ACTIVITY_HEIGHT) / SPAN_HEIGHT);
    let found = null, nearest = REACH + 1;
    for (const span of this.track.spans) {
      const distance = Math.floor(Math.max(span.start - time, time - span.end, 0) / pixel);
      const isLonger = found && distance === nearest && span.end - span.start > found.end - found.start;
      if ((distance < nearest || isLonger) && this.rowOf(span) === row) {
        found = span;
        nearest = distance;
      }
    }
    return found;
  }
}
