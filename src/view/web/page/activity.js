/* What a track did in each column of the timeline. */
import { STATES } from "./profile.js";

/* A function is unusual in a column if it takes this much of it, and less than this much of the whole track. */
const MOST_OF_COLUMN = 0.5, LITTLE_OF_TRACK = 0.1;
const FEWEST_SAMPLES = 5;
const COLUMNS_OF_LONG_WAIT = 2;
const BLOCKED = STATES.indexOf("blocked");

/** @param {number} start In columns. @param {number} count @returns {number} As an integer, which indexes faster. */
function firstColumn(start, count) {
  return Math.min(Math.max(start, 0), count) | 0;
}

/**
 * A sample of a clock stands for the time before it, so it may be shared among columns.
 * @param {number} column @param {number} start @param {number} end @param {number} weight @returns {number}
 */
function partIn(column, start, end, weight) {
  if (start >= column && end <= column + 1)
    return weight;
  return weight * (Math.min(end, column + 1) - Math.max(start, column)) / (end - start);
}

export class Activity {
  /**
   * @param {Profile} profile @param {Track} track @param {Interval} window @param {number} count Of columns.
   * @param {Uint8Array | null} marked By recorded stack.
   */
  constructor(profile, track, window, count, marked) {
    this.profile = profile;
    this.window = window;
    this.count = count;
    this.scale = count / (window[1] - window[0]);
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
    /** For the vote. */
    this.lead = columns();

    for (const lane of track.lanes)
      this.vote(lane, marked);
    for (const lane of track.lanes)
      this.countLeaders(lane);
    this.whole = this.byFunction.reduce((a, b) => a + b, 0);
    const busiest = this.voting.reduce((a, b) => Math.max(a, b), 0);
    /** The weight of a full column. One thread cannot run for longer than a column lasts. */
    this.full = this.isTime ? Math.max(1 / this.scale, this.isGroup ? busiest : 0) : busiest;
  }

  /**
   * Boyer and Moore's vote finds the function with a majority, if there is one, without a tally for each.
   * @param {Lane} lane @param {Uint8Array | null} marked
   */
  vote(lane, marked) {
    const { times, selfOf, stateOf, columns: { stacks, weights } } = this.profile;
    const { leader, lead, voting, byState, byFunction, isGroup, isTime, count, scale, window: [from] } = this;
    for (let i = lane.first; i < lane.end; i++) {
      const stack = stacks[i], func = selfOf[stack], state = stateOf[stack], votes = !state || !isGroup;
      const end = (times[i] - from) * scale, start = isTime ? end - weights[i] * scale : end;
      byFunction[func] += votes ? weights[i] : 0;
      for (let column = firstColumn(start, count); column <= end && column < count; column++) {
        const weight = partIn(column, start, end, weights[i]);
        byState[state][column] += weight;
        if (!votes)
          continue;
        voting[column] += weight;
        if (marked && marked[stack])
          this.marked[column] += weight;
        lead[column] += leader[column] === func ? weight : -weight;
        if (lead[column] < 0) {
          leader[column] = func;
          lead[column] = -lead[column];
        }
      }
    }
  }

  /** @param {Lane} lane */
  countLeaders(lane) {
    const { times, selfOf, stateOf, columns: { stacks, weights } } = this.profile;
    const { leader, leaderWeight, leaderSamples, isGroup, isTime, count, scale, window: [from] } = this;
    for (let i = lane.first; i < lane.end; i++) {
      const func = selfOf[stacks[i]], state = stateOf[stacks[i]];
      if (state && isGroup)
        continue;
      const end = (times[i] - from) * scale, start = isTime ? end - weights[i] * scale : end;
      /* A wait is measured, and not sampled, so a long one is proof enough. Where a thread was preempted is chance. */
      const samples = state ? FEWEST_SAMPLES * Number(state === BLOCKED && end - start >= COLUMNS_OF_LONG_WAIT) : 1;
      for (let column = firstColumn(start, count); column <= end && column < count; column++) {
        if (leader[column] === func) {
          leaderWeight[column] += partIn(column, start, end, weights[i]);
          leaderSamples[column] += samples;
        }
      }
    }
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
