/* Sorting large vectors whose order mostly comes from one number. It is several times quicker than qsort().
 */
#pragma once

#include "base/memory.h"

typedef int sort_comparison(const void *left, const void *right);

/* Returns the sorted items, which may have moved, and then have no room to spare. */
void *sort_by_first_word(void *items, size_t count, size_t *capacity, size_t size, sort_comparison *compare);

/* As vector_sort(), where each item starts with a uint64_t that `compare` orders by before all else. */
#define vector_sort_by_first_word(vector, compare)                                               \
    ((vector)->items = sort_by_first_word((vector)->items, (vector)->count, &(vector)->capacity, \
                                          sizeof *(vector)->items, compare))
