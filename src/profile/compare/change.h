/* The difference between two sampled amounts, and whether chance could explain it. */
#pragma once

#include "profile/compare/comparison.h"

/* In standard deviations. A profile has many functions, and so many chances of a fluke, but one total. */
#define CHANGE_NOISE_OF_PART 3
#define CHANGE_NOISE_OF_WHOLE 2

struct change {
    double old, new;
    double noise;   /* the largest difference that is put down to chance */
    bool is_spread; /* that comes from how the runs vary, and not from sampling */
};

/*
 * The standard error of a difference between the sides, going by how their runs vary; or 0 for single runs.
 */
double change_standard_error(const struct comparison *comparison, const struct spread *spread);

/*
 * That of the total. It is also 0 if every run of one side is above every run of the other by more than
 * sampling explains. New runs must also be above by more than `limit`, a share, if that is positive.
 */
double change_standard_error_of_whole(const struct comparison *comparison, double limit);

/* `counts` are by side, and `standard_error` is that of the same amount. */
struct change change_between(const struct comparison *comparison, const struct counts counts[SIDES],
                             double standard_error, double deviations);

struct change change_of_part(const struct comparison *comparison, const struct side_sums *sums);
struct change change_of_whole(const struct comparison *comparison, double limit);

/* 1 if it grew by more than noise, -1 if it shrank so, or else 0. */
static inline int change_direction(struct change change)
{
    return (change.new - change.old > change.noise) - (change.old - change.new > change.noise);
}
