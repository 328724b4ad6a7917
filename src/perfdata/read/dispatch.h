/*
 * perf.data as a source for the pipeline.
 *
 * There is no reader thread. A worker that finds no chunk ready runs the splitter itself, so every thread
 * does useful work and one job needs no hand-overs.
 */
#pragma once

#include "perfdata/read/recording.h"

bool dispatch_run(struct recording *recording, struct pipeline *pipeline, bool ordered, struct error *err);
