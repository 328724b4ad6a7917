/* The tags of a sample: those of its recording and its process's cgroup, or else those that it brings. */
#pragma once

#include "pipeline/pipeline.h"

/* An interned set (base/tags.h). The worker's locator is at the sample's task. */
const char *sample_tags(struct worker *worker, const struct resolved_sample *resolved);

/* The same for the task that the locator is at. */
const char *task_tags(struct worker *worker);
