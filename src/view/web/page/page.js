/* Keeps the view, and brings each part of the page up to date with it. */
import { Address } from "./address.js";
import { showControls } from "./controls.js";
import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { factsOfBox, placeOf } from "./facts.js";
import { Graph, NARROWEST_LABEL, ROW_HEIGHT } from "./graph.js";
import { Scope } from "./scope.js";
import { Search } from "./search.js";
import { Stacks } from "./stacks.js";
import { sumFunctions } from "./sums.js";
import { matchText, showFilters, showHeadline } from "./summary.js";
import { Table } from "./table.js";
import { Timeline } from "./timeline.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { Tree, isAroundFunction, pathTo } from "./tree.js";

/* A preview that takes longer would make dragging feel stuck, so it waits for the pointer to rest. */
const QUICK_MS = 40;

export class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.address = new Address(profile);
    this.view = this.address.read(location.hash);
    /** @type {Map<string, {inputs: unknown[], value: unknown}>} */
    this.results = new Map();
    this.field = /** @type {HTMLInputElement} */ (byId("search"));
    this.search = new Search(profile.functions);
    /** @type {Uint8Array | null} By function. */
    this.matches = null;
    /** Why there are no matches to a search, unless it found none. */
    this.searchStatus = "";
    /** A step through the matches that was asked for before they were known. */
    this.owedStep = 0;
    this.previewTimer = 0;
    this.lastDrawMs = 0;

    this.navigate = this.navigate.bind(this);
    this.pick = this.pick.bind(this);
    this.timeline = new Timeline(profile, this.navigate);
    this.table = new Table(this.navigate, this.pick);
    this.graph = new Graph(this.tree());
    addEventListener("popstate", () => {
      this.view = this.address.read(location.hash);
      this.draw();
    });
  }

  /**
   * Does some work only if its inputs have changed since the last time.
   * @template Value @param {string} name @param {unknown[]} inputs @param {() => Value} work @returns {Value}
   */
  once(name, inputs, work) {
    let last = this.results.get(name);
    if (!last || last.inputs.some((input, i) => input !== inputs[i]))
      this.results.set(name, last = { inputs, value: work() });
    return /** @type {Value} */ (last.value);
  }

  /** @returns {Tree} */
  tree() {
    const view = this.view, func = isAroundFunction(view.mode) ? view.chosen : -1;
    const rules = JSON.stringify([view.focus, view.ignore, view.hide, view.hideObjects, view.fold]);
    const stacks = this.once("stacks", [rules], () => new Stacks(this.profile, view));
    const choice = JSON.stringify([view.range, view.threads, view.state]);
    const scope = this.once("scope", [stacks, choice], () => new Scope(stacks, view));
    return this.once("tree", [scope, view.mode, func, view.side], () => new Tree(scope, view.mode, func, view.side));
  }

  /** @param {Partial<View>} changes @param {"step" | "amend" | "preview"} how */
  navigate(changes, how = "step") {
    const before = this.view, view = this.view = { ...before, ...changes };
    if (isAroundFunction(view.mode) && view.chosen < 0)
      view.mode = isAroundFunction(before.mode) ? "flame" : before.mode;
    if (view.mode !== before.mode || (isAroundFunction(view.mode) && view.chosen !== before.chosen))
      view.zoom = [];
    clearTimeout(this.previewTimer);
    if (how === "preview") {
      this.previewTimer = setTimeout(() => this.draw(), this.lastDrawMs < QUICK_MS ? 0 : this.lastDrawMs);
      return;
    }
    const fragment = this.address.write(view);
    if (fragment !== (location.hash || "#"))
      history[how === "step" ? "pushState" : "replaceState"](null, "", fragment);
    this.draw();
  }

  draw() {
    const started = performance.now(), view = this.view, tree = this.tree(), { scope } = tree;
    const sums = this.once("sums", [scope], () => sumFunctions(scope));
    this.once("search", [view.search], () => this.startSearch());
    const matches = this.matches, marked = this.marked(scope.stacks), zoom = tree.follow(view.zoom);
    hideTooltip();
    showFilters(this.profile, view, this.navigate);
    showControls(view, zoom !== tree.root);
    this.once("headline", [scope], () => showHeadline(scope, view));
    this.once("table", [sums, matches, view.sort], () => this.table.fill(scope, sums, matches, view.sort));
    this.table.mark(view.chosen);
    this.once("details", [sums, view.chosen, view.side], () => showDetails(scope, sums, view, this.navigate, this.pick));
    this.timeline.show(view, marked && marked.recorded, matches ? "matches" : this.profile.function(view.chosen).short);
    byId("matched").textContent = matches && marked && matches.includes(1)
      ? matchText(scope, scope.weightOf(marked.stacks, view.side), view.side)
      : this.searchStatus || (matches ? "No match" : "");
    this.graph.show(tree, zoom, matches, view.chosen);
    this.showStatus();
    this.lastDrawMs = performance.now() - started;
  }

  repaint() {
    this.graph.paint();
    this.timeline.list.repaint();
  }

  startSearch() {
    const query = this.view.search;
    /** @param {number[] | null} found @param {string} otherwise */
    const take = (found, otherwise) => {
      this.matches = found && this.profile.flags(found);
      this.searchStatus = found ? "" : otherwise;
    };
    if (this.field.value !== query)
      this.field.value = query;
    this.search.stop();
    this.owedStep = 0;
    if (!query) {
      take(null, "");
      return;
    }
    take(this.search.find(query, found => {
      take(found, "That expression takes too long");
      this.draw();
      if (this.owedStep)
        this.goToMatch(this.owedStep);
    }), "Searching…");
  }

  /** @returns {Uint8Array | null} By function: what the search matches, or else the chosen one. */
  sought() {
    const { chosen } = this.view;
    return this.matches || this.once("chosen", [chosen], () => chosen < 0 ? null : this.profile.flags([chosen]));
  }

  /** @param {Stacks} stacks @returns {{stacks: Uint8Array, recorded: Uint8Array} | null} Those that hold what is sought. */
  marked(stacks) {
    const sought = this.sought();
    return this.once("marked", [stacks, sought], () => {
      if (!sought)
        return null;
      const holding = stacks.holding(sought);
      return { stacks: holding, recorded: new Uint8Array(stacks.of.map(stack => stack < 0 ? 0 : holding[stack])) };
    });
  }

  showStatus() {
    const { tree, selected, zoom } = this.graph, box = selected || zoom;
    if (!tree.root.weight) {
      byId("status").textContent = "There are no samples to show.";
    } else if (!selected && box.func < 0) {
      byId("status").textContent = "Click a box to zoom, or use the arrow keys.";
    } else {
      const facts = factsOfBox(tree, box).map(([term, value]) => `${term} ${value}`).join(", ");
      byId("status").textContent = `${this.profile.function(box.func).short}: ${facts}`;
    }
  }

  /** @param {Box | null} box @param {number} x @param {number} y */
  describe(box, x, y) {
    if (!box) {
      hideTooltip();
      return;
    }
    const func = this.profile.function(box.func);
    showTooltip(x, y, func.name, placeOf(func), this.once("facts", [box], () => factsOfBox(this.graph.tree, box)));
  }

  /** @param {Box} box Its function is chosen too, unless the graph is of the one that is chosen. */
  zoomTo(box) {
    this.navigate({ zoom: pathTo(box), chosen: isAroundFunction(this.view.mode) ? this.view.chosen : box.func });
  }

  /** @param {Box} box @returns {number[]} A zoom at which it has room for its name: the present one, if that will do. */
  zoomFor(box) {
    const { zoom, width } = this.graph, placed = this.graph.placed(box);
    if (placed && placed.right - placed.left >= NARROWEST_LABEL)
      return pathTo(zoom);
    let outer = box;
    while (outer.parent && box.weight / outer.parent.weight * width >= 2 * NARROWEST_LABEL)
      outer = outer.parent;
    return pathTo(outer);
  }

  /** @param {Box} box One that is placed. */
  select(box) {
    this.graph.select(box);
    this.graph.frame.scrollIntoView({ block: "nearest" });
    this.showStatus();
  }

  /** @param {Box} box One that is placed. The keys then go on from it. */
  goTo(box) {
    const graph = this.graph;
    graph.frame.focus();
    this.select(box);
    const { left, top } = graph.canvas.getBoundingClientRect(), placed = graph.placed(box);
    if (placed)
      this.describe(box, left + placed.left, top + graph.top(box.depth) + ROW_HEIGHT / 2);
  }

  /** @param {Uint8Array} sought */
  boxesOf(sought) {
    return this.once("boxes", [this.graph.tree, sought], () => ({ ...this.graph.tree.find(sought), index: -1 }));
  }

  /** @param {number} step Goes through the boxes that are sought, from the widest. */
  goToMatch(step) {
    this.owedStep = this.search.timer ? step : 0;
    const sought = this.sought(), boxes = sought && !this.owedStep && this.boxesOf(sought);
    if (!boxes || !boxes.count)
      return;
    boxes.index = (Math.max(boxes.index, -Number(step > 0)) + step + boxes.count) % boxes.count;
    const box = boxes.at(boxes.index);
    this.navigate({ zoom: this.zoomFor(box) }, "amend");
    this.select(box);
    byId("status").prepend(`${boxes.index + 1} of ${boxes.count.toLocaleString("en")} · `);
  }

  /** @param {number} chosen A function. Its widest box is brought into view. */
  pick(chosen) {
    const flags = this.once("chosen", [chosen], () => this.profile.flags([chosen]));
    const boxes = isAroundFunction(this.view.mode) ? null : this.boxesOf(flags);
    if (!boxes || !boxes.count) {
      this.navigate({ chosen });
      return;
    }
    const box = boxes.at(boxes.index = 0);
    this.navigate({ chosen, zoom: this.zoomFor(box) });
    this.select(box);
  }
}
