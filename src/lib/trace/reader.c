/* The program's own readers, of the live trace and of the snapshot. */
#include "lib/trace/tracer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_EVENTS_IN_PAGE (LAYOUT_PAGE / sizeof(struct layout_event))

/* What a reader has fetched from one lane, and not yet handed out. */
struct lane_queue {
    struct page_cursor cursor;
    uint64_t start, end; /* events outside these ticks are ignored */
    uint64_t first_new;  /* the number of the first event that no reader had before */
    uint64_t lost, last_time;
    struct page_copy copy;
};

struct ringside_reader {
    enum ringside_trace_part part;
    pid_t pid;
    struct ticks_scale scale;
    struct lane_queue *queues[LAYOUT_MAX_LANES];
    size_t queue_count;
    bool needs_refill;

    struct ringside_page page;
    struct ringside_event events[MAX_EVENTS_IN_PAGE];
    const struct ringside_event *pointers[MAX_EVENTS_IN_PAGE];
};

/* Outside the lock, which a handler that interrupted malloc() may be waiting for. */
static bool add_queues(struct ringside_reader *reader)
{
    for (; reader->queue_count < load_relaxed(&tracer.lane_count); reader->queue_count++)
        if (!(reader->queues[reader->queue_count] = calloc(1, sizeof(struct lane_queue))))
            return false;
    return true;
}

static void free_reader(struct ringside_reader *reader)
{
    for (size_t i = 0; reader && i < reader->queue_count; i++)
        free(reader->queues[i]);
    free(reader);
}

/* Sets *out to the reader, or to the live reader if that has been open before. */
static int register_reader(struct ringside_reader *reader, struct ringside_reader **out)
{
    WITH_TRACER_LOCK;
    if (reader->part == RINGSIDE_SNAPSHOT) {
        tracer.snapshot_readers++;
        reader->scale = tracer.snapshot_scale;
    } else if (tracer.has_live_reader) {
        return -EBUSY;
    } else {
        tracer.has_live_reader = true;
        reader = tracer.live_reader = tracer.live_reader ? tracer.live_reader : reader;
    }
    *out = reader;
    return 0;
}

int ringside_reader_open(struct ringside_reader **out, enum ringside_trace_part part)
{
    *out = NULL;
    if (part != RINGSIDE_LIVE && part != RINGSIDE_SNAPSHOT)
        return -EINVAL;
    struct ringside_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return -ENOMEM;
    reader->part = part;
    reader->pid = getpid();
    reader->page.events = reader->pointers;
    for (size_t i = 0; i < MAX_EVENTS_IN_PAGE; i++)
        reader->pointers[i] = &reader->events[i];
    int result = add_queues(reader) ? register_reader(reader, out) : -ENOMEM;
    if (*out != reader)
        free_reader(reader);
    return result;
}

void ringside_reader_close(struct ringside_reader *reader)
{
    if (reader && reader->pid == getpid()) {
        WITH_TRACER_LOCK;
        if (reader->part == RINGSIDE_LIVE) {
            tracer.has_live_reader = false;
            return;
        }
        tracer.snapshot_readers--;
    }
    free_reader(reader);
}

/* Whether the queue has an event to hand out, after passing over those that are not part of the trace. */
static bool has_event(const struct ringside_reader *reader, struct lane_queue *queue)
{
    struct page_copy *copy = &queue->copy;
    uint64_t start = MAX(queue->start, reader->part == RINGSIDE_LIVE ? load_relaxed(&tracer.start) : 0);
    while (page_has_event(copy) && (page_next_ticks(copy) < start || page_next_ticks(copy) > queue->end)) {
        if (copy->number >= queue->first_new)
            add_relaxed(&tracer.cleared, 1);
        queue->lost = 0;
        page_take(copy, &(struct ringside_event){0});
    }
    return page_has_event(copy);
}

static bool fetch(struct lane_queue *queue, struct lane_buffer *buffer)
{
    struct page_copy *copy = &queue->copy;
    struct page_cursor *unread = &buffer->unread;
    bool protected = load_relaxed(&tracer.drops) && queue->cursor.position >= unread->position;
    enum page_result result =
        page_fetch(&buffer->source, &queue->cursor, protected ? PAGE_PROTECTED : PAGE_RACING, copy);
    if (result == PAGE_DAMAGED)
        tracer_report_corrupt(buffer->lane);
    if (result != PAGE_COPIED)
        return false;
    queue->lost += copy->overwritten + copy->dropped;
    queue->first_new = unread->written;
    if (queue->cursor.position > unread->position) {
        add_relaxed(&tracer.overwritten, copy->number - MIN(copy->number, unread->written));
        lane_set_unread(buffer, queue->cursor);
    }
    return true;
}

static void refill_queue(const struct ringside_reader *reader, struct lane_queue *queue, struct lane *lane)
{
    bool live = reader->part == RINGSIDE_LIVE;
    struct lane_buffer *buffer = live ? lane->live : lane_spare(lane);
    if (live || !queue->cursor.position)
        queue->cursor = live ? buffer->unread : buffer->snapshot;
    queue->start = MAX(buffer->start, live ? 0 : tracer.snapshot_start);
    queue->end = live || !tracer.snapshot_end ? UINT64_MAX : tracer.snapshot_end;
    /* A writer that discards all it reserves must not keep us here. */
    for (uint64_t pages = buffer->source.size / LAYOUT_PAGE + 1;
         pages && fetch(queue, buffer) && !has_event(reader, queue);)
        pages--;
}

static void refill(struct ringside_reader *reader)
{
    add_queues(reader); /* if memory is short, a new lane waits for a later call */
    WITH_TRACER_LOCK;
    for (size_t i = 0; i < reader->queue_count; i++) {
        struct lane *lane = tracer_lane(i);
        if (lane && !has_event(reader, reader->queues[i]))
            refill_queue(reader, reader->queues[i], lane);
    }
    if (reader->part == RINGSIDE_LIVE) {
        ticks_scale_update(&tracer.scale);
        reader->scale = tracer.scale;
    }
    reader->needs_refill = false;
}

static struct lane_queue *find_earliest(const struct ringside_reader *reader)
{
    struct lane_queue *earliest = NULL;
    for (size_t i = 0; i < reader->queue_count; i++) {
        struct lane_queue *queue = reader->queues[i];
        if (has_event(reader, queue) &&
            (!earliest || page_next_ticks(&queue->copy) < page_next_ticks(&earliest->copy)))
            earliest = queue;
    }
    return earliest;
}

static struct lane_queue *choose_queue(struct ringside_reader *reader)
{
    struct lane_queue *queue = reader->needs_refill ? NULL : find_earliest(reader);
    if (queue)
        return queue;
    refill(reader);
    return find_earliest(reader);
}

/* Returns whether the queue has more. */
static bool take(struct ringside_reader *reader, struct lane_queue *queue, struct ringside_event *event)
{
    page_take(&queue->copy, event);
    /* The scale moves by a few nanoseconds with each anchor, which must not reorder a thread's events. */
    uint64_t time = ticks_to_time(&reader->scale, event->time);
    event->time = queue->last_time = MAX(time, queue->last_time);
    event->lost = queue->lost;
    queue->lost = 0;
    reader->needs_refill = !has_event(reader, queue);
    return !reader->needs_refill;
}

const struct ringside_event *ringside_reader_next(struct ringside_reader *reader)
{
    struct lane_queue *queue = choose_queue(reader);
    if (!queue)
        return NULL;
    take(reader, queue, reader->events);
    return reader->events;
}

const struct ringside_page *ringside_reader_next_page(struct ringside_reader *reader)
{
    struct lane_queue *queue = choose_queue(reader);
    if (!queue)
        return NULL;
    reader->page.count = 0;
    while (take(reader, queue, &reader->events[reader->page.count++]))
        continue;
    return &reader->page;
}
