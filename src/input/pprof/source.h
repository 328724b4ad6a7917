/* A pprof profile as a source for the pipeline. Each of its sample types is an event. */
#pragma once

#include "perfdata/read/recording.h"

/* This comment marks an export whose "cpu" values are no event of their own. */
#define PPROF_DERIVED_TIME "cpu is derived from cycles, at the clock rate that the recording shows"

bool pprof_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err);

/* What a label is read as. */
enum pprof_label_role {
    PPROF_HOST,
    PPROF_COMM,
    PPROF_PID,
    PPROF_TID,
    PPROF_CPU,
    PPROF_SPAN,
    PPROF_STATE,
    PPROF_TAG
};

enum pprof_label_role pprof_label_role(const char *key);
