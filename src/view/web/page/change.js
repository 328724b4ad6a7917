/* Whether a difference between two profiles is more than noise. It is the test of profile/compare/change.c. */

/** @param {Side[]} sides @param {Amount} amount @returns {number} Going by how the runs vary. */
function errorOfRuns(sides, { weight, squares }) {
  let deviations = 0, freedom = 0, factor = 0;
  sides.forEach(({ runs, divisor }, side) => {
    deviations += Math.max(squares[side] - weight[side] ** 2 / runs, 0);
    freedom += runs - 1;
    factor += runs / divisor ** 2;
  });
  return freedom ? (1 + 1 / freedom) * Math.sqrt(factor * deviations / freedom) : 0;
}

/** @param {Side[]} sides @param {Amount} amount @returns {number} */
function errorOfSampling(sides, { weight, samples }) {
  const [newSamples, oldSamples] = samples;
  const [newPeriod, oldPeriod] = sides.map(({ period, divisor }, side) =>
    (samples[side] ? weight[side] / samples[side] : period) / divisor);
  const apart = oldSamples * oldPeriod ** 2 + newSamples * newPeriod ** 2;
  const pooled = (oldSamples + newSamples) * oldPeriod * newPeriod;
  const [ofNewWeights, ofOldWeights] = sides.map(({ squares, maxWeight, divisor }, side) =>
    Math.min(squares, weight[side] * Math.min(weight[side], maxWeight)) / divisor ** 2);
  return Math.sqrt(Math.max(apart, pooled, ofNewWeights + ofOldWeights));
}

/** @param {Scope} scope @param {Amount} amount @param {boolean} isWhole Whether it is all of the scope. @returns {Change} */
export function changeOf(scope, amount, isWhole = false) {
  const { sides, deviations, errorOfWhole } = scope.profile.data;
  const [now, old] = sides.map(({ divisor }, side) => amount.weight[side] / divisor);
  const error = isWhole && scope.isEverything ? errorOfWhole : errorOfRuns(sides, amount);
  const noise = (isWhole ? deviations.whole : deviations.part) * Math.max(errorOfSampling(sides, amount), error);
  return { old, now, direction: Math.abs(now - old) > noise ? Math.sign(now - old) : 0 };
}
