/* The profile as it was recorded: functions, stacks, threads, samples and spans. None of it changes once it is read. */

export const NEW = 0, OLD = 1;
export const ROOT_FUNCTION = -1;
export const KINDS = ["program", "library", "kernel", "Python", "Java", "JavaScript", "waiting", "other"];
export const STATES = ["running", "blocked", "preempted"];
/** Times are rounded down to this, so a range that is made of whole ticks has exactly its samples. */
export const NS_PER_TICK = 1000;
const SPAN_KINDS = ["span", "unfinished span", "mark"];

export class Profile {
  /** @param {Data} data @param {Tables} tables @param {Columns} columns */
  constructor(data, tables, columns) {
    this.data = data;
    this.tables = tables;
    this.columns = columns;
    this.compared = data.sides.length > 1;
    this.hasRuns = this.compared && data.sides.some(side => side.runs > 1);
    /** @type {Func[]} */
    this.functions = tables.functions.map(([name, short, object, kind, inlined]) =>
      ({ name, short: short || name, object, kind: KINDS[kind], inlined: Boolean(inlined) }));
    /** By location. */
    this.functionOf = Int32Array.from(tables.locations, location => location[0]);
    /** @type {Thread[]} */
    this.threads = tables.threads.map(thread => ({ ...thread, lanes: [], spans: [] }));
    /** @type {Lane[]} */
    this.lanes = [];
    /** By sample, in nanoseconds. */
    this.times = new Float64Array(columns.times.length);

    this.stackCount = columns.shared.length;
    this.frameCount = 0;
    /** By stack: the function that has its self time, and its place in STATES. */
    this.selfOf = new Int32Array(this.stackCount);
    this.stateOf = new Uint8Array(this.stackCount);

    this.readLanes();
    this.readSpans();
    this.readStacks();
    this.hasWaits = data.wall || this.stateOf.some(Boolean);
  }

  readLanes() {
    const { times, columns: { times: ticks, stacks, weights } } = this;
    let first = 0;
    for (const [thread, group, areWaits, count] of this.tables.lanes) {
      const end = first + count;
      let start = Infinity;
      for (let i = first + 1; i < end; i++)
        stacks[i] += stacks[i - 1];
      for (let i = first; i < end && times.length; i++) {
        times[i] = ticks[i] * NS_PER_TICK;
        start = Math.min(start, times[i] - areWaits * weights[i]);
      }
      const lane = { thread, group, areWaits: Boolean(areWaits), first, end, start };
      this.lanes.push(lane);
      this.threads[thread].lanes.push(lane);
      first = end;
    }
  }

  readSpans() {
    const { spanThreads, spanStarts, spanLengths, spanDepths, spanNames, spanKinds } = this.columns;
    for (let i = 0; i < spanThreads.length; i++) {
      const spans = this.threads[spanThreads[i]].spans;
      const start = spanStarts[i] + (spans.length ? spans[spans.length - 1].start : 0);
      spans.push({ name: this.tables.spanNames[spanNames[i]], start, end: start + spanLengths[i],
        depth: spanDepths[i], kind: SPAN_KINDS[spanKinds[i]] });
    }
  }

  /** Folded stacks have no labels, so a wait is known by its last frame. */
  readStacks() {
    const { functionOf, columns: { above } } = this;
    const states = Uint8Array.from(this.functions, ({ kind, name }) =>
      kind === "waiting" ? STATES.indexOf(name.slice(1, -1)) : 0);
    this.eachStack((stack, path, depth) => {
      this.selfOf[stack] = functionOf[path[depth - 1 - above[stack]]];
      this.stateOf[stack] = states[functionOf[path[depth - 1]]];
      this.frameCount += depth;
    });
  }

  /**
   * Walks the prefix table. The path has a stack's locations from its root, and lasts only for the call.
   * @param {(stack: number, path: Int32Array, depth: number) => void} visit
   */
  eachStack(visit) {
    const { shared, added, frames } = this.columns;
    let path = new Int32Array(0);
    for (let stack = 0, next = 0; stack < shared.length; stack++) {
      const depth = shared[stack] + added[stack];
      if (depth > path.length) {
        const longer = new Int32Array(2 * depth);
        longer.set(path);
        path = longer;
      }
      for (let i = shared[stack]; i < depth; i++)
        path[i] = frames[next++];
      visit(stack, path, depth);
    }
  }

  /** @param {number} id @returns {Func} */
  function(id) {
    return this.functions[id] || { name: "all", short: "all", object: "", kind: "other", inlined: false };
  }

  /** @param {number[]} ids @returns {Uint8Array} By function: whether it is one of them. */
  flags(ids) {
    const flags = new Uint8Array(this.functions.length);
    for (const id of ids)
      flags[id] = 1;
    return flags;
  }
}
