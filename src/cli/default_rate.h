/* The rate to sample at, when the user names none. For the main thread. */
#pragma once

#include "capture/target/target.h"

/* Each sample of Python pauses its thread, so it gets a lower one. Returns 0 if the usual one suits. */
uint64_t default_rate_for(const struct target *target, char **command);
