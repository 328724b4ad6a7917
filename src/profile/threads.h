/* Cuts the threads of a set of calls down to a list that a person can pick from. */
#pragma once

#include "profile/calls.h"

/*
 * Leaves at most `most` threads, the heaviest first, each named as it should be shown. If there are more,
 * those of one name become one, and then the lightest do. Two sides share no thread ids, so they match by
 * name.
 */
void threads_group(struct calls *calls, size_t most);

/* The name of the threads that weigh most on the new side, or NULL. Call it before grouping them. */
const char *threads_main_name(const struct calls *calls);
