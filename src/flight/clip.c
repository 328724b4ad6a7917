#include "flight/clip.h"

#include "event/open_spans.h"
#include "process/synthesize.h"

#define BATCH_SIZE (256 * KIB)

/* The entries [first, end) of a block. */
struct slice {
    struct block *block;
    size_t first, end;
    struct time_range range; /* that it was cut for */
    bool is_opening;         /* it comes first in its range, and has the begins of the spans that were open */
    struct reorder_run run;  /* only while it plays, since the block may grow until then */
};

void clip_free(struct clip *clip)
{
    vector_each (slice, &clip->slices)
        block_release(slice->block);
    vector_free(&clip->slices);
}

void clip_begin_range(struct clip *clip, struct time_range range, struct block *opening)
{
    vector_push(&clip->slices, (struct slice){opening, 0, opening->entries.count, range, true});
}

void clip_add_slice(struct clip *clip, struct block *block, size_t first, size_t end)
{
    if (first >= end)
        return;
    block->references++;
    vector_push(&clip->slices, (struct slice){block, first, end, vector_last(&clip->slices)->range});
}

void clip_add(struct clip *clip, const struct clip *other)
{
    vector_each (slice, &other->slices) {
        slice->block->references++;
        vector_push(&clip->slices, *slice);
    }
}

size_t clip_size(const struct clip *clip)
{
    size_t size = 0;
    vector_each (slice, &clip->slices)
        size += block_size(slice->block);
    return size;
}

struct player {
    struct source source;
    const struct events *events;
    struct clip clip; /* a copy, sorted by the starts of the ranges */
    struct synthesizer synthesizer;
    struct open_spans spans;
    struct buffer records; /* of the next batch */
    uint64_t sequence, latest;
};

static bool play_batch(struct player *player, struct worker *worker, struct error *err)
{
    struct model *model = worker->pipeline->model;
    struct batch batch = {buffer_bytes(&player->records), player->events, player->sequence++,
                          .file = "the history"};
    struct bytes rest = batch.records;
    for (struct record record; record_take(&rest, &record);) {
        struct span_event event;
        if (record_is_in(&record, SIDEBAND_TYPES))
            model_queue(model, &record, events_other_time(player->events, &record));
        else if (worker->wants_spans && span_event_decode(player->events, &record, &event))
            model_apply_span(model, event.stamp.identity.tid, event.stamp.identity.time, &event.synthetic);
    }
    model_advance(model, UINT64_MAX);
    player->records.size = 0;
    bool taken = worker_take_batch(worker, &batch, err);
    model_retire(model, player->latest);
    return taken;
}

static void add_next_record(struct player *player, const struct slice *slice, bool follows_spans)
{
    const struct reorder_entry *entry = slice->run.next;
    struct record record = reorder_next_record(&slice->run);
    struct span_event event;
    synthesize_thread(&player->synthesizer, &slice->block->threads.all.items[entry->tag],
                      entry->time - MIN(entry->time, 1), &player->records);
    buffer_add_bytes(&player->records, record.bytes);
    player->latest = entry->time;
    if (follows_spans && span_event_decode(player->events, &record, &event))
        open_spans_take(&player->spans, &event);
}

/* What became of the open spans is not known to the next range, which announces its own. */
static void close_spans(struct player *player, uint64_t time)
{
    map_each (slot, &player->spans.by_thread) {
        struct thread_spans *thread = slot->value;
        thread->stamp.identity.time = time;
        if (thread->open.count)
            synthetic_encode(&player->records, &(struct synthetic){SYNTHETIC_LOST}, &thread->stamp);
    }
    open_spans_free(&player->spans);
}

/* Plays the slices [first, end), whose ranges overlap. Only the first range's opening is wanted. */
static bool play_together(struct player *player, struct slice *first, struct slice *end,
                          struct worker *worker, struct error *err)
{
    struct reorder reorder = {0};
    for (struct slice *slice = first; slice < end; slice++) {
        if (!slice->end || (slice->is_opening && slice != first))
            continue;
        const struct block *block = slice->block;
        slice->run = (struct reorder_run){block->records.data, block->entries.items + slice->first,
                                          block->entries.items + slice->end, (uint64_t)block->serial << 32};
        reorder_add(&reorder, &slice->run, slice->run.next->time);
    }
    bool fine = true, is_last = end > vector_last(&player->clip.slices);
    const struct reorder_entry *previous = NULL;
    for (struct reorder_run *run; fine && (run = reorder_first(&reorder, UINT64_MAX));) {
        /* An entry that several slices have comes from each in a row. */
        if (run->next != previous)
            add_next_record(player, container_of(run, struct slice, run), !is_last);
        previous = run->next++;
        reorder_update(&reorder);
        if (player->records.size >= BATCH_SIZE)
            fine = play_batch(player, worker, err);
    }
    vector_free(&reorder.runs);
    return fine;
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct player *player = container_of(source, struct player, source);
    struct slice *slices = player->clip.slices.items;
    for (size_t first = 0, end, count = player->clip.slices.count; first < count; first = end) {
        uint64_t after = slices[first].range.first;
        for (end = first; end < count && slices[end].range.first <= after; end++)
            after = MAX(after, saturating_add(slices[end].range.last, 1));
        if (!play_together(player, slices + first, slices + end, worker, err))
            return false;
        close_spans(player, after);
    }
    return play_batch(player, worker, err);
}

static int compare_slices(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    return a->range.first != b->range.first ? COMPARE(a->range.first, b->range.first)
                                            : COMPARE(b->is_opening, a->is_opening);
}

bool clip_play(const struct clip *clip, const struct events *events, struct model *model,
               struct consumer *consumer, struct error *err)
{
    struct player player = {{feed}, events, .synthesizer.stamp = events_sideband_stamp(events)};
    clip_add(&player.clip, clip);
    vector_sort(&player.clip.slices, compare_slices);
    model_restart(model);
    struct pipeline pipeline = {&player.source, consumer, model, .jobs = 1, .arch = arch_of_host()};
    bool played = pipeline_run(&pipeline, err);
    buffer_free(&player.records);
    open_spans_free(&player.spans);
    synthesizer_free(&player.synthesizer);
    clip_free(&player.clip);
    return played;
}
