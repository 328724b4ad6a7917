#include "profile/change.h"

#include <math.h>

static double mean_period(struct counts part, struct counts whole)
{
    struct counts counts = part.samples ? part : whole;
    return counts.samples ? (double)counts.period / (double)counts.samples : 0;
}

/*
 * Sample counts are taken as Poisson. Each side's own variance says nothing when it has few samples, and the
 * variance that both would have if nothing had changed is too low for a lone heavy sample; so take the
 * larger. view/page/profile.js does the same for the threads that the reader picks.
 */
struct change change_between(const struct calls *calls, const struct counts counts[SIDES], double deviations)
{
    double old_samples = (double)counts[SIDE_OLD].samples, new_samples = (double)counts[SIDE_NEW].samples;
    double old_period = mean_period(counts[SIDE_OLD], calls->sides[SIDE_OLD].counts),
           new_period = mean_period(counts[SIDE_NEW], calls->sides[SIDE_NEW].counts);
    double apart = old_samples * old_period * old_period + new_samples * new_period * new_period,
           pooled = (old_samples + new_samples) * old_period * new_period;
    return (struct change){(double)counts[SIDE_OLD].period, (double)counts[SIDE_NEW].period,
                           deviations * sqrt(MAX(apart, pooled))};
}

struct change change_of_whole(const struct calls *calls)
{
    const struct counts counts[SIDES] = {calls->sides[SIDE_NEW].counts, calls->sides[SIDE_OLD].counts};
    return change_between(calls, counts, CHANGE_NOISE_OF_WHOLE);
}
