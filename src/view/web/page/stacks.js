/* The profile's stacks as lists of functions, after focus, ignore, hide and the folding of recursion. */

export class Stacks {
  /** @param {Profile} profile @param {View} view */
  constructor(profile, view) {
    this.profile = profile;
    this.view = view;
    this.hidden = profile.flags(view.hide);
    profile.functions.forEach(({ object }, id) => {
      this.hidden[id] |= Number(view.hideObjects.includes(object));
    });
    /** By function: where it was last put among the frames. */
    this.placeOf = new Int32Array(profile.functions.length);

    this.count = 0;
    /** By recorded stack: what it has become, or -1. Neighbours that differ only in their lines become one. */
    this.of = new Int32Array(profile.stackCount);
    /** A stack's functions, from its root, lie between its start and the next one's. */
    this.frames = new Int32Array(profile.frameCount);
    this.starts = new Int32Array(profile.stackCount + 1);
    /** By stack: the frame that has its self time, or -1 if all that could have it are hidden. */
    this.selfAt = new Int32Array(profile.stackCount);
    this.stateOf = new Uint8Array(profile.stackCount);
    this.rewrite();
  }

  rewrite() {
    const { functionOf, stateOf, columns: { shared, above } } = this.profile;
    /** @type {number[]} */
    const functions = [];
    let lastDepth = 0;
    this.profile.eachStack((recorded, path, depth) => {
      let isSame = depth === lastDepth && above[recorded] === above[recorded - 1];
      for (let i = shared[recorded]; i < depth; i++) {
        isSame = isSame && functions[i] === functionOf[path[i]];
        functions[i] = functionOf[path[i]];
      }
      lastDepth = depth;
      if (isSame)
        this.of[recorded] = this.of[recorded - 1];
      else if (this.keeps(functions, depth))
        this.of[recorded] = this.add(functions, depth, depth - 1 - above[recorded], stateOf[recorded]);
      else
        this.of[recorded] = -1;
    });
  }

  /** @param {number[]} functions @param {number} depth @returns {boolean} */
  keeps(functions, depth) {
    for (const id of this.view.focus)
      if (functions.lastIndexOf(id, depth - 1) < 0)
        return false;
    for (const id of this.view.ignore)
      if (functions.lastIndexOf(id, depth - 1) >= 0)
        return false;
    return true;
  }

  /** @param {number[]} functions @param {number} depth @param {number} self @param {number} state @returns {number} */
  add(functions, depth, self, state) {
    const { frames, hidden, placeOf, view: { fold } } = this, start = this.starts[this.count];
    let end = start, selfAt = -1;
    for (let i = 0; i < depth; i++) {
      const id = functions[i];
      if (fold) {
        const earlier = placeOf[id];
        /* Folding never takes away the frame that has the self time. */
        if (earlier >= Math.max(start, selfAt) && earlier < end && frames[earlier] === id)
          end = earlier;
        placeOf[id] = end;
      }
      if (!hidden[id])
        frames[end++] = id;
      if (i === self && end > start)
        selfAt = hidden[id] ? this.machineFrame(start, end - 1) : end - 1;
    }
    this.selfAt[this.count] = selfAt;
    this.stateOf[this.count] = state;
    this.starts[this.count + 1] = end;
    return this.count++;
  }

  /** @param {number} start @param {number} at @returns {number} The frame that the one at `at` is inlined into. */
  machineFrame(start, at) {
    while (at > start && this.profile.functions[this.frames[at]].inlined)
      at--;
    return at;
  }

  /** @param {Uint8Array} flags By function. @returns {Uint8Array} By stack: whether it holds any of those. */
  holding(flags) {
    const { frames, starts } = this, holds = new Uint8Array(this.count);
    for (let stack = 0; stack < holds.length; stack++)
      for (let at = starts[stack], end = starts[stack + 1]; at < end && !holds[stack]; at++)
        holds[stack] = flags[frames[at]];
    return holds;
  }
}
