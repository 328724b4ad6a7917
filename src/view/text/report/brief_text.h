/* A table of the report for people: the rows that fit, by self time. */
#pragma once

#include "view/text/report/report_table.h"

/* `max_lines` includes those around the rows. It and `terminal_width` are 0 for no limit. */
void brief_text_add(struct buffer *out, struct report_table *table, size_t max_lines,
                    unsigned terminal_width);
