/* The table of functions. */
import { changeOf } from "./change.js";
import { byId, element, swatch } from "./dom.js";
import { NEW, OLD } from "./profile.js";
import { elided } from "./tooltip.js";
import { amountText, changeClass, countText, differenceText, ratioText, shareText } from "./words.js";

const ROWS_AT_A_TIME = 50;
const RUNNING = 0, WAITING = 1;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} style A class in page.css.
 * @property {(id: number) => number | string} value What it sorts by: large numbers first, or text from A.
 * @property {(id: number) => HTMLElement} cell
 */

/** @param {Scope} scope @param {Float64Array} weights @param {string} heading @param {number} divisor @returns {Column} */
function amountColumn(scope, weights, heading, divisor = 1) {
  return {
    heading,
    style: "amount",
    value: id => weights[id],
    cell: id => element("td", "", weights[id] ? amountText(scope.profile.data, weights[id] / divisor) : ""),
  };
}

/** @param {Scope} scope @param {number} weight @returns {HTMLElement} */
export function shareCell(scope, weight) {
  const cell = element("td", "share", weight ? shareText(weight, scope.whole[NEW]) : "");
  cell.style.setProperty("--share", `${100 * weight / scope.whole[NEW]}%`);
  cell.title = amountText(scope.profile.data, weight);
  return cell;
}

/** @param {Scope} scope @param {Float64Array} weights @param {string} heading @returns {Column} */
function shareColumn(scope, weights, heading) {
  return { heading, style: "share", value: id => weights[id], cell: id => shareCell(scope, weights[id]) };
}

/** @param {Scope} scope @param {Amount} amount @returns {HTMLElement} */
export function changeCell(scope, amount) {
  const change = changeOf(scope, amount);
  if (!change.old && !change.now)
    return element("td", "change");
  const remark = change.direction ? element("span", "ratio", ` (${ratioText(change)})`) : " noise";
  return element("td", `change ${changeClass(change)}`, differenceText(scope.profile.data, change), remark);
}

/** @param {Scope} scope @param {Sums} sums @param {string} heading @returns {Column} */
function changeColumn(scope, sums, heading) {
  return {
    heading,
    style: "change",
    value(id) {
      const { old, now, direction } = changeOf(scope, sums.at(id));
      return direction ? Math.abs(now - old) : -1 / (1 + old + now);
    },
    cell: id => changeCell(scope, sums.at(id)),
  };
}

/** @param {Func} func @returns {HTMLElement} */
export function nameCell({ name, short, object, kind, inlined }) {
  const made = element("button", "", swatch(kind), short, element("span", "noise", inlined ? " (inlined)" : ""));
  made.title = `${elided(name)}\n${object}`.trim();
  return element("td", "name", made);
}

/** @param {Scope} scope @param {{self: Sums, total: Sums}} sums @returns {Column[]} */
function figuresOf(scope, { self, total }) {
  const { compared, hasWaits, data: { unit, weight, sides } } = scope.profile;
  if (compared) {
    return [changeColumn(scope, self, "Self change"), amountColumn(scope, self.weight[OLD], "Old self", sides[OLD].divisor),
      amountColumn(scope, self.weight[NEW], "New self", sides[NEW].divisor), changeColumn(scope, total, "Total change")];
  }
  if (hasWaits && scope.state < 0) {
    return [
      shareColumn(scope, self.weight[RUNNING], "Self running"), shareColumn(scope, self.weight[WAITING], "Self waiting"),
      shareColumn(scope, total.weight[RUNNING], "Total running"), shareColumn(scope, total.weight[WAITING], "Total waiting"),
    ];
  }
  const part = scope.state > 0 ? WAITING : RUNNING;
  const noun = weight ? "Sum" : { nanoseconds: "Time", samples: "Samples", events: "Events" }[unit];
  return [shareColumn(scope, self.weight[part], "Self"), amountColumn(scope, self.weight[part], noun),
    shareColumn(scope, total.weight[part], "Total"), amountColumn(scope, total.weight[part], noun)];
}

/** @param {Scope} scope @param {{self: Sums, total: Sums}} sums @returns {Column[]} */
function columnsOf(scope, sums) {
  const { functions } = scope.profile;
  /** @type {Column} */
  const names = { heading: "Function", style: "name", value: id => functions[id].name, cell: id => nameCell(functions[id]) };
  /** @type {Column} */
  const objects = {
    heading: "Object",
    style: "object",
    value: id => functions[id].object,
    cell: id => element("td", "", functions[id].object),
  };
  return [...figuresOf(scope, sums), names, ...(functions.some(each => each.object) ? [objects] : [])];
}

export class Table {
  /** @param {Navigate} navigate @param {(id: number) => void} onPick */
  constructor(navigate, onPick) {
    this.navigate = navigate;
    this.onPick = onPick;
    /** @type {Column[]} */
    this.columns = [];
    /** @type {number[]} */
    this.listed = [];
    this.limit = ROWS_AT_A_TIME;
    this.chosen = -1;
    byId("more").addEventListener("click", () => {
      this.limit *= 4;
      this.fillRows();
    });
  }

  /** @param {Column} column @param {number} number From 1. @param {number} sort @returns {HTMLElement} */
  heading(column, number, sort) {
    const cell = element("th", column.style, element("button", "", column.heading));
    const isText = column.style === "name" || column.style === "object";
    if (number === Math.abs(sort))
      cell.setAttribute("aria-sort", isText === sort < 0 ? "descending" : "ascending");
    cell.addEventListener("click", () => {
      this.navigate({ sort: sort === number ? -number : number }, "amend");
      byId("headings").querySelectorAll("button")[number - 1].focus();
    });
    return cell;
  }

  /** @param {number} id @returns {HTMLElement} */
  row(id) {
    const row = element("tr", id === this.chosen ? "picked" : "");
    for (const column of this.columns)
      row.appendChild(column.cell(id)).classList.add(column.style);
    row.addEventListener("click", ({ detail }) => detail < 2 && this.onPick(id));
    return row;
  }

  /** @param {Scope} scope @param {{self: Sums, total: Sums}} sums @param {Uint8Array | null} matches @param {number} sort */
  fill(scope, sums, matches, sort) {
    this.columns = columnsOf(scope, sums);
    const { value } = this.columns[Math.abs(sort) - 1] || this.columns[0], { self, total } = sums;
    const entries = [];
    for (let id = 0; id < scope.profile.functions.length; id++) {
      const weight = total.weight[0][id] + total.weight[1][id];
      if (weight && (!matches || matches[id]))
        entries.push({ id, value: value(id), self: self.weight[0][id] + self.weight[1][id], weight });
    }
    entries.sort((a, b) => {
      const order = Number(a.value < b.value) - Number(a.value > b.value);
      return ((typeof a.value === "string") === sort < 0 ? order : -order) || b.self - a.self || b.weight - a.weight;
    });
    this.listed = entries.map(({ id }) => id);
    this.limit = ROWS_AT_A_TIME;
    byId("headings").replaceChildren(...this.columns.map((column, index) => this.heading(column, index + 1, sort)));
    this.fillRows();
    byId("functions").scrollTop = 0;
  }

  fillRows() {
    byId("rows").replaceChildren(...this.listed.slice(0, this.limit).map(id => this.row(id)));
    byId("more").hidden = this.listed.length <= this.limit;
    byId("more").textContent = `Show more of ${countText(this.listed.length, "function")}`;
  }

  /** @param {number} chosen */
  mark(chosen) {
    this.chosen = chosen;
    [...byId("rows").children].forEach((row, index) => row.classList.toggle("picked", this.listed[index] === chosen));
  }
}
