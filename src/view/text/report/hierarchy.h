/* `report --hierarchy`: a line for each value of the first key, with those of the next key under it. */
#pragma once

#include "view/text/report/report_table.h"

/* The index of the first key of each level, and then the number of keys. The caller frees it. */
u32_vector hierarchy_levels(const struct columns *columns);

/* Puts the lines of all levels in place of those of a finished table. Only the last level lists samples. */
void hierarchy_arrange(struct report_table *table, const u32_vector *levels);
