#include "export/jsonl.h"

#include "profile/frame_calls.h"
#include "profile/sites.h"

struct jsonl_worker {
    _Alignas(CACHE_LINE) struct json json;
    struct call_names calls;
};

static void add_known(struct json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        json_unsigned(json, key, value);
    else
        json_string(json, key, NULL);
}

static void add_leaf(struct json *json, struct frame *leaf)
{
    struct build_id id = object_known_build_id(leaf->key.object);
    json_string(json, "function", frame_name(leaf));
    json_string(json, "object", leaf->key.object->identity.path);
    json_string(json, "build_id", id.size ? build_id_text(&id).text : NULL);
}

static void add_place(struct json *json, struct frame *leaf)
{
    /* As text, since many readers hold numbers in doubles. */
    struct buffer *address = json_value(json, "address");
    buffer_text(address, "\"0x");
    buffer_hex(address, frame_lookup_offset(leaf), 0);
    buffer_char(address, '"');
    const struct source_chain *source = frame_source(leaf);
    struct source_place place = source ? source->places[0] : (struct source_place){0};
    json_string(json, "source", place.file);
    add_known(json, "line", place.line, place.line);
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

static void end_row(struct json *json)
{
    json_close(json, '}');
    json_end_line(json);
}

bool jsonl_print_stacks(const struct ordered *ordered, const struct events *events, bool with_inlines,
                        const struct output *output, struct error *err)
{
    AUTO_JSON struct json json = {0};
    CLEANUP(call_names_free) struct call_names calls = {with_inlines};
    vector_each (stack, &ordered->stacks) {
        const struct context *context = &ordered->contexts.items[stack->context];
        begin_row(&json, context, events->all.items[context->event], stack->counts);
        add_leaf(&json, ordered->places.items[stack->places[0]]);
        json_open(&json, "stack", '[');
        for (uint32_t i = 1; i <= stack->depth; i++)
            call_names_add(&calls, &json, ordered->places.items[stack->places[i]]);
        if (stack->truncated)
            json_string(&json, NULL, SITE_TRUNCATED);
        json_close(&json, ']');
        end_row(&json);
        if (!output_write_some(output, &json.text, err))
            return false;
    }
    return output_write(output, &json.text, err);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct jsonl *jsonl = container_of(consumer, struct jsonl, consumer);
    const struct event *event = event_carries_waits(resolved->event) ? jsonl->clock : resolved->event;
    if (jsonl->event && !event_is_called(event, jsonl->event) &&
        !event_is_called(resolved->event, jsonl->event))
        return;
    if (!jsonl->event_shown)
        jsonl->event_shown = true;
    struct jsonl_worker *own = &jsonl->workers[worker->index];
    struct json *json = &own->json;
    const struct sample_identity *identity = &resolved->sample->identity;
    struct context context = {.comm = resolved->comm,
                              .span = resolved->span ? resolved->span->name : NULL,
                              .host = jsonl->host,
                              .file = jsonl->file,
                              .pid = identity->pid,
                              .tid = identity->tid,
                              .state = (uint16_t)resolved->wait.state};
    begin_row(json, &context, event, (struct counts){resolved->count, resolved->sample->period});
    add_known(json, "time", identity->time, identity->time);
    add_known(json, "unix_time", identity->time && jsonl->wall_shift, identity->time + jsonl->wall_shift);
    add_known(json, "cpu", identity->cpu >= 0, (uint64_t)identity->cpu);
    add_leaf(json, resolved->leaf.frame);
    add_place(json, resolved->leaf.frame);
    call_names_add_stack(&own->calls, json, resolved);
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
        jsonl->workers[i].calls = (struct call_names){with_inlines};
}

void jsonl_close(struct jsonl *jsonl)
{
    for (unsigned i = 0; i < jsonl->jobs; i++) {
        json_free(&jsonl->workers[i].json);
        call_names_free(&jsonl->workers[i].calls);
    }
    free(jsonl->workers);
}
