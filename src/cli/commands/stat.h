/* What the two halves of `stat` share: stat_options.c fills this in, and stat.c runs it. */
#pragma once

#include "cli/capture_options.h"
#include "cli/control.h"
#include "view/text/stat_text.h"

struct stat_settings {
    struct capture_options capture_options;
    struct control control;
    struct stat_style style;
    const char *pre, *post; /* shell commands, or NULL */
    const char *path;       /* NULL for standard error */
    bool has_output, appends, counts_nothing, lists_runs, syncs;
    unsigned details;
    uint64_t runs; /* 0 for no end, and then each is printed by itself */
    uint64_t max_intervals;
    uint64_t interval, timeout; /* nanoseconds, or 0 */
};

/* As options_parse(). The capture options and the control are open, whatever the result. */
int stat_options_parse(struct stat_settings *settings, int argc, char **argv, int *status);
