/*
 * Writing to a lane.
 *
 * Only the owning thread writes, but its signal handlers can do so between any two instructions. A write
 * claims its room with one compare-and-swap, and reads the clock inside that loop, so room and time are in
 * the same order. Only the last write to finish publishes, so readers never see a gap.
 */
#include "lib/trace/tracer.h"

#include <errno.h>
#include <sched.h>

#define INLINE static inline __attribute__((always_inline))
#define SLOW static __attribute__((noinline))

/* What lies ahead was last touched a lap ago, or by a recorder, and a CPU's own prefetcher stops at a page.
 */
#define PREFETCH_DISTANCE 1024

/* The part of a data event that comes before the caller's bytes. */
#define DATA_OFFSET (sizeof(struct layout_event) + sizeof(uint64_t))

_Static_assert(sizeof(struct layout_page) + DATA_OFFSET + RINGSIDE_DATA_MAX + RINGSIDE_NAME_MAX + 1 <=
                   LAYOUT_PAGE,
               "an event fits a page");

struct reservation {
    uint64_t position; /* 0 if there is none */
    uint64_t ticks;
};

INLINE uint64_t *word_at(const struct lane_buffer *buffer, uint64_t position)
{
    return (uint64_t *)(buffer->source.pages + (position & (buffer->source.size - sizeof(uint64_t))));
}

INLINE bool fits_page(uint64_t position, size_t size)
{
    return ((position - 1) & (LAYOUT_PAGE - 1)) + size < LAYOUT_PAGE;
}

INLINE void set_published(struct lane_buffer *buffer, struct layout_buffer *shared, uint64_t position,
                          uint64_t written)
{
    store_relaxed(&buffer->written, written);
    store_relaxed(&buffer->published, position);
    store_release(&shared->committed, position);
}

/* What the usual write would have to find out each time. It needs the counter, and the CPU's number at hand.
 */
static void allow_quick_writes(struct lane_buffer *buffer, uint64_t position)
{
    if (tracer.clock != LAYOUT_CLOCK_COUNTER || !load_relaxed(&buffer->lane->cpu))
        return;
    store_relaxed(&buffer->quick_base, (uintptr_t)word_at(buffer, position) - position);
    store_relaxed(&buffer->quick_end, align_up(position, LAYOUT_PAGE));
}

void lane_publish(struct lane_buffer *buffer)
{
    struct layout_buffer *shared = buffer->source.shared;
    uint64_t at = load_relaxed(&buffer->published), written = load_relaxed(&buffer->written);
    uint64_t end = load_relaxed(&shared->reserved);
    bool whole = end - at <= buffer->source.size;
    while (whole && at < end) {
        uint64_t *word = word_at(buffer, at), page_end = layout_page_of(at) + LAYOUT_PAGE;
        if (at == layout_page_of(at)) {
            *(struct layout_page *)word = (struct layout_page){written, load_relaxed(&shared->dropped)};
            at += sizeof(struct layout_page);
        } else if (!*word) {
            at = page_end;
        } else {
            uint64_t size = layout_get(*word, LAYOUT_WORDS) * sizeof *word;
            whole = size >= sizeof(struct layout_event) && size <= page_end - at;
            written += layout_get(*word, LAYOUT_KIND) < LAYOUT_PENDING;
            at += size;
        }
    }
    if (!whole || at != end)
        return tracer_report_corrupt(buffer->lane);
    set_published(buffer, shared, end, written);
    allow_quick_writes(buffer, end);
}

/*
 * Returns false if writers are disabled; call leave() either way. A reset disables them and then makes every
 * thread pass a barrier, so that it sees this nesting or else we see that.
 */
INLINE bool enter(struct lane_buffer *buffer)
{
    store_relaxed(&buffer->nesting, load_relaxed(&buffer->nesting) + 1);
    compiler_barrier();
    return !load_acquire(&tracer.disabled);
}

INLINE bool has_unpublished(const struct lane_buffer *buffer)
{
    return load_relaxed(&buffer->source.shared->reserved) != load_relaxed(&buffer->published);
}

SLOW void leave(struct lane_buffer *buffer, bool entered)
{
    for (;; entered = enter(buffer)) {
        compiler_barrier();
        uint32_t nesting = load_relaxed(&buffer->nesting);
        if (nesting == 1 && entered)
            lane_publish(buffer);
        store_release(&buffer->nesting, nesting - 1);
        compiler_barrier();
        /* A handler that wrote just after we published has left its event to us. */
        if (nesting != 1 || !has_unpublished(buffer) || load_relaxed(&tracer.disabled) ||
            buffer->lane->orphaned)
            return;
    }
}

void lane_abandon_writes(struct lane_buffer *buffer)
{
    if (!load_acquire(&buffer->nesting))
        return;
    store_relaxed(&buffer->nesting, 1);
    leave(buffer, true);
}

static void drop(struct lane_buffer *buffer, bool entered)
{
    add_relaxed(&buffer->source.shared->dropped, 1);
    leave(buffer, entered);
}

/* Even when overwriting, a page that is not yet published has to stay. */
static bool may_use_page(const struct lane_buffer *buffer, uint64_t page)
{
    uint64_t kept = load_relaxed(&buffer->published);
    if (load_relaxed(&tracer.drops))
        kept = load_acquire(&buffer->unread.position);
    return page - layout_page_of(kept) < buffer->source.size;
}

/* Finishes the write itself if there is no room. */
SLOW struct reservation reserve_room(struct lane_buffer *buffer, size_t size, bool entered)
{
    uint64_t *reserved = &buffer->source.shared->reserved;
    while (entered) {
        uint64_t head = load_relaxed(reserved), page = align_up(head, LAYOUT_PAGE);
        compiler_barrier();
        struct reservation room = {head, ticks_now(tracer.clock)};
        if (fits_page(head, size)) {
            if (arch_replace_own(reserved, head, head + size))
                return room;
            continue;
        }
        /* The page is closed even if the event is dropped, so that the next page's header places the loss. */
        bool usable = may_use_page(buffer, page);
        room.position = page + sizeof(struct layout_page);
        if (!arch_replace_own(reserved, head, usable ? room.position + size : page))
            continue;
        arch_fence();
        if (head != page)
            *word_at(buffer, head) = LAYOUT_PADDING;
        if (usable)
            return room;
        break;
    }
    drop(buffer, entered);
    return (struct reservation){0};
}

static int32_t ask_for_cpu(void)
{
    int saved_errno = errno, cpu = ARCH_HAS_VDSO_GETCPU ? sched_getcpu() : -1;
    errno = saved_errno;
    return cpu;
}

/* The fields of an event's word that say who wrote it. */
INLINE uint64_t origin_of(const struct lane *lane, int32_t cpu, uint32_t depth)
{
    return load_relaxed(&lane->tid_field) | layout_put(MIN((uint32_t)cpu, LAYOUT_NO_CPU), LAYOUT_CPU) |
           layout_put(MIN(depth, LAYOUT_DEEPEST), LAYOUT_DEPTH);
}

static int32_t cpu_of(const struct lane *lane)
{
    const int32_t *cpu = load_relaxed(&lane->cpu);
    return cpu ? load_relaxed(cpu) : ask_for_cpu();
}

INLINE uint64_t shape_of(enum layout_kind kind, size_t size, size_t name_length)
{
    return layout_put(kind, LAYOUT_KIND) | layout_put(size / sizeof(uint64_t), LAYOUT_WORDS) |
           layout_put(name_length, LAYOUT_NAME_LENGTH);
}

/* Names are short, and a call to memcpy() would cost as much as all the rest. */
INLINE void copy_name(char *to, const char *name, size_t length)
{
    if (length > 16) {
        size_t at = 0;
        do {
            memcpy(to + at, name + at, 16);
            compiler_barrier(); /* or the compiler makes the loop a call */
            at += 16;
        } while (at + 16 < length);
        memcpy(to + length - 16, name + length - 16, 16);
    } else if (length >= 8) {
        memcpy(to, name, 8);
        memcpy(to + length - 8, name + length - 8, 8);
    } else if (likely(length >= 4)) {
        memcpy(to, name, 4);
        memcpy(to + length - 4, name + length - 4, 4);
    } else if (length) {
        to[0] = name[0];
        to[length / 2] = name[length / 2];
        to[length - 1] = name[length - 1];
    }
}

INLINE size_t size_of(enum layout_kind kind, size_t length)
{
    return sizeof(struct layout_event) + (kind == LAYOUT_MARK ? sizeof(int64_t) : 0) + align_up(length, 8);
}

/* The word goes last, so that a write which a crash cut short is not taken for an event. */
INLINE void fill(uint64_t *event, uint64_t word, uint64_t ticks, enum layout_kind kind, const char *name,
                 size_t length, int64_t value)
{
    event[0] = word ^ kind ^ LAYOUT_PENDING;
    compiler_barrier();
    event[1] = ticks;
    if (kind == LAYOUT_MARK)
        event[2] = (uint64_t)value;
    copy_name((char *)(event + 2 + (kind == LAYOUT_MARK)), name, length);
    compiler_barrier();
    event[0] = word;
}

/* A span's depth is taken from before its begin until after its end, so a handler's spans never share it. */
INLINE uint32_t take_depth(struct lane *lane, enum layout_kind kind)
{
    uint32_t depth = load_relaxed(&lane->depth);
    if (kind == LAYOUT_BEGIN)
        store_relaxed(&lane->depth, depth + 1);
    return kind == LAYOUT_END && depth ? depth - 1 : depth;
}

INLINE void finish_depth(struct lane *lane, enum layout_kind kind, uint32_t depth)
{
    compiler_barrier();
    if (kind == LAYOUT_END)
        store_relaxed(&lane->depth, depth);
}

/* NULL if tracing is off. */
INLINE struct lane *own_lane(void)
{
    if (!load_relaxed(ringside_trace_gate))
        return NULL;
    struct lane *lane = load_relaxed(&tracer_own_lane);
    return lane ? lane : tracer_claim_lane();
}

/* Any write at all. */
SLOW void write_slowly(const char *name, size_t length, int64_t value, enum layout_kind kind)
{
    struct lane *lane = own_lane();
    struct lane_buffer *buffer = lane ? load_acquire(&lane->live) : NULL;
    if (!buffer)
        return;
    length = MIN(length, RINGSIDE_NAME_MAX);
    size_t size = size_of(kind, length);
    uint32_t depth = take_depth(lane, kind);
    uint64_t word = origin_of(lane, cpu_of(lane), depth) | shape_of(kind, size, length);
    struct reservation room = reserve_room(buffer, size, enter(buffer));
    if (room.position) {
        fill(word_at(buffer, room.position), word, room.ticks, kind, name, length, value);
        leave(buffer, true);
    }
    finish_depth(lane, kind, depth);
}

SLOW void write_again(const char *name, size_t length, int64_t value, enum layout_kind kind,
                      struct lane_buffer *buffer)
{
    leave(buffer, false);
    write_slowly(name, length, value, kind);
}

SLOW void publish_late(struct lane_buffer *buffer)
{
    leave(buffer, enter(buffer));
}

/*
 * The usual write: not nested, within a page, and timed by the counter. It makes no call but in its tail. A
 * CPU runs the rest while it reads the counter, so long as that is few instructions.
 */
INLINE void write_event(const char *name, size_t length, int64_t value, enum layout_kind kind)
{
    struct lane *lane = load_relaxed(&tracer_own_lane);
    struct lane_buffer *buffer = lane ? load_acquire(&lane->live) : NULL;
    if (unlikely(!buffer) || unlikely(load_relaxed(&buffer->nesting)) || unlikely(!load_relaxed(lane->gate)))
        return write_slowly(name, length, value, kind);
    /* If a handler or a reset moves the head after this, the compare-and-swap fails. */
    size_t size = size_of(kind, length);
    uint64_t head = load_relaxed(&buffer->published), end = head + size;
    if (unlikely(length > RINGSIDE_NAME_MAX) || unlikely(end > load_relaxed(&buffer->quick_end)))
        return write_slowly(name, length, value, kind);
    uint32_t cpu = (uint32_t)load_relaxed(load_relaxed(&lane->cpu));
    uint32_t depth = load_relaxed(&lane->depth) - (kind == LAYOUT_END);
    if (unlikely(cpu > LAYOUT_NO_CPU) || unlikely(depth > LAYOUT_DEEPEST))
        return write_slowly(name, length, value, kind);
    uint64_t word = origin_of(lane, (int32_t)cpu, depth) | shape_of(kind, size, length);

    store_relaxed(&buffer->nesting, 1);
    compiler_barrier();
    if (unlikely(load_acquire(&tracer.disabled)))
        return write_again(name, length, value, kind, buffer);
    if (kind == LAYOUT_BEGIN)
        store_relaxed(&lane->depth, depth + 1);
    compiler_barrier();
    uint64_t ticks = arch_counter();
    struct layout_buffer *shared = buffer->source.shared;
    if (unlikely(!arch_replace_own(&shared->reserved, head, end))) {
        if (kind == LAYOUT_BEGIN)
            store_relaxed(&lane->depth, depth);
        return write_again(name, length, value, kind, buffer);
    }
    uintptr_t event = load_relaxed(&buffer->quick_base) + head;
    arch_prefetch_to_write(event + PREFETCH_DISTANCE);
    fill((uint64_t *)event, word, ticks, kind, name, length, value);
    finish_depth(lane, kind, depth);
    set_published(buffer, shared, end, load_relaxed(&buffer->written) + 1);
    store_release(&buffer->nesting, 0);
    compiler_barrier();
    if (unlikely(load_relaxed(&shared->reserved) != end))
        publish_late(buffer);
}

void ringside_trace_begin(const char *name, size_t length)
{
    write_event(name, length, 0, LAYOUT_BEGIN);
}

void ringside_trace_end(void)
{
    write_event("", 0, 0, LAYOUT_END);
}

void ringside_trace_mark(const char *name, size_t length, int64_t value)
{
    write_event(name, length, value, LAYOUT_MARK);
}

void lane_write_note(const char *text)
{
    write_slowly(text, strlen(text), 0, LAYOUT_NOTE);
}

void *ringside_trace_reserve(const char *name, size_t size)
{
    struct lane *lane = own_lane();
    struct lane_buffer *buffer = lane ? load_acquire(&lane->live) : NULL;
    if (!buffer)
        return NULL;
    bool entered = enter(buffer);
    if (size > RINGSIDE_DATA_MAX) {
        drop(buffer, entered);
        return NULL;
    }
    size_t length = name ? strnlen(name, RINGSIDE_NAME_MAX) : 0,
           name_offset = DATA_OFFSET + align_up(size, 8);
    size_t whole_size = name_offset + align_up(length, 8);
    uint64_t word = origin_of(lane, cpu_of(lane), load_relaxed(&lane->depth)) |
                    shape_of(LAYOUT_PENDING, whole_size, length);
    struct reservation room = reserve_room(buffer, whole_size, entered);
    if (!room.position)
        return NULL;
    uint64_t *event = word_at(buffer, room.position);
    event[0] = word;
    event[1] = room.ticks;
    event[2] = size;
    copy_name((char *)event + name_offset, name, length);
    return (char *)event + DATA_OFFSET;
}

/* The address says which buffer the event is in, whichever is live by now. */
static void finish(void *data, enum layout_kind kind)
{
    struct lane *lane = load_relaxed(&tracer_own_lane);
    for (size_t i = 0; lane && data && i < countof(lane->buffers); i++) {
        struct lane_buffer *buffer = &lane->buffers[i];
        uint64_t *event = (uint64_t *)((char *)data - DATA_OFFSET);
        if (!load_relaxed(&buffer->nesting) ||
            (uintptr_t)event - (uintptr_t)buffer->source.pages >= buffer->source.size)
            continue;
        if (layout_get(*event, LAYOUT_KIND) == LAYOUT_PENDING)
            *event ^= LAYOUT_PENDING ^ kind;
        else
            tracer_report_corrupt(lane);
        leave(buffer, true);
    }
}

void ringside_trace_commit(void *data)
{
    finish(data, LAYOUT_DATA);
}

void ringside_trace_discard(void *data)
{
    finish(data, LAYOUT_DISCARDED);
}
