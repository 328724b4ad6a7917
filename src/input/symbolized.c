#include "input/symbolized.h"

#include "catalog/generic.h"

#include <inttypes.h>

static const struct source_chain *make_source(struct recording *recording,
                                              const struct symbolized_frame *given)
{
    uint32_t count = given->place_count;
    if (!count || (count == 1 && !given->places->file))
        return NULL;
    WITH_LOCK(&recording->lock);
    struct source_chain *source =
        arena_allocate(&recording->sources, sizeof *source + count * sizeof *source->places);
    source->count = count;
    for (uint32_t i = 0; i < count; i++) {
        struct source_place *place = &source->places[i];
        *place = given->places[i];
        bool is_inlined = i + 1 < count && place->function;
        place->function = is_inlined ? object_name_symbol(given->object, place->function)->name : NULL;
    }
    return source;
}

/* Frames are told apart by their offsets, so lines of source that come without an address are given one. */
static uint64_t offset_of_source(const struct source_chain *source)
{
    uint64_t hash = 0;
    for (const struct source_place *place = source->places; place < source->places + source->count; place++) {
        const char *function = place->function ? place->function : "", *file = place->file ? place->file : "";
        const uint64_t key[] = {hash, table_hash(function, strlen(function)), table_hash(file, strlen(file)),
                                place->line};
        hash = table_hash(key, sizeof key);
    }
    return hash >> 32;
}

struct stack_frame symbolized_intern_frame(struct recording *recording, const struct symbolized_frame *given)
{
    const struct source_chain *source = make_source(recording, given);
    const char *function = given->place_count ? given->places[given->place_count - 1].function : NULL;
    struct frame_key key = {
        given->object, given->offset || !source ? given->offset : offset_of_source(source),
        function ? object_name_symbol(given->object, function) : NULL, given->inlined ? FRAME_INLINED : 0};
    struct frame *frame = frames_intern(recording->model->frames, &key);
    frame_give_names(frame, key.given, given->into_symbol, source);
    return (struct stack_frame){given->offset, frame, frame->id,
                                given->offset >> 63 ? ADDRESS_KERNEL : ADDRESS_USER};
}

struct event *symbolized_add_event(struct recording *recording, const char *name, uint64_t fields,
                                   struct error *err)
{
    if (recording->events->all.count == FORMAT_MAX_EVENTS) {
        (void)error_set(err, "there are more than the limit of %d events", FORMAT_MAX_EVENTS);
        return NULL;
    }
    struct perf_event_attr attr = {.type = PERF_TYPE_MAX, .sample_type = fields};
    AUTO_FREE char *bare = event_name_without_pmu(name);
    bare[strcspn(bare, ":/")] = '\0';
    /* Without periods, a clock's samples are not nanoseconds. */
    bool is_generic = (fields & PERF_SAMPLE_PERIOD) && generic_lookup(bare, &attr);
    if (!is_generic && (fields & PERF_SAMPLE_RAW))
        attr.type = PERF_TYPE_TRACEPOINT;
    struct event *event = events_add(recording->events, &attr);
    event_set_name(event, name);
    return event;
}

bool symbolized_add_weight(uint64_t *sum, uint64_t weight, struct error *err)
{
    *sum = saturating_add(*sum, weight);
    return *sum <= INT64_MAX ||
           error_set(err, "the counts add up to more than the limit of %" PRId64, INT64_MAX);
}
