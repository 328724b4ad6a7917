/* What a capture's workers do: wait for their rings, and hand the records on. */
#pragma once

#include "pipeline/pipeline.h"

/* For the `source` member of a struct capture. */
extern const struct source drain_source;
