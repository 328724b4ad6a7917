/* Flame graphs, as one web page that needs no network or as a static picture. */
#pragma once

#include "base/buffer.h"
#include "profile/calls.h"

/* The page has a menu of threads, and its size grows with their number. See threads_group(). */
#define FLAME_MAX_THREADS 256

/* The page stays under 10 MB. Returns the share of the profile whose stacks were cut short for that. */
double flame_add_page(struct buffer *out, const struct calls *calls, const char *title);

void flame_add_picture(struct buffer *out, const struct calls *calls, const char *title);
