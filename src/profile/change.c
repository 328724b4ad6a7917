#include "profile/change.h"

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
double change_standard_error(const struct calls *calls, const struct spread *spread)
{
    if (!calls_have_several_runs(calls))
        return 0;
    double squares = 0, freedom = 0, factor = 0;
    for (enum side side = 0; side < SIDES; side++) {
        double runs = calls->sides[side].runs, divisor = calls_divisor(calls, side);
        squares += MAX(spread->squares[side] - spread->sums[side] * spread->sums[side] / runs, 0);
        freedom += runs - 1;
        factor += runs / (divisor * divisor);
    }
    return (1 + 1 / freedom) * sqrt(factor * squares / freedom);
}

/*
 * Sample counts are taken as Poisson. Each side's own variance says nothing when it has few samples, and the
 * variance that both would have if nothing had changed is too low for a lone heavy sample; so take the
 * larger. view/web/page/profile.js does the same for the threads that the reader picks.
 */
static double sampling_error(const struct calls *calls, const struct counts counts[SIDES], double old_runs,
                             double new_runs)
{
    double old_samples = (double)counts[SIDE_OLD].samples, new_samples = (double)counts[SIDE_NEW].samples;
    double old_period = mean_period(counts[SIDE_OLD], calls->sides[SIDE_OLD].counts) / old_runs,
           new_period = mean_period(counts[SIDE_NEW], calls->sides[SIDE_NEW].counts) / new_runs;
    double apart = old_samples * old_period * old_period + new_samples * new_period * new_period,
           pooled = (old_samples + new_samples) * old_period * new_period;
    return sqrt(MAX(apart, pooled));
}

struct change change_between(const struct calls *calls, const struct counts counts[SIDES],
                             double standard_error, double deviations)
{
    double old_runs = calls_divisor(calls, SIDE_OLD), new_runs = calls_divisor(calls, SIDE_NEW);
    double of_sampling = sampling_error(calls, counts, old_runs, new_runs);
    return (struct change){(double)counts[SIDE_OLD].period / old_runs,
                           (double)counts[SIDE_NEW].period / new_runs,
                           deviations * MAX(of_sampling, standard_error), standard_error > of_sampling};
}

struct extreme_runs {
    struct counts min, max;
};

static struct extreme_runs find_extreme_runs(const struct calls *calls, enum side side)
{
    AUTO_FREE struct counts *runs = memory_zeroed(MAX(calls->sides[side].runs, 1), sizeof *runs);
    vector_each (stack, &calls->stacks)
        if (stack->side == side)
            counts_add(&runs[stack->run], stack->counts);
    struct extreme_runs found = {runs[0], runs[0]};
    for (uint32_t i = 1; i < calls->sides[side].runs; i++) {
        if (runs[i].period < found.min.period)
            found.min = runs[i];
        if (runs[i].period > found.max.period)
            found.max = runs[i];
    }
    return found;
}

/* How far a new run is above an old one, or below it if negative; or 0 if sampling explains that. */
static double gap_between(const struct calls *calls, struct counts old, struct counts new)
{
    const struct counts counts[SIDES] = {[SIDE_NEW] = new, [SIDE_OLD] = old};
    double gap = (double)new.period - (double)old.period;
    return fabs(gap) > CHANGE_NOISE_OF_WHOLE * sampling_error(calls, counts, 1, 1) ? gap : 0;
}

static bool runs_are_apart(const struct calls *calls, double limit)
{
    struct extreme_runs old = find_extreme_runs(calls, SIDE_OLD), new = find_extreme_runs(calls, SIDE_NEW);
    return gap_between(calls, old.max, new.min) > MAX(limit, 0) * (double)old.max.period ||
           gap_between(calls, old.min, new.max) < 0;
}

/* One very slow run widens the spread more than it moves the mean, and so could hide any change. */
double change_standard_error_of_whole(const struct calls *calls, double limit)
{
    if (!calls_have_several_runs(calls) || runs_are_apart(calls, limit))
        return 0;
    struct spread spread = {0};
    vector_each (stack, &calls->stacks)
        spread_add(&spread, stack);
    return change_standard_error(calls, &spread);
}

struct change change_of_whole(const struct calls *calls, double limit)
{
    const struct counts counts[SIDES] = {calls->sides[SIDE_NEW].counts, calls->sides[SIDE_OLD].counts};
    return change_between(calls, counts, change_standard_error_of_whole(calls, limit), CHANGE_NOISE_OF_WHOLE);
}
