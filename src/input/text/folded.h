/* Folded stacks: a line of "root;...;leaf COUNT" for each stack. folded_format is their interface. */
#pragma once

#include "input/text/tokenizer.h"

/* Whether the line ends in a count. */
bool folded_has_count(struct token line);
