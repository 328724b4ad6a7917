#include "profile/rewrite.h"

#include "base/text.h"
#include "base/thread.h"
#include "binary/object.h"
#include "profile/projection.h"

#define FETCH_AHEAD 8

/* What becomes of the samples with one set of labels. Each may be NO_ID. */
struct label_change {
    uint32_t labels, root, tip;
};

struct rewriting {
    struct profile *profile;
    struct flattening options;
    struct projection locations;
    struct label_change *changes; /* by the old labels */
    uint64_t *hashes;             /* by sample */
    size_t max_calls;             /* of any location */
};

/* Returns the end of the new stack, for which `out` has room. */
static uint32_t *spell_stack(const struct rewriting *rewriting, const struct profile_sample *sample,
                             uint32_t *out)
{
    const uint32_t *first = rewriting->locations.first, *ids = rewriting->locations.ids.items;
    struct label_change change = rewriting->changes[sample->labels];
    const uint32_t *stack = sample->depth ? sample->stack : &sample->leaf;
    if (!sample->depth && rewriting->options.keeps_empty)
        return out;
    if (change.tip != NO_ID)
        *out++ = change.tip;
    const uint32_t *start = out;
    for (size_t i = 0, depth = MAX(sample->depth, 1); i < depth; i++) {
        uint32_t call = first[stack[i]], end = first[stack[i] + 1];
        if (rewriting->options.joins_parts && i && stack[i] != stack[i - 1] && ids[call] == out[-1])
            continue;
        while (call < end)
            *out++ = ids[call++];
    }
    if (out == start)
        *out++ = rewriting->locations.of_leaf[sample->leaf];
    if (change.root != NO_ID)
        *out++ = change.root;
    return out;
}

static void rewrite_part(void *context, size_t job)
{
    const struct rewriting *rewriting = context;
    const struct profile *profile = rewriting->profile;
    struct profile_sample **samples = profile->samples.items;
    size_t count = profile->samples.count, end = count * (job + 1) / profile->jobs;
    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t i = count * job / profile->jobs; i < end; i++) {
        __builtin_prefetch(samples[MIN(i + FETCH_AHEAD, end - 1)]);
        struct profile_sample *old = samples[i];
        samples[i] = NULL;
        if (rewriting->changes[old->labels].labels == NO_ID)
            continue;
        uint32_t *stack = (void *)buffer_room(
            &scratch, (((size_t)old->depth + 1) * rewriting->max_calls + 2) * sizeof *stack);
        uint32_t depth = (uint32_t)(spell_stack(rewriting, old, stack) - stack);
        struct profile_sample *sample = samples[i] =
            depth <= old->depth ? old
                                : arena_allocate(&profile->shards[job].arena, profile_sample_size(depth));
        sample->counts = old->counts;
        sample->labels = rewriting->changes[old->labels].labels;
        sample->leaf = rewriting->locations.of_leaf[old->leaf];
        sample->depth = depth;
        sample->series = old->series;
        memcpy(sample->stack, stack, depth * sizeof *stack);
        struct bytes key = profile_sample_key(sample);
        rewriting->hashes[i] = table_hash(key.data, key.size);
    }
}

struct seen_sample {
    uint32_t hash;
    uint32_t number; /* its index plus one, or 0 in a free slot */
};

/* Each job takes the samples with some of the hashes. A table would copy their keys. */
static void join_equal_samples(void *context, size_t job)
{
    const struct rewriting *rewriting = context;
    const struct profile *profile = rewriting->profile;
    struct profile_sample **samples = profile->samples.items;
    AUTO_VECTOR u32_vector own = {0};
    for (uint32_t i = 0; i < profile->samples.count; i++)
        if ((rewriting->hashes[i] >> 32) * profile->jobs >> 32 == job && samples[i])
            vector_push(&own, i);
    size_t mask = 1;
    while (mask < own.count + own.count / 4)
        mask = mask * 2 + 1;
    AUTO_FREE struct seen_sample *slots = memory_zeroed(mask + 1, sizeof *slots);
    for (size_t i = 0; i < own.count; i++) {
        __builtin_prefetch(
            &slots[rewriting->hashes[own.items[MIN(i + 2 * FETCH_AHEAD, own.count - 1)]] & mask]);
        uint32_t index = own.items[i], later = own.items[MIN(i + FETCH_AHEAD, own.count - 1)];
        uint32_t hash = (uint32_t)rewriting->hashes[index],
                 twin = slots[rewriting->hashes[later] & mask].number;
        if (twin) {
            __builtin_prefetch(samples[twin - 1]);
            __builtin_prefetch(samples[later]);
        }
        struct seen_sample *slot = &slots[hash & mask];
        while (slot->number &&
               (slot->hash != hash || !profile_samples_match(samples[slot->number - 1], samples[index])))
            slot = &slots[(size_t)(slot - slots + 1) & mask];
        if (slot->number) {
            counts_add(&samples[slot->number - 1]->counts, samples[index]->counts);
            samples[index] = NULL;
        } else {
            *slot = (struct seen_sample){hash, index + 1};
        }
    }
}

/* Frees what the rewriting holds. */
static void rewrite_samples(struct rewriting *rewriting)
{
    struct profile *profile = rewriting->profile;
    AUTO_FREE uint64_t *hashes = rewriting->hashes = memory_zeroed(profile->samples.count, sizeof *hashes);
    rewriting->max_calls = 1;
    for (size_t i = 0; rewriting->locations.first[i] < rewriting->locations.ids.count; i++)
        rewriting->max_calls =
            MAX(rewriting->max_calls, rewriting->locations.first[i + 1] - rewriting->locations.first[i]);
    thread_for_each(profile->jobs, profile->jobs, rewrite_part, rewriting);
    if (!rewriting->options.keeps_duplicates)
        thread_for_each(profile->jobs, profile->jobs, join_equal_samples, rewriting);
    size_t kept = 0;
    vector_each (sample, &profile->samples)
        if (*sample)
            profile->samples.items[kept++] = *sample;
    profile->samples.count = kept;
    projection_close(&rewriting->locations);
    free(rewriting->changes);
}

/* Returns the indices of an array in sorted order, to be freed. The comparison gets pointers to indices. */
static uint32_t *sort_indices(size_t count, int (*compare)(const void *, const void *, void *), void *context)
{
    uint32_t *order = memory_zeroed(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare, context);
    return order;
}

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct function *functions = context;
    const struct function *a = &functions[*(const uint32_t *)left], *b = &functions[*(const uint32_t *)right];
    int order = a->name == b->name ? 0 : text_compare(a->name, b->name);
    if (!order)
        order = strcmp(a->object, b->object);
    if (!order)
        order = COMPARE(a->address, b->address);
    if (!order)
        order = COMPARE(a->kind, b->kind);
    return order ? order : COMPARE(a->inlined, b->inlined);
}

/* Gives the profile its new functions, and returns the new number of each of the old. */
static uint32_t *rename_functions(struct profile *profile, const struct profile *old,
                                  struct flattening options)
{
    size_t count = table_count(&old->functions);
    AUTO_FREE struct function *functions = memory_zeroed(count, sizeof *functions);
    for (uint32_t id = 0; id < count; id++) {
        functions[id] = *profile_function(old, id);
        if (options.rename)
            options.rename(options.context, id, &functions[id]);
    }
    AUTO_FREE uint32_t *order = sort_indices(count, compare_functions, functions);
    uint32_t *numbers = memory_zeroed(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[order[i]] = profile_add_flat(profile, functions[order[i]]);
    return numbers;
}

struct flat_locations {
    struct profile *profile;
    const uint32_t *functions;
    bool keeps_lines, keeps_addresses;
    struct table lines;
};

/* Where there is no line, the address stands in for it. */
static uint32_t flat_location(void *context, const struct location *location, struct call call)
{
    struct flat_locations *flat = context;
    call.function = flat->functions[call.function];
    if (!flat->keeps_lines || !location->object)
        return call.function;
    const uint64_t key[] = {call.function, (uintptr_t)call.file, call.line,
                            call.file && !flat->keeps_addresses ? 0 : (uintptr_t)location};
    bool added;
    uint32_t *id = table_intern(&flat->lines, key, sizeof key, &added);
    if (added) {
        struct location line = *location;
        line.function = call.function;
        line.first_call = (uint32_t)flat->profile->calls.count;
        vector_push(&flat->profile->calls, call);
        *id = profile_add_location(flat->profile, line);
    }
    return *id;
}

static struct label_change change_labels(struct profile *profile, struct labels *labels,
                                         struct flattening options)
{
    struct label_change change = {NO_ID, NO_ID, NO_ID};
    if (options.relabel && !options.relabel(options.context, labels))
        return change;
    change.labels = 0;
    if (options.under_comm && labels->comm)
        change.root = profile_add_function(profile, (struct function){labels->comm, ""});
    if (options.ends_in_state && labels->state) {
        AUTO_FREE char *name = memory_format("[%s]", wait_state_name(labels->state));
        change.tip = profile_add_function(profile, (struct function){name, ""});
    }
    return change;
}

void profile_flatten(struct profile *profile, struct flattening options)
{
    size_t count = table_count(&profile->labels);
    struct rewriting rewriting = {profile, options,
                                  .changes = memory_zeroed(count, sizeof *rewriting.changes)};
    AUTO_FREE struct labels *labels = memory_zeroed(count, sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        labels[i] = *profile_labels(profile, i);
        rewriting.changes[i] = change_labels(profile, &labels[i], options);
    }

    CLEANUP(profile_close)
    struct profile old = {
        .functions = profile->functions, .locations = profile->locations, .calls = profile->calls};
    profile->functions = (struct table){0};
    profile->locations = (__typeof__(old.locations)){0};
    profile->calls = (__typeof__(old.calls)){0};
    AUTO_FREE uint32_t *functions = rename_functions(profile, &old, options);
    struct flat_locations flat = {profile, functions, options.keeps_lines, options.keeps_addresses,
                                  TABLE_OF(uint32_t)};
    projection_open(&rewriting.locations, &old, flat_location, &flat);
    table_free(&flat.lines);

    table_free(&profile->labels);
    for (size_t i = 0; i < count; i++) {
        struct label_change *change = &rewriting.changes[i];
        if (change->labels == NO_ID)
            continue;
        for (uint32_t *place = labels[i].places; place < labels[i].places + LABEL_PLACES; place++)
            *place = *place ? rewriting.locations.of_leaf[*place] : 0;
        *change = (struct label_change){profile_add_labels(profile, labels[i]),
                                        change->root == NO_ID ? NO_ID : functions[change->root],
                                        change->tip == NO_ID ? NO_ID : functions[change->tip]};
    }
    rewrite_samples(&rewriting);
}

int profile_compare_objects(struct object *a, struct object *b)
{
    if (a == b || !a || !b)
        return COMPARE(!a, !b);
    int order = strcmp(a->identity.path, b->identity.path);
    return order ? order
                 : memcmp(object_known_build_id(a).bytes, object_known_build_id(b).bytes, BUILD_ID_MAX);
}

struct location_order {
    const struct profile *profile;
    bool by_address;
};

static int compare_names(const struct profile *profile, uint32_t a, uint32_t b)
{
    return a == b ? 0 : text_compare(profile_function(profile, a)->name, profile_function(profile, b)->name);
}

static int compare_locations(const void *left, const void *right, void *context)
{
    const struct location_order *by = context;
    const struct profile *profile = by->profile;
    const struct location *a = &profile->locations.items[*(const uint32_t *)left],
                          *b = &profile->locations.items[*(const uint32_t *)right];
    int order = profile_compare_objects(a->object, b->object);
    if (!order && by->by_address)
        order = COMPARE(a->offset - a->is_return, b->offset - b->is_return);
    if (!order)
        order = COMPARE(profile_function(profile, a->function)->inlined,
                        profile_function(profile, b->function)->inlined);
    if (!order)
        order = compare_names(profile, a->function, b->function);
    if (!order)
        order = COMPARE(a->call_count, b->call_count);
    for (uint32_t i = 0; !order && i + 1 < a->call_count; i++)
        order = compare_names(profile, profile->calls.items[a->first_call + i].function,
                              profile->calls.items[b->first_call + i].function);
    return order;
}

static void sort_locations(struct profile *profile, bool by_address, struct projection *numbers)
{
    size_t count = profile->locations.count;
    struct location_order by = {profile, by_address};
    AUTO_FREE uint32_t *order = sort_indices(count, compare_locations, &by);
    *numbers = (struct projection){.first = memory_zeroed(count + 1, sizeof(uint32_t)),
                                   .of_leaf = memory_zeroed(count, sizeof(uint32_t))};
    __typeof__(profile->locations) sorted = {0};
    for (size_t i = 0; i < count; i++) {
        if (!i || compare_locations(&order[i - 1], &order[i], &by) != 0)
            vector_push(&sorted, profile->locations.items[order[i]]);
        numbers->of_leaf[order[i]] = (uint32_t)sorted.count - 1;
    }
    for (uint32_t i = 0; i < count; i++) {
        vector_push(&numbers->ids, numbers->of_leaf[i]);
        numbers->first[i + 1] = i + 1;
    }
    vector_free(&profile->locations);
    profile->locations = sorted;
}

static int compare_labels(const void *left, const void *right, void *profile)
{
    const struct labels *a = profile_labels(profile, *(const uint32_t *)left),
                        *b = profile_labels(profile, *(const uint32_t *)right);
    const int orders[] = {
        text_compare(a->host, b->host), text_compare(a->file, b->file), COMPARE(a->event, b->event),
        COMPARE(a->pid, b->pid),        COMPARE(a->tid, b->tid),        text_compare(a->comm, b->comm),
        text_compare(a->span, b->span), COMPARE(a->state, b->state),    text_compare(a->waker, b->waker),
        COMPARE(a->cpu, b->cpu),        text_compare(a->tags, b->tags),
    };
    for (size_t i = 0; i < countof(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static struct label_change *sort_labels(struct profile *profile, const bool *events)
{
    size_t count = table_count(&profile->labels);
    AUTO_FREE uint32_t *order = sort_indices(count, compare_labels, profile);
    CLEANUP(profile_close) struct profile old = {.labels = profile->labels};
    profile->labels = (struct table){0};
    struct label_change *changes = memory_zeroed(count, sizeof *changes);
    for (size_t i = 0; i < count; i++) {
        const struct labels *labels = profile_labels(&old, order[i]);
        changes[order[i]] = (struct label_change){
            events[labels->event] ? profile_add_labels(profile, *labels) : NO_ID, NO_ID, NO_ID};
    }
    return changes;
}

/* Samples go by a hash of their stack, so that comparing seldom follows a pointer. */
struct sample_order {
    uint64_t hash;
    struct profile_sample *sample;
    uint32_t labels;
};

static int compare_samples(const void *left, const void *right)
{
    const struct sample_order *a = left, *b = right;
    if (a->labels != b->labels)
        return COMPARE(a->labels, b->labels);
    if (a->hash != b->hash)
        return COMPARE(a->hash, b->hash);
    if (a->sample->depth != b->sample->depth)
        return COMPARE(a->sample->depth, b->sample->depth);
    return memcmp(&a->sample->labels, &b->sample->labels, profile_sample_key(a->sample).size);
}

void profile_sort(struct profile *profile, const bool *events, bool by_address)
{
    struct rewriting rewriting = {profile, .changes = sort_labels(profile, events)};
    sort_locations(profile, by_address, &rewriting.locations);
    rewrite_samples(&rewriting);

    size_t count = profile->samples.count;
    AUTO_FREE struct sample_order *order = memory_zeroed(count, sizeof *order);
    AUTO_BUFFER struct buffer key = {0};
    for (size_t i = 0; i < count; i++) {
        struct profile_sample *sample = profile->samples.items[i];
        bool is_truncated = !profile->locations.items[sample->stack[sample->depth - 1]].object;
        key.size = 0;
        buffer_u32(&key, sample->leaf);
        buffer_add(&key, sample->stack, (sample->depth - is_truncated) * sizeof *sample->stack);
        order[i] = (struct sample_order){table_hash(key.data, key.size), sample, sample->labels};
    }
    qsort(order, count, sizeof *order, compare_samples);
    for (size_t i = 0; i < count; i++)
        profile->samples.items[i] = order[i].sample;
}
