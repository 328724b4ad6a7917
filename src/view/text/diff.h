/* Two profiles side by side, as text: the whole, and then each function. */
#pragma once

#include "base/output.h"
#include "profile/compare/comparison.h"

struct diff_style {
    bool self, total;  /* which tables to print; with both, the second has only what adds to the first */
    double min_share;  /* of the larger side, for a row; or -1 for every real change and the main others */
    double max_growth; /* of the total, as a share, for change_of_whole(); or -1 */
};

bool diff_print(const struct comparison *comparison, struct diff_style style, const struct output *output,
                struct error *err);

/* It has every function, unless the style has a `min_share`. */
bool diff_print_json(const struct comparison *comparison, struct diff_style style,
                     const struct output *output, struct error *err);
