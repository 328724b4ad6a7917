/*
 * Reading one buffer of a lane, a page at a time, from inside the program or outside it.
 *
 * Nothing in the buffer is trusted, and nothing is written to it: events are copied out, and only the copy is
 * checked and decoded. Nothing here allocates or locks.
 */
#pragma once

#include "lib/trace/layout.h"

#include <ringside/trace.h>

struct page_source {
    struct layout_buffer *shared;
    uint8_t *pages;
    uint64_t size;
};

/* Buffer 0 or 1 of a lane that is mapped at `lane`. */
static inline struct page_source page_source_of(uint8_t *lane, unsigned buffer_bits, size_t index)
{
    return (struct page_source){(struct layout_buffer *)lane + index,
                                lane + LAYOUT_UNIT + (index << buffer_bits), UINT64_C(1) << buffer_bits};
}

/* How far a reader has come. All zeros is the start. */
struct page_cursor {
    uint64_t position, written, dropped;
};

struct page_copy {
    uint64_t overwritten, dropped; /* events that are missing just before these */
    uint64_t number;               /* of the next event, among all that the buffer was given */
    size_t at, end;
    uint64_t words[LAYOUT_PAGE / sizeof(uint64_t)];
};

enum page_result {
    PAGE_NONE,
    PAGE_COPIED, /* though perhaps with no event */
    PAGE_DAMAGED
};

enum page_mode {
    PAGE_RACING,    /* the writer may overwrite what is being read */
    PAGE_PROTECTED, /* it should not, so ThreadSanitizer may watch */
    PAGE_LATEST,    /* pass over all but the last page, as if overwritten */
    PAGE_ABANDONED  /* the writer is dead: also take what it committed behind an unfinished write */
};

/* Copies the next unread events, up to the end of their page, and moves the cursor past them. */
enum page_result page_fetch(const struct page_source *source, struct page_cursor *cursor, enum page_mode mode,
                            struct page_copy *out);

static inline bool page_has_event(const struct page_copy *copy)
{
    return copy->at < copy->end;
}

/* These two need an event to be there. The time that page_take() gives is in ticks. */
static inline uint64_t page_next_ticks(const struct page_copy *copy)
{
    return copy->words[copy->at + 1];
}

void page_take(struct page_copy *copy, struct ringside_event *out);
