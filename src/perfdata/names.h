/* The names that a recording keeps for the addresses it sampled, so that it stands without the binaries. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "binary/frame.h"

/* Names every frame, and appends the result as an extension. No thread may be adding frames. */
void names_encode(const struct frames *frames, bool with_sources, struct buffer *out);

/* Gives the objects the names in an extension's contents. */
bool names_decode(struct bytes contents, struct objects *objects, struct error *err);
