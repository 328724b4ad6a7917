/* Joins the controls, the graph and the table. */
"use strict";

const TOOLTIP_GAP = 14, TOOLTIP_MARGIN = 8;

/**
 * What there is to say of a box, as a term and its value.
 * @param {Graph} graph @param {number} box @returns {[string, string][]}
 */
function factsOf({ profile, tree, side }, box) {
  const data = profile.data, whole = profile.whole(side);
  /** @param {number} weight @returns {string} */
  const part = weight => `${shareText(weight, whole)} · ${amountText(data, weight)}`;
  if (profile.compared) {
    const change = tree.total.change(box, box ? data.deviations.part : data.deviations.whole);
    return [["Old", amountText(data, change.old)], ["New", amountText(data, change.now)],
      ["Change", `${differenceText(data, change)} (${ratioText(change)}), ${verdictText(data, change)}`]];
  }
  /** @type {[string, string][]} */
  const facts = [["Total", part(tree.total.weight[NEW][box])]];
  if (!tree.inverted && tree.functions[box] >= 0 && tree.own(box, NEW))
    facts.push(["Self", part(tree.own(box, NEW))]);
  if (tree.total.waiting[NEW][box])
    facts.push(["Waiting", part(tree.total.waiting[NEW][box])]);
  if (data.unit !== "samples" && !data.wall)
    facts.push(["Samples", tree.total.samples[NEW][box].toLocaleString("en")]);
  return facts;
}

/** @param {Graph} graph @param {number} box @param {number} x @param {number} y */
function showTooltip(graph, box, x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = box < 0;
  if (box < 0)
    return;
  const { name, object, kind, inlined } = graph.profile.function(graph.tree.functions[box]);
  const place = [kind === "other" ? "" : kind, object, inlined ? "inlined" : ""].filter(Boolean).join(" · ");
  tooltip.replaceChildren(
    element("div", "name", name),
    element("div", "place", ...(place ? [swatch(kind), place] : [])),
    element("dl", "", ...factsOf(graph, box).flatMap(([term, value]) =>
      [element("dt", "", term), element("dd", "", value)])));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(x + TOOLTIP_GAP, document.documentElement.clientWidth - width - TOOLTIP_MARGIN);
  const top = y + TOOLTIP_GAP + height < innerHeight ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - height;
  tooltip.style.left = `${Math.max(left, TOOLTIP_MARGIN)}px`;
  tooltip.style.top = `${Math.max(top, TOOLTIP_MARGIN)}px`;
}

/** @param {Profile} profile */
function showHeadline(profile) {
  const data = profile.data;
  if (profile.compared) {
    const change = profile.tree(false).total.change(0, data.deviations.whole);
    byId("whole").textContent = `${differenceText(data, change)} (${ratioText(change)})`;
    byId("whole").className = changeClass(change);
    byId("whole-note").textContent =
      `${amountText(data, change.old)} → ${amountText(data, change.now)}, ${verdictText(data, change)}`;
    return;
  }
  byId("whole").textContent = amountText(data, profile.whole(NEW));
  byId("whole-note").textContent = data.unit === "nanoseconds"
    ? data.wall ? "running and waiting" : "of CPU time"
    : data.unit === "samples" ? "samples" : data.event;
}

/** @param {Profile} profile */
function showLegend({ compared, data, functions }) {
  const shown = new Set(["program", "library", "kernel", ...functions.map(each => each.kind)]);
  const entries = compared
    ? [["grew", data.verdicts[2]], ["shrank", data.verdicts[0]], ["other", "within noise"]]
    : KINDS.filter(kind => kind !== "other" && shown.has(kind)).map(kind => [kind, kind]);
  byId("legend").append(...entries.map(([colour, text]) => element("li", "", swatch(colour), text)));
}

/** @param {Graph} graph */
function showPruning({ profile, tree, side }) {
  const pruned = tree.weigh(id => id === PRUNED_FUNCTION, side);
  byId("pruned").hidden = !pruned;
  byId("pruned").textContent =
    `To keep the page small, some boxes of ${amountText(profile.data, tree.heaviestPruned)} or less are merged ` +
    `into [pruned]. That cuts short the stacks of ${shareText(pruned, profile.whole(side))} of the profile. ` +
    "Widths and totals stay exact.";
}

class Page {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    const profile = new Profile(data, ALL_THREADS);
    this.graph = new Graph(profile);
    this.table = new Table(profile, id => this.highlight(id < 0 ? this.table.matches : new Set([id])));
    /** @type {number[]} */
    this.earlierZooms = [];

    document.title = `${data.title} · flame graph`;
    byId("title").textContent = data.title;
    const names = profile.compared ? ["New · ", "Old · "] : [""];
    byId("sources").append(...data.sides.map((side, i) => element("div", "", names[i] + side.text)).reverse());
    byId("widths").hidden = !profile.compared;
    showLegend(profile);
    this.listThreads();
    this.connectControls();
    this.connectPointer();
    document.addEventListener("keydown", event => this.takeKey(event));
    this.table.fill();
    this.refresh();
  }

  listThreads() {
    const select = /** @type {HTMLSelectElement} */ (byId("thread")), { threads } = this.data;
    select.hidden = threads.length < 2;
    select.append(new Option("All threads"), ...threads.map(name => new Option(name)));
    select.addEventListener("change", () => {
      const profile = this.graph.profile = this.table.profile = new Profile(this.data, select.selectedIndex - 1);
      this.graph.tree = profile.tree(this.graph.tree.inverted);
      this.refresh();
      this.table.fill();
    });
  }

  connectControls() {
    const actions = {
      "upright": () => this.invert(false),
      "inverted": () => this.invert(true),
      "by-old": () => this.weighBy(OLD),
      "by-new": () => this.weighBy(NEW),
      "reset": () => this.zoomTo(0),
      "theme": () => this.darken(!document.documentElement.classList.contains("dark")),
      "help": () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
    };
    for (const [id, action] of Object.entries(actions))
      byId(id).addEventListener("click", action);
    this.search.addEventListener("input", () => this.find(this.search.value));
    const darkness = matchMedia("(prefers-color-scheme: dark)");
    darkness.addEventListener("change", () => this.darken(darkness.matches));
    document.documentElement.classList.toggle("dark", darkness.matches);
  }

  connectPointer() {
    const graph = this.graph;
    /** @param {number} box @param {MouseEvent} event */
    const hover = (box, event) => {
      showTooltip(graph, box, event.clientX, event.clientY);
      graph.frame.style.cursor = box < 0 ? "" : "pointer";
      if (box !== graph.hovered) {
        graph.hovered = box;
        graph.paint();
      }
    };
    graph.frame.addEventListener("mousemove", event => hover(graph.boxAt(event), event));
    graph.frame.addEventListener("mouseleave", event => hover(-1, event));
    graph.frame.addEventListener("blur", () => showTooltip(graph, -1, 0, 0));
    graph.frame.addEventListener("click", event => {
      const box = graph.boxAt(event);
      if (box >= 0) {
        graph.selected = -1;
        this.zoomTo(box);
      }
    });
  }

  /** @param {KeyboardEvent} event */
  takeKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").hasAttribute("open"))
      return;
    const action = this.actionFor(event.key, event.target);
    if (action) {
      event.preventDefault();
      action();
    }
  }

  /** @param {string} key @param {EventTarget | null} target @returns {(() => void) | undefined} */
  actionFor(key, target) {
    const graph = this.graph;
    if (key === "Escape")
      return () => graph.matches ? this.find("") : this.zoomTo(0);
    if (target === this.search)
      return key === "Enter" ? () => this.goToMatch() : undefined;
    if (target === byId("thread"))
      return undefined;
    const inGraph = target === graph.frame || target === document.body;
    if (inGraph && key.startsWith("Arrow"))
      return () => this.goTo(graph.neighbour(key));
    if (inGraph && key === "Enter" && graph.selected >= 0)
      return () => this.zoomTo(graph.selected);
    return new Map([
      ["/", () => { this.search.focus(); this.search.select(); }],
      ["n", () => this.goToMatch()],
      ["i", () => this.invert(!graph.tree.inverted)],
      ["w", () => this.weighBy(graph.profile.compared && graph.side === NEW ? OLD : NEW)],
      ["t", () => byId("theme").click()],
      ["?", () => byId("help").click()],
      ["Backspace", () => { graph.zoom = this.earlierZooms.pop() || 0; this.refresh(); }],
    ]).get(key);
  }

  refresh() {
    const graph = this.graph;
    graph.layOut();
    const pressed = { "upright": !graph.tree.inverted, "inverted": graph.tree.inverted,
      "by-old": graph.side === OLD, "by-new": graph.side === NEW };
    for (const [id, value] of Object.entries(pressed))
      byId(id).setAttribute("aria-pressed", String(value));
    byId("reset").toggleAttribute("disabled", !graph.zoom);
    showTooltip(graph, -1, 0, 0);
    showHeadline(graph.profile);
    showPruning(graph);
    this.showMatched();
    this.showStatus();
  }

  showStatus() {
    const graph = this.graph, box = graph.selected >= 0 ? graph.selected : graph.zoom;
    const facts = factsOf(graph, box).map(([term, value]) => `${term} ${value}`).join(", ");
    if (!graph.profile.whole(graph.side))
      byId("status").textContent = "There are no samples to show.";
    else if (graph.selected < 0 && !graph.zoom)
      byId("status").textContent = "Click a box to zoom, or use the arrow keys.";
    else
      byId("status").textContent = `${graph.profile.function(graph.tree.functions[box]).short}: ${facts}`;
  }

  showMatched() {
    const { profile, matches, side } = this.graph;
    if (!matches || !matches.size) {
      byId("matched").textContent = matches ? "No match" : "";
      return;
    }
    const { weight, exact } = profile.matched(matches, side);
    byId("matched").textContent = `${exact ? "" : "At least "}${shareText(weight, profile.whole(side))} matched`;
  }

  /** @param {number} box */
  zoomTo(box) {
    if (box !== this.graph.zoom)
      this.earlierZooms.push(this.graph.zoom);
    this.graph.zoom = box;
    this.refresh();
  }

  /** @param {number} box It is selected, after a zoom if it is out of sight. */
  goTo(box) {
    const graph = this.graph;
    for (const zoom of [0, graph.tree.parents[box], box])
      if (!graph.placed(box))
        this.zoomTo(zoom);
    graph.frame.focus();
    graph.select(box);
    this.showStatus();
    const bounds = graph.canvas.getBoundingClientRect(), placed = graph.placed(box);
    if (placed)
      showTooltip(graph, box, bounds.left + placed.left, bounds.top + graph.top(graph.tree.depths[box]) + ROW_HEIGHT / 2);
  }

  /** Goes through the matching boxes, from the widest. */
  goToMatch() {
    const { tree, matches, side, selected } = this.graph, weights = tree.total.weight[side];
    const boxes = matches ? tree.find(id => matches.has(id), side).sort((a, b) => weights[b] - weights[a]) : [];
    if (boxes.length)
      this.goTo(boxes[(boxes.indexOf(selected) + 1) % boxes.length]);
  }

  /** @param {boolean} inverted */
  invert(inverted) {
    this.graph.tree = this.graph.profile.tree(inverted);
    this.graph.zoom = 0;
    this.graph.selected = -1;
    this.earlierZooms = [];
    this.refresh();
  }

  /** @param {number} side */
  weighBy(side) {
    this.graph.side = side;
    this.refresh();
  }

  /** @param {boolean} dark */
  darken(dark) {
    document.documentElement.classList.toggle("dark", dark);
    this.graph.paint();
  }

  /** @param {string} query */
  find(query) {
    this.search.value = query;
    this.table.matches = query ? this.graph.profile.search(query) : null;
    this.table.picked = -1;
    this.table.fill();
    this.highlight(this.table.matches);
  }

  /** @param {Set<number> | null} matches */
  highlight(matches) {
    this.graph.matches = matches;
    this.graph.paint();
    this.showMatched();
  }
}

new Page(JSON.parse(String(byId("profile").textContent)));
