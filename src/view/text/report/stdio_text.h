/* A table of the report in the layout of `perf report --stdio`, with the trees under its rows. */
#pragma once

#include "view/text/report/report_table.h"

/* It writes some of `out` as that grows. */
bool stdio_text_add(struct buffer *out, struct report_table *table, const struct output *output,
                    struct error *err);
