/*
 * One worker's view of the process model: from a thread, a time and an address to a frame.
 *
 * Nearly every lookup ends in the locator's own caches, and takes no lock.
 */
#pragma once

#include "process/model.h"

#define LOCATOR_TASK_BITS 8
#define LOCATOR_FRAME_BITS 14

/* Whose address it is, and whether it is a return address. */
enum address_kind {
    ADDRESS_USER,
    ADDRESS_USER_RETURN,
    ADDRESS_KERNEL,
    ADDRESS_FOREIGN
};

struct located {
    uint64_t address;
    uint64_t tag; /* the serial number of its mappings and its kind, or 0 in a free slot */
    struct frame *frame;
    uint32_t frame_id;
    bool executable;
};

struct stack_frame {
    uint64_t address;
    struct frame *frame;
    uint32_t frame_id;
    uint16_t kind;       /* an enum address_kind */
    uint16_t past_frame; /* how far the address lies after its frame's own */
};

/* Member by member, since gcc builds a compound literal on the stack and stalls in copying it. */
static inline void stack_frame_set(struct stack_frame *out, const struct located *located,
                                   enum address_kind kind)
{
    out->address = located->address;
    out->frame = located->frame;
    out->frame_id = located->frame_id;
    out->kind = (uint16_t)kind;
    out->past_frame = 0;
}

struct locator {
    struct model *model;
    struct frames *frames;
    const struct task *task; /* the one that addresses are looked up in */
    uint64_t time;
    enum granularity granularity; /* of leaves; for the owner to set */
    struct mapping leaf_mapping;  /* that of the last, if it is in a binary; or else zeros */
    enum address_kind leaf_kind;
    VECTOR(struct task) held;
    uint32_t recent_tasks[1 << LOCATOR_TASK_BITS]; /* indexes into `held`, by a hash of the tid */
    struct located *recent_frames;
    const struct span *span; /* of `task`, during [span_from, span_until) */
    uint64_t span_from, span_until;
};

void locator_open(struct locator *locator, struct model *model);
void locator_close(struct locator *locator);

/* Call this after each batch, since the model may have moved on by the next. */
void locator_forget_tasks(struct locator *locator);

/* Between batches: moves on to the model's new frames, if garbage has been collected. */
void locator_refresh(struct locator *locator);

void locator_switch_task(struct locator *locator, int32_t pid, int32_t tid, uint64_t time);

static inline bool locator_task_is(const struct task *task, int32_t pid, int32_t tid, uint64_t time)
{
    return task->tid == tid && task->pid == pid && time >= task->from && time < task->until;
}

/* Chooses the task for the lookups that follow. It stays valid until the next choice. */
static inline const struct task *locator_choose(struct locator *locator, int32_t pid, int32_t tid,
                                                uint64_t time)
{
    locator->time = time;
    if (unlikely(!locator->task || !locator_task_is(locator->task, pid, tid, time)))
        locator_switch_task(locator, pid, tid, time);
    return locator->task;
}

/* The chosen task's innermost span at a time, or NULL. */
const struct span *locator_span(struct locator *locator, uint64_t time);

const struct mapping *locator_mapping(const struct locator *locator, uint64_t address,
                                      enum address_kind kind);

static inline uint64_t locator_tag(const struct locator *locator, enum address_kind kind)
{
    uint64_t serial = kind == ADDRESS_KERNEL ? locator->task->kernel_serial : locator->task->user_serial;
    return (serial + 1) << 2 | kind;
}

void locator_fill(struct locator *locator, struct located *slot, uint64_t address, uint64_t tag);

/* For a loop that keeps the tag and the locator's cache in registers. */
static inline const struct located *locator_find_tagged(struct locator *locator, struct located *cache,
                                                        uint64_t address, uint64_t tag)
{
    struct located *slot = &cache[hash_u64(address + (tag << 24)) >> (64 - LOCATOR_FRAME_BITS)];
    if (unlikely(slot->address != address || slot->tag != tag))
        locator_fill(locator, slot, address, tag);
    return slot;
}

/* The result is valid until the next lookup. An unmapped address gets a frame in the unknown object. */
static inline const struct located *locator_find(struct locator *locator, uint64_t address,
                                                 enum address_kind kind)
{
    return locator_find_tagged(locator, locator->recent_frames, address, locator_tag(locator, kind));
}

/* Returns false, and leaves `leaf_mapping` as it was, unless the address is in a binary. */
bool locator_map_leaf(struct locator *locator, uint64_t address, enum address_kind kind);

/* For an address that was interrupted. Its frame may be a little before it: see frames_find_around(). */
static inline __attribute__((always_inline)) void
locator_find_leaf(struct locator *locator, uint64_t address, enum address_kind kind, struct stack_frame *out)
{
    const struct mapping *mapping = &locator->leaf_mapping;
    bool is_in_last = address - mapping->start < mapping->end - mapping->start && kind == locator->leaf_kind;
    if (unlikely(!is_in_last) && (!locator->granularity || !locator_map_leaf(locator, address, kind))) {
        stack_frame_set(out, locator_find(locator, address, kind), kind);
        return;
    }
    uint64_t offset = address - mapping->start + mapping->offset;
    struct frame *frame = frames_find_around(locator->frames, mapping->object, offset, locator->granularity);
    stack_frame_set(out, &(struct located){address, .frame = frame, .frame_id = frame->id}, kind);
    out->past_frame = (uint16_t)(offset - frame->key.offset);
}

/* For prefetching: the cache slot that a leaf would have, if it were in the same mapping as the last. */
static inline _Atomic(struct frame *) *locator_leaf_slot(const struct locator *locator, uint64_t address)
{
    const struct mapping *mapping = &locator->leaf_mapping;
    return frames_granule(locator->frames, mapping->object, address - mapping->start + mapping->offset);
}

/* The kind of an address that came without one: a branch's, or a datum's. */
static inline enum address_kind locator_guess_kind(const struct locator *locator, uint64_t address)
{
    bool kernel = !locator_mapping(locator, address, ADDRESS_USER) && address >= UINT32_MAX / 2 &&
                  locator_mapping(locator, address, ADDRESS_KERNEL);
    return kernel ? ADDRESS_KERNEL : ADDRESS_USER;
}

static inline enum address_kind locator_kind_of_mode(unsigned misc)
{
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_USER)
        return ADDRESS_USER;
    return mode == PERF_RECORD_MISC_KERNEL ? ADDRESS_KERNEL : ADDRESS_FOREIGN;
}
