/* `perf script` text and folded stacks as a source. Their frames are names, so they skip the unwinder. */
#pragma once

#include "input/input.h"

/* Sets the recording's format from its first lines, or fails if they are neither kind. */
bool text_source_detect(struct recording *recording, struct error *err);

/* Batches come in the text's own order. */
bool text_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err);

/* Whether its first line can hardly be anything but a sample or a folded stack. */
bool text_source_has_samples(struct stream *input);
