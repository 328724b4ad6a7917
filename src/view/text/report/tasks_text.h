/* `report --tasks`: the processes that took most CPU time, and then the tree of them all. */
#pragma once

#include "base/output.h"
#include "profile/tasks.h"

struct tasks_style {
    bool fits_terminal; /* by leaving out the lightest processes, and the options of long commands */
    double min_share;   /* of the CPU time, for a process with its descendants */
};

bool tasks_text_print(const struct task_tree *tree, struct tasks_style style, const struct output *output,
                      struct error *err);
bool tasks_json_print(const struct task_tree *tree, struct tasks_style style, const struct output *output,
                      struct error *err);
