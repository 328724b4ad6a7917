#include "profile/compare/change.h"

#include <math.h>

static double mean_period(struct counts part, struct counts whole)
{
    struct counts counts = part.samples ? part : whole;
    return counts.samples ? (double)counts.period / (double)counts.samples : 0;
}

/*
 * The sides pool their variance, as in Student's test, so a single run borrows the other side's. Few runs say
 * little about it, so the error is widened by one part in the degrees of freedom.
 */
double change_standard_error(const struct comparison *comparison, const struct spread *spread)
{
    if (!comparison_has_several_runs(comparison))
        return 0;
    double squares = 0, freedom = 0, factor = 0;
    for (enum side side = 0; side < SIDES; side++) {
        double runs = comparison_runs(comparison, side), divisor = comparison_divisor(comparison, side);
        squares += MAX(spread->squares[side] - spread->sums[side] * spread->sums[side] / runs, 0);
        freedom += runs - 1;
        factor += runs / (divisor * divisor);
    }
    return (1 + 1 / freedom) * sqrt(factor * squares / freedom);
}

/*
 * The variance of a sum of unequal weights is the sum of their squares. That is known only of a whole side,
 * so this is the most that it can be for a part.
 */
static double variance_of_weights(struct counts part, struct weight_sizes sizes, double runs)
{
    double sum = (double)part.period;
    return MIN(sizes.squares, sum * MIN(sum, sizes.max)) / (runs * runs);
}

/*
 * Sample counts are taken as Poisson. Each side's own variance says nothing when it has few samples, and the
 * variance that both would have if nothing had changed is too low for a lone heavy sample; so take the
 * larger. view/web/page/change.js does the same for what the reader picks.
 */
static double sampling_error(const struct comparison *comparison, const struct counts counts[SIDES],
                             double old_runs, double new_runs)
{
    double old_samples = (double)counts[SIDE_OLD].samples, new_samples = (double)counts[SIDE_NEW].samples;
    double old_period = mean_period(counts[SIDE_OLD], comparison->sides[SIDE_OLD].counts) / old_runs,
           new_period = mean_period(counts[SIDE_NEW], comparison->sides[SIDE_NEW].counts) / new_runs;
    double apart = old_samples * old_period * old_period + new_samples * new_period * new_period,
           pooled = (old_samples + new_samples) * old_period * new_period;
    double of_weights = variance_of_weights(counts[SIDE_OLD], comparison->sides[SIDE_OLD].sizes, old_runs) +
                        variance_of_weights(counts[SIDE_NEW], comparison->sides[SIDE_NEW].sizes, new_runs);
    return sqrt(MAX(MAX(apart, pooled), of_weights));
}

struct change change_between(const struct comparison *comparison, const struct counts counts[SIDES],
                             double standard_error, double deviations)
{
    double old_runs = comparison_divisor(comparison, SIDE_OLD),
           new_runs = comparison_divisor(comparison, SIDE_NEW);
    double of_sampling = sampling_error(comparison, counts, old_runs, new_runs);
    return (struct change){(double)counts[SIDE_OLD].period / old_runs,
                           (double)counts[SIDE_NEW].period / new_runs,
                           deviations * MAX(of_sampling, standard_error), standard_error > of_sampling};
}

struct change change_of_part(const struct comparison *comparison, const struct side_sums *sums)
{
    return change_between(comparison, sums->counts, change_standard_error(comparison, &sums->spread),
                          CHANGE_NOISE_OF_PART);
}

struct extreme_runs {
    struct counts min, max;
};

static struct extreme_runs find_extreme_runs(const struct comparison *comparison, enum side side)
{
    const counts_vector *runs = &comparison->sides[side].runs;
    struct extreme_runs found = {runs->items[0], runs->items[0]};
    vector_each (run, runs) {
        if (run->period < found.min.period)
            found.min = *run;
        if (run->period > found.max.period)
            found.max = *run;
    }
    return found;
}

/* How far a new run is above an old one, or below it if negative; or 0 if sampling explains that. */
static double gap_between(const struct comparison *comparison, struct counts old, struct counts new)
{
    const struct counts counts[SIDES] = {[SIDE_NEW] = new, [SIDE_OLD] = old};
    double gap = (double)new.period - (double)old.period;
    return fabs(gap) > CHANGE_NOISE_OF_WHOLE * sampling_error(comparison, counts, 1, 1) ? gap : 0;
}

static bool runs_are_apart(const struct comparison *comparison, double limit)
{
    struct extreme_runs old = find_extreme_runs(comparison, SIDE_OLD),
                        new = find_extreme_runs(comparison, SIDE_NEW);
    return gap_between(comparison, old.max, new.min) > MAX(limit, 0) * (double)old.max.period ||
           gap_between(comparison, old.min, new.max) < 0;
}

/* One very slow run widens the spread more than it moves the mean, and so could hide any change. */
double change_standard_error_of_whole(const struct comparison *comparison, double limit)
{
    if (!comparison_has_several_runs(comparison) || runs_are_apart(comparison, limit))
        return 0;
    struct spread spread = {0};
    for (enum side side = 0; side < SIDES; side++)
        vector_each (run, &comparison->sides[side].runs)
            spread_add_run(&spread, side, run->period);
    return change_standard_error(comparison, &spread);
}

struct change change_of_whole(const struct comparison *comparison, double limit)
{
    const struct counts counts[SIDES] = {comparison->sides[SIDE_NEW].counts,
                                         comparison->sides[SIDE_OLD].counts};
    return change_between(comparison, counts, change_standard_error_of_whole(comparison, limit),
                          CHANGE_NOISE_OF_WHOLE);
}
