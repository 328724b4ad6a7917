/* Where in its source a function spends its time. */

/**
 * A line's total includes the calls that are made from it. The heaviest line comes first.
 * @param {Scope} scope @param {number} func
 * @returns {{file: string, line: number, text: string, weight: number}[]}
 */
export function hottestLines({ profile, recordedWeights }, func) {
  const { functionOf, tables: { locations, files } } = profile;
  if (!locations.some(([id, , line]) => id === func && line))
    return [];
  const weights = new Float64Array(locations.length), lastStack = new Int32Array(locations.length).fill(-1);
  profile.eachStack((stack, path, depth) => {
    for (let i = 0; i < depth && recordedWeights[stack]; i++) {
      const location = path[i];
      if (functionOf[location] === func && lastStack[location] !== stack) {
        lastStack[location] = stack;
        weights[location] += recordedWeights[stack];
      }
    }
  });
  return locations
    .flatMap(([, file, line, text], id) =>
      weights[id] ? [{ file: line ? files[file] : "", line, text: text || "", weight: weights[id] }] : [])
    .sort((a, b) => b.weight - a.weight || a.line - b.line);
}
