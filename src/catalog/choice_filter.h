/* --filter, which the kernel parses and tests on each hit of a tracepoint. */
#pragma once

#include "catalog/selection.h"

/* Gives the choice's filter, if it has one, to an event that was opened for it. */
bool choice_apply_filter(const struct choice *choice, int fd, struct error *err);
