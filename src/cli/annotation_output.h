/* From the hot functions of a profile to their annotated text, for `annotate` and for the browser. */
#pragma once

#include "view/text/annotation.h"

struct annotation_options {
    const char *event;
    struct source_files *sources; /* NULL for instructions alone */
    struct warnings *warnings;
    bool show_samples, intel, coloured;
};

/* It fails if none has code to show. Where their samples fell is added all the same. */
bool annotation_output_add(struct buffer *out, const struct hotspots *hotspots,
                           const struct annotation_options *options, struct error *err);
