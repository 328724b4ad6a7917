/* The functions that call one function, and those that it calls. */

/**
 * As in `report --callers`, every call in a stack counts, but a stack counts once for each neighbour.
 * @param {Scope} scope @param {number} func @param {number} step -1 for its callers, and 1 for its callees.
 * @returns {Map<number, number[]>} The entries of each.
 */
export function findNeighbours(scope, func, step) {
  const { frames, starts } = scope.stacks, found = new Map();
  for (let entry = 0; entry < scope.count; entry++) {
    const stack = scope.stack[entry], end = starts[stack + 1] - Math.max(step, 0);
    for (let at = starts[stack] - Math.min(step, 0); at < end; at++) {
      if (frames[at] !== func)
        continue;
      const entries = found.get(frames[at + step]);
      if (!entries)
        found.set(frames[at + step], [entry]);
      else if (entries[entries.length - 1] !== entry)
        entries.push(entry);
    }
  }
  return found;
}
