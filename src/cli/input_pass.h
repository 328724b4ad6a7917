/* For inputs.c: takes a command's inputs through the filters, one by one or side by side. */
#pragma once

#include "cli/inputs.h"

/* Opens one input, and sets the filter's times for it. */
struct recording *input_pass_open(struct inputs *inputs, const struct member *member, struct filter *filter,
                                  struct error *err);
bool input_pass_run(struct recording *recording, const struct recording_pass *pass, struct error *err);

/*
 * Fills in the inputs' profile and what it says of all the inputs. Without `count_stacks`, only the latter.
 */
bool input_pass_sum(struct inputs *inputs, bool count_stacks, unsigned details, struct error *err);
