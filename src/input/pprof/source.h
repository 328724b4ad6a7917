/* A pprof profile as a source for the pipeline. Each of its sample types is an event. */
#pragma once

#include "perfdata/read/recording.h"

bool pprof_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err);
