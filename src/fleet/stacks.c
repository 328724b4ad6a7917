#include "fleet/stacks.h"

#include "base/tags.h"
#include "base/text.h"
#include "binary/object.h"

/* IDs are stored in tables, so what goes into these hashes is part of the format. */
struct hashing {
    struct fleet_rows *rows;
    const struct profile *profile;
    uint64_t *frames; /* by location; 0 until it is needed */
    struct buffer text;
    u64_vector stack;
};

struct stack_key {
    uint64_t labels, stack;
};

struct stack_sum {
    struct counts counts;
    const struct stack_sum *earlier; /* with the same labels */
};

/* The table's text has no control characters, and so can go between tabs. */
static void add_printable(struct json *json, const char *key, const char *text)
{
    AUTO_BUFFER struct buffer printable = {0};
    text_add_printable(&printable, text ? text : "");
    json_string(json, key, printable.size ? buffer_terminate(&printable) : NULL);
}

static bool is_first_time(struct map *seen, uint64_t id)
{
    if (map_get(seen, id))
        return false;
    map_put(seen, id, seen);
    return true;
}

struct frame_row {
    const struct function *function;
    const char *object;
    struct build_id build_id;
    uint64_t address; /* only if the function has no name */
    const struct call *inlined;
    uint32_t inlined_count;
};

static struct frame_row describe_frame(const struct profile *profile, const struct location *location)
{
    struct frame_row row = {profile_function(profile, location->function)};
    struct object *object = location->object;
    if (!object)
        return row;
    row.object = object->identity.kind == OBJECT_JIT ? OBJECT_ANY_JIT_PATH : object->identity.path;
    row.build_id = object_known_build_id(object);
    if (!row.function->name) {
        row.address = location->offset - location->is_return;
    } else if (location->call_count) {
        row.inlined = &profile->calls.items[location->first_call];
        row.inlined_count = location->call_count - 1;
    }
    return row;
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_text(out, text ? text : "");
    buffer_char(out, '\0');
}

static uint64_t hash_frame(struct hashing *hashing, const struct frame_row *row)
{
    struct buffer *text = &hashing->text;
    text->size = 0;
    buffer_u64(text, row->address);
    buffer_add(text, &row->function->in_kernel, 1);
    buffer_add(text, row->build_id.bytes, BUILD_ID_MAX);
    add_string(text, row->object);
    add_string(text, row->function->name);
    for (uint32_t i = 0; i < row->inlined_count; i++)
        add_string(text, profile_function(hashing->profile, row->inlined[i].function)->name);
    return table_hash(text->data, text->size);
}

static void add_frame(const struct hashing *hashing, uint64_t id, const struct frame_row *row)
{
    struct json *json = &hashing->rows->kinds[FLEET_FRAMES];
    json_open(json, NULL, '{');
    json_signed(json, "id", (int64_t)id);
    add_printable(json, "function", row->function->name);
    json_open(json, "inlined", '[');
    for (uint32_t i = 0; i < row->inlined_count; i++)
        add_printable(json, NULL, profile_function(hashing->profile, row->inlined[i].function)->name);
    json_close(json, ']');
    add_printable(json, "object", row->object);
    add_printable(json, "build_id", build_id_text(&row->build_id).text);
    json_bool(json, "kernel", row->function->in_kernel);
    if (!row->function->name)
        json_signed(json, "address", (int64_t)row->address);
    fleet_end_row(json);
}

static uint64_t frame_id(struct hashing *hashing, uint32_t location)
{
    uint64_t *id = &hashing->frames[location];
    if (likely(*id))
        return *id;
    struct frame_row row = describe_frame(hashing->profile, &hashing->profile->locations.items[location]);
    *id = hash_frame(hashing, &row);
    if (is_first_time(&hashing->rows->frames, *id))
        add_frame(hashing, *id, &row);
    return *id;
}

/* A sample without a stack has that of its leaf. */
static uint64_t stack_id(struct hashing *hashing, const struct profile_sample *sample)
{
    u64_vector *ids = &hashing->stack;
    ids->count = 0;
    vector_push(ids, frame_id(hashing, sample->leaf));
    for (uint32_t i = 0; i < MAX(sample->depth, 1); i++)
        vector_push(ids, frame_id(hashing, sample->depth ? sample->stack[i] : sample->leaf));
    uint64_t id = table_hash(ids->items, ids->count * sizeof *ids->items);
    if (!is_first_time(&hashing->rows->stacks, id))
        return id;
    struct json *json = &hashing->rows->kinds[FLEET_STACKS];
    json_open(json, NULL, '{');
    json_signed(json, "id", (int64_t)id);
    json_signed(json, "leaf", (int64_t)ids->items[0]);
    json_open(json, "frames", '[');
    for (size_t i = 1; i < ids->count; i++)
        json_signed(json, NULL, (int64_t)ids->items[i]);
    json_close(json, ']');
    fleet_end_row(json);
    return id;
}

/*
 * Hosts must agree on a name, though root records "cycles" where another user gets "cycles:u", and a hybrid
 * CPU has "cpu_core/cycles/". But one recording's "cycles:u" and "cycles:k" stay two. The caller frees it.
 */
static char *event_name(const struct events *events, const struct event *event)
{
    if (event->wall)
        return memory_string("wall");
    char *name = event_name_without_pmu(event->name);
    size_t bare = event_bare_length(&(struct event){.attr = event->attr, .name = name});
    vector_each (other, &events->all) {
        AUTO_FREE char *its = event_name_without_pmu((*other)->name);
        if (!text_equal(its, name) &&
            event_bare_length(&(struct event){.attr = (*other)->attr, .name = its}) == bare &&
            strncmp(its, name, bare) == 0)
            return name;
    }
    name[bare] = '\0';
    return name;
}

static void add_samples(struct json *json, const struct table *sums, const struct stack_sum *latest)
{
    struct counts total = {0};
    json_open(json, "stacks", '[');
    for (const struct stack_sum *sum = latest; sum; sum = sum->earlier) {
        json_open(json, NULL, '{');
        json_signed(json, "id", (int64_t)((const struct stack_key *)table_key(sums, sum))->stack);
        json_unsigned(json, "samples", sum->counts.samples);
        json_unsigned(json, "period", MIN(sum->counts.period, INT64_MAX));
        json_close(json, '}');
        counts_add(&total, sum->counts);
    }
    json_close(json, ']');
    json_unsigned(json, "samples", total.samples);
    json_unsigned(json, "period", MIN(total.period, INT64_MAX));
}

static void add_labels(struct json *json, const struct labels *labels, const struct events *events)
{
    AUTO_FREE char *event = event_name(events, events->all.items[labels->event]);
    add_printable(json, "event", event);
    add_printable(json, "comm", labels->comm);
    add_printable(json, "span", labels->span);
    json_string(json, "state", wait_state_name(labels->state));
    tags_add_json(json, "labels", labels->tags);
}

struct fleet_totals fleet_add_stacks(struct fleet_rows *rows, uint64_t source, const struct profile *profile,
                                     const struct events *events)
{
    struct hashing hashing = {rows, profile, memory_zeroed(profile->locations.count, sizeof *hashing.frames)};
    CLEANUP(table_free) struct table sums = TABLE_OF(struct stack_sum);
    CLEANUP(map_free) struct map latest = {0}; /* the last of the sums with each set of labels */
    struct fleet_totals totals = {0};
    vector_each (item, &profile->samples) {
        const struct profile_sample *sample = *item;
        const struct stack_key key = {sample->labels, stack_id(&hashing, sample)};
        bool added;
        struct stack_sum *sum = table_intern(&sums, &key, sizeof key, &added);
        if (added) {
            sum->earlier = map_get(&latest, key.labels);
            map_put(&latest, key.labels, sum);
        }
        counts_add(&sum->counts, sample->counts);
        totals.samples += sample->counts.samples;
        if (!profile_function(profile, profile->locations.items[sample->leaf].function)->name)
            totals.unnamed += sample->counts.samples;
    }
    struct json *json = &rows->kinds[FLEET_SAMPLES];
    map_each (slot, &latest) {
        json_open(json, NULL, '{');
        json_unsigned(json, "source", source);
        add_labels(json, profile_labels(profile, slot->key), events);
        add_samples(json, &sums, slot->value);
        fleet_end_row(json);
    }
    free(hashing.frames);
    buffer_free(&hashing.text);
    vector_free(&hashing.stack);
    return totals;
}
