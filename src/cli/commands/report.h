/* What the options of `report` ask for. */
#pragma once

#include "cli/inputs.h"
#include "view/text/report/report.h"

#define REPORT_USUAL_KEYS "comm,dso,symbol"

enum choice {
    CHOICE_DEFAULT,
    CHOICE_YES,
    CHOICE_NO
};

struct report_settings {
    struct inputs inputs;
    struct columns columns;
    struct report_style style;
    enum choice cumulative, callers_first, trees;
    bool inverted, groups, adds_keys;
    bool browses, branches, stats, header, header_only, tasks;
    const char *callers; /* the function, or NULL */
    struct activity activity;
    struct tree_style tree_style; /* its threshold is -1 unless it was given */

    /* The name of an option of each kind that was given, or NULL. */
    const char *table_option;  /* it shapes the table */
    const char *layout_option; /* it means something only in perf's layout */
};

struct option_group report_options(struct report_settings *settings);

/* Refuses those that do not go together. */
bool report_check_options(const struct report_settings *settings, struct error *err);

static inline bool report_has_trees(const struct report_settings *settings)
{
    return settings->trees == CHOICE_YES || (settings->inverted && settings->trees != CHOICE_NO);
}
