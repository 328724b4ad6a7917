/* Samples for profile-guided optimisation: LBR entries and stacks, as unnamed offsets in objects. */
#pragma once

#include "pipeline/pipeline.h"

/* Where nothing is mapped, the object is NULL and the offset is the address. */
struct code_place {
    struct object *object;
    uint64_t offset;
};

struct taken_branch {
    struct code_place from, to;
    bool mispredicted;
};

struct branch_sample {
    uint64_t count;      /* how many samples it stands for */
    uint64_t moment;     /* orders the samples of one input: a time, or an offset */
    bool has_stack;      /* though it may be empty */
    bool other_event;    /* its event is not the one that measures time */
    bool other_process;  /* the filter refused it, and it holds nothing */
    bool link_addresses; /* the input has no mappings, so addresses can only be taken as they were linked */
    struct code_place ip;
    VECTOR(struct code_place) frames;     /* the innermost first */
    VECTOR(struct taken_branch) branches; /* the latest first */
};

/* Called from all workers at once. */
struct branch_consumer {
    bool wants_stacks, needs_whole_stacks;
    bool (*wants)(struct branch_consumer *consumer, struct object *object);
    void (*take)(struct branch_consumer *consumer, unsigned worker, const struct branch_sample *sample);
};

/* Finds addresses in one space or, failing that, another. Either may be NULL. */
struct place_finder {
    const struct space *first, *second;
    struct mapping recent[2];
};

struct code_place place_find_slowly(struct place_finder *finder, uint64_t address);

static inline struct code_place place_find(struct place_finder *finder, uint64_t address)
{
    const struct mapping *recent = finder->recent;
    if (likely(address - recent->start < recent->end - recent->start))
        return (struct code_place){recent->object, address - recent->start + recent->offset};
    return place_find_slowly(finder, address);
}

void branch_sample_free(struct branch_sample *sample);

/* Puts a branch consumer on the pipeline. */
struct branch_adapter {
    struct consumer consumer;
    struct branch_consumer *target;
    const struct event *timing; /* the event whose samples without branches count */
    struct branch_scratch *scratch;
    unsigned jobs;
};

void branch_adapter_open(struct branch_adapter *adapter, struct branch_consumer *target,
                         const struct events *events, unsigned jobs);
void branch_adapter_close(struct branch_adapter *adapter);
