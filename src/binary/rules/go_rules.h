/* What Go's CFI leaves out: its frame pointers, and the runtime's moves between stacks. */
#pragma once

#include "binary/rules/frame_rule.h"

/* Returns the rule for an address in `function`, corrected: it may be another one in the arena, or NULL. */
const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function, bool is_return,
                                         const struct arch *arch, struct arena *arena);
