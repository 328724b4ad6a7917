/* The words for the weights of a comparison. All of it is safe to print. */
#pragma once

#include "base/buffer.h"
#include "profile/compare/change.h"

/* "1.25 s", or "48,000" where the unit is not time. */
void amounts_add(struct buffer *out, const struct comparison *comparison, double weight);

/* "+250 ms" */
void amounts_add_difference(struct buffer *out, const struct comparison *comparison, struct change change);

/* "+25.0%", "new" or "gone" */
void amounts_add_ratio(struct buffer *out, struct change change);

/* "slower", "faster" or "noise"; or "more" and "fewer", of events that are not time. */
const char *amounts_verdict(const struct comparison *comparison, int direction);

/* "1.00 s to 1.25 s: +250 ms (+25.0%), slower" */
void amounts_add_change(struct buffer *out, const struct comparison *comparison, struct change change);

/* "perf.data: cpu-clock, 1,250 samples, 1.25 s" */
void amounts_add_side(struct buffer *out, const struct comparison *comparison, enum side side);
