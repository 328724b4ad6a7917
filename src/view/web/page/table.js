/* The table of functions. Its figures are exact, however much the graph is pruned. */
"use strict";

const ROWS_AT_A_TIME = 100;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} style A class in page.css.
 * @property {(id: number) => number | string} value What it sorts by: large numbers first, or text from A.
 * @property {(id: number) => HTMLElement} cell
 */

/** @param {Profile} profile @param {Amounts} amounts @param {number} side @param {string} heading @returns {Column} */
function amountColumn(profile, amounts, side, heading) {
  const weights = amounts.weight[side];
  return {
    heading,
    style: "amount",
    value: id => weights[id],
    cell: id => element("td", "", weights[id] ? amountText(profile.data, weights[id]) : ""),
  };
}

/** @param {Profile} profile @param {Amounts} amounts @param {string} heading @returns {Column} */
function shareColumn(profile, amounts, heading) {
  const weights = amounts.weight[NEW], whole = profile.whole(NEW);
  return {
    heading,
    style: "share",
    value: id => weights[id],
    cell(id) {
      const cell = element("td", "", weights[id] ? shareText(weights[id], whole) : "");
      cell.style.setProperty("--share", `${100 * weights[id] / whole}%`);
      return cell;
    },
  };
}

/** @param {Profile} profile @param {Amounts} amounts @param {string} heading @returns {Column} */
function changeColumn(profile, amounts, heading) {
  const data = profile.data;
  return {
    heading,
    style: "change",
    value(id) {
      const { old, now, direction } = amounts.change(id, data.deviations.part);
      return direction ? Math.abs(now - old) : -1 / (1 + old + now);
    },
    cell(id) {
      const change = amounts.change(id, data.deviations.part);
      if (!change.old && !change.now)
        return element("td", "");
      const remark = change.direction ? element("span", "ratio", ` (${ratioText(change)})`) : " noise";
      return element("td", changeClass(change), differenceText(data, change), remark);
    },
  };
}

/** @param {Profile} profile @returns {Column[]} */
function columnsOf(profile) {
  const { self, total, functions } = profile;
  const unit = profile.data.unit === "nanoseconds" ? "Time" : profile.data.unit === "samples" ? "Samples" : "Events";
  const figures = profile.compared
    ? [changeColumn(profile, self, "Self change"), amountColumn(profile, self, OLD, "Old self"),
      amountColumn(profile, self, NEW, "New self"), changeColumn(profile, total, "Total change")]
    : [shareColumn(profile, self, "Self"), amountColumn(profile, self, NEW, unit),
      shareColumn(profile, total, "Total"), amountColumn(profile, total, NEW, unit)];
  /** @type {Column} */
  const names = {
    heading: "Function",
    style: "name",
    value: id => functions[id].name,
    cell(id) {
      const { name, short, kind, inlined } = functions[id];
      const button = element("button", "", swatch(kind), short, element("span", "noise", inlined ? " (inlined)" : ""));
      button.title = name;
      return element("td", "", button);
    },
  };
  /** @type {Column} */
  const objects = {
    heading: "Object",
    style: "object",
    value: id => functions[id].object,
    cell: id => element("td", "", functions[id].object),
  };
  return [...figures, names, ...(functions.some(each => each.object) ? [objects] : [])];
}

class Table {
  /** @param {Profile} profile @param {(id: number) => void} onPick */
  constructor(profile, onPick) {
    this.profile = profile;
    this.onPick = onPick;
    /** @type {Set<number> | null} */
    this.matches = null;
    this.sortedBy = 0;
    this.reversed = false;
    this.limit = ROWS_AT_A_TIME;
    this.picked = -1;
    byId("more").addEventListener("click", () => {
      this.limit *= 4;
      this.fill();
    });
  }

  /** @param {Column} column @param {number} index @returns {HTMLElement} */
  heading(column, index) {
    const cell = element("th", column.style, element("button", "", column.heading));
    const isText = column.style === "name" || column.style === "object";
    if (index === this.sortedBy)
      cell.setAttribute("aria-sort", isText === this.reversed ? "descending" : "ascending");
    cell.addEventListener("click", () => {
      this.reversed = index === this.sortedBy && !this.reversed;
      this.sortedBy = index;
      this.fill();
      byId("headings").querySelectorAll("button")[index].focus();
    });
    return cell;
  }

  /** @param {Column[]} columns @param {number} id @returns {HTMLElement} */
  row(columns, id) {
    const row = element("tr", id === this.picked ? "picked" : "");
    for (const column of columns)
      row.appendChild(column.cell(id)).classList.add(column.style);
    row.addEventListener("click", () => {
      this.picked = this.picked === id ? -1 : id;
      for (const each of byId("rows").children)
        each.classList.toggle("picked", each === row && this.picked === id);
      this.onPick(this.picked);
    });
    return row;
  }

  fill() {
    const { functions, total, data } = this.profile, columns = columnsOf(this.profile);
    const listed = functions.flatMap((_, id) =>
      total.weight.some(side => side[id]) && (!this.matches || this.matches.has(id))
        ? [{ id, value: columns[this.sortedBy].value(id), total: total.weight[NEW][id] }]
        : []);
    listed.sort((a, b) => {
      const order = Number(a.value < b.value) - Number(a.value > b.value);
      return ((typeof a.value === "string") === this.reversed ? order : -order) || b.total - a.total;
    });
    byId("headings").replaceChildren(...columns.map((column, index) => this.heading(column, index)));
    byId("rows").replaceChildren(...listed.slice(0, this.limit).map(({ id }) => this.row(columns, id)));
    byId("more").hidden = listed.length <= this.limit;
    byId("more").textContent = `Show more of ${countText(listed.length, "function")}`;
    byId("unlisted").hidden = !data.unlisted;
    byId("unlisted").textContent = `Pruned: the smallest ${countText(data.unlisted, "function")} cannot be shown or found.`;
  }
}
