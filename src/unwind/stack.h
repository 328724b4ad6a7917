/*
 * A sample's call stack, from whatever the sample holds: a callchain, a branch record of calls, or
 * registers and stack bytes. One worker owns a struct stack and uses it for sample after sample.
 *
 * Two conventions let an ordinary callchain carry what our unwinder knows, in ways that perf ignores.
 * The address after a PERF_CONTEXT_USER mark was interrupted, and is no return address. A callchain that
 * ends in that mark was cut short, and the number of further marks is its enum stack_cut.
 */
#pragma once

#include "event/event.h"
#include "process/locator.h"
#include "unwind/copy_needs.h"

/* As many as a record has room for. */
#define STACK_MAX_FRAMES 8192

enum stack_extent {
    STACK_UNCHECKED, /* the kernel followed frame pointers, and may have lost its way */
    STACK_WHOLE,     /* it reaches its thread's entry frame */
    STACK_TRUNCATED,
};

/* Why a stack is truncated. These numbers are stored in recordings. */
enum stack_cut {
    CUT_UNEXPLAINED,
    CUT_NO_BYTES,
    CUT_NO_RULE,
    CUT_NO_BINARY,
    CUT_TOO_DEEP,
    CUT_CAUSES
};

enum stack_need {
    NEED_BYTES,
    NEED_HEAP_FRAMES
};

/* Whatever can read more of a thread's memory than its sample holds. */
struct stack_reader {
    /* Called for each sample that needs more. Returns NULL if there is none for it. */
    struct extra_memory *(*ask)(struct stack_reader *reader, const struct sample *sample,
                                uint64_t stack_pointer, enum stack_need need);
};

struct stack {
    struct stack_reader *reader; /* or NULL; for its owner to set */
    struct copy_needs needs;     /* of each sample that was unwound; for its owner to clear */
    size_t count;
    enum stack_extent extent;
    enum stack_cut cut;
    bool lacks_heap_frames; /* its runtime keeps frames on the heap, and they were not read */
    struct stack_frame frames[STACK_MAX_FRAMES]; /* the innermost first */
};

/* The locator has chosen the sample's task. Without an `arch`, stack copies are not unwound. */
void stack_build(struct stack *stack, struct locator *locator, const struct event *event,
                 const struct sample *sample, const struct arch *arch);

/* Whether the event's stacks are unwound, or were when it was recorded, from later than their samples. */
static inline bool stack_is_late(const struct perf_event_attr *attr)
{
    return attr->precise_ip && (event_copies_stacks(attr) || attr->sample_max_stack == STACK_MAX_FRAMES);
}

/* Whether stack_build() and stack_rewind() add nothing to a callchain, for samples without registers. */
static inline bool stack_is_callchain(const struct event *event, const struct arch *arch)
{
    bool is_unwound = event->attr.sample_max_stack == STACK_MAX_FRAMES;
    return !stack_is_late(&event->attr) && (is_unwound || !arch || !arch->perf_link_register);
}

/* No callchain of the event with fewer frames than this is taken to be at the kernel's limit. */
size_t stack_lowest_limit(const struct event *event);

/*
 * Takes a late stack back to the sample's own address, by dropping the calls that were made since. If its
 * function has returned, its callers are not known. This looks up names.
 */
void stack_rewind(struct stack *stack, const struct stack_frame *leaf);

/* Appends a callchain, with its length, of at most `room` bytes. Returns false if frames were left out. */
bool stack_encode(const struct stack *stack, size_t room, struct buffer *out);

static inline void stack_truncate(struct stack *stack, enum stack_cut cut)
{
    stack->extent = STACK_TRUNCATED;
    stack->cut = cut;
}

static inline void stack_push(struct stack *stack, const struct located *located, enum address_kind kind)
{
    stack_frame_set(&stack->frames[stack->count++], located, kind);
}
