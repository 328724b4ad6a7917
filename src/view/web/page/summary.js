/* What the page says of the profile and of the view: the heading, the total, the filters and the legend. */
import { changeOf } from "./change.js";
import { button, byId, element, fillLegend } from "./dom.js";
import { KINDS, NEW, OLD } from "./profile.js";
import {
  amountText, changeClass, countText, differenceText, intervalText, ratioText, shareText, verdictText,
} from "./words.js";

/** @param {Profile} profile */
export function showProfile({ data, compared, functions }) {
  document.title = `${data.title} · flame graph`;
  byId("title").textContent = byId("title").title = data.title;
  const names = compared ? ["New · ", "Old · "] : [""];
  byId("sources").append(...data.sides.map((side, i) => element("div", "", names[i] + side.text)).reverse());
  byId("notes").append(...data.notes.map(note => element("p", "", `${note[0].toUpperCase()}${note.slice(1)}.`)));
  const shown = new Set(["program", "library", "kernel", ...functions.map(each => each.kind)]);
  fillLegend("legend", compared
    ? [["grew", data.verdicts[2]], ["shrank", data.verdicts[0]], ["other", "within noise"]]
    : KINDS.filter(kind => kind !== "other" && shown.has(kind)).map(kind => [kind, kind]));
}

/** @param {Scope} scope @param {string} state @returns {string} */
function measureOf(scope, state) {
  const { data, hasWaits } = scope.profile;
  if (hasWaits && !state) {
    const [running, waiting] = scope.sum(scope.stack.subarray(0, scope.count).keys()).weight;
    return `${amountText(data, running)} running, ${amountText(data, waiting)} waiting`;
  }
  if (data.weight)
    return `${data.weight} of ${data.event}`;
  return state || { nanoseconds: "of CPU time", samples: "samples", events: data.event }[data.unit];
}

/** @param {Scope} scope @param {View} view */
export function showHeadline(scope, view) {
  const { data, compared } = scope.profile, remark = scope.isEverything ? "" : ", in the selection";
  if (!compared) {
    byId("whole").textContent = amountText(data, scope.whole[NEW]);
    byId("whole-note").textContent = measureOf(scope, view.state) + remark;
    return;
  }
  const change = changeOf(scope, scope.sum(scope.stack.subarray(0, scope.count).keys()), true);
  byId("whole").textContent = `${differenceText(data, change)} (${ratioText(change)})`;
  byId("whole").className = changeClass(change);
  byId("whole-note").textContent =
    `${amountText(data, change.old)} → ${amountText(data, change.now)}, ${verdictText(data, change)}${remark}`;
}

/** @param {Scope} scope @param {number} weight @param {number} side @returns {string} */
export function matchText(scope, weight, side) {
  const which = scope.profile.compared ? `${side === OLD ? "old" : "new"} ` : "";
  const whole = scope.isEverything ? `the whole ${which}profile` : `the ${which}selection`;
  return `${shareText(weight, scope.whole[side])} of ${whole}`;
}

/**
 * Each filter is a button that takes it away.
 * @param {Profile} profile @param {View} view @param {Navigate} navigate
 */
export function showFilters(profile, view, navigate) {
  /** @type {[string, Partial<View>][]} */
  const filters = [];
  if (view.range)
    filters.push([intervalText(view.range), { range: null }]);
  if (view.threads.length) {
    const { threads } = view, first = profile.threads[threads[0]];
    filters.push([threads.length > 1 ? countText(threads.length, "thread") : first.name, { threads: [] }]);
  }
  for (const kind of /** @type {const} */ (["focus", "ignore", "hide"]))
    for (const id of view[kind])
      filters.push([`${kind} ${profile.function(id).short}`, { [kind]: view[kind].filter(other => other !== id) }]);
  for (const object of view.hideObjects)
    filters.push([`hide ${object}`, { hideObjects: view.hideObjects.filter(other => other !== object) }]);
  byId("filters").replaceChildren(...filters.map(([text, undo]) => button(text, `Remove: ${text}`, () => navigate(undo))));
}
