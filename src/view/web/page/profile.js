/* The profile that view/web/flame_page.c wrote, summed for the threads that the reader picks. */
"use strict";

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {"nanoseconds" | "events" | "samples"} unit
 * @property {string} event
 * @property {boolean} wall Whether time includes waiting.
 * @property {string[]} verdicts The words for less, for noise, and for more.
 * @property {{text: string, period: number, divisor: number}[]} sides The new or only profile, and then the old one.
 *   A side's weights are divided by its divisor, which gives the mean run.
 * @property {{part: number, whole: number}} deviations How many standard deviations count as noise.
 * @property {string[]} threads
 * @property {[string, string, string, number, number][]} functions Name, short name or "", object, kind, inlined.
 * @property {number} unlisted How many functions were too small to list.
 * @property {string} sums Packed runs of: bucket, function, self counts, total counts.
 * @property {string} errors With several runs, the packed standard errors of each function's self and total change.
 * @property {{heaviestPruned: number, count: number, boxes: string, errors: string}[]} trees Upright, then inverted. A
 *   box is packed as twice its function, counted from PRUNED_FUNCTION. Unless it is a child of the box before and ends
 *   no stack, 1 is added, and there follow how many rows back it lies and a number of shares: each a bucket and counts.
 *
 * Counts are two numbers: samples, and how far their weight is from samples times the side's period.
 */

/** @typedef {{name: string, short: string, object: string, kind: string, inlined: boolean}} Func */
/** @typedef {{old: number, now: number, direction: number}} Change */

const NEW = 0, OLD = 1;
const ALL_THREADS = -1;
const BUCKETS_OF_THREAD = 4;
const ERROR_STEPS = 32;
const ROOT_FUNCTION = -1, PRUNED_FUNCTION = -2;
const KINDS = ["program", "library", "kernel", "Python", "Java", "JavaScript", "waiting", "other"];

const PACKED_VALUES = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((character, value) => {
  PACKED_VALUES[character.charCodeAt(0)] = value;
});

/** Reads numbers that are packed five bits to a character. */
class Unpacker {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.at = 0;
  }

  /** @returns {number} */
  next() {
    for (let value = 0, scale = 1; ; scale *= 32) {
      const bits = PACKED_VALUES[this.text.charCodeAt(this.at++)];
      value += (bits & 31) * scale;
      if (!(bits & 32))
        return value;
    }
  }

  /** @returns {number} */
  nextSigned() {
    const value = this.next();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }
}

/** Amounts for each of a number of things, in one thread or in all. */
class Amounts {
  /** @param {Data} data @param {number} count @param {number} thread */
  constructor(data, count, thread) {
    this.data = data;
    this.thread = thread;
    this.weight = data.sides.map(() => new Float64Array(count));
    this.samples = data.sides.map(() => new Float64Array(count));
    this.waiting = data.sides.map(() => new Float64Array(count));
    /** These two are of all threads, whichever is picked. */
    this.whole = new Float64Array(count);
    this.errors = new Float64Array(count);
  }

  /** @param {number} index @param {number} bucket @param {number} samples @param {number} rest */
  add(index, bucket, samples, rest) {
    const side = (bucket >> 1) & 1, { period, divisor } = this.data.sides[side];
    const weight = (samples * period + rest) / divisor;
    this.whole[index] += weight;
    if (this.thread !== ALL_THREADS && Math.floor(bucket / BUCKETS_OF_THREAD) !== this.thread)
      return;
    this.weight[side][index] += weight;
    this.samples[side][index] += samples;
    if (bucket & 1)
      this.waiting[side][index] += weight;
  }

  /**
   * Adds each amount to its parent's. Parents come first.
   * @param {Int32Array} parents
   */
  accumulate(parents) {
    for (const column of [...this.weight, ...this.samples, ...this.waiting, this.whole])
      for (let index = parents.length - 1; index > 0; index--)
        column[parents[index]] += column[index];
  }

  /**
   * The same test as in profile/compare/change.c. One thread gets its share of the spread between runs.
   * @param {number} index @param {number} deviations @returns {Change}
   */
  change(index, deviations) {
    const [now, old] = this.weight.map(column => column[index]);
    const [newSamples, oldSamples] = this.samples.map(column => column[index]);
    const newPeriod = newSamples ? now / newSamples : this.data.sides[NEW].period / this.data.sides[NEW].divisor;
    const oldPeriod = oldSamples ? old / oldSamples : this.data.sides[OLD].period / this.data.sides[OLD].divisor;
    const apart = oldSamples * oldPeriod ** 2 + newSamples * newPeriod ** 2;
    const pooled = (oldSamples + newSamples) * oldPeriod * newPeriod;
    const error = this.errors[index] && this.errors[index] * (now + old) / this.whole[index];
    const noise = deviations * Math.max(Math.sqrt(Math.max(apart, pooled)), error);
    return { old, now, direction: Math.abs(now - old) > noise ? Math.sign(now - old) : 0 };
  }
}

/** The boxes of one graph. Box 0 is the root, and each box's descendants follow it. */
class Tree {
  /** @param {Data} data @param {boolean} inverted @param {number} thread */
  constructor(data, inverted, thread) {
    const { heaviestPruned, count, boxes, errors } = data.trees[Number(inverted)];
    this.inverted = inverted;
    this.heaviestPruned = heaviestPruned;
    this.count = count;
    this.functions = new Int32Array(count);
    this.depths = new Int32Array(count);
    this.parents = new Int32Array(count);
    /** Where each box's descendants end. */
    this.ends = new Int32Array(count);
    this.total = new Amounts(data, count, thread);

    const path = [0], packed = new Unpacker(boxes);
    for (let box = 0, depth = 0; box < count; box++, depth++) {
      const head = packed.next();
      depth -= head & 1 ? packed.next() : 0;
      this.functions[box] = (head >> 1) + PRUNED_FUNCTION;
      this.depths[box] = depth;
      this.parents[box] = depth ? path[depth - 1] : 0;
      this.ends[box] = box + 1;
      path[depth] = box;
      for (let shares = head & 1 ? packed.next() : 0; shares--;)
        this.total.add(box, packed.next(), packed.next(), packed.nextSigned());
    }
    this.total.accumulate(this.parents);
    for (let box = 0, each = new Unpacker(errors); each.at < errors.length; box++)
      this.total.errors[box] = each.next() / ERROR_STEPS;
    for (let box = count - 1; box > 0; box--)
      this.ends[this.parents[box]] = Math.max(this.ends[this.parents[box]], this.ends[box]);
  }

  /** @param {number} box @param {number} side @returns {number} The weight of the stacks that end in the box. */
  own(box, side) {
    const weights = this.total.weight[side];
    let weight = weights[box];
    for (let child = box + 1; child < this.ends[box]; child = this.ends[child])
      weight -= weights[child];
    return weight;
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
    for (const packed = new Unpacker(data.sums); packed.at < data.sums.length;) {
      const bucket = packed.next(), id = packed.next();
      this.self.add(id, bucket, packed.next(), packed.nextSigned());
      this.total.add(id, bucket, packed.next(), packed.nextSigned());
    }
    for (let id = 0, each = new Unpacker(data.errors); each.at < data.errors.length; id++) {
      this.self.errors[id] = each.next() / ERROR_STEPS;
      this.total.errors[id] = each.next() / ERROR_STEPS;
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
