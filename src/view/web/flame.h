/* Flame graphs, as one web page that needs no network or as a static picture. */
#pragma once

#include "profile/compare/comparison.h"
#include "profile/moments.h"
#include "view/text/source_files.h"

struct page_options {
    const char *title;
    const struct moments *moments; /* NULL if the page is to have no timeline */
    struct source_files *sources;  /* NULL unless the text of hot lines is to be embedded */
    size_t max_size;               /* in bytes; a larger profile is thinned */
};

/* Adds a sentence to `notes` for each thing that it left out. */
void flame_add_page(struct buffer *out, const struct comparison *comparison,
                    const struct page_options *options, string_vector *notes);

void flame_add_picture(struct buffer *out, const struct comparison *comparison, const char *title);
