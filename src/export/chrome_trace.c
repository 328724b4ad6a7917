#include "export/chrome_trace.h"

#include "event/open_spans.h"
#include "export/frame_names.h"
#include "pipeline/sample_tags.h"
#include "pipeline/turns.h"

/* Each host's process and thread ids get a range of their own, within the 32 bits that Perfetto keeps. */
#define IDS_PER_HOST 10000000
#define MAX_HOSTS (INT32_MAX / IDS_PER_HOST)

enum step_kind {
    STEP_SEEN,
    STEP_SPAN,
    STEP_LEAVE,
    STEP_RETURN,
};

/* Something that happened to a thread, kept for its batch's turn. */
struct step {
    enum step_kind kind;
    enum wait_state state; /* in which the thread leaves the CPU */
    struct sample_identity identity;
    const char *comm;      /* interned */
    struct synthetic span; /* its name is the batch's */
};

struct thread {
    struct sample_identity identity;
    const char *comm;
    span_stack spans;
    struct step left; /* while it is off the CPU */
};

struct chrome_worker {
    _Alignas(CACHE_LINE) struct json json;
    struct frame_names calls;
    VECTOR(struct step) steps;
};

static void add_microseconds(struct json *json, const char *key, uint64_t nanoseconds)
{
    struct buffer *out = json_value(json, key);
    buffer_decimal(out, (int64_t)(nanoseconds / 1000), 0, ' ');
    buffer_char(out, '.');
    buffer_decimal(out, (int64_t)(nanoseconds % 1000), 3, '0');
}

/* The document opens with an event, so every other has a comma before it. */
static void begin_event(const struct chrome_trace *trace, struct json *json, const char *phase,
                        const struct sample_identity *identity)
{
    buffer_text(&json->text, ",\n");
    json->after_value = false;
    json_open(json, NULL, '{');
    json_string(json, "ph", phase);
    json_signed(json, "pid", trace->id_shift + MAX(identity->pid < 0 ? identity->tid : identity->pid, 0));
    json_signed(json, "tid", trace->id_shift + MAX(identity->tid < 0 ? identity->pid : identity->tid, 0));
}

static void end_event(struct json *json)
{
    json_close(json, '}');
    json_close(json, '}');
}

/* The name comes next. */
static void begin_instant(const struct chrome_trace *trace, struct json *json, const char *category,
                          const struct sample_identity *identity)
{
    begin_event(trace, json, "i", identity);
    add_microseconds(json, "ts", identity->time + trace->time_shift);
    json_string(json, "s", "t");
    json_string(json, "cat", category);
}

/* It ends at the identity's time. The arguments come next. */
static void begin_slice(const struct chrome_trace *trace, struct json *json, const char *category,
                        struct bytes name, const struct sample_identity *identity, uint64_t duration)
{
    duration = MIN(duration, identity->time);
    begin_event(trace, json, "X", identity);
    add_microseconds(json, "ts", identity->time - duration + trace->time_shift);
    add_microseconds(json, "dur", duration);
    json_string(json, "cat", category);
    json_bytes(json, "name", name);
    json_open(json, "args", '{');
}

/* Of a run of samples in one thread, only the last matters. */
static void note_thread(struct chrome_worker *own, const struct resolved_sample *resolved)
{
    struct step seen = {STEP_SEEN, WAIT_RUNNING, resolved->sample->identity, resolved->comm};
    vector_push(&own->steps, seen);
    if (own->steps.count < 2)
        return;
    struct step *before = vector_last(&own->steps) - 1;
    if (before->kind == STEP_SEEN && before->identity.tid == seen.identity.tid &&
        before->identity.pid == seen.identity.pid) {
        *before = seen;
        own->steps.count--;
    }
}

static struct bytes state_name(enum wait_state state)
{
    return bytes_of(wait_state_name(state), strlen(wait_state_name(state)));
}

static void begin_wait(const struct chrome_trace *trace, struct json *json,
                       const struct resolved_sample *resolved)
{
    const struct wait *wait = &resolved->wait;
    begin_slice(trace, json, "wait", state_name(wait->state), &resolved->sample->identity,
                resolved->sample->period);
    if (wait->waker.size) {
        json_bytes(json, "waker", wait->waker);
        json_signed(json, "waker_tid", wait->waker_tid);
    }
}

static void begin_sample(const struct chrome_trace *trace, struct json *json,
                         const struct resolved_sample *resolved)
{
    const struct event *event = resolved->event;
    struct frame *leaf = resolved->leaf.frame;
    begin_instant(trace, json, "sample", &resolved->sample->identity);
    if (event->attr.type == PERF_TYPE_TRACEPOINT)
        json_string(json, "name", event->name);
    else
        frame_names_add_one(json, "name", frame_name(leaf), leaf->key.object->name);
    json_open(json, "args", '{');
    json_string(json, "event", event->name);
    json_unsigned(json, "period", resolved->sample->period);
    if (resolved->sample->identity.cpu >= 0)
        json_signed(json, "cpu", resolved->sample->identity.cpu);
}

static bool is_chosen(const struct chrome_trace *trace, const struct event *event)
{
    const char *name = trace->style.event;
    return !name || event_is_called(event, name) ||
           (event_carries_waits(event) && event_is_called(trace->clock, name));
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct chrome_trace *trace = container_of(consumer, struct chrome_trace, consumer);
    struct chrome_worker *own = &trace->workers[worker->index];
    struct json *json = &own->json;
    bool chosen = is_chosen(trace, resolved->event);
    if (chosen && !trace->event_shown)
        trace->event_shown = true;
    /* A wait in the running state is a sum of many short stretches, so it has no extent. */
    if (resolved->wait.state != WAIT_RUNNING)
        begin_wait(trace, json, resolved);
    else if (chosen)
        begin_sample(trace, json, resolved);
    else
        return;
    frame_names_add_stack(&own->calls, json, resolved);
    end_event(json);
    note_thread(own, resolved);
}

static void add_mark(const struct chrome_trace *trace, struct json *json,
                     const struct sample_identity *identity, const struct synthetic *synthetic)
{
    static const char *const categories[SYNTHETIC_KINDS] = {[SYNTHETIC_MARK] = "mark",
                                                            [SYNTHETIC_DATA] = "data",
                                                            [SYNTHETIC_NOTE] = "note",
                                                            [SYNTHETIC_LOST] = "lost"};
    if (!categories[synthetic->kind])
        return;
    begin_instant(trace, json, categories[synthetic->kind], identity);
    if (synthetic->kind == SYNTHETIC_LOST)
        json_string(json, "name", "events lost");
    else
        json_bytes(json, "name", synthetic->name);
    json_open(json, "args", '{');
    if (synthetic->kind == SYNTHETIC_MARK || synthetic->kind == SYNTHETIC_LOST)
        json_signed(json, "value", synthetic->value);
    if (synthetic->kind == SYNTHETIC_DATA) {
        struct buffer *out = json_value(json, "bytes");
        buffer_char(out, '"');
        buffer_hex_bytes(out, synthetic->data);
        buffer_char(out, '"');
    }
    end_event(json);
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    const struct chrome_trace *trace = container_of(consumer, struct chrome_trace, consumer);
    struct chrome_worker *own = &trace->workers[worker->index];
    struct step step = {synthetic_changes_spans(synthetic) ? STEP_SPAN : STEP_SEEN, WAIT_RUNNING,
                        resolved->sample->identity, resolved->comm, *synthetic};
    vector_push(&own->steps, step);
    add_mark(trace, &own->json, &step.identity, synthetic);
}

static void take_switch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    const struct chrome_trace *trace = container_of(consumer, struct chrome_trace, consumer);
    const struct filter *filter = worker->pipeline->filter;
    struct step step = {record->misc & PERF_RECORD_MISC_SWITCH_OUT ? STEP_LEAVE : STEP_RETURN,
                        record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? WAIT_PREEMPTED : WAIT_BLOCKED};
    struct sample_identity *identity = &step.identity;
    /* Thread 0 is every CPU's idle task at once. */
    if (trace->clock || !events_identity(batch->events, record, identity) || !identity->time ||
        identity->tid <= 0)
        return;
    uint64_t time = batch_time_of(batch, record, identity->time);
    step.comm = locator_choose(&worker->locator, identity->pid, identity->tid, time)->comm;
    bool shown =
        !filter || (filter_covers(filter, identity) && filter_takes_task(filter, identity, step.comm) &&
                    filter_takes_tags(filter, task_tags(worker), worker->pipeline->host) &&
                    filter_takes_span(filter, locator_span(&worker->locator, identity->time)));
    /* A slice ends where its thread returns, even on a CPU or at a time that is out of view. */
    if (shown || step.kind == STEP_RETURN)
        vector_push(&trace->workers[worker->index].steps, step);
}

/* Closes the spans from a depth inwards, whose ends were not seen. */
static void abandon_spans(struct chrome_trace *trace, struct thread *thread, uint32_t depth)
{
    for (const struct open_span *span; (span = span_stack_pop(&thread->spans, depth));) {
        struct sample_identity end = thread->identity;
        end.time = MAX(end.time, span->time);
        begin_slice(trace, &trace->json, "span", open_span_name(span), &end, end.time - span->time);
        json_bool(&trace->json, "unfinished", true);
        end_event(&trace->json);
    }
}

static void follow_spans(struct chrome_trace *trace, struct thread *thread, const struct synthetic *event)
{
    bool is_end = event->kind == SYNTHETIC_END;
    abandon_spans(trace, thread, event->depth + is_end);
    if (event->kind == SYNTHETIC_BEGIN)
        span_stack_push(&thread->spans, event, thread->identity.time);
    if (is_end)
        span_stack_pop(&thread->spans, event->depth);
    if (is_end && event->value >= 0) {
        begin_slice(trace, &trace->json, "span", event->name, &thread->identity, (uint64_t)event->value);
        end_event(&trace->json);
    }
}

static void end_absence(struct chrome_trace *trace, struct thread *thread, const struct step *back)
{
    const struct step *left = &thread->left;
    if (left->kind == STEP_LEAVE && left->identity.time <= back->identity.time) {
        begin_slice(trace, &trace->json, "switch", state_name(left->state), &back->identity,
                    back->identity.time - left->identity.time);
        end_event(&trace->json);
    }
    thread->left.kind = STEP_SEEN;
}

static void take_step(struct chrome_trace *trace, const struct step *step)
{
    const int32_t key[] = {step->identity.pid, step->identity.tid};
    struct thread *thread = step->kind == STEP_RETURN ? table_find(&trace->threads, key, sizeof key)
                                                      : table_intern(&trace->threads, key, sizeof key, NULL);
    if (!thread)
        return;
    thread->identity = step->identity;
    thread->comm = step->comm;
    if (step->kind == STEP_SPAN)
        follow_spans(trace, thread, &step->span);
    else if (step->kind == STEP_LEAVE)
        thread->left = *step;
    else if (step->kind == STEP_RETURN)
        end_absence(trace, thread, step);
}

static bool write_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        struct error *err)
{
    struct chrome_trace *trace = container_of(consumer, struct chrome_trace, consumer);
    struct chrome_worker *own = &trace->workers[worker->index];
    if (!worker_await_turn(worker, batch))
        return true;
    vector_each (step, &own->steps)
        take_step(trace, step);
    own->steps.count = 0;
    if (!output_write(trace->output, &own->json.text, err) ||
        !output_write(trace->output, &trace->json.text, err))
        return false;
    worker_pass_turn(worker);
    return true;
}

void chrome_trace_open(struct chrome_trace *trace, struct chrome_style style, const struct output *output,
                       unsigned jobs)
{
    *trace = (struct chrome_trace){
        .consumer = {.wants_stacks = true,
                     .wants_waits = true,
                     .record_types = RECORD_BIT(PERF_RECORD_SWITCH) | RECORD_BIT(PERF_RECORD_SWITCH_CPU_WIDE),
                     .sample = take_sample,
                     .synthetic = take_synthetic,
                     .record = take_switch,
                     .batch_done = write_batch},
        .style = style,
        .output = output,
        .jobs = jobs,
        .threads = TABLE_OF(struct thread),
    };
    buffer_text(
        &trace->json.text,
        "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"version\",\"args\":{\"ringside\":\"" RINGSIDE_VERSION
        "\"}}");
}

bool chrome_trace_begin(struct chrome_trace *trace, const struct recording *recording, struct error *err)
{
    trace->host = recording_host(recording) ? recording_host(recording) : recording->name;
    uint32_t number = table_index(table_intern(&trace->hosts, trace->host, strlen(trace->host), NULL));
    if (number >= MAX_HOSTS)
        return error_set(err, "%s: a timeline has room for %d hosts, and that limit is reached",
                         recording->name, MAX_HOSTS);
    if (!output_write(trace->output, &trace->json.text, err))
        return false;
    trace->id_shift = (int64_t)number * IDS_PER_HOST;
    trace->time_shift = trace->style.several ? features_wall_shift(&recording->features) : 0;
    trace->clock = events_tell_wall_time(recording->events) ? recording->events->all.items[0] : NULL;
    trace->workers = memory_aligned(trace->jobs, sizeof *trace->workers);
    for (unsigned i = 0; i < trace->jobs; i++)
        trace->workers[i].calls = (struct frame_names){trace->style.with_inlines};
    return true;
}

static void add_name(struct chrome_trace *trace, const char *kind, const struct thread *thread,
                     const char *host)
{
    AUTO_FREE char *name = memory_format("%s%s%s", thread->comm, host ? " on " : "", host ? host : "");
    begin_event(trace, &trace->json, "M", &thread->identity);
    json_string(&trace->json, "name", kind);
    json_open(&trace->json, "args", '{');
    json_string(&trace->json, "name", name);
    end_event(&trace->json);
}

/* A process goes by the name of its first thread, or else by that of any. */
static void add_names(struct chrome_trace *trace, const struct thread *thread, struct map *named)
{
    int32_t pid = thread->identity.pid < 0 ? thread->identity.tid : thread->identity.pid;
    const struct thread *first = table_find(&trace->threads, (int32_t[]){pid, pid}, 2 * sizeof pid);
    add_name(trace, "thread_name", thread, NULL);
    if (!map_get(named, (uint32_t)pid))
        add_name(trace, "process_name", first && first->comm ? first : thread,
                 trace->style.several ? trace->host : NULL);
    map_put(named, (uint32_t)pid, trace);
}

void chrome_trace_end(struct chrome_trace *trace)
{
    CLEANUP(map_free) struct map named = {0};
    table_each (struct thread, thread, &trace->threads) {
        abandon_spans(trace, thread, 0);
        vector_free(&thread->spans);
        if (thread->comm)
            add_names(trace, thread, &named);
    }
    table_free(&trace->threads);
    for (struct chrome_worker *own = trace->workers; own < trace->workers + trace->jobs; own++) {
        json_free(&own->json);
        frame_names_free(&own->calls);
        vector_free(&own->steps);
    }
    free(trace->workers);
}

bool chrome_trace_close(struct chrome_trace *trace, bool complete, struct error *err)
{
    buffer_text(&trace->json.text, "\n]}\n");
    complete = complete && output_write(trace->output, &trace->json.text, err);
    json_free(&trace->json);
    table_free(&trace->hosts);
    return complete;
}
