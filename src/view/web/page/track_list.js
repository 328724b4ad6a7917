/* The list of tracks, where threads are chosen. Only the tracks in view are measured and drawn. */
import { Activity } from "./activity.js";
import { button, byId, element, palette } from "./dom.js";
import { elided } from "./tooltip.js";
import { COLUMN_WIDTH, TrackPicture } from "./track_picture.js";
import { listTracks, makeTracks, weighThreads } from "./tracks.js";
import { amountText, countText } from "./words.js";

const TRACKS_AT_A_TIME = 300;

/* With more tracks than this, those that are busy in the range could be out of sight, so they move to the top. */
const TRACKS_AT_A_GLANCE = 10;

/** @typedef {{track: Track, row: HTMLElement, box: HTMLInputElement, amount: HTMLElement, picture: TrackPicture}} Row */

export class TrackList {
  /** @param {Profile} profile @param {Navigate} navigate */
  constructor(profile, navigate) {
    this.profile = profile;
    this.navigate = navigate;
    this.root = makeTracks(profile);
    this.frame = byId("tracks");
    this.filter = /** @type {HTMLInputElement} */ (byId("track-filter"));
    this.overall = weighThreads(profile, null);
    this.weights = this.overall;
    /** What "busiest" goes by. */
    this.ranking = this.overall;
    this.byStart = false;
    this.limit = TRACKS_AT_A_TIME;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<Track, Row>} Each keeps its picture when the list changes. */
    this.madeRows = new Map();
    /** @type {number[]} The threads that the filter matches. */
    this.matching = [];
    /** @type {Set<number>} */
    this.chosen = new Set();
    /** @type {Interval | null} */
    this.range = null;
    /** @type {Interval | null} */
    this.window = null;
    /** @type {Uint8Array | null} */
    this.marked = null;
    this.connect();
    this.fill();
  }

  connect() {
    this.filter.hidden = this.profile.threads.length < 2;
    byId("track-order").hidden = this.filter.hidden || !this.profile.data.extent;
    this.frame.addEventListener("scroll", () => this.paint());
    this.filter.addEventListener("input", () => this.fill());
    this.filter.addEventListener("keydown", event => event.key === "Enter" && this.choose(this.matching));
    byId("choose-matching").addEventListener("click", () => this.choose(this.matching));
    byId("track-order").addEventListener("click", () => {
      this.byStart = !this.byStart;
      byId("track-order").textContent = this.byStart ? "Earliest first" : "Busiest first";
      this.fill();
    });
    byId("more-tracks").addEventListener("click", () => {
      this.limit *= 4;
      this.fill();
    });
  }

  /** @param {Iterable<number>} threads None stands for all. */
  choose(threads) {
    const sorted = [...new Set(threads)].sort((a, b) => a - b);
    this.navigate({ threads: sorted.length < this.profile.threads.length ? sorted : [] });
  }

  /** @param {Track} track */
  toggle({ threads }) {
    const own = new Set(threads), isChosen = threads.every(id => this.chosen.has(id));
    this.choose(isChosen ? [...this.chosen].filter(id => !own.has(id)) : [...this.chosen, ...threads]);
  }

  /** @param {Track} track @returns {HTMLElement} */
  opener(track) {
    if (track === this.root || !track.children.length)
      return element("span", "opener");
    const made = button("", countText(track.children.length, "thread"), () => {
      track.isOpen = !track.isOpen;
      made.setAttribute("aria-expanded", String(track.isOpen));
      this.fill();
      made.focus();
    });
    made.className = "opener";
    made.setAttribute("aria-expanded", String(track.isOpen));
    return made;
  }

  /** @param {Track} track @param {number} level @returns {Row} */
  makeRow(track, level) {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.setAttribute("aria-label", track.name);
    box.addEventListener("change", () => track === this.root ? this.choose([]) : this.toggle(track));
    const name = element("button", "name", track.brief || track.name);
    name.title = `${track.name}\n${elided(track.command)}`.trim();
    name.addEventListener("click", ({ ctrlKey, metaKey, shiftKey }) => {
      const isAlone = this.chosen.size === track.threads.length && track.threads.every(id => this.chosen.has(id));
      if (ctrlKey || metaKey || shiftKey)
        this.toggle(track);
      else
        this.choose(isAlone ? [] : track.threads);
    });
    const amount = element("span", "amount"), picture = new TrackPicture(track);
    amount.title = this.profile.hasWaits ? "Running" : "";
    const label = element("div", "label", this.opener(track), box, name, amount);
    label.style.setProperty("--level", String(Math.max(level - 1, 0)));
    const row = element("div", "track", label, this.profile.data.extent ? picture.canvas : element("div", "bar"));
    const made = { track, row, box, amount, picture };
    this.madeRows.set(track, made);
    return made;
  }

  fill() {
    const { byStart, ranking, overall } = this;
    const listed = listTracks(this.root, this.filter.value, (a, b) =>
      (byStart ? a.start - b.start : 0) || b.sum(ranking) - a.sum(ranking) || b.sum(overall) - a.sum(overall));
    this.matching = [...new Set(listed.flatMap(({ track, matches }) => matches ? track.threads : []))];
    this.rows = listed.slice(0, this.limit)
      .map(({ track, level }) => this.madeRows.get(track) || this.makeRow(track, level));
    byId("track-rows").replaceChildren(...this.rows.map(({ row }) => row));
    byId("more-tracks").hidden = listed.length <= this.limit;
    byId("more-tracks").textContent = `Show more of ${countText(listed.length, "track")}`;
    byId("choose-matching").hidden = !this.filter.value || !this.matching.length;
    byId("choose-matching").textContent = `Choose ${countText(this.matching.length, "thread")}`;
    this.label();
    this.paint();
  }

  /** @param {View} view @param {Interval | null} window @param {Uint8Array | null} marked By recorded stack. */
  show({ threads, range }, window, marked) {
    if (String(range) !== String(this.range))
      this.weights = range ? weighThreads(this.profile, range) : this.overall;
    const isStale = String(window) !== String(this.window) || marked !== this.marked;
    Object.assign(this, { chosen: new Set(threads), range, window, marked });
    this.label();
    if (isStale)
      this.repaint();
  }

  rankForRange() {
    if (this.ranking === this.weights || this.profile.threads.length <= TRACKS_AT_A_GLANCE)
      return;
    this.ranking = this.weights;
    if (!this.byStart) {
      this.frame.scrollTop = 0;
      this.fill();
    }
  }

  label() {
    const whole = this.root.sum(this.weights);
    for (const { track, row, box, amount } of this.rows) {
      const count = track.threads.filter(id => this.chosen.has(id)).length, weight = track.sum(this.weights);
      box.checked = track === this.root ? !count : count === track.threads.length;
      box.indeterminate = count > 0 && count < track.threads.length;
      row.classList.toggle("left-out", this.chosen.size > 0 && !count);
      row.style.setProperty("--share", `${100 * weight / whole}%`);
      amount.textContent = weight ? amountText(this.profile.data, weight) : "";
    }
  }

  repaint() {
    for (const { picture } of this.madeRows.values())
      picture.activity = null;
    this.paint();
  }

  paint() {
    const { window, frame: { scrollTop, clientHeight } } = this, width = byId("axis").clientWidth, colours = palette();
    if (!window || !width)
      return;
    const count = Math.ceil(width / COLUMN_WIDTH);
    const inView = this.rows.filter(({ row }) =>
      row.offsetTop < scrollTop + clientHeight && row.offsetTop + row.offsetHeight > scrollTop);
    for (const { track, picture } of inView)
      if (!picture.activity || picture.width !== width)
        picture.paint(new Activity(this.profile, track, window, count, this.marked), width, colours);
  }
}
