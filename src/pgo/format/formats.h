/* The files that compilers and BOLT read. docs/pgo.md says which takes which. */
#pragma once

#include "base/buffer.h"
#include "pgo/counts.h"
#include "pgo/format/listing.h"

void format_text(const struct listing *listing, struct buffer *out);
void format_extbinary(const struct listing *listing, bool md5_names, struct buffer *out);

/* The profile has no contexts. The version is 2 or 3. */
void format_gcov(const struct listing *listing, unsigned version, struct buffer *out);

/* The counts have no contexts. Returns the number of functions. */
size_t format_bolt(const struct pgo_binary *binary, struct pgo_counts *counts, struct buffer *out);

/* "LINE" or "LINE.DISCRIMINATOR". */
void format_location(struct buffer *out, location at);
