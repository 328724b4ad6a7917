/* The samples that are in the chosen range, threads and state, summed into an entry for each stack of each run. */
import { NEW, STATES } from "./profile.js";

/**
 * As with --time, a range ends just before its second time, and a wait counts for as much of it as lies inside.
 * @param {Interval} range @param {number} time @param {number} weight @param {boolean} isWait @returns {number}
 */
export function weightWithin(range, time, weight, isWait) {
  if (isWait)
    return Math.max(Math.min(time, range[1]) - Math.max(time - weight, range[0]), 0);
  return time >= range[0] && time < range[1] ? weight : 0;
}

export class Scope {
  /** @param {Stacks} stacks @param {View} view */
  constructor(stacks, view) {
    const profile = stacks.profile;
    this.profile = profile;
    this.stacks = stacks;
    this.range = view.range;
    this.state = STATES.indexOf(view.state);
    this.isEverything = !view.range && !view.threads.length && !view.state && !view.focus.length && !view.ignore.length;

    /** By recorded stack, for the last group. */
    this.recordedWeights = new Float64Array(profile.stackCount);
    this.recordedSamples = new Float64Array(profile.stackCount);

    const chosen = new Set(view.threads), lanes = profile.lanes.filter(lane => !chosen.size || chosen.has(lane.thread));
    const groups = new Set(lanes.map(lane => lane.group));
    const room = Math.min(groups.size * stacks.count, profile.columns.stacks.length);
    this.count = 0;
    /** By entry. Those of a group are together. */
    this.stack = new Int32Array(room);
    this.group = new Int32Array(room);
    this.weight = new Float64Array(room);
    this.samples = new Float64Array(room);
    /** By side. */
    this.whole = [0, 0];

    for (const group of groups) {
      this.recordedWeights.fill(0);
      this.recordedSamples.fill(0);
      for (const lane of lanes)
        if (lane.group === group)
          this.weigh(lane);
      this.addEntries(group);
    }
  }

  /** @param {Lane} lane */
  weigh({ first, end, areWaits }) {
    const { times, columns: { stacks, weights, counts } } = this.profile, { recordedWeights, recordedSamples } = this;
    const range = this.range;
    for (let i = first; i < end; i++) {
      const weight = range ? weightWithin(range, times[i], weights[i], areWaits) : weights[i];
      if (weight > 0) {
        recordedWeights[stacks[i]] += weight;
        recordedSamples[stacks[i]] += counts[i];
      }
    }
  }

  /** @param {number} group */
  addEntries(group) {
    const { recordedWeights, recordedSamples, state, stacks: { of, stateOf } } = this;
    let last = -1, whole = 0;
    for (let recorded = 0; recorded < of.length; recorded++) {
      const stack = of[recorded];
      if (stack < 0 || (state >= 0 && stateOf[stack] !== state))
        recordedWeights[recorded] = 0;
      if (!recordedWeights[recorded])
        continue;
      if (stack !== last) {
        this.stack[this.count] = last = stack;
        this.group[this.count++] = group;
      }
      this.weight[this.count - 1] += recordedWeights[recorded];
      this.samples[this.count - 1] += recordedSamples[recorded];
      whole += recordedWeights[recorded];
    }
    this.whole[group % 2] += whole;
  }

  /** @param {number} entry @returns {number} The part of an Amount that it goes to. */
  partOf(entry) {
    return this.profile.compared ? this.group[entry] % 2 : Number(this.stacks.stateOf[this.stack[entry]] !== 0);
  }

  /** @param {Iterable<number>} entries @returns {Amount} */
  sum(entries) {
    const amount = { weight: [0, 0], samples: [0, 0], squares: [0, 0] };
    /** @type {number[]} */
    const byGroup = [];
    for (const entry of entries) {
      const part = this.partOf(entry), group = this.group[entry];
      amount.weight[part] += this.weight[entry];
      amount.samples[part] += this.samples[entry];
      if (this.profile.hasRuns)
        byGroup[group] = (byGroup[group] || 0) + this.weight[entry];
    }
    byGroup.forEach((weight, group) => {
      amount.squares[group % 2] += weight * weight;
    });
    return amount;
  }

  /** @param {Uint8Array} flags By stack. @param {number} side @returns {number} The weight of those stacks. */
  weightOf(flags, side = NEW) {
    let weight = 0;
    for (let entry = 0; entry < this.count; entry++)
      if (flags[this.stack[entry]] && this.group[entry] % 2 === side)
        weight += this.weight[entry];
    return weight;
  }
}
