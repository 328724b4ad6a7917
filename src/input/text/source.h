/* Text as a source for the pipeline. Its frames are names, so they skip the unwinder. */
#pragma once

#include "perfdata/read/recording.h"

/* Batches come in the text's own order. */
bool text_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err);
