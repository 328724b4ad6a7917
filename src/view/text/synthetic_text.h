/* The text of a span's begin or end, a mark, and the other synthetic samples. */
#pragma once

#include "event/synthetic.h"

void synthetic_text_add(struct buffer *out, const struct synthetic *synthetic);
