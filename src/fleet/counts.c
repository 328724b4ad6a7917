#include "fleet/counts.h"

#include "base/tags.h"

const char *const fleet_count_names[] = {"address", "range", "branch", "mispredicted", "samples", "context"};

/* One row. It has no padding. */
struct group_key {
    const char *tags;
    struct object *object;
    uint64_t kind;
};

/* Its key is the number of its group, and then its offsets. */
struct tallied {
    uint64_t count;
    const struct tallied *earlier; /* in its group */
};

static uint64_t offset_in(const struct object *object, struct code_place place)
{
    return place.object == object ? place.offset : FLEET_OUTSIDE;
}

static void begin_key(struct fleet_counter *counter, struct object *object, enum count_kind kind)
{
    const struct group_key group = {counter->tags, object, kind};
    counter->key.count = 0;
    vector_push(&counter->key, table_index(table_intern(&counter->groups, &group, sizeof group, NULL)));
}

static void count_key(struct fleet_counter *counter, uint64_t more)
{
    const u64_vector *key = &counter->key;
    bool added;
    struct tallied *count =
        table_intern(&counter->counts, key->items, key->count * sizeof *key->items, &added);
    if (added) {
        const struct tallied **latest = table_at(&counter->groups, key->items[0]);
        count->earlier = *latest;
        *latest = count;
    }
    count->count += more;
}

static void count_pair(struct fleet_counter *counter, struct object *object, enum count_kind kind,
                       uint64_t first, uint64_t second, uint64_t more)
{
    begin_key(counter, object, kind);
    vector_push(&counter->key, first);
    vector_push(&counter->key, second);
    count_key(counter, more);
}

/* As tally_branches() does. */
static void count_branches(struct fleet_counter *counter, struct object *object,
                           const struct branch_sample *sample)
{
    uint64_t next_branch = FLEET_OUTSIDE;
    vector_each (branch, &sample->branches) {
        uint64_t from = offset_in(object, branch->from), to = offset_in(object, branch->to);
        if (from == FLEET_OUTSIDE && to == FLEET_OUTSIDE)
            continue;
        count_pair(counter, object, COUNT_BRANCH, from, to, sample->count);
        if (branch->mispredicted)
            count_pair(counter, object, COUNT_MISPREDICTED, from, to, sample->count);
        if (to != FLEET_OUTSIDE && next_branch != FLEET_OUTSIDE)
            count_pair(counter, object, COUNT_RANGE, to, next_branch, sample->count);
        next_branch = from;
    }
    begin_key(counter, object, COUNT_SAMPLES);
    count_key(counter, sample->count);
}

static void count_context(struct fleet_counter *counter, struct object *object,
                          const struct branch_sample *sample)
{
    begin_key(counter, object, COUNT_CONTEXT);
    vector_push(&counter->key, sample->frames.count);
    vector_each (frame, &sample->frames)
        vector_push(&counter->key, offset_in(object, *frame));
    vector_each (branch, &sample->branches) {
        if (branch->from.object != object && branch->to.object != object)
            continue;
        vector_push(&counter->key, offset_in(object, branch->from));
        vector_push(&counter->key, offset_in(object, branch->to));
        vector_push(&counter->key, branch->mispredicted);
    }
    count_key(counter, sample->count);
}

static void touch(struct fleet_counter *counter, struct object *object)
{
    if (!object || object->identity.kind != OBJECT_FILE)
        return;
    vector_each (known, &counter->touched)
        if (*known == object)
            return;
    vector_push(&counter->touched, object);
}

static void take(struct branch_consumer *consumer, unsigned worker, const struct branch_sample *sample)
{
    (void)worker;
    struct fleet_counter *counter = container_of(consumer, struct fleet_counter, consumer);
    if (sample->other_event)
        return;
    if (!sample->branches.count && sample->ip.object->identity.kind == OBJECT_FILE) {
        begin_key(counter, sample->ip.object, COUNT_ADDRESS);
        vector_push(&counter->key, sample->ip.offset);
        count_key(counter, sample->count);
    }
    counter->touched.count = 0;
    vector_each (branch, &sample->branches) {
        touch(counter, branch->from.object);
        touch(counter, branch->to.object);
    }
    vector_each (object, &counter->touched)
        (sample->has_stack ? count_context : count_branches)(counter, *object, sample);
}

void fleet_counter_open(struct fleet_counter *counter)
{
    *counter = (struct fleet_counter){{.wants_stacks = true, .take = take},
                                      .groups = TABLE_OF(const struct tallied *),
                                      .counts = TABLE_OF(struct tallied)};
}

void fleet_counter_close(struct fleet_counter *counter)
{
    table_free(&counter->groups);
    table_free(&counter->counts);
    vector_free(&counter->touched);
    vector_free(&counter->key);
}

static void add_count(struct json *json, const struct table *counts, const struct tallied *count)
{
    const int64_t *key = table_key(counts, count);
    json_open(json, NULL, '{');
    json_open(json, "offsets", '[');
    for (size_t i = 1; i < table_key_size(count) / sizeof *key; i++)
        json_signed(json, NULL, key[i]);
    json_close(json, ']');
    json_unsigned(json, "count", count->count);
    json_close(json, '}');
}

void fleet_add_counts(struct fleet_rows *rows, uint64_t source, const struct fleet_counter *counter)
{
    struct json *json = &rows->kinds[FLEET_COUNTS];
    for (size_t i = 0; i < table_count(&counter->groups); i++) {
        const struct tallied *const *latest = table_at(&counter->groups, i);
        const struct group_key *group = table_key(&counter->groups, latest);
        struct build_id id = object_known_build_id(group->object);
        if (!id.size)
            continue;
        json_open(json, NULL, '{');
        json_unsigned(json, "source", source);
        tags_add_json(json, "labels", group->tags);
        json_string(json, "build_id", build_id_text(&id).text);
        json_string(json, "kind", fleet_count_names[group->kind]);
        json_open(json, "counts", '[');
        for (const struct tallied *count = *latest; count; count = count->earlier)
            add_count(json, &counter->counts, count);
        json_close(json, ']');
        fleet_end_row(json);
    }
}
