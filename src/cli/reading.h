/* What every command that reads a recording shares: the input, the filters, and where names come from. */
#pragma once

#include "cli/options.h"
#include "recording/recording.h"

/* All zeros is the defaults. */
struct reading {
    const char *path, *times;
    struct object_search search;
    struct filter filter;
    unsigned jobs;
    bool no_inline, verbose;

    struct notes notes;
    char *default_cache;
    struct recording *recording;
};

struct option_group reading_input_options(struct reading *reading);
struct option_group reading_view_options(struct reading *reading);

/* Fills in the defaults for the input and the search. reading_open() does this itself. */
bool reading_settle(struct reading *reading, struct error *err);
bool reading_open(struct reading *reading, struct error *err);
bool reading_run(struct reading *reading, struct consumer *consumer, bool ordered, struct error *err);

/* Whether the samples have call stacks. For text, which cannot say in advance, it is true. */
bool reading_has_stacks(const struct reading *reading);

/* Says so if nothing was counted, and why. */
void reading_note_emptiness(struct reading *reading, uint64_t counted);

/* Prints the notes, and the error unless it is NULL; frees everything; and returns the exit status. */
int reading_finish(struct reading *reading, const struct error *err);
