/*
 * The tokenizer of `perf script` text, for profiles and for profgen alike. script_format is its interface.
 *
 * A sample is a header, the further lines of its payload, a frame on each line with perhaps a source line
 * under it, and the fields that follow a stack, of which the branch record is one. Any part may be missing.
 */
#pragma once

#include "input/text/script_line.h"

/* Whether the line can hardly be from anything but `perf script`. */
bool script_recognizes(struct token line);

/* The format's trim_tail(). */
bool script_trim_tail(const struct text_layout *layout, struct buffer *block, bool is_cut);
