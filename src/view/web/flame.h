/* Flame graphs, as one web page that needs no network or as a static picture. */
#pragma once

#include "base/buffer.h"
#include "profile/compare/comparison.h"

/* The page stays under 10 MB. Returns the share of the profile whose stacks were cut short for that. */
double flame_add_page(struct buffer *out, const struct comparison *comparison, const char *title);

void flame_add_picture(struct buffer *out, const struct comparison *comparison, const char *title);
