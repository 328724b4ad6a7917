/* The consumer that prints samples as `perf script` does. Workers format in parallel, and write in turn. */
#pragma once

#include "base/output.h"
#include "input/input.h"
#include "view/text/fields.h"

struct script_style {
    struct field_choice fields;
    bool with_stacks, with_inlines, nanoseconds;
    uint64_t record_types; /* other records to show, as RECORD_BIT()s */
};

/* It needs an ordered pass over the recording. */
struct consumer *script_new(const struct recording *recording, const struct script_style *style,
                            const struct output *output, unsigned jobs);
void script_free(struct consumer *consumer);
