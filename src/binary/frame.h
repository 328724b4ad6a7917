/*
 * Frames: the distinct places in code that samples have touched, numbered from 0.
 *
 * A frame is an offset in an object, so the same place in two processes is one frame. Its name, source
 * and unwind rule are each worked out once, on first use. Any thread may call these functions.
 */
#pragma once

#include "binary/rules/object_rules.h"

struct frame_key {
    struct object *object;
    uint64_t offset;
    const struct symbol *given; /* its symbol, if the offset alone cannot tell: JIT code and text input */
    uint64_t flags;
};

enum {
    FRAME_RETURN = 1 << 0,  /* a return address: it stands for the call just before it */
    FRAME_INLINED = 1 << 1, /* text input said that it was inlined into the next frame */
};

struct frame {
    uint32_t id;

    /* By granularity: how many offsets from its own on it can stand for, or 0. */
    _Atomic uint16_t widths[GRANULARITY_SYMBOL + 1];

    _Atomic uint16_t known; /* which of the members after the key have been worked out */
    struct frame_key key;
    _Atomic(const struct symbol *) symbol;
    _Atomic uint64_t into_symbol; /* text input sets this itself, as its symbols have no extent */
    _Atomic(const struct source_chain *) source;
    _Atomic(const struct frame_rule *) rule;
    _Atomic(const struct call_site *) call_site;
};

#define FRAMES_GRANULE_BITS 4
#define FRAMES_CACHE_BITS 18

/* The caches take no lock, and any slot may hold any frame. */
struct frames {
    _Atomic(struct frame *) *by_key, *by_granule;
    struct frame_shard *shards;

    pthread_mutex_t lock;
    VECTOR(struct frame *) by_id;
    size_t looked_over; /* by frames_take_new_object() */
    struct map objects_taken;
};

struct frames *frames_new(void);
void frames_free(struct frames *frames);
struct frame *frames_intern(struct frames *frames, const struct frame_key *key);

/* Call this before any thread uses the functions that follow. */
void frames_allow_extents(struct frames *frames);

/* Neighbouring code has neighbouring slots, so that few cache lines are in use. */
static inline _Atomic(struct frame *) *frames_granule(struct frames *frames, const struct object *object,
                                                      uint64_t offset)
{
    size_t index =
        (hash_u64((uintptr_t)object) >> (64 - FRAMES_CACHE_BITS)) + (offset >> FRAMES_GRANULE_BITS);
    return &frames->by_granule[index % (1 << FRAMES_CACHE_BITS)];
}

static inline bool frame_stands_for(const struct frame *frame, const struct object *object, uint64_t offset,
                                    enum granularity granularity)
{
    return frame && frame->key.object == object && offset - frame->key.offset < frame->widths[granularity];
}

struct frame *frames_intern_around(struct frames *frames, struct object *object, uint64_t offset,
                                   enum granularity granularity);

/*
 * A frame at the offset or a little before it, which has the same names at that granularity. Samples fall on
 * every instruction, so this saves a frame, and a stack, for each. The object does not change over time.
 */
static inline struct frame *frames_find_around(struct frames *frames, struct object *object, uint64_t offset,
                                               enum granularity granularity)
{
    struct frame *frame = *frames_granule(frames, object, offset);
    if (likely(frame_stands_for(frame, object, offset, granularity)))
        return frame;
    return frames_intern_around(frames, object, offset, granularity);
}

/* A new set, with those frames that know a costly unwind rule and whose object is not stale. */
struct frames *frames_renewed(struct frames *frames);

/* The frame with a number, or NULL if there are not so many yet. */
struct frame *frames_find(struct frames *frames, size_t id);

/* Returns an object that has frames and has not been returned before, or NULL. */
struct object *frames_take_new_object(struct frames *frames);

/* These two are for when no thread is adding frames. */
size_t frames_count(const struct frames *frames);
struct frame *frames_at(const struct frames *frames, uint32_t id);

/* The offset that describes the frame. */
static inline uint64_t frame_lookup_offset(const struct frame *frame)
{
    return frame->key.offset - (frame->key.flags & FRAME_RETURN);
}

/* Each returns NULL if there is none. */
const struct symbol *frame_symbol(struct frame *frame);
const struct source_chain *frame_source(struct frame *frame);
const struct frame_rule *frame_rule(struct frame *frame);
const struct call_site *frame_call_site(struct frame *frame); /* of a return address */

static inline const char *frame_name(struct frame *frame)
{
    const struct symbol *symbol = frame_symbol(frame);
    return symbol ? symbol->name : NULL;
}

/* For a copy of another recording's frame. What it is given must outlive it. */
void frame_give_names(struct frame *frame, const struct symbol *symbol, uint64_t into_symbol,
                      const struct source_chain *source);

/* How far the frame's address lies into its symbol. */
uint64_t frame_into_symbol(struct frame *frame);

/* For JIT code, calls object_expect_lookup() on each object that may name the frame. */
void frame_expect_jit_lookup(const struct frame *frame);

/*
 * Works out the symbols, and the sources if asked, of every frame, on up to `jobs` threads. No frame may be
 * added afterwards.
 */
void frames_name_all(const struct frames *frames, bool sources, unsigned jobs);

/* Every frame, sorted by object and then by offset. The caller frees the array. */
struct frame **frames_sorted(const struct frames *frames);
