/* What a track did in each column of the timeline. */
import { STATES } from "./profile.js";

/* A function is unusual in a column if it takes this much of it, and less than this much of the whole track. */
const MOST_OF_COLUMN = 0.5, LITTLE_OF_TRACK = 0.1;
const FEWEST_SAMPLES = 5;

export class Activity {
  /**
   * @param {Profile} profile @param {Track} track @param {Interval} window @param {number} count Of columns.
   * @param {Uint8Array | null} marked By recorded stack.
   */
  constructor(profile, track, window, count, marked) {
    this.profile = profile;
    this.lanes = track.lanes;
    this.window = window;
    this.count = count;
    this.isTime = profile.data.unit === "nanoseconds";
    /** A group's idle threads would drown the rest, so its waits only fill what is left of a column. */
    this.isGroup = track.threads.length > 1;
    const columns = () => new Float64Array(count);
    this.byState = [columns(), columns(), columns()];
    /** What the functions are voted on by. */
    this.voting = columns();
    this.marked = columns();
    /** The function that has most of a column's self time, if any does; its weight; and its samples. */
    this.leader = new Int32Array(count).fill(-1);
    this.leaderWeight = columns();
    this.leaderSamples = columns();
    this.byFunction = new Float64Array(profile.functions.length);
    this.whole = 0;

    this.vote(marked);
    this.countLeaders();
    const busiest = this.voting.reduce((a, b) => Math.max(a, b), 0), span = (window[1] - window[0]) / count;
    /** The weight of a full column. One thread cannot run for longer than a column lasts. */
    this.full = this.isTime ? Math.max(span, this.isGroup ? busiest : 0) : busiest;
  }

  /**
   * A sample of a clock stands for the time before it.
   * @param {(column: number, weight: number, sample: number) => void} visit
   */
  eachPart(visit) {
    const { times, columns: { weights } } = this.profile, { count, isTime, window: [from, to] } = this;
    const scale = count / (to - from);
    for (const lane of this.lanes) {
      for (let i = lane.first; i < lane.end; i++) {
        const end = (times[i] - from) * scale, start = isTime ? end - weights[i] * scale : end;
        if (end < 0 || start >= count)
          continue;
        if (start >= Math.floor(end)) {
          visit(Math.floor(end), weights[i], i);
          continue;
        }
        for (let column = Math.max(Math.floor(start), 0); column < Math.min(end, count); column++)
          visit(column, (Math.min(end, column + 1) - Math.max(start, column)) / scale, i);
      }
    }
  }

  /**
   * Boyer and Moore's vote finds the function with a majority, if there is one, without a tally for each.
   * @param {Uint8Array | null} marked
   */
  vote(marked) {
    const { selfOf, stateOf, hasWaits, columns: { stacks, weights } } = this.profile, { leader, isGroup } = this;
    const lead = new Float64Array(this.count);
    this.eachPart((column, weight, sample) => {
      const stack = stacks[sample], state = hasWaits ? stateOf[stack] : 0;
      this.byState[state][column] += weight;
      if (state && isGroup)
        return;
      this.voting[column] += weight;
      if (marked && marked[stack])
        this.marked[column] += weight;
      lead[column] += leader[column] === selfOf[stack] ? weight : -weight;
      if (lead[column] < 0) {
        leader[column] = selfOf[stack];
        lead[column] = -lead[column];
      }
    });
    for (const { first, end } of this.lanes) {
      for (let i = first; i < end; i++) {
        const weight = isGroup && hasWaits && stateOf[stacks[i]] ? 0 : weights[i];
        this.byFunction[selfOf[stacks[i]]] += weight;
      }
    }
    this.whole = this.byFunction.reduce((a, b) => a + b, 0);
  }

  countLeaders() {
    const { selfOf, stateOf, hasWaits, columns: { stacks, weights } } = this.profile, { leader, isGroup } = this;
    const blocked = STATES.indexOf("blocked"), longWait = 2 * (this.window[1] - this.window[0]) / this.count;
    this.eachPart((column, weight, sample) => {
      const stack = stacks[sample], waits = hasWaits && stateOf[stack] !== 0;
      if (selfOf[stack] !== leader[column] || (waits && isGroup))
        return;
      this.leaderWeight[column] += weight;
      /* A wait is measured, and not sampled, so a long one is proof enough. Where a thread was preempted is chance. */
      if (!waits)
        this.leaderSamples[column]++;
      else if (stateOf[stack] === blocked && weights[sample] >= longWait)
        this.leaderSamples[column] += FEWEST_SAMPLES;
    });
  }

  /** @param {number} column @returns {number} The function that has most of it, or -1. */
  mainFunction(column) {
    return this.leaderWeight[column] > MOST_OF_COLUMN * this.voting[column] ? this.leader[column] : -1;
  }

  /** @param {number} column @returns {boolean} Whether a function that is rare on this track has most of it. */
  isUnusual(column) {
    const func = this.mainFunction(column);
    return func >= 0 && this.leaderSamples[column] >= FEWEST_SAMPLES && this.byFunction[func] < LITTLE_OF_TRACK * this.whole;
  }
}
