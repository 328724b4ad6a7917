#include "flight/clip.h"

#include "base/heap.h"
#include "event/open_spans.h"
#include "perfdata/extension.h"
#include "process/gc.h"
#include "process/synthesize.h"

#define BATCH_SIZE (256 * KIB)

/* The entries [first, end) of a block. */
struct slice {
    struct block *block;
    size_t first, end;
};

struct stretch {
    struct time_range range;
    struct block *opening;
    VECTOR(struct slice) slices;
};

void clip_free(struct clip *clip)
{
    vector_each (stretch, &clip->stretches) {
        vector_each (slice, &(*stretch)->slices)
            block_release(slice->block);
        vector_free(&(*stretch)->slices);
        block_release((*stretch)->opening);
        free(*stretch);
    }
    vector_free(&clip->stretches);
}

void clip_begin_stretch(struct clip *clip, struct time_range range, struct block *opening)
{
    vector_push(&clip->stretches, memory_new(struct stretch));
    **vector_last(&clip->stretches) = (struct stretch){range, opening};
}

void clip_add_slice(struct clip *clip, struct block *block, size_t first, size_t end)
{
    if (first >= end)
        return;
    block->references++;
    vector_push(&(*vector_last(&clip->stretches))->slices, (struct slice){block, first, end});
}

void clip_add(struct clip *clip, const struct clip *other)
{
    vector_each (stretch, &other->stretches) {
        (*stretch)->opening->references++;
        clip_begin_stretch(clip, (*stretch)->range, (*stretch)->opening);
        vector_each (slice, &(*stretch)->slices)
            clip_add_slice(clip, slice->block, slice->first, slice->end);
    }
}

size_t clip_size(const struct clip *clip)
{
    size_t size = 0;
    vector_each (stretch, &clip->stretches) {
        size += block_size((*stretch)->opening);
        vector_each (slice, &(*stretch)->slices)
            size += block_size(slice->block);
    }
    return size;
}

struct player {
    struct source source;
    const struct events *events;
    VECTOR(struct stretch *) stretches; /* by their starts */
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
            spans_apply(model, event.stamp.identity.tid, event.stamp.identity.time, &event.synthetic);
    }
    model_advance(model, UINT64_MAX);
    player->records.size = 0;
    bool taken = worker_take_batch(worker, &batch, err);
    model_retire(model, player->latest);
    return taken;
}

static void add_entry(struct player *player, const struct block *block, const struct block_entry *entry)
{
    struct record record = block_record(block, entry);
    struct span_event event;
    synthesize_thread(&player->synthesizer, &block->thread_snapshots.all.items[entry->thread_snapshot],
                      entry->time - MIN(entry->time, 1), &player->records);
    buffer_add_bytes(&player->records, record.bytes);
    player->latest = entry->time;
    if (player->stretches.count > 1 && span_event_decode(player->events, &record, &event))
        open_spans_take(&player->spans, &event);
}

/* What became of the open spans is not known to the next stretch, which announces its own. */
static void close_spans(struct player *player, uint64_t time)
{
    map_each (slot, &player->spans.by_thread) {
        struct span_stack *stack = slot->value;
        stack->stamp.identity.time = time;
        if (stack->open.count)
            synthetic_encode(&player->records, &(struct synthetic){SYNTHETIC_LOST}, &stack->stamp);
    }
    open_spans_free(&player->spans);
}

static struct heap_item place_of(struct slice *slice)
{
    return (struct heap_item){slice->block->entries.items[slice->first].time,
                              (uint64_t)slice->block->serial << 32 | slice->first, slice};
}

/* Plays the stretches [first, end), which overlap. */
static bool play_together(struct player *player, size_t first, size_t end, struct worker *worker,
                          struct error *err)
{
    VECTOR(struct slice) slices = {0};
    struct block *opening = player->stretches.items[first]->opening;
    vector_push(&slices, (struct slice){opening, 0, opening->entries.count});
    for (size_t i = first; i < end; i++)
        vector_each (slice, &player->stretches.items[i]->slices)
            vector_push(&slices, *slice);
    heap_vector heap = {0};
    for (size_t i = 0; i < slices.count; i++)
        if (slices.items[i].first < slices.items[i].end)
            heap_push(&heap, place_of(&slices.items[i]));

    bool fine = true;
    for (struct slice previous = {0}; fine && heap.count;) {
        struct slice *slice = heap.items[0].value;
        /* An entry that several slices have comes from each in a row. */
        if (!previous.end || slice->first != previous.first || slice->block != previous.block)
            add_entry(player, slice->block, &slice->block->entries.items[slice->first]);
        previous = *slice;
        slice->first++;
        if (slice->first < slice->end) {
            heap.items[0] = place_of(slice);
            heap_sink_first(&heap);
        } else {
            heap_pop(&heap);
        }
        fine = player->records.size < BATCH_SIZE || play_batch(player, worker, err);
    }
    vector_free(&heap);
    vector_free(&slices);
    return fine;
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct player *player = container_of(source, struct player, source);
    struct stretch **stretches = player->stretches.items;
    for (size_t first = 0, end, count = player->stretches.count; first < count; first = end) {
        uint64_t after = saturating_add(stretches[first]->range.last, 1);
        for (end = first + 1; end < count && stretches[end]->range.first <= after; end++)
            after = MAX(after, saturating_add(stretches[end]->range.last, 1));
        if (!play_together(player, first, end, worker, err))
            return false;
        if (end < count)
            close_spans(player, after);
    }
    return play_batch(player, worker, err);
}

static int compare_stretches(const void *left, const void *right)
{
    return COMPARE((*(struct stretch *const *)left)->range.first,
                   (*(struct stretch *const *)right)->range.first);
}

bool clip_play(const struct clip *clip, const struct events *events, struct model *model,
               struct consumer *consumer, struct error *err)
{
    struct player player = {{feed}, events};
    synthesizer_open(&player.synthesizer, events);
    vector_each (stretch, &clip->stretches)
        vector_push(&player.stretches, *stretch);
    vector_sort(&player.stretches, compare_stretches);
    model_restart(model);
    struct pipeline pipeline = {&player.source, consumer, model, .jobs = 1, .may_unwind = true};
    bool played = pipeline_run(&pipeline, err);
    buffer_free(&player.records);
    open_spans_free(&player.spans);
    synthesizer_free(&player.synthesizer);
    vector_free(&player.stretches);
    return played;
}

struct ordered_sink {
    struct sink sink;
    struct writer *writer;
};

/* The records are in order, so a reader need hold back no more than a batch or two. */
static bool write_round(struct sink *sink, unsigned lane, struct bytes records,
                        struct writer_scratch *scratch, struct error *err)
{
    struct writer *writer = container_of(sink, struct ordered_sink, sink)->writer;
    return writer_append(writer, lane, records, scratch, err) && writer_mark_round(writer, err);
}

bool clip_write(const struct clip *clip, struct model *live, struct clip_output *output, struct error *err)
{
    const struct events *events = output->unwound_from ? output->unwound_from : output->stored;
    struct writer_options file = output->file;
    file.lanes = MIN(file.lanes, 1);
    struct features features = features_copy(output->features);
    features_set_capture_time(&features, output->time);
    struct ordered_sink sink = {{write_round}, writer_open(&file, output->stored, &features, err)};
    gc_prepare_loan(live);
    struct model *model = model_new_borrowing(live);
    model->objects->origin.names_wait = true;
    struct encoder encoder;
    encoder_open(&encoder, events, output->stored, NULL, 1);
    encoder.sink = &sink.sink;

    AUTO_BUFFER struct buffer names = {0};
    bool done = sink.writer && clip_play(clip, events, model, &encoder.consumer, err);
    if (done) {
        extension_encode_watch_end(output->watched_until, &names);
        encoder_conclude(&encoder, model, output->with_sources, &features, &names);
        done = writer_finish(sink.writer, buffer_bytes(&names), err);
        output->tally = encoder_tally(&encoder);
        output->size = writer_size(sink.writer);
    }
    encoder_close(&encoder);
    model_free(model);
    writer_close(sink.writer);
    features_free(&features);
    return done;
}
