/*
 * A call tree of a scope. As in profile/call_tree.c, a box is a range of entries, which is sorted by their next
 * function only when its children are asked for. So the cost follows what is drawn.
 */
import { ROOT_FUNCTION } from "./profile.js";

export const MODES = ["flame", "inverted", "callers", "callees"];

/** @param {string} mode @returns {boolean} Whether its root is the chosen function. */
export function isAroundFunction(mode) {
  return mode === "callers" || mode === "callees";
}

export class Tree {
  /**
   * @param {Scope} scope @param {string} mode
   * @param {number} func For callers and callees, which are those of its outermost call in each stack.
   * @param {number} side The one whose weights the boxes have.
   */
  constructor(scope, mode, func, side) {
    this.scope = scope;
    this.mode = mode;
    this.side = side;
    this.step = mode === "inverted" || mode === "callers" ? -1 : 1;
    /** By entry: the frame of its first box after the root, and how many boxes it has. */
    this.origin = new Int32Array(scope.count);
    this.length = new Int32Array(scope.count);
    this.order = new Int32Array(scope.count);

    /* For splitting. The tallies are by function, and then for the entries that end. */
    this.keys = new Int32Array(scope.count);
    this.spare = new Int32Array(scope.count);
    this.counts = new Int32Array(scope.profile.functions.length + 1);
    this.weights = new Float64Array(this.counts.length);

    this.root = this.plant(isAroundFunction(mode) ? func : ROOT_FUNCTION);
  }

  /** @param {number} func @returns {Box} */
  plant(func) {
    const { scope, step, side } = this, { frames, starts, selfAt } = scope.stacks;
    let count = 0, weight = 0;
    for (let entry = 0; entry < scope.count; entry++) {
      const stack = scope.stack[entry], start = starts[stack], end = starts[stack + 1];
      let origin = step > 0 ? start : Math.max(selfAt[stack], start - 1);
      if (func !== ROOT_FUNCTION) {
        let at = start;
        while (at < end && frames[at] !== func)
          at++;
        if (at === end)
          continue;
        origin = at + step;
      }
      this.origin[entry] = origin;
      this.length[entry] = step > 0 ? end - origin : origin - start + 1;
      this.order[count++] = entry;
      weight += scope.group[entry] % 2 === side ? scope.weight[entry] : 0;
    }
    return { func, parent: null, depth: 0, first: 0, end: count, weight, children: null, amount: null };
  }

  /** @param {Box} box @returns {Box[]} In order of name in a flame graph, and otherwise the heaviest first. */
  childrenOf(box) {
    return box.children || (box.children = this.split(box));
  }

  /** @param {Box} box @returns {number[]} The keys that its entries have, which are tallied. */
  tally({ first, end, depth }) {
    const { order, origin, length, keys, counts, weights, side, scope: { group, weight, stacks: { frames } } } = this;
    const seen = [], ending = counts.length - 1, offset = this.step * depth;
    for (let i = first; i < end; i++) {
      const entry = order[i], key = keys[i] = depth < length[entry] ? frames[origin[entry] + offset] : ending;
      if (!counts[key]++)
        seen.push(key);
      if (group[entry] % 2 === side)
        weights[key] += weight[entry];
    }
    return seen;
  }

  /** @param {Box} box @returns {Box[]} */
  split(box) {
    const { order, keys, spare, counts, weights } = this, seen = this.tally(box), children = [];
    seen.sort(this.mode === "flame" ? (a, b) => a - b : (a, b) => weights[b] - weights[a] || a - b);
    let first = box.first;
    for (const func of seen) {
      const end = first + counts[func], weight = weights[func];
      if (func < counts.length - 1)
        children.push({ func, parent: box, depth: box.depth + 1, first, end, weight, children: null, amount: null });
      counts[func] = first;
      first = end;
    }
    if (seen.length > 1) {
      for (let i = box.first; i < box.end; i++)
        spare[counts[keys[i]]++] = order[i];
      order.set(spare.subarray(box.first, box.end), box.first);
    }
    for (const key of seen)
      counts[key] = weights[key] = 0;
    return children;
  }

  /** @param {Box} box @returns {Amount} */
  totalOf(box) {
    return box.amount || (box.amount = this.scope.sum(this.order.subarray(box.first, box.end)));
  }

  /** @param {Box} box @returns {Amount} */
  selfOf(box) {
    const { stack, stacks: { selfAt } } = this.scope, offset = this.step * (box.depth - 1);
    const entries = this.order.subarray(box.first, box.end);
    return this.scope.sum(entries.filter(entry => this.origin[entry] + offset === selfAt[stack[entry]]));
  }

  /** @param {number[]} path Functions. @returns {Box} The last box on it that has any weight. */
  follow(path) {
    let box = this.root;
    for (const func of path) {
      const child = this.childrenOf(box).find(each => each.func === func);
      if (!child || !child.weight)
        break;
      box = child;
    }
    return box;
  }

  /**
   * The outermost boxes of some functions, from the widest. Only the one that is asked for is ever built.
   * @param {Uint8Array} flags By function. @returns {{count: number, at: (index: number) => Box}}
   */
  find(flags) {
    const { origin, length, step, scope: { group, weight, stacks: { frames } } } = this;
    /** @type {Map<number, {entry: number, depth: number, weight: number}>} By a hash of the path. */
    const byPath = new Map();
    for (const entry of this.order.subarray(0, this.root.end)) {
      for (let depth = 0, hash = 0; depth < length[entry] && group[entry] % 2 === this.side; depth++) {
        const func = frames[origin[entry] + step * depth];
        hash = Math.imul(hash ^ hash >>> 15 ^ func + 1, 0x2c1b3c6d);
        if (flags[func]) {
          const found = byPath.get(hash) || { entry, depth: depth + 1, weight: 0 };
          found.weight += weight[entry];
          byPath.set(hash, found);
          break;
        }
      }
    }
    const boxes = [...byPath.values()].sort((a, b) => b.weight - a.weight);
    return {
      count: boxes.length,
      at: index => this.follow(Array.from({ length: boxes[index].depth }, (_, depth) =>
        frames[origin[boxes[index].entry] + step * depth])),
    };
  }
}

/** @param {Box} box @returns {number[]} What Tree.follow() takes to reach it. */
export function pathTo(box) {
  const path = [];
  for (let each = box; each.parent; each = each.parent)
    path.push(each.func);
  return path.reverse();
}
