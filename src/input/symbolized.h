/* Events and frames for the inputs that bring their own names: text and pprof. */
#pragma once

#include "perfdata/read/recording.h"

#define SYMBOLIZED_UNNAMED_EVENT "samples"

struct symbolized_frame {
    struct object *object;
    uint64_t offset, into_symbol;
    bool inlined; /* into the next frame */

    /* The innermost first. The last names the frame's own function, if that is known. Names may be mangled.
     */
    const struct source_place *places;
    uint32_t place_count;
};

/* The names of files must last as long as the recording. Any thread may call this. */
struct stack_frame symbolized_intern_frame(struct recording *recording, const struct symbolized_frame *given);

static inline struct stack_frame symbolized_unknown_frame(struct recording *recording)
{
    return symbolized_intern_frame(recording, &(struct symbolized_frame){recording->model->objects->unknown});
}

/* `fields` are the PERF_SAMPLE_* bits of its samples. Returns NULL on failure. One thread at a time. */
struct event *symbolized_add_event(struct recording *recording, const char *name, uint64_t fields,
                                   struct error *err);

/* Adds to a sum of counts, and fails if a sum that large could wrap or not be exported. */
bool symbolized_add_weight(uint64_t *sum, uint64_t weight, struct error *err);
