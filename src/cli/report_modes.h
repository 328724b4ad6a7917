/* The parts of `report` that are not its table: --tasks, --callers, and the chart above the table. */
#pragma once

#include "cli/inputs.h"
#include "view/text/report/chart.h"
#include "view/text/report/report.h"

/* The inputs need their extents. */
bool report_tasks_run(struct inputs *inputs, struct report_style style, bool as_json, struct error *err);

bool report_callers_run(struct inputs *inputs, const char *function, struct report_style style, bool as_json,
                        struct error *err);

/* After the inputs have been read with an `activity`. Returns false if they share no axis of time. */
bool report_find_chart(struct inputs *inputs, struct chart *chart);

/* Once the inputs have been read: a group for each event, or else those of --group. */
report_group_vector report_group_events(const struct inputs *inputs, bool together);
void report_groups_free(report_group_vector *groups);
