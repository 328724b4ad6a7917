/* The rows of the timeline: all threads together, each process, and each of its threads. */
import { NEW } from "./profile.js";
import { weightWithin } from "./scope.js";

export class Track {
  /** @param {Profile} profile @param {string} name @param {number[]} threads @param {Track[]} children */
  constructor(profile, name, threads, children = []) {
    this.name = name;
    this.command = "";
    this.brief = "";
    this.threads = threads;
    this.children = children;
    this.isOpen = false;
    this.lanes = threads.flatMap(id => profile.threads[id].lanes);
    this.spans = threads.length === 1 && profile.data.extent ? profile.threads[threads[0]].spans : [];
    this.start = this.lanes.reduce((first, lane) => Math.min(first, lane.start), Infinity);
  }

  /** @param {Float64Array} byThread @returns {number} */
  sum(byThread) {
    return this.threads.reduce((sum, id) => sum + byThread[id], 0);
  }

  /** @param {string} text In lower case. @returns {boolean} */
  isCalled(text) {
    return `${this.name} ${this.command}`.toLowerCase().includes(text);
  }
}

/**
 * A group of one is left out, and its member takes its place.
 * @param {Profile} profile @returns {Track}
 */
export function makeTracks(profile) {
  /** @type {Track[][]} */
  const members = profile.tables.processes.map(() => []);
  profile.threads.forEach(({ name, process }, id) => members[process].push(new Track(profile, name, [id])));
  const processes = profile.tables.processes.map((process, id) => {
    const own = members[id];
    const track = own.length === 1 ? own[0] : new Track(profile, "", own.flatMap(each => each.threads), own);
    Object.assign(track, process);
    track.isOpen = profile.tables.processes.length <= 3;
    return track;
  });
  /* A server's workers share a command line, and only their names have their pids. */
  const uses = new Map();
  for (const { brief } of processes)
    uses.set(brief, (uses.get(brief) || 0) + 1);
  for (const track of processes)
    if (uses.get(track.brief) > 1)
      track.brief = "";
  if (processes.length === 1)
    return processes[0];
  const all = new Track(profile, "All threads", profile.threads.map((_, id) => id), processes);
  all.isOpen = true;
  return all;
}

/** @param {Profile} profile @param {Interval | null} range @returns {Float64Array} How much each thread ran in it. */
export function weighThreads(profile, range) {
  const { times, stateOf, columns: { stacks, weights } } = profile, sums = new Float64Array(profile.threads.length);
  for (const { thread, group, areWaits, first, end } of profile.lanes) {
    let sum = 0;
    for (let i = first; i < end && group % 2 === NEW; i++)
      if (!profile.hasWaits || !stateOf[stacks[i]])
        sum += range ? weightWithin(range, times[i], weights[i], areWaits) : weights[i];
    sums[thread] += sum / profile.data.sides[NEW].divisor;
  }
  return sums;
}

/**
 * The tracks to list, each with how deep it lies.
 * @param {Track} root @param {string} filter @param {(a: Track, b: Track) => number} order
 * @returns {{track: Track, level: number, matches: boolean}[]}
 */
export function listTracks(root, filter, order) {
  const text = filter.toLowerCase();
  /** @param {Track} track @param {number} level @param {boolean} inMatch @returns {ReturnType<listTracks>} */
  const list = (track, level, inMatch) => {
    const matches = inMatch || (level > 0 && track.isCalled(text));
    const children = track.isOpen || !matches ? [...track.children].sort(order) : [];
    const below = children.flatMap(child => list(child, level + 1, matches));
    return matches || below.length || !level ? [{ track, level, matches }, ...below] : [];
  };
  return list(root, 0, !text);
}
