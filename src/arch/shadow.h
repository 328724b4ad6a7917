/*
 * A private view of another process's memory. A page is copied when it is first touched, and stores go
 * to the copy, so the process never sees them. One thread at a time.
 */
#pragma once

#include "base/map.h"

#define SHADOW_PAGE ((size_t)4096)
#define SHADOW_MAX_PAGES 4096
#define SHADOW_RECENT_PAGES 512

struct shadow_page {
    uint64_t number;
    uint8_t *bytes; /* NULL if the process cannot read it */
    bool has_code;
};

/* All zeros, then shadow_reset(). */
struct shadow {
    int tid;
    uint64_t code_version; /* changes whenever code that was fetched may have */
    struct shadow_page *pages, *recent[SHADOW_RECENT_PAGES];
    uint8_t *store;
    size_t count;
    struct map by_number;
};

/* Forgets every page. The next ones come from this thread's process. */
void shadow_reset(struct shadow *shadow, int tid);
void shadow_free(struct shadow *shadow);

/* Returns NULL once there is no room for more pages. */
struct shadow_page *shadow_load_page(struct shadow *shadow, uint64_t number);

/* The copy of an address, which runs to the end of its page; or NULL if there is none to be had. */
static inline uint8_t *shadow_at(struct shadow *shadow, uint64_t address, bool to_write)
{
    uint64_t number = address / SHADOW_PAGE;
    struct shadow_page *page = shadow->recent[number % SHADOW_RECENT_PAGES];
    if (unlikely(!page || page->number != number))
        page = shadow_load_page(shadow, number);
    if (unlikely(!page || !page->bytes))
        return NULL;
    shadow->code_version += to_write && page->has_code;
    return page->bytes + address % SHADOW_PAGE;
}

/* These stop at the first page that is missing, and return how many bytes they moved. */
size_t shadow_read(struct shadow *shadow, uint64_t address, void *out, size_t size);
size_t shadow_write(struct shadow *shadow, uint64_t address, const void *data, size_t size);

/* Reads instructions, so that a later store to their pages changes `code_version`. */
size_t shadow_fetch(struct shadow *shadow, uint64_t address, void *out, size_t size);
