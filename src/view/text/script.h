/* The consumer that prints samples as `perf script` does. Workers format in parallel, and write in turn. */
#pragma once

#include "base/output.h"
#include "input/input.h"
#include "view/text/fields.h"

enum script_times {
    TIMES_AS_RECORDED,
    TIMES_SINCE_FIRST, /* of the lines that are printed */
    TIMES_SINCE_PREVIOUS
};

struct script_style {
    struct field_choice fields;
    bool with_stacks, with_inlines, nanoseconds;
    enum script_times times;
    uint64_t record_types; /* other records to show, as RECORD_BIT()s */
};

/* It needs an ordered pass over the recording. */
struct consumer *script_new(const struct recording *recording, const struct script_style *style,
                            const struct output *output, unsigned jobs);
void script_free(struct consumer *consumer);
