/* The profile that view/flame_page.c wrote, summed for the threads that the reader picks. */
"use strict";

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {"nanoseconds" | "events" | "samples"} unit
 * @property {string} event
 * @property {boolean} wall Whether time includes waiting.
 * @property {string[]} verdicts The words for less, for noise, and for more.
 * @property {{text: string, period: number}[]} sides The new or only profile, and then the old one.
 * @property {{part: number, whole: number}} deviations How many standard deviations count as noise.
 * @property {string[]} threads
 * @property {[string, string, string, number, number][]} functions Name, short name or "", object, kind, inlined.
 * @property {number} unlisted How many functions were too small to list.
 * @property {number[]} sums Runs of: lane, function, self counts, total counts.
 * @property {{least: number, boxes: number[]}[]} trees Upright, then inverted. Runs of: function, depth, and a
 *   number of shares; each share is a lane and its counts.
 *
 * Counts are two numbers: samples, and how far their weight is from samples times the side's period.
 */

/** @typedef {{name: string, short: string, object: string, kind: string, inlined: boolean}} Func */
/** @typedef {{old: number, now: number, direction: number}} Change */

const NEW = 0, OLD = 1;
const ALL_THREADS = -1;
const LANES_OF_THREAD = 4;
const ROOT_FUNCTION = -1, PRUNED_FUNCTION = -2;
const KINDS = ["program", "library", "kernel", "waiting", "other"];

/** Amounts for each of a number of things, in one thread or in all. */
class Amounts {
  /** @param {Data} data @param {number} count @param {number} thread */
  constructor(data, count, thread) {
    this.data = data;
    this.thread = thread;
    this.weight = data.sides.map(() => new Float64Array(count));
    this.samples = data.sides.map(() => new Float64Array(count));
    this.waiting = data.sides.map(() => new Float64Array(count));
  }

  /** @param {number} index @param {number} lane @param {number} samples @param {number} rest */
  add(index, lane, samples, rest) {
    if (this.thread !== ALL_THREADS && Math.floor(lane / LANES_OF_THREAD) !== this.thread)
      return;
    const side = (lane >> 1) & 1, weight = samples * this.data.sides[side].period + rest;
    this.weight[side][index] += weight;
    this.samples[side][index] += samples;
    if (lane & 1)
      this.waiting[side][index] += weight;
  }

  /** Adds each amount to its parent's. Parents come first. @param {Int32Array} parents */
  accumulate(parents) {
    for (const column of [...this.weight, ...this.samples, ...this.waiting])
      for (let index = parents.length - 1; index > 0; index--)
        column[parents[index]] += column[index];
  }

  /**
   * The same test as in profile/change.c.
   * @param {number} index @param {number} deviations @returns {Change}
   */
  change(index, deviations) {
    const [now, old] = this.weight.map(column => column[index]);
    const [newSamples, oldSamples] = this.samples.map(column => column[index]);
    const newPeriod = newSamples ? now / newSamples : this.data.sides[NEW].period;
    const oldPeriod = oldSamples ? old / oldSamples : this.data.sides[OLD].period;
    const apart = oldSamples * oldPeriod ** 2 + newSamples * newPeriod ** 2;
    const pooled = (oldSamples + newSamples) * oldPeriod * newPeriod;
    const noise = deviations * Math.sqrt(Math.max(apart, pooled));
    return { old, now, direction: Math.abs(now - old) > noise ? Math.sign(now - old) : 0 };
  }
}

/** The boxes of one graph. Box 0 is the root, and each box's descendants follow it. */
class Tree {
  /** @param {Data} data @param {boolean} inverted @param {number} thread */
  constructor(data, inverted, thread) {
    const { least, boxes } = data.trees[Number(inverted)];
    let count = 0;
    for (let at = 0; at < boxes.length; at += 3 + 3 * boxes[at + 2])
      count++;
    this.inverted = inverted;
    this.least = least;
    this.count = count;
    this.functions = new Int32Array(count);
    this.depths = new Int32Array(count);
    this.parents = new Int32Array(count);
    /** Where each box's descendants end. */
    this.ends = new Int32Array(count);
    this.self = new Amounts(data, count, thread);
    this.total = new Amounts(data, count, thread);

    const path = [0];
    for (let box = 0, at = 0; box < count; box++) {
      this.functions[box] = boxes[at++];
      const depth = this.depths[box] = boxes[at++];
      this.parents[box] = depth ? path[depth - 1] : 0;
      this.ends[box] = box + 1;
      path[depth] = box;
      for (let shares = boxes[at++]; shares--; at += 3) {
        this.self.add(box, boxes[at], boxes[at + 1], boxes[at + 2]);
        this.total.add(box, boxes[at], boxes[at + 1], boxes[at + 2]);
      }
    }
    this.total.accumulate(this.parents);
    for (let box = count - 1; box > 0; box--)
      this.ends[this.parents[box]] = Math.max(this.ends[this.parents[box]], this.ends[box]);
  }

  /**
   * The outermost boxes whose function passes a test.
   * @param {(id: number) => boolean} test @param {number} side @returns {number[]}
   */
  find(test, side) {
    const found = [];
    for (let box = 1; box < this.count;) {
      const passes = test(this.functions[box]) && this.total.weight[side][box] > 0;
      if (passes)
        found.push(box);
      box = passes ? this.ends[box] : box + 1;
    }
    return found;
  }

  /** @param {(id: number) => boolean} test @param {number} side @returns {number} */
  weigh(test, side) {
    return this.find(test, side).reduce((sum, box) => sum + this.total.weight[side][box], 0);
  }
}

class Profile {
  /** @param {Data} data @param {number} thread */
  constructor(data, thread) {
    this.data = data;
    this.thread = thread;
    this.compared = data.sides.length > 1;
    /** @type {Func[]} */
    this.functions = data.functions.map(([name, short, object, kind, inlined]) =>
      ({ name, short: short || name, object, kind: KINDS[kind], inlined: Boolean(inlined) }));
    this.self = new Amounts(data, this.functions.length, thread);
    this.total = new Amounts(data, this.functions.length, thread);
    const sums = data.sums;
    for (let at = 0; at < sums.length; at += 6) {
      this.self.add(sums[at + 1], sums[at], sums[at + 2], sums[at + 3]);
      this.total.add(sums[at + 1], sums[at], sums[at + 4], sums[at + 5]);
    }
    /** @type {Tree[]} */
    this.trees = [];
  }

  /** @param {boolean} inverted @returns {Tree} */
  tree(inverted) {
    const index = Number(inverted);
    return this.trees[index] || (this.trees[index] = new Tree(this.data, inverted, this.thread));
  }

  /** @param {number} id @returns {Func} */
  function(id) {
    const name = id === ROOT_FUNCTION ? "all" : "[pruned]";
    return this.functions[id] || { name, short: name, object: "", kind: "other", inlined: false };
  }

  /** @param {number} side @returns {number} */
  whole(side) {
    return this.tree(false).total.weight[side][0];
  }

  /**
   * Names are full of brackets, so the query is an expression only if no name holds it as it stands.
   * Case matters only if the query has a capital.
   * @param {string} query @returns {Set<number>}
   */
  search(query) {
    const flags = query === query.toLowerCase() ? "i" : "";
    /** @param {RegExp} pattern @returns {number[]} */
    const matching = pattern =>
      this.functions.flatMap((each, id) => pattern.test(each.name) || pattern.test(each.short) ? [id] : []);
    const literal = matching(new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags));
    try {
      return new Set(literal.length ? literal : matching(new RegExp(query, flags)));
    } catch (error) {
      if (error instanceof SyntaxError)
        return new Set();
      throw error;
    }
  }

  /**
   * The weight of the stacks that hold any of some functions. Where pruning hides some, it is a lower bound.
   * @param {Set<number>} matches @param {number} side @returns {{weight: number, exact: boolean}}
   */
  matched(matches, side) {
    let largest = 0, selves = 0;
    for (const id of matches) {
      largest = Math.max(largest, this.total.weight[side][id]);
      selves += this.self.weight[side][id];
    }
    if (matches.size <= 1)
      return { weight: largest, exact: true };
    let weight = Math.max(largest, selves);
    for (const inverted of [false, true]) {
      const tree = this.tree(inverted);
      weight = Math.max(weight, tree.weigh(id => matches.has(id), side));
      if (weight >= tree.weigh(id => matches.has(id) || id === PRUNED_FUNCTION, side))
        return { weight, exact: true };
    }
    return { weight, exact: false };
  }
}
