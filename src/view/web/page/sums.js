/* The self and total amounts of every function in a scope. */

/** An Amount for each function. */
export class Sums {
  /** @param {number} count */
  constructor(count) {
    const parts = () => [new Float64Array(count), new Float64Array(count)];
    this.weight = parts();
    this.samples = parts();
    this.squares = parts();
    this.earlierRuns = parts();
  }

  /** @param {number} side What it has gained since the last call is one run's. */
  endRun(side) {
    const weight = this.weight[side], earlier = this.earlierRuns[side], squares = this.squares[side];
    for (let id = 0; id < weight.length; id++)
      squares[id] += (weight[id] - earlier[id]) ** 2;
    earlier.set(weight);
  }

  /** @param {number} id @returns {Amount} */
  at(id) {
    /** @param {Float64Array[]} parts @returns {number[]} */
    const pick = parts => [parts[0][id], parts[1][id]];
    return { weight: pick(this.weight), samples: pick(this.samples), squares: pick(this.squares) };
  }
}

/**
 * A function that is in a stack several times counts once. Only a comparison needs the samples of totals.
 * @param {Scope} scope @returns {{self: Sums, total: Sums}}
 */
export function sumFunctions(scope) {
  const { frames, starts, selfAt } = scope.stacks, { functions, compared, hasRuns } = scope.profile;
  const self = new Sums(functions.length), total = new Sums(functions.length);
  const lastEntry = new Int32Array(functions.length).fill(-1);
  for (let entry = 0; entry < scope.count; entry++) {
    const stack = scope.stack[entry], part = scope.partOf(entry);
    const weight = scope.weight[entry], samples = scope.samples[entry];
    const totalWeight = total.weight[part], totalSamples = total.samples[part];
    for (let at = starts[stack], end = starts[stack + 1]; at < end; at++) {
      const id = frames[at];
      if (lastEntry[id] !== entry) {
        lastEntry[id] = entry;
        totalWeight[id] += weight;
        if (compared)
          totalSamples[id] += samples;
      }
    }
    if (selfAt[stack] >= 0) {
      self.weight[part][frames[selfAt[stack]]] += weight;
      self.samples[part][frames[selfAt[stack]]] += samples;
    }
    if (hasRuns && (entry + 1 === scope.count || scope.group[entry + 1] !== scope.group[entry])) {
      self.endRun(part);
      total.endRun(part);
    }
  }
  return { self, total };
}
