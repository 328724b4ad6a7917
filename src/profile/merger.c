#include "profile/merger.h"

#include "base/text.h"

void merger_open(struct merger *merger, struct profile *sum, struct objects *objects)
{
    *merger = (struct merger){sum, objects, TABLE_OF(struct object *), TABLE_OF(uint32_t)};
}

static struct object *match_object(struct merger *merger, struct object *object)
{
    struct object_identity identity = {object->identity.kind, object->identity.path,
                                       object_known_build_id(object)};
    if (identity.kind == OBJECT_JIT)
        identity.path = OBJECT_ANY_JIT_PATH;
    /* Without a build ID, two files that were at one path may differ in their lines. */
    if (!identity.build_id.size)
        return objects_intern(merger->objects, identity.kind == OBJECT_FILE ? &object->identity : &identity,
                              0);
    struct object **known = table_intern(&merger->by_build_id, identity.build_id.bytes, BUILD_ID_MAX, NULL);
    if (!*known)
        *known = objects_intern(merger->objects, &identity, 0);
    return *known;
}

/* The last object that a function was seen in, and what it became there. */
struct function_match {
    const struct object *object;
    uint32_t id;
};

struct part_matching {
    struct merger *merger;
    const struct profile *part;
    struct object **objects; /* by the index of the part's */
    struct function_match *functions;
};

/* They are taken in the order that the recording has them, which no thread decides. */
static struct object **match_objects(struct merger *merger, const struct profile *part)
{
    size_t count = 0;
    vector_each (location, &part->locations)
        count = MAX(count, location->object ? location->object->index + (size_t)1 : 0);
    struct object **objects = memory_zeroed(count, sizeof(struct object *));
    vector_each (location, &part->locations)
        if (location->object)
            objects[location->object->index] = location->object;
    for (size_t i = 0; i < count; i++)
        if (objects[i])
            objects[i] = match_object(merger, objects[i]);
    return objects;
}

/* Where a function starts tells it from another of its name, but only a build ID promises the same layout. */
static uint32_t match_function(const struct part_matching *matching, const struct object *object, uint32_t id)
{
    struct function_match *match = &matching->functions[id];
    if (match->object == object)
        return match->id;
    struct function function = *profile_function(matching->part, id);
    if (!text_equal(function.object, language_object_path(LANGUAGE_JAVASCRIPT)))
        function.object = object->name;
    if (function.binary) {
        /* pprof gives a build ID, but does not say where a function starts. */
        function.binary = object->identity.build_id.size && function.address ? object->index + 1 : 0;
        /* Each boot puts the kernel somewhere else. */
        if (!function.binary || object_is_kernel(object))
            function.address = 0;
    }
    *match = (struct function_match){object, profile_add_function(matching->merger->sum, function)};
    return match->id;
}

static bool has_source(const struct profile *profile, const struct location *location)
{
    return location->call_count > 1 || profile_leaf_call(profile, location).file;
}

static uint32_t match_location(const struct part_matching *matching, const struct location *from)
{
    const struct profile *part = matching->part;
    struct profile *sum = matching->merger->sum;
    if (!from->object)
        return profile_add_flat(sum, *profile_function(part, from->function));
    struct location location = *from;
    location.object = matching->objects[from->object->index];
    location.function = match_function(matching, location.object, from->function);
    const uint64_t key[] = {location.object->index, location.offset, location.function, location.is_return};
    bool added;
    uint32_t *id = table_intern(&matching->merger->locations, key, sizeof key, &added);
    /* One recording may know the source of an address that an earlier one did not. */
    if (!added && (!has_source(part, from) || has_source(sum, &sum->locations.items[*id])))
        return *id;
    location.first_call = (uint32_t)sum->calls.count;
    for (uint32_t i = 0; i < from->call_count; i++) {
        struct call call = part->calls.items[from->first_call + i];
        vector_push(&sum->calls, (struct call){profile_string(sum, call.file), call.line,
                                               match_function(matching, location.object, call.function)});
    }
    if (added)
        *id = profile_add_location(sum, location);
    sum->locations.items[*id] = location;
    return *id;
}

struct matches merger_match(struct merger *merger, const struct profile *part, const uint32_t *events)
{
    struct profile *sum = merger->sum;
    struct matches matches = {memory_zeroed(table_count(&part->labels), sizeof(uint32_t)),
                              memory_zeroed(part->locations.count, sizeof(uint32_t))};
    AUTO_FREE struct function_match *functions =
        memory_zeroed(table_count(&part->functions), sizeof *functions);
    AUTO_FREE struct object **objects = match_objects(merger, part);
    struct part_matching matching = {merger, part, objects, functions};
    for (size_t i = 0; i < part->locations.count; i++)
        matches.locations[i] = match_location(&matching, &part->locations.items[i]);

    for (size_t i = 0; i < table_count(&part->labels); i++) {
        struct labels labels = *profile_labels(part, i);
        labels.event = events[labels.event];
        for (size_t place = 0; place < LABEL_PLACES; place++)
            labels.places[place] = matches.locations[labels.places[place]];
        matches.labels[i] = profile_add_labels(sum, labels);
    }
    wall_tally_merge(&sum->wall, &part->wall);
    weight_sizes_add(&sum->sizes, part->sizes);
    vector_each (rate, &part->clock_rates)
        vector_push(&sum->clock_rates,
                    (struct clock_rate){profile_string(sum, rate->host), events[rate->event], rate->cycles,
                                        rate->nanoseconds});
    for (size_t event = 0; event < part->filtered_out.count; event++)
        counts_add_at(&sum->filtered_out, events[event], part->filtered_out.items[event]);
    return matches;
}

static bool is_empty(const struct profile_sample *sample)
{
    return !sample->counts.samples && !sample->counts.period;
}

void merger_add(struct profile_shard *shard, const struct profile *part, struct matches matches)
{
    vector_each (item, &part->samples) {
        const struct profile_sample *from = *item;
        if (matches.drops_empty && is_empty(from))
            continue;
        struct profile_sample *sample = profile_begin_sample(shard, from->depth);
        *sample = (struct profile_sample){from->counts, matches.labels[from->labels],
                                          matches.locations[from->leaf], from->depth, from->series};
        for (uint32_t i = 0; i < from->depth; i++)
            sample->stack[i] = matches.locations[from->stack[i]];
        profile_end_sample(shard, sample);
    }
    free(matches.labels);
    free(matches.locations);
}

void merger_add_flat(struct profile *sum, const struct profile *part)
{
    struct matches matches = {memory_zeroed(table_count(&part->labels), sizeof(uint32_t)),
                              memory_zeroed(part->locations.count, sizeof(uint32_t)), true};
    vector_each (sample, &part->samples) {
        if (is_empty(*sample))
            continue;
        matches.labels[(*sample)->labels] = matches.locations[(*sample)->leaf] = true;
        for (uint32_t i = 0; i < (*sample)->depth; i++)
            matches.locations[(*sample)->stack[i]] = true;
    }
    for (size_t i = 0; i < table_count(&part->labels); i++)
        if (matches.labels[i])
            matches.labels[i] = profile_add_labels(sum, *profile_labels(part, i));
    for (size_t i = 0; i < part->locations.count; i++)
        if (matches.locations[i])
            matches.locations[i] = profile_add_flat(sum, *profile_function(part, i));
    merger_add(sum->shards, part, matches);
    profile_collect(sum);
}

/* A function without a build ID, as in text, joins the first of its name in an object of the same name. */
static void join_namesakes(struct profile *sum)
{
    size_t count = table_count(&sum->functions);
    CLEANUP(table_free) struct table namesakes = TABLE_OF(const struct function *);
    for (size_t id = 0; id < count; id++) {
        const struct function *function = profile_function(sum, id);
        if (!function->binary)
            continue;
        const char *key[] = {function->name, function->object};
        const struct function **first = table_intern(&namesakes, (const void *)key, sizeof key, NULL);
        if (!*first || function->binary < (*first)->binary ||
            (function->binary == (*first)->binary && function->address < (*first)->address))
            *first = function;
    }
    AUTO_FREE uint32_t *joined = memory_zeroed(count, sizeof *joined);
    for (uint32_t id = 0; id < count; id++) {
        const struct function *function = profile_function(sum, id), **first = NULL;
        const char *key[] = {function->name, function->object};
        if (!function->binary && !function->inlined)
            first = table_find(&namesakes, (const void *)key, sizeof key);
        joined[id] = first ? table_index(*first) : id;
    }
    vector_each (location, &sum->locations)
        location->function = joined[location->function];
    vector_each (call, &sum->calls)
        call->function = joined[call->function];
}

void merger_close(struct merger *merger)
{
    table_free(&merger->by_build_id);
    table_free(&merger->locations);
    join_namesakes(merger->sum);
    profile_finish(merger->sum);
}

static uint32_t copy_location(struct profile *copy, const struct profile *profile, struct location location)
{
    uint32_t first = location.first_call;
    location.function = profile_add_function(copy, *profile_function(profile, location.function));
    location.first_call = (uint32_t)copy->calls.count;
    for (const struct call *call = &profile->calls.items[first];
         call < &profile->calls.items[first + location.call_count]; call++)
        vector_push(&copy->calls,
                    (struct call){profile_string(copy, call->file), call->line,
                                  profile_add_function(copy, *profile_function(profile, call->function))});
    return profile_add_location(copy, location);
}

void merger_copy_leaves(struct profile *copy, const struct profile *profile)
{
    profile_open(copy, 1);
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        profile_add_labels(copy, *profile_labels(profile, i));
    for (size_t event = 0; event < profile->filtered_out.count; event++)
        counts_add_at(&copy->filtered_out, event, profile->filtered_out.items[event]);
    AUTO_FREE uint32_t *places = memory_zeroed(profile->locations.count, sizeof *places); /* plus one */
    vector_each (item, &profile->samples) {
        const struct profile_sample *from = *item;
        if (!places[from->leaf])
            places[from->leaf] = copy_location(copy, profile, profile->locations.items[from->leaf]) + 1;
        struct profile_sample *sample = profile_begin_sample(copy->shards, 0);
        *sample = (struct profile_sample){from->counts, from->labels, places[from->leaf] - 1};
        profile_end_sample(copy->shards, sample);
    }
    profile_finish(copy);
}
