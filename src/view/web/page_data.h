/* Writes the tables and columns of a page. page/types.d.ts describes them. */
#pragma once

#include "view/text/source_files.h"
#include "view/web/page_samples.h"

struct page_data {
    const struct profile *profile;
    const struct page_stacks *stacks;
    const struct page_threads *threads;
    struct source_files *sources; /* NULL unless the text of lines is to be embedded */
    bool has_times;
    uint64_t end; /* of the timeline, which an unfinished span lasts until */
};

/*
 * Adds them to an object, with only the stacks and functions that these samples have. Returns how many frames
 * those stacks have, once they are spelt out.
 */
uint64_t page_data_add(struct json *json, const struct page_data *data, const page_sample_vector *samples);
