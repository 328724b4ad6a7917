/* The threads and processes that a page lists, and the spans and marks on their tracks. */
#pragma once

#include "base/json.h"
#include "profile/compare/comparison.h"
#include "profile/moments.h"

struct page_marker {
    const struct marker *marker;
    uint32_t thread;
};

struct page_threads {
    struct table by_identity;
    VECTOR(struct page_thread *) all; /* process by process */
    uint32_t *of_labels;
    VECTOR(struct page_marker) markers; /* by thread and start */
};

/* `moments` may be NULL. The two sides of a comparison share no thread ids, so theirs go by name. */
void page_threads_open(struct page_threads *threads, const struct comparison *comparison,
                       const struct moments *moments);
void page_threads_close(struct page_threads *threads);

/* Adds the lists of processes and of threads to an object. */
void page_threads_add(struct json *json, const struct page_threads *threads);

/* Keeps the longest spans, and marks at even steps: up to `max` of each. */
void page_threads_thin_markers(struct page_threads *threads, size_t max);
