#include "lib/trace/page.h"

#include "lib/trace/arch.h"

#define WORD sizeof(uint64_t)
#define HEADER_WORDS (sizeof(struct layout_page) / WORD)
#define EVENT_WORDS (sizeof(struct layout_event) / WORD)

/* A writer that laps us this often in a row is left alone until the next call. */
#define MAX_TRIES 16

/* No buffer gets this far in centuries, and below it no sum overflows. */
#define MAX_COUNT (UINT64_C(1) << 62)

/* This races with the writer by design, and the caller throws a torn copy away. */
__attribute__((no_sanitize("thread"))) static void copy_racing(uint64_t *to, const volatile uint64_t *from,
                                                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

static size_t words_for(uint64_t bytes)
{
    return (size_t)((bytes + WORD - 1) / WORD);
}

static bool is_visible(uint64_t word)
{
    return layout_get(word, LAYOUT_KIND) < LAYOUT_PENDING;
}

/* Returns the event's length in words, or 0 if it is not one that fits in `room`. */
static size_t check_event(const uint64_t *event, size_t room)
{
    size_t length = layout_get(*event, LAYOUT_WORDS), kind = layout_get(*event, LAYOUT_KIND);
    if (length < EVENT_WORDS || length > room)
        return 0;
    if (!is_visible(*event))
        return length;
    size_t needed = EVENT_WORDS + (kind == LAYOUT_MARK || kind == LAYOUT_DATA) +
                    words_for(layout_get(*event, LAYOUT_NAME_LENGTH));
    if (kind == LAYOUT_DATA && needed <= length)
        needed += words_for(MIN(event[EVENT_WORDS], LAYOUT_PAGE));
    return needed == length ? length : 0;
}

static void skip_invisible(struct page_copy *copy)
{
    while (page_has_event(copy) && !is_visible(copy->words[copy->at]))
        copy->at += layout_get(copy->words[copy->at], LAYOUT_WORDS);
}

/* Ends the copy after its last good event. Returns false if anything but padding follows that. */
static bool check_events(struct page_copy *copy, uint64_t *count)
{
    size_t at = copy->at, end = copy->end;
    while (at < end && layout_get(copy->words[at], LAYOUT_KIND) != LAYOUT_PADDING) {
        size_t length = check_event(copy->words + at, end - at);
        if (!length)
            break;
        *count += is_visible(copy->words[at]);
        at += length;
    }
    copy->end = at;
    skip_invisible(copy);
    return at == end || !copy->words[at];
}

static bool take_page_header(struct page_copy *copy, struct page_cursor *cursor, bool skipped)
{
    uint64_t written = copy->words[0], dropped = copy->words[1];
    if (copy->end < HEADER_WORDS || written < cursor->written || MAX(written, dropped) > MAX_COUNT ||
        (!skipped && written != cursor->written))
        return false;
    copy->overwritten = written - cursor->written;
    copy->dropped = dropped - MIN(dropped, cursor->dropped);
    cursor->written = written;
    cursor->dropped += copy->dropped;
    return true;
}

/* `copy` holds the bytes [from, to) of the buffer. */
static enum page_result accept_copy(struct page_copy *copy, struct page_cursor *cursor, uint64_t from,
                                    uint64_t to, bool committed)
{
    struct page_cursor next = *cursor;
    bool starts_page = from == layout_page_of(from);
    copy->at = starts_page ? HEADER_WORDS : 0;
    copy->end = (size_t)(to - from) / WORD;
    copy->overwritten = copy->dropped = 0;
    /* A page gets its header only when it is committed. */
    bool whole = !starts_page || !committed || take_page_header(copy, &next, from != cursor->position);
    copy->number = next.written;
    whole = whole && check_events(copy, &next.written);
    if (!whole && committed) {
        copy->end = 0;
        return PAGE_DAMAGED;
    }
    next.position = to;
    *cursor = next;
    return PAGE_COPIED;
}

enum page_result page_fetch(const struct page_source *source, struct page_cursor *cursor, enum page_mode mode,
                            struct page_copy *out)
{
    const struct layout_buffer *shared = source->shared;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        uint64_t committed = load_acquire(&shared->committed), floor = load_relaxed(&shared->floor),
                 reserved = load_relaxed(&shared->reserved);
        if (MAX(reserved, floor) > MAX_COUNT || committed > reserved || (committed | reserved) % WORD ||
            floor % LAYOUT_PAGE || (committed < cursor->position && mode != PAGE_ABANDONED))
            return PAGE_DAMAGED;
        uint64_t frontier = align_up(reserved, LAYOUT_PAGE), oldest = frontier - MIN(frontier, source->size);
        if (mode == PAGE_LATEST && committed)
            oldest = MAX(oldest, layout_page_of(committed - 1));
        uint64_t from = MAX(cursor->position, MAX(oldest, floor)), page = layout_page_of(from);
        uint64_t to =
            MIN(mode == PAGE_ABANDONED && from >= committed ? reserved : committed, page + LAYOUT_PAGE);
        if (from >= to)
            return PAGE_NONE;

        const void *start = source->pages + (from & (source->size - 1));
        if (mode == PAGE_PROTECTED)
            memcpy(out->words, start, (size_t)(to - from));
        else
            copy_racing(out->words, start, (size_t)(to - from) / WORD);
        arch_fence();
        if (load_relaxed(&shared->reserved) <= page + source->size)
            return accept_copy(out, cursor, from, to, from < committed);
    }
    return PAGE_NONE;
}

void page_take(struct page_copy *copy, struct ringside_event *out)
{
    const uint64_t *event = copy->words + copy->at, *rest = event + EVENT_WORDS;
    uint32_t cpu = layout_get(*event, LAYOUT_CPU);
    *out = (struct ringside_event){.kind = layout_get(*event, LAYOUT_KIND),
                                   .depth = layout_get(*event, LAYOUT_DEPTH),
                                   .tid = (int32_t)layout_get(*event, LAYOUT_TID),
                                   .cpu = cpu == LAYOUT_NO_CPU ? -1 : (int32_t)cpu,
                                   .time = page_next_ticks(copy),
                                   .name_length = layout_get(*event, LAYOUT_NAME_LENGTH)};
    if (out->kind == LAYOUT_MARK) {
        out->value = (int64_t)*rest++;
    } else if (out->kind == LAYOUT_DATA) {
        out->data_size = (size_t)*rest++;
        out->data = rest;
        rest += words_for(out->data_size);
    }
    out->name = (const char *)rest;
    copy->at += layout_get(*event, LAYOUT_WORDS);
    copy->number++;
    skip_invisible(copy);
}
