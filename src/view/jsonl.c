#include "view/jsonl.h"

#include "view/calls.h"

struct jsonl_worker {
    _Alignas(CACHE_LINE) struct json json;
    struct call_texts calls;
};

static void add_known(struct json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        json_unsigned(json, key, value);
    else
        json_string(json, key, NULL);
}

static void add_function(struct json *json, const char *function, struct object *object)
{
    struct build_id id = object_build_id(object);
    json_string(json, "function", function);
    json_string(json, "object", object->identity.path);
    json_string(json, "build_id", id.size ? build_id_text(&id).text : NULL);
}

static void write_call(struct json *json, struct frame *frame, const struct call *call)
{
    json_open(json, NULL, '{');
    add_function(json, call->function, frame->key.object);
    /* As text, since many readers hold numbers in doubles. */
    struct buffer *address = json_value(json, "address");
    buffer_text(address, "\"0x");
    buffer_hex(address, frame_lookup_offset(frame), 0);
    buffer_char(address, '"');
    json_string(json, "source", call->file);
    add_known(json, "line", call->line, call->line);
    json_bool(json, "inlined", call->inlined);
    json_close(json, '}');
}

static void begin_row(struct json *json, const struct context *context, const struct event *event,
                      struct counts counts)
{
    json_open(json, NULL, '{');
    json_string(json, "host", context->host);
    json_string(json, "file", context->file);
    json_string(json, "event", event->name);
    json_string(json, "comm", context->comm);
    add_known(json, "pid", context->pid >= 0, (uint64_t)context->pid);
    add_known(json, "tid", context->tid >= 0, (uint64_t)context->tid);
    json_string(json, "span", context->span);
    json_string(json, "state", wait_state_name(context->state));
    json_unsigned(json, "samples", counts.samples);
    json_unsigned(json, "period", counts.period);
}

static void begin_stack(struct json *json, struct frame *leaf, bool truncated)
{
    add_function(json, frame_symbol(leaf) ? frame_symbol(leaf)->name : NULL, leaf->key.object);
    json_bool(json, "truncated", truncated);
    json_open(json, "stack", '[');
}

static void end_row(struct json *json)
{
    json_close(json, ']');
    json_close(json, '}');
    json_end_line(json);
}

bool jsonl_print_stacks(const struct ordered *ordered, const struct events *events, bool with_inlines,
                        const struct output *output, struct error *err)
{
    AUTO_JSON struct json json = {0};
    CLEANUP(call_texts_free) struct call_texts calls = {write_call, with_inlines};
    vector_each (stack, &ordered->stacks) {
        const struct context *context = &ordered->contexts.items[stack->context];
        begin_row(&json, context, events->all.items[context->event], stack->counts);
        begin_stack(&json, ordered->places.items[stack->places[0]], stack->truncated);
        for (uint32_t i = 1; i <= stack->depth; i++)
            call_texts_add(&calls, &json, ordered->places.items[stack->places[i]]);
        end_row(&json);
        if (!output_write_some(output, &json.text, err))
            return false;
    }
    return output_write(output, &json.text, err);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct observation *observation)
{
    const struct jsonl *jsonl = container_of(consumer, struct jsonl, consumer);
    const struct event *event = event_carries_waits(observation->event) ? jsonl->clock : observation->event;
    if (jsonl->event && !event_is_called(event, jsonl->event))
        return;
    struct jsonl_worker *own = &jsonl->workers[worker->index];
    struct json *json = &own->json;
    const struct sample_identity *identity = &observation->sample->identity;
    const struct stack *stack = observation->stack;
    struct context context = {.comm = observation->comm,
                              .span = observation->span ? observation->span->name : NULL,
                              .host = jsonl->host,
                              .file = jsonl->file,
                              .pid = identity->pid,
                              .tid = identity->tid,
                              .state = (uint16_t)observation->wait.state};
    begin_row(json, &context, event, (struct counts){observation->count, observation->sample->period});
    add_known(json, "time", identity->time, identity->time);
    add_known(json, "unix_time", identity->time && jsonl->wall_shift, identity->time + jsonl->wall_shift);
    add_known(json, "cpu", identity->cpu >= 0, (uint64_t)identity->cpu);
    begin_stack(json, observation->leaf.frame, stack->count && stack->extent == STACK_TRUNCATED);
    for (size_t i = 0; i < MAX(stack->count, 1); i++)
        call_texts_add(&own->calls, json, stack->count ? stack->frames[i].frame : observation->leaf.frame);
    end_row(json);
}

static bool write_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        struct error *err)
{
    const struct jsonl *jsonl = container_of(consumer, struct jsonl, consumer);
    if (!worker_await_turn(worker, batch))
        return true;
    if (!output_write(jsonl->output, &jsonl->workers[worker->index].json.text, err))
        return false;
    worker_pass_turn(worker);
    return true;
}

void jsonl_open(struct jsonl *jsonl, const struct recording *recording, const char *event, bool with_inlines,
                const struct output *output, unsigned jobs)
{
    *jsonl = (struct jsonl){
        .consumer = {.wants_stacks = true,
                     .wants_spans = true,
                     .wants_waits = true,
                     .sample = take_sample,
                     .batch_done = write_batch},
        .host = recording_host(recording),
        .file = recording->name,
        .event = event,
        .clock = events_tell_wall_time(recording->events) ? recording->events->all.items[0] : NULL,
        .output = output,
        .wall_shift = features_wall_shift(&recording->features),
        .workers = memory_aligned(jobs, sizeof *jsonl->workers),
        .jobs = jobs,
    };
    for (unsigned i = 0; i < jobs; i++)
        jsonl->workers[i].calls = (struct call_texts){write_call, with_inlines};
}

void jsonl_close(struct jsonl *jsonl)
{
    for (unsigned i = 0; i < jsonl->jobs; i++) {
        json_free(&jsonl->workers[i].json);
        call_texts_free(&jsonl->workers[i].calls);
    }
    free(jsonl->workers);
}
