#include "input/text/block.h"

#include "base/text.h"
#include "catalog/generic.h"
#include "input/text/limits.h"
#include "input/text/parse.h"

#include <inttypes.h>

#define UNNAMED_EVENT "samples"

struct known_event {
    const struct event *event;
    uint64_t samples;
};

/* The sample whose lines are being read. */
struct pending {
    bool open;
    const char *start; /* of its first line */
    struct text_header header;
    struct stack_frame place; /* from the header's own line, if it has one */
};

void text_reader_free(struct text_reader *reader)
{
    WITH_LOCK(&reader->names->lock);
    struct recording *recording = reader->names->recording;
    for (size_t i = 0; i < table_count(&reader->events); i++) {
        const struct known_event *known = table_at(&reader->events, i);
        recording_count_samples(recording, known->event, known->samples);
        recording->counts.records[PERF_RECORD_SAMPLE] += known->samples;
    }
    table_free(&reader->frames);
    table_free(&reader->comms);
    table_free(&reader->events);
    buffer_free(&reader->scratch);
}

static void set_in_hand(struct text_reader *reader, uint64_t line)
{
    struct text_names *names = reader->names;
    WITH_LOCK(&names->lock);
    while (names->in_hand.count <= reader->worker->index)
        vector_push(&names->in_hand, UINT64_MAX);
    names->in_hand.items[reader->worker->index] = line;
    pthread_cond_broadcast(&names->block_done);
}

void text_block_claim(struct text_reader *reader)
{
    set_in_hand(reader, reader->line);
}

static bool has_earliest_block(const struct text_reader *reader)
{
    const u64_vector *in_hand = &reader->names->in_hand;
    vector_each (line, in_hand)
        if (*line < in_hand->items[reader->worker->index])
            return false;
    return true;
}

/* A new event waits for the earlier blocks, so that events are numbered in the order of the text. */
static const struct event *shared_event(const struct text_reader *reader, const char *name, uint64_t fields)
{
    struct text_names *names = reader->names;
    WITH_LOCK(&names->lock);
    struct events *events = names->recording->events;
    struct event **known = table_intern(&names->events, name, strlen(name), NULL);
    while (!*known && !has_earliest_block(reader))
        pthread_cond_wait(&names->block_done, &names->lock);
    if (*known)
        return *known;
    if (events->all.count == FORMAT_MAX_EVENTS)
        return NULL;
    struct perf_event_attr attr = {.type = PERF_TYPE_MAX, .sample_type = fields};
    AUTO_FREE char *bare = memory_format("%.*s", (int)strcspn(name, ":/"), name);
    if (fields & PERF_SAMPLE_RAW)
        attr.type = PERF_TYPE_TRACEPOINT;
    /* Without periods, a clock's samples are not nanoseconds. */
    else if (fields & PERF_SAMPLE_PERIOD)
        generic_lookup(bare, &attr);
    *known = events_add(events, &attr);
    event_set_name(*known, name);
    return *known;
}

static const char *find_comm(struct text_reader *reader, const char *text)
{
    const char **comm = table_intern(&reader->comms, text, strlen(text), NULL);
    if (!*comm)
        *comm = model_intern_comm(reader->worker->pipeline->model, text, strlen(text));
    return *comm;
}

static struct stack_frame make_frame(struct text_reader *reader, const struct text_frame *text)
{
    struct model *model = reader->worker->pipeline->model;
    struct object_identity identity = {.kind = OBJECT_PLAIN,
                                       .path = text->object ? text->object : OBJECT_UNKNOWN_PATH};
    struct frame_key key = {objects_intern(model->objects, &identity, 0), text->address, NULL,
                            text->inlined ? FRAME_INLINED : 0};
    if (text->symbol)
        key.given = object_name_symbol(key.object, text->symbol);
    struct frame *frame = frames_intern(model->frames, &key);
    frame->into_symbol = text->into_symbol;
    return (struct stack_frame){text->address, frame, frame->id,
                                text->address >> 63 ? ADDRESS_KERNEL : ADDRESS_USER};
}

/* The same lines come again and again, so each is parsed once. Returns NULL if it is not a frame. */
static const struct stack_frame *find_frame(struct text_reader *reader, const char *line, size_t length,
                                            bool folded)
{
    bool added;
    struct stack_frame *frame = table_intern(&reader->frames, line, length, &added);
    if (added) {
        reader->scratch.size = 0;
        buffer_add(&reader->scratch, line, length);
        struct text_frame text = {.symbol = buffer_terminate(&reader->scratch)};
        if (folded || text_parse_frame(buffer_terminate(&reader->scratch), &text))
            *frame = make_frame(reader, &text);
    }
    return frame->frame ? frame : NULL;
}

static bool push_frame(struct text_reader *reader, const struct stack_frame *frame, struct error *err)
{
    struct stack *stack = &reader->worker->stack;
    if (stack->count == STACK_MAX_FRAMES)
        return text_limits_check_frames(stack->count + 1, err);
    stack->frames[stack->count++] = *frame;
    return true;
}

/* The text gives an inlined frame no object. It is that of the function it was inlined into. */
static void place_inlined_frames(struct text_reader *reader, struct stack *stack)
{
    for (size_t i = stack->count; i-- > 1;) {
        struct stack_frame *inner = &stack->frames[i - 1];
        if (!(inner->frame->key.flags & FRAME_INLINED))
            continue;
        struct frame_key key = inner->frame->key;
        key.object = stack->frames[i].frame->key.object;
        uint64_t into = inner->frame->into_symbol;
        inner->frame = frames_intern(reader->worker->pipeline->model->frames, &key);
        inner->frame->into_symbol = into;
        inner->frame_id = inner->frame->id;
    }
}

static bool deliver(struct text_reader *reader, const struct pending *pending, uint64_t count,
                    struct error *err)
{
    const struct text_header *header = &pending->header;
    struct stack *stack = &reader->worker->stack;
    const char *name = header->event ? header->event : UNNAMED_EVENT;
    struct known_event *known = table_intern(&reader->events, name, strlen(name), NULL);
    uint64_t fields = header->fields | (stack->count ? PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_IP : 0);
    if (!known->event && !(known->event = shared_event(reader, name, fields))) {
        reader->events.values.count--;
        return error_set(err, "there are more than the limit of %d events", FORMAT_MAX_EVENTS);
    }
    known->samples += count;

    place_inlined_frames(reader, stack);
    struct stack_frame leaf = pending->place;
    for (size_t i = stack->count; i--;)
        if (i + 1 == stack->count || !(stack->frames[i].frame->key.flags & FRAME_INLINED))
            leaf = stack->frames[i];
    if (!leaf.frame)
        leaf = *find_frame(reader, "0", 1, false);
    struct sample sample = {.identity = header->identity, .ip = leaf.address, .period = header->period};
    const char *comm = header->comm ? find_comm(reader, header->comm) : NULL;
    worker_take_resolved_sample(reader->worker, &(struct resolved_sample){known->event, &sample, NULL, count,
                                                                          comm, leaf, stack, header->trace});
    stack->count = 0;
    return true;
}

static bool read_folded_line(struct text_reader *reader, const char *line, struct error *err)
{
    struct pending pending = {.header.identity = {.pid = -1, .tid = -1, .cpu = -1}};
    const char *end = text_folded_count(line, &pending.header.period);
    if (!end)
        return error_set(err, "expected \"root;...;leaf COUNT\", with a whole number at the end");
    while (end > line) {
        const char *separator = memrchr(line, ';', (size_t)(end - line)),
                   *start = separator ? separator + 1 : line;
        if (start < end && !push_frame(reader, find_frame(reader, start, (size_t)(end - start), true), err))
            return false;
        end = separator ? separator : line;
    }
    return deliver(reader, &pending, pending.header.period, err);
}

static bool close_sample(struct text_reader *reader, struct pending *pending, struct error *err)
{
    bool done = !pending->open || pending->header.is_sideband || deliver(reader, pending, 1, err);
    pending->open = false;
    reader->worker->stack.count = 0;
    return done;
}

static bool open_sample(struct text_reader *reader, struct pending *pending, char *line,
                        const char *following, struct error *err)
{
    if (!close_sample(reader, pending, err))
        return false;
    *pending = (struct pending){true, line};
    if (!text_parse_header(line, following[0] == '\t' || text_may_be_frame(following), &pending->header))
        return error_set(err, "this is not a line of `perf script` text or of folded stacks");
    const char *text = pending->header.frame;
    const struct stack_frame *place = text ? find_frame(reader, text, strlen(text), false) : NULL;
    if (place)
        pending->place = *place;
    return true;
}

/* `perf script -F +srcline` puts "  file.c:12" under each address. */
static bool is_source_line(const char *line)
{
    return line[0] == ' ' && line[1] == ' ' && line[2] != ' ' && !text_has_time(line) &&
           !text_may_be_frame(line) && strpbrk(line, ":[") && !strstr(line + 2, "   ");
}

static bool read_script_line(struct text_reader *reader, struct pending *pending, char *line,
                             const char *following, struct error *err)
{
    if (pending->open && line[0] != '\t' && is_source_line(line)) {
        /* With source lines, that is where perf marks the frame above as inlined. */
        struct stack *stack = &reader->worker->stack;
        if (stack->count && text_ends_with(line, " (inlined)")) {
            struct stack_frame *above = &stack->frames[stack->count - 1];
            const struct symbol *symbol = above->frame->key.given;
            *above = make_frame(reader, &(struct text_frame){above->address, above->frame->into_symbol,
                                                             symbol ? symbol->name : NULL, NULL, true});
        }
        return true;
    }
    if (pending->open && text_is_branch(line))
        return true;
    /* A frame that lost its tab can only be told from a header by where it stands. */
    bool in_stack = pending->open && !pending->header.frame && !pending->header.is_sideband;
    if (line[0] != '\t' && !(in_stack && text_may_be_frame(line) && !text_has_time(line)))
        return open_sample(reader, pending, line, following, err);
    if (!pending->open)
        *pending = (struct pending){true, line, {.identity = {.pid = -1, .tid = -1, .cpu = -1}, .period = 1}};
    if (pending->header.is_sideband)
        return true;
    const struct stack_frame *frame = find_frame(reader, line, strlen(line), false);
    return frame ? push_frame(reader, frame, err)
                 : error_set(err, "expected a frame: \"ADDRESS SYMBOL (OBJECT)\"");
}

static bool read_line(struct text_reader *reader, struct pending *pending, char *line, const char *following,
                      struct error *err)
{
    /* Nearly every line is far too short to need measuring. */
    const char *start = pending->open ? pending->start : line;
    const char *end = (size_t)(following - start) > TEXT_MAX_SAMPLE ? line + strlen(line) : NULL;
    if (end && !text_limits_check_sample((size_t)(end - line), err))
        return false;
    if (!line[strspn(line, " \t")])
        return close_sample(reader, pending, err);
    if (text_is_comment(line))
        return true;
    if (reader->names->recording->format == RECORDING_FOLDED)
        return read_folded_line(reader, line, err);
    if (!read_script_line(reader, pending, line, following, err))
        return false;
    return !end || text_limits_check_sample((size_t)(end - pending->start), err);
}

static bool read_lines(struct text_reader *reader, struct buffer *block, struct error *err)
{
    if (!reader->frames.value_size) {
        reader->frames = TABLE_OF(struct stack_frame);
        reader->comms = TABLE_OF(const char *);
        reader->events = TABLE_OF(struct known_event);
    }
    struct pending pending = {0};
    char *rest = buffer_terminate(block);
    for (char *line; (line = text_take_line(&rest)); reader->line++) {
        if (!read_line(reader, &pending, line, rest, err))
            return error_prefix(err, "line %" PRIu64, reader->line);
    }
    if (rest != (char *)block->data + block->size)
        return error_set(err, "line %" PRIu64 ": it holds a NUL byte, so it is not text", reader->line);
    return close_sample(reader, &pending, err) || error_prefix(err, "line %" PRIu64, reader->line);
}

bool text_block_read(struct text_reader *reader, struct buffer *block, struct error *err)
{
    bool read = read_lines(reader, block, err);
    set_in_hand(reader, UINT64_MAX);
    return read;
}
