/*
 * The filters of `report`, for a live profile. They are applied as stacks are named, since a worker may not
 * wait for names, nor remember frames that may be freed. One thread at a time.
 */
#pragma once

#include "pipeline/filter.h"
#include "profile/profile.h"

#include <regex.h>

/* A function on a stack, with what the filter makes of it. */
struct live_call {
    uint32_t function;
    uint8_t matches; /* a bit for each enum pattern_kind */
    bool is_inlined;
    bool is_chosen; /* a sample may fall in it */
};

typedef VECTOR(struct live_call) live_call_vector;

/* All zeros lets everything through. */
struct live_filter {
    struct filter
        options; /* for the owner to set, and to free: comms, objects, symbols, patterns and the limit */
    bool hides_kernel, hides_user; /* likewise. Such samples do not count even towards the total */
    VECTOR(regex_t) patterns[PATTERN_KINDS];
};

void live_filter_open(struct live_filter *filter);
void live_filter_close(struct live_filter *filter);

/* Fills in `matches` and `is_chosen`. `file` may be NULL. */
void live_filter_judge(const struct live_filter *filter, const struct function *function,
                       const char *object_path, const char *file, struct live_call *call);

/* Returns false if the sample is left out. Otherwise it may have shortened the stack, and moved the leaf. */
bool live_filter_apply(const struct live_filter *filter, const char *comm, struct live_call *leaf,
                       live_call_vector *stack);
