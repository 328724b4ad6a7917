/* The panel for the chosen function: its figures, its callers and callees, and its hottest lines. */
import { button, byId, element, factList } from "./dom.js";
import { amountFact, placeOf } from "./facts.js";
import { hottestLines } from "./lines.js";
import { changeCell, nameCell, shareCell } from "./table.js";
import { elided } from "./tooltip.js";
import { Tree } from "./tree.js";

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

/** @param {Tree} tree @param {string} heading @param {(id: number) => void} onPick @returns {HTMLElement} */
function neighbours(tree, heading, onPick) {
  const { scope } = tree;
  return section(`${tree.mode}-list`, heading, tree.childrenOf(tree.root), box => {
    const figure = scope.profile.compared ? changeCell(scope, tree.totalOf(box)) : shareCell(scope, box.weight);
    const row = element("tr", "", figure, nameCell(scope.profile.function(box.func)));
    row.addEventListener("click", ({ detail }) => detail < 2 && onPick(box.func));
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
  const { chosen, side } = view, func = scope.profile.function(chosen);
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
    neighbours(new Tree(scope, "callers", chosen, side), "Callers", onPick),
    neighbours(new Tree(scope, "callees", chosen, side), "Callees", onPick),
    linesSection(scope, chosen));
}
