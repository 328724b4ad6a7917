/* Cuts the threads of a comparison down to a list that a person can pick from. */
#pragma once

#include "profile/compare/comparison.h"

struct thread_list {
    struct table names;  /* as they should be shown, the heaviest first */
    uint32_t *of_labels; /* the number of each one's thread */
};

/*
 * Lists at most `max` threads. If there are more, those of one name become one, and then the lightest do. Two
 * sides share no thread ids, so they match by name.
 */
void thread_list_open(struct thread_list *list, const struct comparison *comparison, size_t max);
void thread_list_close(struct thread_list *list);

/* The name of the processes that weigh most on the new side, or else of such threads; or NULL. */
const char *threads_main_name(const struct comparison *comparison);
