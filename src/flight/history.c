#include "flight/history.h"

#include "event/open_spans.h"

/* Memory and dead processes are let go a block at a time. */
#define FULL_BLOCK (64 * KIB)
#define LONGEST_BLOCK NS_PER_SECOND

#define MAX_ARRIVAL (64 * KIB)
#define MIN_QUEUE_SIZE (32 * MIB)
#define MIN_COPIED_BYTES (32 * MIB)

/* A span, with what it takes to announce it again. */
struct past_span {
    struct open_span span;
    struct sideband_stamp stamp;
    struct thread_snapshot thread; /* without mappings */
    uint64_t ended;
};

typedef VECTOR(struct past_span) past_span_vector;

/* Records that a worker has handed in. The history's own thread indexes them. */
struct arrival {
    struct reorder_run run;
    reorder_index index;
    size_t size;
    uint8_t records[];
};

/* What has been handed in since the last round. */
struct queue {
    VECTOR(struct arrival *) arrivals;
    size_t size;
    uint64_t lost, lost_until; /* records that found no room, and the latest of their times */
};

struct history {
    struct sink sink;
    struct model *model;
    const struct events *events;
    struct history_options options;
    _Atomic uint64_t intake;

    pthread_mutex_t lock;
    struct queue queue;
    struct reorder reorder;

    VECTOR(struct block *) blocks; /* the oldest first; the last is open */
    size_t sealed_size;
    uint32_t serial;
    uint64_t watermark, latest;
    uint64_t dropped_until; /* records before this time were dropped for lack of memory */
    uint64_t forgotten;     /* and before this, on request */

    struct open_spans spans;
    past_span_vector abandoned; /* spans that will never have an end, by when they were given up */
};

static void index_arrival(const struct history *history, struct arrival *arrival)
{
    struct bytes rest = bytes_of(arrival->records, arrival->size);
    for (struct record record; record_take(&rest, &record);) {
        uint32_t offset = (uint32_t)(record.bytes.data - arrival->records);
        vector_push(&arrival->index, (struct reorder_entry){events_time(history->events, &record), offset});
    }
    reorder_open_run(&arrival->run, arrival->records, &arrival->index);
}

static void arrival_free(struct arrival *arrival)
{
    vector_free(&arrival->index);
    free(arrival);
}

/* A full queue drops its oldest records: a quarter of them, so that the rest is seldom moved. */
static void enqueue(struct history *history, struct arrival *arrival)
{
    WITH_LOCK(&history->lock);
    struct queue *queue = &history->queue;
    size_t limit = MAX(history->options.memory / 4, MIN_QUEUE_SIZE), dropped = 0;
    vector_push(&queue->arrivals, arrival);
    queue->size += sizeof *arrival + arrival->size;
    if (queue->size <= limit)
        return;
    while (queue->size > limit / 4 * 3) {
        struct arrival *oldest = queue->arrivals.items[dropped++];
        index_arrival(history, oldest);
        queue->size -= sizeof *oldest + oldest->size;
        queue->lost += oldest->index.count;
        queue->lost_until = MAX(queue->lost_until, vector_last(&oldest->index)->time);
        arrival_free(oldest);
    }
    vector_drop_front(&queue->arrivals, dropped);
}

void history_append(struct history *history, struct bytes records)
{
    for (struct record record; record_take(&records, &record);) {
        const uint8_t *start = record.bytes.data;
        while ((size_t)(records.data - start) < MAX_ARRIVAL && record_take(&records, &record))
            continue;
        size_t size = (size_t)(records.data - start);
        struct arrival *arrival = memory_allocate(sizeof *arrival + size);
        *arrival = (struct arrival){.run.position = atomic_fetch_add(&history->intake, size), .size = size};
        memcpy(arrival->records, start, size);
        enqueue(history, arrival);
    }
}

/* Moves the arrivals on to the merge, and returns the emptied queue for its losses. */
static struct queue collect(struct history *history)
{
    pthread_mutex_lock(&history->lock);
    struct queue queue = history->queue;
    history->queue = (struct queue){0};
    pthread_mutex_unlock(&history->lock);
    vector_each (arrival, &queue.arrivals) {
        index_arrival(history, *arrival);
        reorder_add(&history->reorder, &(*arrival)->run, (*arrival)->run.next->time);
    }
    vector_free(&queue.arrivals);
    return queue;
}

static bool take_from_encoder(struct sink *sink, unsigned ring, struct bytes records,
                              struct writer_scratch *scratch, struct error *err)
{
    (void)ring, (void)scratch, (void)err;
    history_append(container_of(sink, struct history, sink), records);
    return true;
}

struct history *history_open(struct model *model, const struct events *events,
                             const struct history_options *options)
{
    struct history *history = memory_new(struct history);
    history->sink.append = take_from_encoder;
    history->model = model;
    history->options = *options;
    history->events = events;
    struct objects *objects = model->objects;
    objects->max_copied_bytes = MIN(objects->max_copied_bytes, MAX(options->memory, MIN_COPIED_BYTES));
    return history;
}

void history_close(struct history *history)
{
    if (!history)
        return;
    vector_each (block, &history->blocks)
        block_release(*block);
    vector_free(&history->blocks);
    collect(history);
    vector_each (item, &history->reorder.runs)
        arrival_free(item->value);
    vector_free(&history->reorder.runs);
    open_spans_free(&history->spans);
    vector_free(&history->abandoned);
    free(history);
}

struct sink *history_sink(struct history *history)
{
    return &history->sink;
}

uint64_t history_intake(const struct history *history)
{
    return history->intake;
}

static uint64_t wanted_start(const struct history *history)
{
    return MAX(history->watermark - MIN(history->watermark, history->options.duration), history->forgotten);
}

struct time_range history_extent(const struct history *history)
{
    return (struct time_range){MAX(wanted_start(history), history->dropped_until), history->watermark};
}

bool history_is_short(const struct history *history)
{
    return history->dropped_until > wanted_start(history);
}

bool history_lacks(const struct history *history, uint64_t time)
{
    return history->dropped_until > MAX(time, history->forgotten);
}

static bool is_over_cap(const struct history *history)
{
    return history->sealed_size + 2 * FULL_BLOCK > history->options.memory;
}

static void drop_old_blocks(struct history *history)
{
    uint64_t start = history_extent(history).first;
    size_t dropped = 0;
    for (; dropped < history->blocks.count; dropped++) {
        struct block *block = history->blocks.items[dropped];
        uint64_t last = vector_last(&block->entries)->time;
        bool is_open = dropped + 1 == history->blocks.count;
        /* A record that came late may be older than what was forgotten, and is wanted all the same. */
        bool wanted = block->forgotten < block->entries.count && last >= history->dropped_until &&
                      saturating_add(last, history->options.duration) >= history->watermark;
        if (wanted && (is_open || !is_over_cap(history)))
            break;
        if (wanted)
            history->dropped_until = last + 1;
        history->sealed_size -= is_open ? 0 : block_size(block);
        block_release(block);
    }
    vector_drop_front(&history->blocks, dropped);
    for (dropped = 0; dropped < history->abandoned.count && history->abandoned.items[dropped].ended < start;)
        dropped++;
    vector_drop_front(&history->abandoned, dropped);
}

static struct block *block_for(struct history *history, uint64_t time)
{
    struct block *block = history->blocks.count ? *vector_last(&history->blocks) : NULL;
    if (block && time >= vector_last(&block->entries)->time &&
        time - block->entries.items[0].time < LONGEST_BLOCK && block_size(block) < FULL_BLOCK)
        return block;
    if (is_over_cap(history))
        drop_old_blocks(history);
    if (history->blocks.count) {
        block_seal(block);
        history->sealed_size += block_size(block);
    }
    block = block_new(history->model);
    block->serial = ++history->serial;
    vector_push(&history->blocks, block);
    return block;
}

/* Appends a thread's spans from this depth inwards that began before `time`, with the thread as of `seen`. */
static void describe_stack(struct history *history, const struct thread_spans *stack, uint16_t depth,
                           uint64_t time, uint64_t seen, past_span_vector *out)
{
    const struct sample_identity *identity = &stack->stamp.identity;
    vector_each (span, &stack->open) {
        if (span->depth < depth || span->time >= time)
            continue;
        struct thread_snapshot thread =
            thread_snapshot_take(history->model, identity->pid, identity->tid, seen);
        thread_snapshot_release(&thread, history->model);
        vector_push(out, (struct past_span){*span, stack->stamp, thread, time});
    }
}

static void abandon_spans(struct history *history, int32_t tid, uint16_t depth, uint64_t time)
{
    const struct thread_spans *stack = open_spans_of(&history->spans, tid);
    if (stack)
        describe_stack(history, stack, depth, time, time - 1, &history->abandoned);
}

static void keep(struct history *history, const struct record *record, uint64_t watermark)
{
    struct sample_identity identity;
    if (!events_identity(history->events, record, &identity))
        return;
    struct block *block = block_for(history, identity.time);
    block_index(block, &identity, block->records.size, watermark);
    buffer_add_bytes(&block->records, record->bytes);

    struct span_event event;
    if (!span_event_decode(history->events, record, &event))
        return;
    if (event.synthetic.kind == SYNTHETIC_END && event.synthetic.value >= 0)
        block->earliest_begin = MIN(block->earliest_begin, span_start(&event.synthetic, identity.time));
    if (event.synthetic.kind == SYNTHETIC_LOST)
        abandon_spans(history, identity.tid, event.synthetic.depth, identity.time);
    open_spans_take(&history->spans, &event);
}

/* The history must have no hole, so it starts again after the last record that was dropped. */
static void take_loss(struct history *history, struct queue *queue)
{
    history->dropped_until = MAX(history->dropped_until, queue->lost_until + 1);
    struct sideband_stamp stamp = events_sideband_stamp(history->events);
    stamp.identity.time = queue->lost_until;
    stamp.identity.cpu = -1;
    AUTO_BUFFER struct buffer lost = {0};
    sideband_encode_lost(&lost, queue->lost, &stamp);
    queue->lost = 0;
    struct record record = record_at(lost.data);
    if (history->options.watch)
        history->options.watch(history->options.context, &record, history->latest);
}

static void take_record(struct history *history, struct record record, uint64_t time, uint64_t watermark)
{
    struct sideband_task task;
    history->latest = MAX(history->latest, time);
    if (sideband_decode_exit_or_exec(&record, &task)) {
        abandon_spans(history, task.tid, 0, time);
        open_spans_forget(&history->spans, task.tid);
    } else if (!record_is_in(&record, SIDEBAND_TYPES) && record.type < FORMAT_FIRST_TOOL_RECORD) {
        keep(history, &record, watermark);
    }
    if (history->options.watch)
        history->options.watch(history->options.context, &record, time);
}

void history_advance(struct history *history, uint64_t watermark)
{
    drop_old_blocks(history);
    struct queue queue = collect(history);
    for (struct reorder_run *run; (run = reorder_first(&history->reorder, watermark));) {
        if (queue.lost && run->next->time > queue.lost_until) {
            open_spans_free(&history->spans);
            take_loss(history, &queue);
        }
        take_record(history, reorder_next_record(run), run->next->time, watermark);
        run->next++;
        if (!reorder_update(&history->reorder))
            arrival_free(container_of(run, struct arrival, run));
    }
    if (queue.lost)
        take_loss(history, &queue);
    history->watermark = watermark == UINT64_MAX ? history->latest : watermark;
}

static void find_ended_spans(const struct history *history, const struct block *block, uint64_t time,
                             past_span_vector *out)
{
    for (size_t i = block_count_before(block, time); i < block->entries.count; i++) {
        const struct reorder_entry *entry = &block->entries.items[i];
        struct record record = record_at(block->records.data + entry->offset);
        struct span_event event;
        if (!span_event_decode(history->events, &record, &event) || event.synthetic.kind != SYNTHETIC_END ||
            event.synthetic.value <= (int64_t)(entry->time - time))
            continue;
        struct thread_snapshot thread =
            thread_snapshot_without_mappings(block->threads.all.items[entry->tag]);
        vector_push(out, (struct past_span){.stamp = event.stamp, .thread = thread});
        open_span_set(&vector_last(out)->span, &event.synthetic, span_start(&event.synthetic, entry->time));
    }
}

/* A begin for each span that was open at a time, dated just before it. */
static struct block *announce_spans(struct history *history, uint64_t time)
{
    AUTO_VECTOR past_span_vector spans = {0};
    map_each (slot, &history->spans.by_thread)
        describe_stack(history, slot->value, 0, time, history->latest, &spans);
    vector_each (past, &history->abandoned)
        if (past->span.time < time && past->ended >= time)
            vector_push(&spans, *past);
    vector_each (block, &history->blocks)
        if ((*block)->earliest_begin < time)
            find_ended_spans(history, *block, time, &spans);

    struct block *block = block_new(history->model);
    uint16_t deepest = 0;
    vector_each (past, &spans)
        deepest = MAX(deepest, past->span.depth);
    vector_each (past, &spans) {
        past->stamp.identity.time = MAX(time - 1 - deepest + past->span.depth, past->span.time);
        vector_push(&block->entries,
                    (struct reorder_entry){past->stamp.identity.time, (uint32_t)block->records.size,
                                           (uint32_t)block->threads.all.count});
        vector_push(&block->threads.all, past->thread);
        open_span_encode(&block->records, &past->span, &past->stamp);
    }
    reorder_sort(&block->entries);
    return block;
}

void history_cut(struct history *history, struct time_range range, struct clip *clip)
{
    range.first = MAX(range.first, history->dropped_until);
    uint64_t start = MAX(range.first, history->forgotten);
    clip_begin_range(clip, (struct time_range){start, range.last}, announce_spans(history, start));
    vector_each (block, &history->blocks) {
        if (vector_last(&(*block)->entries)->time < range.first)
            continue;
        size_t first = MAX(block_count_before(*block, range.first), (*block)->forgotten);
        clip_add_slice(clip, *block, first, block_count_up_to(*block, range.last));
    }
}

void history_forget(struct history *history, uint64_t time)
{
    history->forgotten = MAX(history->forgotten, time + 1);
    vector_each (block, &history->blocks)
        if ((*block)->entries.items[0].time <= time)
            (*block)->forgotten = MAX((*block)->forgotten, (uint32_t)block_count_up_to(*block, time));
    drop_old_blocks(history);
}
