/* What there is to say of a function or a box. */
import { changeOf } from "./change.js";
import { swatch } from "./dom.js";
import { NEW, ROOT_FUNCTION } from "./profile.js";
import { amountText, differenceText, ratioText, shareText, verdictText } from "./words.js";

/** @param {Func} func @returns {(Node | string)[]} */
export function placeOf({ kind, object, inlined }) {
  const place = [kind === "other" ? "" : kind, object, inlined ? "inlined" : ""].filter(Boolean).join(" · ");
  return place ? [swatch(kind), place] : [];
}

/** @param {Scope} scope @param {Change} change @returns {string} */
function changeText({ profile: { data } }, change) {
  return `${differenceText(data, change)} (${ratioText(change)}), ${verdictText(data, change)}`;
}

/** @param {Scope} scope @param {string} term @param {Amount} amount @returns {Fact} */
export function amountFact(scope, term, amount) {
  const { data, compared, hasWaits } = scope.profile, [running, waiting] = amount.weight;
  if (compared) {
    const change = changeOf(scope, amount);
    return [term, `${amountText(data, change.old)} → ${amountText(data, change.now)}: ${changeText(scope, change)}`];
  }
  const parts = hasWaits && scope.state < 0 && running + waiting
    ? ` (${amountText(data, running)} running, ${amountText(data, waiting)} waiting)`
    : "";
  return [term, `${shareText(running + waiting, scope.whole[NEW])} · ${amountText(data, running + waiting)}${parts}`];
}

/** @param {Tree} tree @param {Box} box @returns {string} What its width stands for. */
function termOf({ mode }, { depth }) {
  if (mode === "inverted" && depth)
    return depth === 1 ? "Self" : "Self by this path";
  return mode === "callers" && depth ? "Total by this path" : "Total";
}

/** @param {Tree} tree @param {Box} box @returns {Fact[]} */
export function factsOfBox(tree, box) {
  const { scope } = tree, { data, compared } = scope.profile, total = tree.totalOf(box), term = termOf(tree, box);
  if (compared) {
    const change = changeOf(scope, total, box.func === ROOT_FUNCTION), noun = term.toLowerCase();
    return [[`Old ${noun}`, amountText(data, change.old)], [`New ${noun}`, amountText(data, change.now)],
      ["Change", changeText(scope, change)]];
  }
  const facts = [amountFact(scope, term, total)];
  const self = tree.step > 0 && box.func !== ROOT_FUNCTION ? tree.selfOf(box) : null;
  if (self && self.weight.some(Boolean))
    facts.push(amountFact(scope, "Self", self));
  if (data.unit !== "samples" && !data.wall)
    facts.push(["Samples", (total.samples[0] + total.samples[1]).toLocaleString("en")]);
  return facts;
}
