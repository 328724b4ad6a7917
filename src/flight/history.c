#include "flight/history.h"

#include "event/open_spans.h"
#include "pipeline/reorder.h"

/* Memory and dead processes are let go a block at a time. */
#define FULL_BLOCK (64 * KIB)
#define LONGEST_BLOCK NS_PER_SECOND

#define MIN_REORDER_SIZE (32 * MIB)
#define MIN_COPIED_BYTES (32 * MIB)

/* A span, with what it takes to announce it again. */
struct past_span {
    struct open_span span;
    struct sideband_stamp stamp;
    struct thread_snapshot thread; /* without mappings */
    uint64_t ended;
};

typedef VECTOR(struct past_span) past_span_vector;

struct history {
    struct sink sink;
    struct model *model;
    struct history_options options;
    struct reorder reorder;
    _Atomic uint64_t intake;

    VECTOR(struct block *) blocks; /* the oldest first; the last is open */
    size_t sealed_size;
    uint32_t serial;
    uint64_t settled, latest;
    uint64_t starved;   /* records before this time were dropped for lack of memory */
    uint64_t forgotten; /* and before this, on request */

    struct open_spans spans;
    past_span_vector abandoned; /* spans that will never have an end, by when they were given up */
};

void history_append(struct history *history, struct bytes records)
{
    history->intake += records.size;
    reorder_add(&history->reorder, records);
}

static bool take_from_encoder(struct sink *sink, unsigned lane, struct bytes records,
                              struct writer_scratch *scratch, struct error *err)
{
    (void)lane, (void)scratch, (void)err;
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
    history->reorder = (struct reorder){events, MAX(options->memory / 4, MIN_REORDER_SIZE)};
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
    reorder_free(&history->reorder);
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
    return MAX(history->settled - MIN(history->settled, history->options.duration), history->forgotten);
}

struct time_range history_extent(const struct history *history)
{
    return (struct time_range){MAX(wanted_start(history), history->starved), history->settled};
}

bool history_is_short(const struct history *history)
{
    return history->starved > wanted_start(history);
}

bool history_lacks(const struct history *history, uint64_t time)
{
    return history->starved > MAX(time, history->forgotten);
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
        bool wanted = block->forgotten < block->entries.count && last >= history->starved &&
                      saturating_add(last, history->options.duration) >= history->settled;
        if (wanted && (is_open || !is_over_cap(history)))
            break;
        if (wanted)
            history->starved = last + 1;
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

/*
 * Appends those of a thread's spans that are at least this deep and began before `time`. The thread is shown
 * as of `seen`.
 */
static void describe_stack(struct history *history, const struct span_stack *stack, uint16_t depth,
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
    const struct span_stack *stack = open_spans_of(&history->spans, tid);
    if (stack)
        describe_stack(history, stack, depth, time, time - 1, &history->abandoned);
}

static void take_sideband(struct history *history, const struct record *record, uint64_t time)
{
    struct sideband_task task;
    struct sideband_comm comm;
    int32_t tid;
    if (record->type == PERF_RECORD_EXIT && sideband_decode_task(record, &task))
        tid = task.tid;
    else if (record->type == PERF_RECORD_COMM && sideband_decode_comm(record, &comm) && comm.exec)
        tid = comm.tid;
    else
        return;
    abandon_spans(history, tid, 0, time);
    open_spans_forget(&history->spans, tid);
}

static void keep(struct history *history, const struct record *record, uint64_t settled)
{
    struct sample_identity identity;
    if (!events_identity(history->reorder.events, record, &identity))
        return;
    struct block *block = block_for(history, identity.time);
    block_note(block, &identity, block->records.size, settled);
    buffer_add_bytes(&block->records, record->bytes);

    struct span_event event;
    if (!span_event_decode(history->reorder.events, record, &event))
        return;
    if (event.synthetic.kind == SYNTHETIC_END && event.synthetic.value >= 0) {
        uint64_t begun = identity.time - MIN(identity.time, (uint64_t)event.synthetic.value);
        block->earliest_begin = MIN(block->earliest_begin, begun);
    } else if (event.synthetic.kind == SYNTHETIC_LOST) {
        abandon_spans(history, identity.tid, event.synthetic.depth, identity.time);
    }
    open_spans_take(&history->spans, &event);
}

/* The history must have no hole, so it starts again after the last record that was dropped. */
static void take_loss(struct history *history, struct reorder_loss loss)
{
    history->starved = MAX(history->starved, loss.latest + 1);
    struct sideband_stamp stamp = events_sideband_stamp(history->reorder.events);
    stamp.identity.time = loss.latest;
    stamp.identity.cpu = -1;
    AUTO_BUFFER struct buffer lost = {0};
    sideband_encode_lost(&lost, loss.records, &stamp);
    struct bytes bytes = buffer_bytes(&lost);
    struct record record;
    if (history->options.watch && record_take(&bytes, &record))
        history->options.watch(history->options.context, &record, history->latest);
}

void history_settle(struct history *history, uint64_t settled)
{
    drop_old_blocks(history);
    struct reorder_loss loss = reorder_collect(&history->reorder);
    struct record record;
    for (uint64_t time; reorder_take(&history->reorder, settled, &record, &time);) {
        if (loss.records && time > loss.latest) {
            open_spans_free(&history->spans);
            take_loss(history, loss);
            loss.records = 0;
        }
        history->latest = MAX(history->latest, time);
        if (record_is_in(&record, SIDEBAND_TYPES))
            take_sideband(history, &record, time);
        else if (record.type < FORMAT_FIRST_TOOL_RECORD)
            keep(history, &record, settled);
        if (history->options.watch)
            history->options.watch(history->options.context, &record, time);
    }
    if (loss.records)
        take_loss(history, loss);
    history->settled = settled == UINT64_MAX ? history->latest : settled;
}

static void find_ended_spans(const struct history *history, const struct block *block, uint64_t time,
                             past_span_vector *out)
{
    for (size_t i = block_count_up_to(block, time - 1); i < block->entries.count; i++) {
        const struct block_entry *entry = &block->entries.items[i];
        struct record record = block_record(block, entry);
        struct span_event event;
        if (!span_event_decode(history->reorder.events, &record, &event) ||
            event.synthetic.kind != SYNTHETIC_END || event.synthetic.value <= (int64_t)(entry->time - time))
            continue;
        struct thread_snapshot thread =
            thread_snapshot_without_mappings(block->thread_snapshots.all.items[entry->thread_snapshot]);
        vector_push(out, (struct past_span){span_event_span(&event), event.stamp, thread});
    }
}

/* A begin for each span that was open at a time, dated just before it. */
static struct block *announce_spans(struct history *history, uint64_t time)
{
    past_span_vector spans = {0};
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
                    (struct block_entry){past->stamp.identity.time, (uint32_t)block->records.size,
                                         (uint32_t)block->thread_snapshots.all.count});
        vector_push(&block->thread_snapshots.all, past->thread);
        open_span_encode(&block->records, &past->span, &past->stamp);
    }
    block_sort(block);
    vector_free(&spans);
    return block;
}

void history_cut(struct history *history, struct time_range range, struct clip *clip)
{
    range.first = MAX(range.first, history->starved);
    uint64_t start = MAX(range.first, history->forgotten);
    clip_begin_stretch(clip, (struct time_range){start, range.last}, announce_spans(history, start));
    vector_each (block, &history->blocks) {
        if (vector_last(&(*block)->entries)->time < range.first)
            continue;
        size_t first = range.first ? block_count_up_to(*block, range.first - 1) : 0;
        clip_add_slice(clip, *block, MAX(first, (*block)->forgotten), block_count_up_to(*block, range.last));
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
