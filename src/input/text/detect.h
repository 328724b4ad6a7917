/* Tells the format of a text from its first lines. */
#pragma once

#include "input/text/tokenizer.h"
#include "perfdata/read/recording.h"

/* Sets the recording's format, or fails if it is not text. */
bool text_detect(struct recording *recording, struct error *err);

/* Whether the input can hardly be anything but a text of samples. */
bool text_has_samples(struct stream *input);
