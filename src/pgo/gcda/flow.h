/* Makes a function's counts into a flow, which gcc needs since it works out the arcs that have no counter. */
#pragma once

#include "pgo/gcda/notes.h"

/* Afterwards, each block is left as often as it is entered, and the entry leads to all that ran. */
void flow_repair(struct gcov_function *function);
