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
struct change change_between(const struct calls *calls, const struct counts counts[SIDES],
                             double standard_error, double deviations)
{
    double old_runs = calls_divisor(calls, SIDE_OLD), new_runs = calls_divisor(calls, SIDE_NEW);
    double old_samples = (double)counts[SIDE_OLD].samples, new_samples = (double)counts[SIDE_NEW].samples;
    double old_period = mean_period(counts[SIDE_OLD], calls->sides[SIDE_OLD].counts) / old_runs,
           new_period = mean_period(counts[SIDE_NEW], calls->sides[SIDE_NEW].counts) / new_runs;
    double apart = old_samples * old_period * old_period + new_samples * new_period * new_period,
           pooled = (old_samples + new_samples) * old_period * new_period;
    double of_sampling = sqrt(MAX(apart, pooled));
    return (struct change){(double)counts[SIDE_OLD].period / old_runs,
                           (double)counts[SIDE_NEW].period / new_runs,
                           deviations * MAX(of_sampling, standard_error), standard_error > of_sampling};
}

struct change change_of_whole(const struct calls *calls)
{
    struct spread spread = {0};
    vector_each (stack, &calls->stacks)
        spread_add(&spread, stack);
    const struct counts counts[SIDES] = {calls->sides[SIDE_NEW].counts, calls->sides[SIDE_OLD].counts};
    return change_between(calls, counts, change_standard_error(calls, &spread), CHANGE_NOISE_OF_WHOLE);
}
