/* The view as the fragment of the page's address, and back. What a fragment says that makes no sense is left out. */
import { NEW, OLD, STATES } from "./profile.js";
import { MODES, isAroundFunction } from "./tree.js";
import { hashOf, intervalText, parseInterval } from "./words.js";

export class Address {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {Map<string, number>} */
    this.functionsByKey = new Map();
    /** @type {string[]} */
    this.functionKeys = [];
  }

  /** A function goes by a hash of its name, so a link still holds when the page is made again. */
  makeKeys() {
    if (this.functionKeys.length)
      return;
    this.functionKeys = this.profile.functions.map(({ name, object, inlined }, id) => {
      let hash = hashOf(`${name} ${object} ${inlined}`);
      while (this.functionsByKey.has(hash.toString(36)))
        hash++;
      this.functionsByKey.set(hash.toString(36), id);
      return hash.toString(36);
    });
  }

  /** @param {number[]} ids @returns {string} */
  functionsText(ids) {
    if (ids.length)
      this.makeKeys();
    return ids.map(id => this.functionKeys[id]).join(".");
  }

  /** @param {string} text @returns {number[]} */
  parseFunctions(text) {
    if (text)
      this.makeKeys();
    return text.split(".").map(key => Number(this.functionsByKey.get(key))).filter(id => id >= 0);
  }

  /** @param {View} view @returns {string} */
  write(view) {
    const fields = [
      ["view", view.mode === "flame" ? "" : view.mode],
      ["widths", view.side === OLD ? "old" : ""],
      ["time", view.range ? intervalText(view.range) : ""],
      ["window", view.window ? intervalText(view.window) : ""],
      ["threads", view.threads.map(id => this.profile.threads[id].key).join(".")],
      ["state", view.state],
      ["focus", this.functionsText(view.focus)],
      ["ignore", this.functionsText(view.ignore)],
      ["hide", this.functionsText(view.hide)],
      ...view.hideObjects.map(object => ["hide-object", object]),
      ["fold", view.fold ? "1" : ""],
      ["search", view.search],
      ["function", this.functionsText(view.chosen < 0 ? [] : [view.chosen])],
      ["sort", view.sort === 1 ? "" : String(view.sort)],
      ["zoom", this.functionsText(view.zoom)],
    ];
    return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
  }

  /** @param {string} fragment @returns {View} */
  read(fragment) {
    const fields = new URLSearchParams(fragment.slice(1)), { threads, compared, hasWaits, data } = this.profile;
    /** @param {string} name @returns {string} */
    const field = name => fields.get(name) || "";
    const [chosen = -1] = this.parseFunctions(field("function")), mode = field("view");
    const threadKeys = new Set(field("threads").split("."));
    return {
      mode: MODES.includes(mode) && (chosen >= 0 || !isAroundFunction(mode)) ? mode : "flame",
      side: compared && field("widths") === "old" ? OLD : NEW,
      range: data.extent && parseInterval(field("time")),
      window: data.extent && parseInterval(field("window")),
      threads: threads.flatMap(({ key }, id) => threadKeys.has(key) ? [id] : []),
      state: hasWaits && STATES.includes(field("state")) ? field("state") : "",
      focus: this.parseFunctions(field("focus")),
      ignore: this.parseFunctions(field("ignore")),
      hide: this.parseFunctions(field("hide")),
      hideObjects: fields.getAll("hide-object").filter(Boolean),
      fold: field("fold") === "1",
      zoom: this.parseFunctions(field("zoom")),
      search: field("search"),
      chosen,
      sort: parseInt(field("sort")) || 1,
    };
  }
}
