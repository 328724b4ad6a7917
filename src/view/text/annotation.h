/* One function's source and instructions, each with its share of the function's samples. */
#pragma once

#include "binary/code/disassembly.h"
#include "profile/hotspots.h"
#include "view/text/source_files.h"

struct annotation {
    const struct hot_function *function;
    const struct disassembly *code; /* if it is empty, the places that have samples stand in */
    const char *event;
    struct counts overall;
    struct source_files *sources; /* NULL for instructions alone */
    bool show_samples, coloured;
};

void annotation_add(struct buffer *out, const struct annotation *annotation);
