#include "input/text/source.h"

#include "input/symbolized.h"
#include "input/text/blocks.h"

#define LARGE_WEIGHT (UINT64_C(1) << 48)

struct text_source {
    struct source source;
    struct text_blocks blocks;
    uint64_t sequence; /* under the blocks' lock */

    /* Under the recording's lock. */
    struct table events; /* of struct event *, by name */
    uint64_t *in_hand;   /* by worker: the first line of the block that it is reading, or 0 */
    pthread_cond_t block_done;
};

struct known_event {
    const struct event *event;
    uint64_t samples;
};

struct text_reader {
    struct text_source *source;
    struct recording *recording;
    struct worker *worker;
    struct table frames, comms, events; /* by their text */
    uint64_t weight, earlier_weight;    /* the first includes the second, which is of other blocks */
    struct buffer trace;
};

static void close_reader(struct text_reader *reader)
{
    struct recording *recording = reader->recording;
    WITH_LOCK(&recording->lock);
    for (size_t i = 0; i < table_count(&reader->events); i++) {
        const struct known_event *known = table_at(&reader->events, i);
        if (known->event)
            recording_count_samples(recording, known->event, known->samples);
        recording->counts.records[PERF_RECORD_SAMPLE] += known->samples;
    }
    table_free(&reader->frames);
    table_free(&reader->comms);
    table_free(&reader->events);
    buffer_free(&reader->trace);
}

static void set_in_hand(struct text_reader *reader, uint64_t line)
{
    uint64_t *weight = &reader->recording->counts.weight;
    WITH_LOCK(&reader->recording->lock);
    *weight = saturating_add(*weight, reader->weight - reader->earlier_weight);
    reader->weight = reader->earlier_weight = *weight;
    reader->source->in_hand[reader->worker->index] = line;
    pthread_cond_broadcast(&reader->source->block_done);
}

static bool has_earliest_block(const struct text_reader *reader)
{
    const uint64_t *in_hand = reader->source->in_hand;
    for (unsigned i = 0; i < reader->worker->pipeline->jobs; i++)
        if (in_hand[i] && in_hand[i] < in_hand[reader->worker->index])
            return false;
    return true;
}

/* A new event waits for the earlier blocks, so that events are numbered in the order of the text. */
static const struct event *find_shared_event(const struct text_reader *reader, struct token name,
                                             uint64_t fields, struct error *err)
{
    struct text_source *source = reader->source;
    WITH_LOCK(&reader->recording->lock);
    struct event **known = table_intern(&source->events, name.start, token_length(name), NULL);
    while (!*known && !has_earliest_block(reader))
        pthread_cond_wait(&source->block_done, &reader->recording->lock);
    if (*known)
        return *known;
    *known = symbolized_add_event(reader->recording, table_key(&source->events, known), fields, err);
    if (*known && source->blocks.layout.scale > 1)
        (*known)->attr.config = source->blocks.layout.scale;
    return *known;
}

/* A large count waits for the earlier blocks too, so that it is the one that overflows whoever reads it. */
static bool add_weight(struct text_reader *reader, uint64_t weight, struct error *err)
{
    if (unlikely(weight >= LARGE_WEIGHT)) {
        struct recording *recording = reader->recording;
        WITH_LOCK(&recording->lock);
        while (!has_earliest_block(reader))
            pthread_cond_wait(&reader->source->block_done, &recording->lock);
        reader->weight = saturating_add(recording->counts.weight, reader->weight - reader->earlier_weight);
        reader->earlier_weight = recording->counts.weight;
    }
    return symbolized_add_weight(&reader->weight, weight, err);
}

static const char *intern(const struct text_reader *reader, struct token text)
{
    return text.start ? model_intern_comm(reader->recording->model, text.start, token_length(text)) : NULL;
}

static const char *find_comm(struct text_reader *reader, struct token text)
{
    if (!text.start)
        return NULL;
    const char **comm = table_intern(&reader->comms, text.start, token_length(text), NULL);
    if (!*comm)
        *comm = intern(reader, text);
    return *comm;
}

/* All but the last of the texts were inlined at the address of the last. */
static struct stack_frame make_frame(const struct text_reader *reader, const struct token *texts,
                                     size_t count)
{
    AUTO_FREE struct source_place *places = memory_zeroed(count, sizeof *places);
    struct text_frame text = {0};
    for (size_t i = 0; i < count; i++) {
        reader->source->blocks.format->parse_frame(texts[i], &text);
        places[i] = (struct source_place){intern(reader, text.symbol), intern(reader, text.file), text.line};
    }
    struct object_identity identity = {OBJECT_PLAIN,
                                       text.object.start ? intern(reader, text.object) : OBJECT_UNKNOWN_PATH};
    struct symbolized_frame frame = {objects_intern(reader->recording->model->objects, &identity, 0),
                                     text.address,
                                     text.into_symbol,
                                     text.inlined,
                                     places,
                                     (uint32_t)count};
    return symbolized_intern_frame(reader->recording, &frame);
}

/* The same lines come again and again, so each is parsed once. */
static struct stack_frame find_frame(struct text_reader *reader, const struct token *texts, size_t count)
{
    struct stack_frame *frame =
        table_intern(&reader->frames, texts->start, (size_t)(texts[count - 1].end - texts->start), NULL);
    if (!frame->frame)
        *frame = make_frame(reader, texts, count);
    return *frame;
}

/* How many lines make one frame. With source lines, inlined calls join their function, as in a recording. */
static size_t count_inlined(const struct token *first, const struct token *end)
{
    size_t address_length = strspn(first->start, BLANKS);
    address_length += strcspn(first->start + address_length, " \n") + 1;
    for (const struct token *text = first; text < end; text++) {
        if (!token_find_last(*text, '\n') || strncmp(text->start, first->start, address_length) != 0)
            break;
        if (!token_ends_with(*text, " (inlined)"))
            return (size_t)(text - first) + 1;
    }
    return 1;
}

/* The text gives an inlined frame no object. It is that of the function it was inlined into. */
static void place_inlined_frames(struct text_reader *reader, struct stack *stack)
{
    for (size_t i = stack->count; i-- > 1;) {
        struct stack_frame *inner = &stack->frames[i - 1];
        struct frame *unplaced = inner->frame;
        if (!(unplaced->key.flags & FRAME_INLINED))
            continue;
        struct frame_key key = unplaced->key;
        key.object = stack->frames[i].frame->key.object;
        inner->frame = frames_intern(reader->recording->model->frames, &key);
        inner->frame_id = inner->frame->id;
        frame_give_names(inner->frame, key.given, frame_into_symbol(unplaced), frame_source(unplaced));
    }
}

/* Returns the frame that the sample fell in. */
static struct stack_frame build_stack(struct text_reader *reader, const struct text_sample *sample)
{
    struct stack *stack = &reader->worker->stack;
    stack->count = 0;
    for (size_t i = 0, count; i < sample->frames.count; i += count) {
        const struct token *text = &sample->frames.items[i];
        count =
            token_ends_with(*text, " (inlined)") ? count_inlined(text, text + sample->frames.count - i) : 1;
        stack->frames[stack->count++] = find_frame(reader, text, count);
    }
    place_inlined_frames(reader, stack);
    for (size_t i = 0; i < stack->count; i++)
        if (i + 1 == stack->count || !(stack->frames[i].frame->key.flags & FRAME_INLINED))
            return stack->frames[i];
    if (sample->header.frame.start)
        return find_frame(reader, &sample->header.frame, 1);
    struct stack_frame *unknown = table_intern(&reader->frames, "", 0, NULL);
    if (!unknown->frame)
        *unknown = symbolized_unknown_frame(reader->recording);
    return *unknown;
}

static bool take_sample(void *context, const struct text_sample *text, struct error *err)
{
    struct text_reader *reader = context;
    const struct text_header *header = &text->header;
    if (header->sideband.start)
        return true;
    struct token name = header->event.start ? header->event : token_of(SYMBOLIZED_UNNAMED_EVENT);
    struct known_event *known = table_intern(&reader->events, name.start, token_length(name), NULL);
    uint64_t fields = header->fields | (text->frames.count ? PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_IP : 0);
    if (!known->event)
        known->event = find_shared_event(reader, name, fields, err);
    if (!known->event || !add_weight(reader, MAX(header->period, text->count), err))
        return false;
    known->samples += text->count;

    struct sample sample = {.identity = header->identity, .period = header->period};
    struct resolved_sample resolved = {.event = known->event,
                                       .sample = &sample,
                                       .count = text->count,
                                       .comm = find_comm(reader, header->comm),
                                       .leaf = build_stack(reader, text),
                                       .stack = &reader->worker->stack};
    sample.ip = resolved.leaf.address;
    if (header->trace.start) {
        reader->trace.size = 0;
        buffer_add(&reader->trace, header->trace.start, token_length(header->trace));
        resolved.trace = buffer_terminate(&reader->trace);
    }
    worker_take_resolved_sample(reader->worker, &resolved);
    return true;
}

static bool take_block(struct text_reader *reader, struct text_block *block, struct batch *batch)
{
    struct text_source *source = reader->source;
    WITH_BUSY_LOCK(&source->blocks.lock);
    if (!text_blocks_next(&source->blocks, block))
        return false;
    *batch = (struct batch){.sequence = source->sequence++};
    set_in_hand(reader, block->first_line);
    return true;
}

static bool feed(struct source *base, struct worker *worker, struct error *err)
{
    struct text_source *source = container_of(base, struct text_source, source);
    CLEANUP(close_reader)
    struct text_reader reader = {source,
                                 source->blocks.recording,
                                 worker,
                                 TABLE_OF(struct stack_frame),
                                 TABLE_OF(const char *),
                                 TABLE_OF(struct known_event)};
    struct text_block block = {0};
    bool is_fine = true;
    for (struct batch batch; is_fine && !worker->pipeline->failed && take_block(&reader, &block, &batch);) {
        /* The blocks keep the earliest error, which replaces this one. */
        is_fine =
            text_blocks_read(&source->blocks, &block, take_sample, &reader) || error_set(err, "bad text");
        set_in_hand(&reader, 0);
        is_fine = is_fine && worker_finish_batch(worker, &batch, err);
    }
    buffer_free(&block.text);
    return is_fine;
}

bool text_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err)
{
    AUTO_FREE uint64_t *in_hand = memory_zeroed(pipeline->jobs, sizeof *in_hand);
    struct text_source source = {.source.feed = feed, .events = TABLE_OF(struct event *), .in_hand = in_hand};
    text_blocks_open(&source.blocks, recording);
    pipeline->source = &source.source;
    bool done = pipeline_run(pipeline, err);
    pipeline->source = NULL;
    table_free(&source.events);
    if (!text_blocks_close(&source.blocks, err) || !done)
        return false;
    return symbolized_add_weight(&recording->counts.weight, 0, err) ||
           error_prefix(err, "%s", recording->name);
}
