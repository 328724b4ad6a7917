#include "export/jsonl.h"

#include "base/tags.h"
#include "export/frame_names.h"
#include "pipeline/sample_tags.h"
#include "pipeline/turns.h"

struct jsonl_worker {
    _Alignas(CACHE_LINE) struct json json;
    struct frame_names calls;
};

static void add_known(struct json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        json_unsigned(json, key, value);
    else
        json_string(json, key, NULL);
}

static void add_leaf(struct json *json, const char *function, struct object *object)
{
    struct build_id id = object_known_build_id(object);
    json_string(json, "function", function);
    json_string(json, "object", object->identity.path);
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

static void begin_row(struct json *json, const struct labels *labels, const struct event *event,
                      struct counts counts)
{
    json_open(json, NULL, '{');
    json_string(json, "host", labels->host);
    json_string(json, "file", labels->file);
    json_string(json, "event", event->name);
    json_string(json, "comm", labels->comm);
    add_known(json, "pid", labels->pid >= 0, (uint64_t)labels->pid);
    add_known(json, "tid", labels->tid >= 0, (uint64_t)labels->tid);
    json_string(json, "span", labels->span);
    json_string(json, "state", wait_state_name(labels->state));
    if (labels->tags)
        tags_add_json(json, "labels", labels->tags);
    json_unsigned(json, "samples", counts.samples);
    json_unsigned(json, "period", counts.period);
}

static void end_row(struct json *json)
{
    json_close(json, '}');
    json_end_line(json);
}

/* Returns each location's names as JSON values, to be freed with the arena. */
static struct bytes *name_locations(const struct profile *profile, struct arena *arena)
{
    struct bytes *texts = arena_allocate(arena, profile->locations.count * sizeof *texts);
    for (size_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        AUTO_JSON struct json values = {0};
        for (uint32_t i = 0; i < location->call_count; i++) {
            const struct function *function =
                profile_function(profile, profile->calls.items[location->first_call + i].function);
            frame_names_add_one(&values, NULL, function->name, function->object);
        }
        texts[id] = bytes_of(arena_copy(arena, values.text.data, values.text.size), values.text.size);
    }
    return texts;
}

bool jsonl_print_stacks(const struct profile *profile, const struct events *events,
                        const struct output *output, struct error *err)
{
    AUTO_JSON struct json json = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct bytes *names = name_locations(profile, &arena);
    vector_each (item, &profile->samples) {
        const struct profile_sample *sample = *item;
        const struct labels *labels = profile_labels(profile, sample->labels);
        const struct location *leaf = &profile->locations.items[sample->leaf];
        begin_row(&json, labels, events->all.items[labels->event], sample->counts);
        add_leaf(&json, profile_function(profile, leaf->function)->name, leaf->object);
        json_open(&json, "stack", '[');
        for (uint32_t i = 0; i < sample->depth; i++)
            if (names[sample->stack[i]].size)
                buffer_add_bytes(json_value(&json, NULL), names[sample->stack[i]]);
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
    struct labels labels = {.comm = resolved->comm,
                            .span = resolved->span ? resolved->span->name : NULL,
                            .host = jsonl->host,
                            .file = jsonl->file,
                            .tags = sample_tags(worker, resolved),
                            .pid = identity->pid,
                            .tid = identity->tid,
                            .state = (uint16_t)resolved->wait.state};
    begin_row(json, &labels, event, (struct counts){resolved->count, resolved->sample->period});
    add_known(json, "time", identity->time, identity->time);
    add_known(json, "unix_time", identity->time && jsonl->wall_shift, identity->time + jsonl->wall_shift);
    add_known(json, "cpu", identity->cpu >= 0, (uint64_t)identity->cpu);
    add_leaf(json, frame_name(resolved->leaf.frame), resolved->leaf.frame->key.object);
    add_place(json, resolved->leaf.frame);
    frame_names_add_stack(&own->calls, json, resolved);
    end_row(json);
}

static bool write_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        struct error *err)
{
    const struct jsonl *jsonl = container_of(consumer, struct jsonl, consumer);
    return worker_write_in_turn(worker, batch, jsonl->output, &jsonl->workers[worker->index].json.text, err);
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
        jsonl->workers[i].calls = (struct frame_names){with_inlines};
}

void jsonl_close(struct jsonl *jsonl)
{
    for (unsigned i = 0; i < jsonl->jobs; i++) {
        json_free(&jsonl->workers[i].json);
        frame_names_free(&jsonl->workers[i].calls);
    }
    free(jsonl->workers);
}
