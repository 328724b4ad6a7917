/* Command-line options, parsed from a table that also produces --help. The syntax is perf's. */
#pragma once

#include "base/error.h"

enum option_argument {
    ARGUMENT_NONE,
    ARGUMENT_REQUIRED,
    ARGUMENT_ATTACHED, /* optional: -z3 or --name=3 */
    ARGUMENT_LOOSE,    /* optional, and may also be the next word */
};

struct option {
    int id; /* its letter, or a number from OPTION_LONG_ONLY up */
    const char *name;
    enum option_argument argument;
    const char *placeholder, *help; /* an option without help is a synonym, and is not listed */
};

#define OPTION_LONG_ONLY 256

/* A table ends in an entry of zeros. `value` is NULL for an option that was given none. */
struct option_group {
    const struct option *table;
    bool (*take)(void *settings, int id, const char *value, struct error *err);
    void *settings;
};

struct usage {
    const char *command, *operands, *purpose, *examples;
    const struct option_group *groups;
    size_t group_count;
};

/*
 * Returns the index of the first operand, or -1 with *status set if the command should exit: after --help,
 * or after saying what was wrong. argv[0] is the command's name.
 */
int options_parse(const struct usage *usage, int argc, char **argv, int *status);

/* The same, where options may follow operands. The first group takes each of those as its option `id`. */
bool options_parse_all(const struct usage *usage, int argc, char **argv, int id, int *status);

/* Reports a mistake on the command line, and returns the exit status for it. */
int options_refuse(const struct usage *usage, struct error *err);

/* The long name of an option that the table has. */
const char *options_name(const struct option *table, int id);

/* For take(): hands a value on to the option of that name, which the group must have. */
bool options_forward(struct option_group group, const char *name, const char *value, struct error *err);

/* For take(): a whole number within limits. */
bool options_number(const char *name, const char *value, uint64_t min, uint64_t max, uint64_t *out,
                    struct error *err);

/* For take(): a percentage from 0 up to `max`, which is 100 or infinite, as a share of 1. */
bool options_percent(const char *name, const char *value, double max, double *share, struct error *err);
