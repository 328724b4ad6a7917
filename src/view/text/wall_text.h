/* The words for wall time. All of it is safe to print. */
#pragma once

#include "base/buffer.h"
#include "event/event.h"
#include "profile/wall.h"

/* The most lines that a heading has after its first. */
#define WALL_TEXT_MORE_LINES 2

/*
 * How `total` nanoseconds divide, who ended the waits, and how far to trust their stacks. Each line gets the
 * prefix.
 */
void wall_text_add_heading(struct buffer *out, const struct wall_tally *tally, const struct event *event,
                           uint64_t total, const char *prefix);

/* Such as "blocked waker=NAME:TID delay=NS stack=estimated". */
void wall_text_add_wait(struct buffer *out, const struct wait *wait);
