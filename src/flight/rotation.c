#include "flight/rotation.h"

#include "process/synthesize.h"

static void follow_spans(struct rotation *rotation, struct bytes records)
{
    WITH_LOCK(&rotation->lock);
    struct span_event event;
    for (struct record record; record_take(&records, &record);)
        if (span_event_decode(rotation->events, &record, &event))
            open_spans_take(&rotation->spans, &event);
}

/* If a cut is planned, appends to `due` the records that belong in this file, and sets the others aside. */
static bool divide(struct rotation *rotation, unsigned ring, struct bytes records, struct buffer *due)
{
    WITH_LOCK(&rotation->lock);
    uint64_t cut = rotation->cut;
    if (cut == UINT64_MAX)
        return false;
    for (struct record record; record_take(&records, &record);)
        buffer_add_bytes(events_time(rotation->events, &record) <= cut ? due : &rotation->waiting[ring],
                         record.bytes);
    return true;
}

/* A record counts towards the intake once: when it comes, or else when its compressed size is known. */
static bool route(struct rotation *rotation, unsigned ring, struct bytes records, bool is_new,
                  struct writer_scratch *scratch, struct error *err)
{
    AUTO_BUFFER struct buffer due = {0};
    size_t size = records.size;
    bool is_ending = divide(rotation, ring, records, &due);
    if (is_ending)
        records = buffer_bytes(&due);
    if (ring == rotation->rings - 1)
        follow_spans(rotation, records);
    bool written = writer_append(rotation->file->writer, ring, records, scratch, err);
    if (rotation->compresses)
        rotation->intake += is_ending ? 0 : scratch->packed.size;
    else if (is_new)
        rotation->intake += size - due.size;
    return written;
}

static bool take_from_encoder(struct sink *sink, unsigned ring, struct bytes records,
                              struct writer_scratch *scratch, struct error *err)
{
    struct rotation *rotation = container_of(sink, struct rotation, sink);
    fair_rwlock_read(&rotation->file_lock);
    bool routed = route(rotation, ring, records, true, scratch, err);
    fair_rwlock_unlock(&rotation->file_lock);
    return routed;
}

struct flight_writer *flight_writer_open(const struct writer_options *options, const struct events *stored,
                                         const struct features *features, uint64_t time, struct error *err)
{
    struct flight_writer *file = memory_new(struct flight_writer);
    file->features = features_copy(features);
    if (time != UINT64_MAX)
        features_set_capture_time(&file->features, time);
    file->writer = writer_open(options, stored, &file->features, err);
    if (file->writer)
        return file;
    flight_writer_close(file);
    return NULL;
}

void flight_writer_close(struct flight_writer *file)
{
    if (!file)
        return;
    writer_close(file->writer);
    features_free(&file->features);
    free(file);
}

bool rotation_open(struct rotation *rotation, struct model *model, const struct events *stored,
                   const struct features *features, unsigned rings, const struct writer_options *first,
                   struct error *err)
{
    *rotation = (struct rotation){{take_from_encoder},
                                  model,
                                  stored,
                                  features,
                                  rings,
                                  first->compression_level,
                                  FAIR_RWLOCK_INITIALIZER,
                                  .cut = UINT64_MAX,
                                  .waiting = memory_zeroed(rings, sizeof *rotation->waiting)};
    rotation->file = flight_writer_open(first, stored, features, UINT64_MAX, err);
    return rotation->file != NULL;
}

void rotation_close(struct rotation *rotation)
{
    flight_writer_close(rotation->file);
    for (unsigned ring = 0; ring < rotation->rings; ring++)
        buffer_free(&rotation->waiting[ring]);
    free(rotation->waiting);
    open_spans_free(&rotation->spans);
}

/* Under the lock, a worker that found no cut had its records before the clock was read. */
uint64_t rotation_plan(struct rotation *rotation, uint64_t (*now)(void *context), void *context)
{
    WITH_LOCK(&rotation->lock);
    rotation->cut = now(context);
    return rotation->cut;
}

/* Threads that have gone, and spans that an exec has ended, are forgotten here. */
static void announce_spans(struct rotation *rotation, const struct synthesizer *synthesizer,
                           struct buffer *out)
{
    CLEANUP(map_free) struct map all = map_copy(&rotation->spans.by_thread);
    map_each (slot, &all) {
        const struct thread_spans *stack = slot->value;
        const struct thread_snapshot *thread = map_get(&synthesizer->threads, slot->key);
        if (!thread || !stack->open.count || stack->stamp.identity.time < thread->task.born) {
            open_spans_forget(&rotation->spans, (int32_t)slot->key);
            continue;
        }
        struct sideband_stamp stamp = stack->stamp;
        stamp.identity.time = rotation->cut - stack->open.count;
        vector_each (span, &stack->open) {
            stamp.identity.time++;
            open_span_encode(out, span, &stamp);
        }
    }
}

static bool pass_on_waiting(struct rotation *rotation, struct writer_scratch *scratch, struct error *err)
{
    for (unsigned ring = 0; ring < rotation->rings; ring++) {
        AUTO_BUFFER struct buffer records = rotation->waiting[ring];
        rotation->waiting[ring] = (struct buffer){0};
        if (!route(rotation, ring, buffer_bytes(&records), false, scratch, err))
            return false;
    }
    return true;
}

struct flight_writer *rotation_switch(struct rotation *rotation, const struct writer_options *next,
                                      uint64_t next_cut, struct error *err)
{
    struct flight_writer *ended = rotation->file;
    struct flight_writer *file =
        flight_writer_open(next, rotation->events, rotation->features, rotation->cut, err);
    if (!file)
        return NULL;
    struct thread_snapshots threads = {0};
    struct synthesizer synthesizer = {events_sideband_stamp(rotation->events)};
    AUTO_BUFFER struct buffer opening = {0};
    thread_snapshots_add_all(&threads, rotation->model, rotation->cut);
    vector_each (thread, &threads.all)
        synthesize_thread(&synthesizer, thread, rotation->cut - SYNTHETIC_DEEPEST - 1, &opening);

    struct writer_scratch scratch = {0};
    fair_rwlock_write(&rotation->file_lock);
    announce_spans(rotation, &synthesizer, &opening);
    rotation->file = file;
    rotation->cut = next_cut;
    /* If this fails, so does the next append, and that ends the recording. */
    if (writer_append(file->writer, rotation->rings - 1, buffer_bytes(&opening), &scratch, err))
        (void)pass_on_waiting(rotation, &scratch, err);
    fair_rwlock_unlock(&rotation->file_lock);

    writer_scratch_free(&scratch);
    synthesizer_free(&synthesizer);
    thread_snapshots_free(&threads, rotation->model);
    return ended;
}
