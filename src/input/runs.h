/*
 * Sorts recordings into runs of a program. Each is a run of its own, except that the files of one recorder's
 * series are one run, and so are the ranks of one job. One thread at a time.
 */
#pragma once

#include "input/input.h"

/* All zeros is no recording. */
struct runs {
    struct table recorders, jobs, places;
    struct table copies; /* how often each piece of a series has been seen */
    VECTOR(struct run_file) files;

    /* From runs_finish() on. */
    string_vector names;  /* by run: that of one of its files */
    struct table by_file; /* the run, a uint32_t, by the name of each recording */
};

/* Adds a recording that has been read. */
void runs_add(struct runs *runs, const struct recording *recording);

/* Numbers the runs from 0. Warns of runs that rest on names, and of samples that count twice. */
void runs_finish(struct runs *runs, struct warnings *warnings);

void runs_free(struct runs *runs);
