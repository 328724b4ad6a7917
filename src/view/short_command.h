/* Command lines, cut down to the words that tell them apart. */
#pragma once

#include "base/buffer.h"

/* Adds a printable line from cmdline_add_text() in at most `width` columns, which is not 0. */
void short_command_add(struct buffer *out, const char *command, size_t width);
