/* The panel for the chosen function: its figures, its callers and callees, and its hottest lines. */
import { button, byId, element, factList } from "./dom.js";
import { amountFact, placeOf } from "./facts.js";
import { hottestLines } from "./lines.js";
import { findNeighbours } from "./neighbours.js";
import { changeCell, nameCell, shareCell } from "./table.js";
import { elided } from "./tooltip.js";

const FIRST_ROWS = 6;

/**
 * @template Item
 * @param {string} id @param {string} heading @param {Item[]} items @param {(item: Item) => HTMLElement} makeRow
 * @returns {HTMLElement}
 */
function section(id, heading, items, makeRow) {
  const rows = element("tbody", "");
  const more = button(`Show more of ${items.length.toLocaleString("en")}`, "", () => show(4 * rows.children.length));
  /** @param {number} count */
  const show = count => {
    rows.append(...items.slice(rows.children.length, count).map(makeRow));
    more.hidden = count >= items.length;
  };
  show(FIRST_ROWS);
  more.className = "more";
  const made = element("section", "", element("h3", "", heading), element("table", "", rows), more);
  made.id = id;
  made.hidden = !items.length;
  return made;
}

/**
 * @param {Scope} scope @param {View} view @param {"Callers" | "Callees"} heading @param {(id: number) => void} onPick
 * @returns {HTMLElement}
 */
function neighbours(scope, { chosen, side }, heading, onPick) {
  const { compared } = scope.profile;
  const items = [...findNeighbours(scope, chosen, heading === "Callers" ? -1 : 1)].map(([func, entries]) => {
    const amount = scope.sum(entries);
    return { func, amount, weight: compared ? amount.weight[side] : amount.weight[0] + amount.weight[1] };
  });
  items.sort((a, b) => b.weight - a.weight || a.func - b.func);
  return section(`${heading.toLowerCase()}-list`, heading, items, ({ func, amount, weight }) => {
    const figure = compared ? changeCell(scope, amount) : shareCell(scope, weight);
    const row = element("tr", "", figure, nameCell(scope.profile.function(func)));
    row.addEventListener("click", ({ detail }) => detail < 2 && onPick(func));
    return row;
  });
}

/** @param {Scope} scope @param {number} func @returns {HTMLElement} */
function linesSection(scope, func) {
  const lines = hottestLines(scope, func);
  const made = section("lines", "Hottest lines, with what they call", lines,
    ({ file, line, text, weight }) => {
      const place = line ? `${file.slice(file.lastIndexOf("/") + 1)}:${line}` : "no line";
      const cell = element("td", "", element("span", "noise", place), " ", element("code", "", text));
      cell.title = line ? `${file}:${line}\n${text}`.trim() : "";
      return element("tr", "", shareCell(scope, weight), cell);
    });
  if (!scope.profile.data.hasSource)
    made.append(element("p", "noise", "For their text, make the page with ", element("code", "", "--source"), "."));
  return made;
}

/** @param {View} view @param {Func} func @param {Navigate} navigate @returns {HTMLElement} */
function actions(view, func, navigate) {
  const { chosen } = view, away = { chosen: -1 };
  const buttons = [
    button("Focus", "Keep only the stacks that have it (f)", () =>
      navigate({ focus: [...new Set([...view.focus, chosen])] })),
    button("Ignore", "Drop the stacks that have it (x)", () => navigate({ ignore: [...view.ignore, chosen], ...away })),
    button("Hide", "Take it out of every stack (h)", () => navigate({ hide: [...view.hide, chosen], ...away })),
    button("Hide object", `Take all of ${func.object} out of every stack`, () =>
      navigate({ hideObjects: [...view.hideObjects, func.object], ...away })),
    button("✕", "Choose no function", () => navigate(away)),
  ];
  ["focus", "ignore", "hide", "hide-object", "unchoose"].forEach((id, index) => {
    buttons[index].id = id;
  });
  buttons[3].hidden = !func.object;
  return element("div", "controls", ...buttons);
}

/**
 * @param {Scope} scope @param {{self: Sums, total: Sums}} sums @param {View} view @param {Navigate} navigate
 * @param {(id: number) => void} onPick
 */
export function showDetails(scope, sums, view, navigate, onPick) {
  const { chosen } = view, func = scope.profile.function(chosen);
  byId("no-details").hidden = chosen >= 0;
  if (chosen < 0) {
    byId("details").replaceChildren();
    return;
  }
  byId("details").replaceChildren(
    actions(view, func, navigate),
    element("h2", "name", elided(func.name)),
    element("div", "place", ...placeOf(func)),
    factList([amountFact(scope, "Total", sums.total.at(chosen)), amountFact(scope, "Self", sums.self.at(chosen))]),
    neighbours(scope, view, "Callers", onPick),
    neighbours(scope, view, "Callees", onPick),
    linesSection(scope, chosen));
}
