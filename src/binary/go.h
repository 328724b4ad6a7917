/* What Go's call-frame information leaves unsaid. */
#pragma once

#include "binary/rules.h"

/* Returns the rule for an address in `function`, corrected: it may be another one in the arena, or NULL. */
const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function,
                                         const struct image *image, struct arena *arena);
