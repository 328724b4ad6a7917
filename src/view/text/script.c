#include "view/text/script.h"

#include "base/text.h"
#include "catalog/tracepoints.h"
#include "pipeline/turns.h"
#include "view/describe.h"
#include "view/text/record_text.h"
#include "view/text/synthetic_text.h"
#include "view/text/wall_text.h"

#include <inttypes.h>

#define FRAME_FIELDS (FIELD_SYM | FIELD_SYMOFF | FIELD_DSO | FIELD_SRCLINE)

/* A stack's lines depend only on the frame, so each frame is formatted once for each style. */
struct frame_lines {
    unsigned fields;
    bool at_call;
    VECTOR(struct bytes) by_frame;
};

/* A time that depends on earlier batches, so it is put into the text when that is written. */
struct late_time {
    size_t offset;
    uint64_t time;
};

struct script_worker {
    _Alignas(CACHE_LINE) struct buffer text;
    VECTOR(struct late_time) late_times;
    VECTOR(struct frame_lines) styles;
    struct arena arena;
    const struct event *event;
    unsigned fields; /* of `event` */
    struct tracepoints *tracepoints;
    bool tracepoints_tried;
};

struct script {
    struct consumer consumer;
    struct script_style style;
    const struct recording *recording;
    const struct output *output;
    size_t name_width; /* of the longest event name */
    struct script_worker *workers;
    unsigned jobs;

    /* For the worker whose turn it is. */
    uint64_t origin; /* of the next late time, or 0 */
    struct buffer timed_text;
};

static unsigned fields_of(const struct script *script, struct script_worker *own, const struct event *event)
{
    if (own->event != event)
        own->fields = fields_for(&script->style.fields, event, script->style.with_stacks);
    own->event = event;
    return own->fields;
}

static bool prints_stack(const struct script *script, const struct event *event, unsigned fields)
{
    return (fields & FIELD_IP) && script->style.with_stacks && event_has_stacks(&event->attr);
}

static void add_padded(struct buffer *out, const char *text, size_t width)
{
    size_t length = strlen(text);
    buffer_fill(out, ' ', width - MIN(width, length));
    text_add_printable(out, text);
}

static inline void add_time(struct buffer *out, uint64_t time, bool exact)
{
    buffer_decimal(out, (int64_t)(time / NS_PER_SECOND), 5, ' ');
    buffer_char(out, '.');
    buffer_decimal(out, (int64_t)(time % NS_PER_SECOND / (exact ? 1 : 1000)), exact ? 9 : 6, '0');
    buffer_text(out, ": ");
}

static void add_start(struct script_worker *own, const struct script *script, unsigned fields,
                      bool with_stack, const char *comm, const struct sample_identity *identity)
{
    struct buffer *out = &own->text;
    if ((fields & FIELD_COMM) && comm) {
        add_padded(out, comm, with_stack ? 0 : 16);
        buffer_char(out, ' ');
    }
    if ((fields & FIELD_PID) && (fields & FIELD_TID)) {
        buffer_format(out, "%5d/%-5d ", identity->pid, identity->tid);
    } else if (fields & (FIELD_PID | FIELD_TID)) {
        buffer_decimal(out, fields & FIELD_PID ? identity->pid : identity->tid, 5, ' ');
        buffer_char(out, ' ');
    }
    if (fields & FIELD_CPU) {
        buffer_char(out, '[');
        buffer_decimal(out, identity->cpu, 3, identity->cpu < 0 ? ' ' : '0');
        buffer_text(out, "] ");
    }
    if ((fields & FIELD_TIME) && unlikely(script->style.times))
        vector_push(&own->late_times, (struct late_time){out->size, identity->time});
    else if (fields & FIELD_TIME)
        add_time(out, identity->time, script->style.nanoseconds);
}

/* `past` is how far the address to print lies after the frame's own. */
static void add_symbol(struct buffer *out, unsigned fields, struct frame *frame, const char *inlined,
                       int past)
{
    if (!(fields & FIELD_SYM))
        return;
    const struct symbol *symbol = frame_symbol(frame);
    buffer_char(out, ' ');
    const char *name = symbol ? symbol->name : "[unknown]";
    text_add_printable(out, inlined ? inlined : name);
    if (symbol && (fields & FIELD_SYMOFF)) {
        buffer_text(out, "+0x");
        uint64_t into = frame_into_symbol(frame);
        buffer_hex(out, into || past > 0 ? into + (uint64_t)past : 0, 0);
    }
}

static void add_object(struct buffer *out, const char *opening, const struct frame *frame)
{
    /* perf shows a module's path only if the recording lists a build ID for it. */
    struct object *object = frame->key.object;
    bool by_name = object->identity.kind == OBJECT_MODULE && !object_build_id(object).size;
    buffer_text(out, opening);
    text_add_printable(out, by_name ? object->name : object->identity.path);
    buffer_char(out, ')');
}

static void add_symbol_and_object(struct buffer *out, unsigned fields, struct frame *frame, int past)
{
    add_symbol(out, fields, frame, NULL, past);
    if (fields & FIELD_DSO)
        add_object(out, " (", frame);
}

static void add_source_line(struct buffer *out, const struct frame *frame, const struct source_place *place)
{
    buffer_text(out, "\n  ");
    if (place && place->file) {
        text_add_printable(out, text_base_name(place->file));
        buffer_format(out, ":%u", place->line);
    } else {
        text_add_printable(out, frame->key.object->name);
        buffer_format(out, "[%" PRIx64 "]", frame->key.offset);
    }
}

/* A line for the frame, and one before it for each function that was inlined there. */
static void add_frame_lines(struct buffer *out, const struct script *script, unsigned fields,
                            struct frame *frame, int past)
{
    bool with_inlines = script->style.with_inlines && (fields & FIELD_SYM),
         given_inlined = frame->key.flags & FRAME_INLINED;
    if (given_inlined && !script->style.with_inlines)
        return;
    const struct source_chain *source = with_inlines || (fields & FIELD_SRCLINE) ? frame_source(frame) : NULL;
    uint32_t count = source && with_inlines ? source->count : 1;
    for (uint32_t i = 0; i < count; i++) {
        const char *function = source && i + 1 < count ? source->places[i].function : NULL;
        buffer_char(out, '\t');
        buffer_hex(out, frame->key.offset + (uint64_t)past, 16);
        add_symbol(out, fields, frame, function, past);
        if ((fields & FIELD_DSO) && !function && !given_inlined)
            add_object(out, " (", frame);
        if (fields & FIELD_SRCLINE)
            add_source_line(out, frame, source ? &source->places[i] : NULL);
        buffer_text(out, function || given_inlined ? " (inlined)\n" : "\n");
    }
}

static struct frame_lines *find_style(struct script_worker *own, unsigned fields, bool at_call)
{
    vector_each (style, &own->styles)
        if (style->fields == fields && style->at_call == at_call)
            return style;
    vector_push(&own->styles, (struct frame_lines){fields, at_call});
    return vector_last(&own->styles);
}

static void add_stack(const struct script *script, struct script_worker *own, unsigned fields,
                      const struct resolved_sample *resolved)
{
    /* Where perf unwinds, it prints the address of the call, and not the return address. */
    struct frame_lines *style =
        find_style(own, fields & FRAME_FIELDS, event_copies_stacks(&resolved->event->attr));
    struct buffer *out = &own->text;
    const struct stack *stack = resolved->stack;
    for (const struct stack_frame *at = stack->frames; at < stack->frames + stack->count; at++) {
        if (at->past_frame) {
            add_frame_lines(out, script, fields, at->frame, at->past_frame);
            continue;
        }
        while (unlikely(at->frame_id >= style->by_frame.count))
            vector_push(&style->by_frame, (struct bytes){0});
        struct bytes *lines = &style->by_frame.items[at->frame_id];
        if (likely(lines->data)) {
            buffer_add_bytes(out, *lines);
            continue;
        }
        size_t start = out->size;
        bool at_call = style->at_call && (at->frame->key.flags & FRAME_RETURN);
        add_frame_lines(out, script, fields, at->frame, at_call ? -1 : 0);
        *lines = bytes_of(arena_copy(&own->arena, out->data + start, out->size - start), out->size - start);
    }
}

static const char *name_kernel_address(void *context, uint64_t address, uint64_t *start)
{
    struct worker *worker = context;
    struct frame *frame = locator_find(&worker->locator, address, ADDRESS_KERNEL)->frame;
    const struct symbol *symbol = frame_symbol(frame);
    *start = address - frame_into_symbol(frame);
    return symbol ? symbol->name : NULL;
}

static void add_trace(const struct script *script, struct worker *worker,
                      const struct resolved_sample *resolved)
{
    struct script_worker *own = &script->workers[worker->index];
    const struct recording *recording = script->recording;
    if (!resolved->record) {
        text_add_printable(&own->text, resolved->trace ? resolved->trace : "");
        return;
    }
    struct error err;
    if (!own->tracepoints_tried)
        own->tracepoints =
            tracepoints_parse(buffer_bytes(&recording->features.sections[FEATURE_TRACING_DATA]),
                              name_kernel_address, worker, &err);
    own->tracepoints_tried = true;
    struct bytes raw = resolved->sample->raw;
    if (raw.size && !(own->tracepoints &&
                      tracepoints_format(own->tracepoints, resolved->event->attr.config, raw, &own->text)))
        warnings_add(recording->model->warnings,
                     "%s: the fields of %s are left out, since its format is missing or damaged",
                     recording->name, resolved->event->name);
}

static struct frame *frame_at(struct worker *worker, uint64_t address)
{
    return locator_find(&worker->locator, address, locator_guess_kind(&worker->locator, address))->frame;
}

static void add_data_fields(struct buffer *out, unsigned fields, struct worker *worker,
                            const struct resolved_sample *resolved)
{
    const struct sample *sample = resolved->sample;
    const struct perf_event_attr *attr = &resolved->event->attr;
    if (fields & FIELD_ADDR) {
        buffer_hex(out, sample->address, 16);
        bool is_fault = attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                        attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                        attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
        if (attr->type == PERF_TYPE_SOFTWARE && is_fault && (fields & (FIELD_SYM | FIELD_DSO)))
            add_symbol_and_object(out, fields, frame_at(worker, sample->address), 0);
    }
    if (fields & FIELD_DATA_SRC) {
        buffer_hex(out, sample->data_source, 16);
        buffer_char(out, ' ');
        describe_data_source(out, sample->data_source);
    }
    if (fields & FIELD_WEIGHT)
        buffer_decimal(out, (int64_t)sample->weight, 16, ' ');
    if (fields & FIELD_INS_LAT)
        buffer_decimal(out, sample->instruction_latency, 16, ' ');
}

static void add_branches(struct buffer *out, unsigned fields, struct worker *worker,
                         const struct sample *sample)
{
    /* perf's names for PERF_BR_*. */
    static const char *const types[] = {"",         "COND", "UNCOND",  "IND",    "CALL",
                                        "IND_CALL", "RET",  "SYSCALL", "SYSRET", "COND_CALL",
                                        "COND_RET", "ERET", "IRQ",     "SERROR", "NO_TX"};
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct sample_branch branch = sample_branch(sample, i);
        const uint64_t ends[] = {branch.from, branch.to};
        for (size_t end = 0; end < countof(ends); end++) {
            buffer_text(out, end ? "/0x" : " 0x");
            buffer_hex(out, ends[end], 0);
            if (fields & FIELD_DSO)
                add_object(out, "(", frame_at(worker, ends[end]));
        }
        const char *prediction = branch.predicted ? "/P" : "/-";
        buffer_text(out, branch.mispredicted ? "/M" : prediction);
        buffer_text(out, branch.in_transaction ? "/X" : "/-");
        buffer_text(out, branch.aborted ? "/A/" : "/-/");
        buffer_decimal(out, branch.cycles, 0, ' ');
        buffer_format(out, "/%s ", branch.type < countof(types) ? types[branch.type] : "");
    }
}

static inline void add_event_and_span(struct buffer *out, const struct script *script, unsigned fields,
                                      const char *event, const struct span *span)
{
    if (fields & FIELD_EVENT) {
        add_padded(out, event, script->name_width);
        buffer_text(out, ": ");
    }
    if (!(fields & FIELD_SPAN))
        return;
    buffer_char(out, '{');
    text_add_printable(out, span ? span->name : "");
    buffer_text(out, "} ");
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    const struct script *script = container_of(consumer, struct script, consumer);
    struct script_worker *own = &script->workers[worker->index];
    struct buffer *out = &own->text;
    const struct sample *sample = resolved->sample;
    unsigned fields = fields_of(script, own, resolved->event);
    bool with_stack = prints_stack(script, resolved->event, fields);

    add_start(own, script, fields, with_stack, resolved->comm, &sample->identity);
    if (fields & FIELD_PERIOD) {
        buffer_decimal(out, (int64_t)sample->period, 10, ' ');
        buffer_char(out, ' ');
    }
    add_event_and_span(out, script, fields, resolved->event->name, resolved->span);
    if ((fields & FIELD_TRACE) && event_carries_waits(resolved->event))
        wall_text_add_wait(out, &resolved->wait);
    else if (fields & FIELD_TRACE)
        add_trace(script, worker, resolved);
    add_data_fields(out, fields, worker, resolved);
    if (with_stack) {
        buffer_char(out, '\n');
        add_stack(script, own, fields, resolved);
    } else if (fields & FIELD_IP) {
        struct frame *leaf = resolved->leaf.frame;
        buffer_char(out, ' ');
        buffer_hex(out, sample->ip, 16);
        add_symbol_and_object(out, fields, leaf, resolved->leaf.past_frame);
        if (fields & FIELD_SRCLINE)
            add_source_line(out, leaf, frame_source(leaf) ? &frame_source(leaf)->places[0] : NULL);
    }
    if (fields & FIELD_BRSTACK)
        add_branches(out, fields, worker, sample);
    buffer_char(out, '\n');
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    const struct script *script = container_of(consumer, struct script, consumer);
    struct script_worker *own = &script->workers[worker->index];
    struct buffer *out = &own->text;
    unsigned fields = fields_of(script, own, resolved->event);
    /* With neither, it would pass for a sample. */
    if (!(fields & (FIELD_EVENT | FIELD_TRACE)))
        return;
    add_start(own, script, fields, consumer->wants_stacks, resolved->comm, &resolved->sample->identity);
    add_event_and_span(out, script, fields, synthetic_name(synthetic->kind), resolved->span);
    if (fields & FIELD_TRACE)
        synthetic_text_add(out, synthetic);
    /* Where samples have stacks, a blank line ends each. */
    buffer_text(out, consumer->wants_stacks ? "\n\n" : "\n");
}

static void take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    const struct script *script = container_of(consumer, struct script, consumer);
    struct script_worker *own = &script->workers[worker->index];
    const struct event *event = events_find_for_other(batch->events, record);
    struct sample_identity identity;
    if (!sample_decode_trailer(&event->attr, record, &identity))
        identity = (struct sample_identity){-1, -1, -1};
    /* A synthesized record has an empty trailer, but says whose it is itself. */
    struct sample_identity subject = identity;
    if (!identity.time)
        record_text_subject(record, &subject);
    const char *comm = locator_choose(&worker->locator, subject.pid, subject.tid,
                                      batch_time_of(batch, record, identity.time))
                           ->comm;
    const struct filter *filter = worker->pipeline->filter;
    if (filter && identity.time && !filter_covers(filter, &identity))
        return;

    /* Our side-band comes from a dummy event, but should line up with the samples. */
    if (event_is_dummy(&event->attr))
        event = batch->events->all.items[0];
    unsigned fields = fields_of(script, own, event);
    add_start(own, script, fields, prints_stack(script, event, fields), comm, &identity);
    record_text_add(&own->text, record);
    buffer_char(&own->text, '\n');
}

/* A synthesized record has no time, and text may be out of order. Neither moves the origin. */
static uint64_t make_relative(struct script *script, uint64_t time)
{
    uint64_t origin = script->origin ? script->origin : time;
    if (time < origin)
        return 0;
    script->origin = script->style.times == TIMES_SINCE_FIRST ? origin : time;
    return time - origin;
}

static bool write_with_late_times(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                                  struct error *err)
{
    struct script *script = container_of(consumer, struct script, consumer);
    struct script_worker *own = &script->workers[worker->index];
    if (!worker_await_turn(worker, batch))
        return true;
    struct buffer *out = &script->timed_text;
    const char *text = buffer_terminate(&own->text);
    size_t done = 0;
    vector_each (late, &own->late_times) {
        buffer_add(out, text + done, late->offset - done);
        add_time(out, make_relative(script, late->time), script->style.nanoseconds);
        done = late->offset;
    }
    buffer_add(out, text + done, own->text.size - done);
    own->text.size = own->late_times.count = 0;
    if (!output_write(script->output, out, err))
        return false;
    worker_pass_turn(worker);
    return true;
}

static bool write_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        struct error *err)
{
    const struct script *script = container_of(consumer, struct script, consumer);
    return worker_write_in_turn(worker, batch, script->output, &script->workers[worker->index].text, err);
}

struct consumer *script_new(const struct recording *recording, const struct script_style *style,
                            const struct output *output, unsigned jobs)
{
    struct script *script = memory_new(struct script);
    *script = (struct script){
        .consumer = {.record_types = style->record_types,
                     .wants_waits = true,
                     .granularity = style->with_inlines && style->with_stacks ? GRANULARITY_INLINED_CALL
                                                                              : GRANULARITY_SYMBOL,
                     .sample = take_sample,
                     .synthetic = take_synthetic,
                     .record = take_record,
                     .batch_done = style->times ? write_with_late_times : write_batch},
        .style = *style,
        .recording = recording,
        .output = output,
        .workers = memory_aligned(jobs, sizeof *script->workers),
        .jobs = jobs,
    };
    for (size_t i = 0; i < FIELD_CLASSES; i++)
        if (style->fields.classes[i].added & FIELD_SRCLINE)
            script->consumer.granularity = GRANULARITY_ADDRESS;
    /* Text has no events yet. */
    for (size_t i = 0; recording_is_text(recording) && i < FIELD_CLASSES; i++)
        script->consumer.wants_spans |= (style->fields.classes[i].added & FIELD_SPAN) != 0;
    vector_each (event, &recording->events->all) {
        script->name_width = MAX(script->name_width, strlen((*event)->name));
        unsigned fields = fields_for(&style->fields, *event, style->with_stacks);
        script->consumer.wants_stacks |= prints_stack(script, *event, fields);
        script->consumer.wants_spans |= (fields & FIELD_SPAN) != 0;
    }
    return &script->consumer;
}

void script_free(struct consumer *consumer)
{
    struct script *script = container_of(consumer, struct script, consumer);
    for (struct script_worker *own = script->workers; own < script->workers + script->jobs; own++) {
        vector_each (style, &own->styles)
            vector_free(&style->by_frame);
        vector_free(&own->styles);
        vector_free(&own->late_times);
        buffer_free(&own->text);
        arena_free(&own->arena);
        tracepoints_free(own->tracepoints);
    }
    buffer_free(&script->timed_text);
    free(script->workers);
    free(script);
}
