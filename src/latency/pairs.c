/*
 * From one event to the next of another kind with the same key: any two events, or a system call's entry and
 * exit. The finder's `open` has the starts by that key, which is the thread unless fields are matched.
 *
 * A start that another follows has had no end, as when a query fails, and is only counted.
 */
#include "latency/pairing.h"

#include "base/text.h"
#include "catalog/probe.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_OPEN ((size_t)1 << 16)
#define MAX_MATCHED_FIELDS 8
#define PROCESS_FIELD "common_tgid"

struct open_pair {
    struct instant start;
    int64_t number; /* of a system call */
    char name[32];
    struct hit_data arguments;
    uint8_t raw[];
};

enum side {
    SIDE_START,
    SIDE_END,
    SIDES
};

/* What an event is to an interval between two. It can be both ends. */
struct pair_end {
    bool is[SIDES];
    size_t field_count;
    struct tracepoint_field fields[SIDES][MAX_MATCHED_FIELDS]; /* one of size 0 stands for the process */
};

/* Every CPU's idle task has id 0. */
static uint64_t thread_key(struct instant at)
{
    return at.tid ? (uint32_t)at.tid : (uint64_t)(uint32_t)(at.cpu + 1) << 32;
}

static struct interval interval_of(const struct open_pair *pair, struct instant end)
{
    return (struct interval){pair->start, end, bytes_of(pair->name, strlen(pair->name)),
                             .arguments = pair->arguments};
}

static void abandon(struct finder *finder, uint64_t key)
{
    const struct open_pair *pair = map_get(&finder->open, key);
    if (!pair)
        return;
    struct latency_stats *stats = &finder->stats;
    if (finder_covers(finder, &(struct interval){pair->start, pair->start}) && !finder_reads_windows(finder))
        ++*(finder->lost_at >= pair->start.time ? &stats->spanning_losses : &stats->unfinished);
    map_delete(&finder->open, key);
}

static void abandon_older_half(struct finder *finder)
{
    uint64_t mean = 0;
    map_each (slot, &finder->open)
        mean += ((const struct open_pair *)slot->value)->start.time / finder->open.count + 1;
    CLEANUP(map_free) struct map all = map_copy(&finder->open);
    map_each (slot, &all)
        if (((const struct open_pair *)slot->value)->start.time <= mean)
            abandon(finder, slot->key);
}

static struct open_pair *begin(struct finder *finder, uint64_t key, const struct hit *hit)
{
    abandon(finder, key);
    if (finder->open.count >= MAX_OPEN)
        abandon_older_half(finder);
    struct hit_data arguments = hit_data_of(hit);
    struct open_pair *pair = memory_allocate(sizeof *pair + arguments.raw.size);
    *pair = (struct open_pair){hit->at, .arguments = arguments};
    if (arguments.raw.size)
        pair->arguments.raw.data = memcpy(pair->raw, arguments.raw.data, arguments.raw.size);
    map_put(&finder->open, key, pair);
    return pair;
}

static void finish(struct finder *finder, uint64_t key, const struct hit *hit)
{
    const struct open_pair *pair = map_get(&finder->open, key);
    if (!pair)
        return;
    struct interval interval = interval_of(pair, hit->at);
    interval.result = hit_data_of(hit);
    finder_enter(finder, &interval, finder->lost_at);
    map_delete(&finder->open, key);
}

static void cut_off(struct finder *finder, uint64_t key, const struct interval_cutoff *cutoff)
{
    const struct open_pair *pair = map_get(&finder->open, key);
    if (!pair)
        return;
    struct interval interval = interval_of(pair, pair->start);
    interval.end.time = cutoff->time;
    interval.ending = cutoff->ending;
    finder_enter_open(finder, &interval, finder->lost_at);
    map_delete(&finder->open, key);
}

/* An exec ends none, since it happens inside a system call. A thread exits only in the call that asks to. */
void pairs_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    if (cutoff->ending == ENDING_EXIT && finder->stats.options.kind == INTERVAL_SYSCALL)
        map_delete(&finder->open, (uint32_t)cutoff->tid);
    if (cutoff->ending == ENDING_EXIT && !finder->options.match)
        cut_off(finder, (uint32_t)cutoff->tid, cutoff);
    if (cutoff->ending != ENDING_WATCH)
        return;
    CLEANUP(map_free) struct map all = map_copy(&finder->open);
    map_each (slot, &all)
        cut_off(finder, slot->key, cutoff);
}

bool pairs_are_open(const struct finder *finder, int32_t tid)
{
    enum interval_kind kind = finder->stats.options.kind;
    return (kind == INTERVAL_BETWEEN || kind == INTERVAL_SYSCALL) && map_get(&finder->open, (uint32_t)tid);
}

static bool is_ignored(const struct finder *finder, const struct hit *hit)
{
    return finder->options.ignored_pid && hit->at.pid == finder->options.ignored_pid;
}

static const char *typed_name(const struct finder *finder, enum side side)
{
    return side == SIDE_START ? finder->stats.options.start_event : finder->stats.options.end_event;
}

/* An event in a stream may have no name but that of its format. */
static bool is_typed(struct finder *finder, const struct event *event, const char *typed)
{
    struct tracepoints *tracepoints = finder->schemas.tracepoints;
    bool has_format = tracepoints && event->attr.type == PERF_TYPE_TRACEPOINT;
    AUTO_FREE char *tracepoint = has_format ? tracepoints_name(tracepoints, event->attr.config) : NULL;
    if (tracepoint && (text_equal(tracepoint, typed) || probe_is_named(typed, tracepoint)))
        return true;
    return event->name && (event_is_called(event, typed) || probe_is_named(typed, event->name));
}

static bool find_fields(struct finder *finder, const struct event *event, enum side side,
                        struct pair_end *end, struct error *err)
{
    CLEANUP(string_vector_free) string_vector items = {0};
    text_split(finder->options.match, ", ", &items);
    if (!items.count || items.count > MAX_MATCHED_FIELDS)
        return error_set(err, "--match needs from 1 to %d fields", MAX_MATCHED_FIELDS);
    struct tracepoints *tracepoints = finder->schemas.tracepoints;
    end->field_count = items.count;
    for (size_t i = 0; i < items.count; i++) {
        char *rest = items.items[i];
        const char *name = strsep(&rest, "=");
        if (side == SIDE_END && rest)
            name = rest;
        if (text_equal(name, PROCESS_FIELD))
            continue;
        if (tracepoints && event->attr.type == PERF_TYPE_TRACEPOINT &&
            (event->attr.sample_type & PERF_SAMPLE_RAW))
            end->fields[side][i] = tracepoints_field(tracepoints, event->attr.config, name);
        if (!end->fields[side][i].size)
            return error_set(err, "%s has no field '%s' to match", typed_name(finder, side), name);
        if (end->fields[side][i].is_array)
            return error_set(err, "'%s' is an array, and only numbers and strings can be matched", name);
    }
    return true;
}

static bool describe_end(struct finder *finder, const struct event *event, struct pair_end *end,
                         struct error *err)
{
    tracepoint_schemas_of(&finder->schemas, event); /* which reads the formats */
    for (enum side side = 0; side < SIDES; side++) {
        if (!is_typed(finder, event, typed_name(finder, side)))
            continue;
        if (finder->options.match && !find_fields(finder, event, side, end, err))
            return false;
        end->is[side] = true;
    }
    return true;
}

bool between_check_events(struct finder *finder, const struct events *events, struct error *err)
{
    for (enum side side = 0; side < SIDES; side++) {
        const struct event *found = NULL;
        vector_each (event, &events->all) {
            struct pair_end end = {0};
            if (!describe_end(finder, *event, &end, err))
                return false;
            if (end.is[side] && found)
                return error_set(err, "it has several events that %s could mean", typed_name(finder, side));
            if (end.is[side])
                found = *event;
        }
        if (!found)
            return error_set(err, "it has no event %s", typed_name(finder, side));
        if (!has_every_hit(found))
            return error_set(err, "it has only samples of %s, and between needs every hit",
                             typed_name(finder, side));
    }
    return true;
}

static uint64_t hash_field(struct tracepoint_field field, const struct hit *hit)
{
    if (!field.size)
        return (uint32_t)hit->at.pid;
    if (!field.is_text)
        return (uint64_t)tracepoint_field_number(field, hit->raw);
    struct bytes text = tracepoint_field_text(field, hit->raw);
    return table_hash(text.data, text.size);
}

static uint64_t key_of(const struct pair_end *end, enum side side, const struct hit *hit)
{
    if (!end->field_count)
        return thread_key(hit->at);
    uint64_t values[MAX_MATCHED_FIELDS];
    for (size_t i = 0; i < end->field_count; i++)
        values[i] = hash_field(end->fields[side][i], hit);
    return table_hash(values, end->field_count * sizeof *values);
}

void between_take(struct finder *finder, const struct hit *hit)
{
    struct pair_end *end = map_get(&finder->pair_ends, hit->event->index);
    if (unlikely(!end)) {
        end = map_intern(&finder->pair_ends, hit->event->index, sizeof *end);
        (void)describe_end(finder, hit->event, end, &(struct error){0}); /* see between_check_events() */
    }
    if (is_ignored(finder, hit))
        return;
    if (end->is[SIDE_END])
        finish(finder, key_of(end, SIDE_END, hit), hit);
    if (end->is[SIDE_START])
        begin(finder, key_of(end, SIDE_START, hit), hit);
}

/* Its calls have other numbers. A 64-bit process has its vDSO, at least, above 4 GB. */
static bool is_32_bit(struct finder *finder, struct instant at)
{
    if (!finder->stats.model)
        return false;
    struct task task = model_hold_task(finder->stats.model, at.pid, at.tid, at.time);
    const struct mapping *vdso =
        space_end(task.user) <= UINT32_MAX ? space_find_path(task.user, "[vdso]") : NULL;
    bool has_low_vdso = vdso;
    model_release_tasks(finder->stats.model, &task, 1);
    return has_low_vdso;
}

/* The tracepoint of fstat() is called newfstat. Either name will do. */
static const char *name_call(struct finder *finder, const struct hit *hit)
{
    const char *own = hit->schema->subject, *wanted = finder->stats.options.name;
    if (own && wanted && text_equal(own, wanted))
        return own;
    if (!own && is_32_bit(finder, hit->at))
        return NULL;
    const char *name = system_calls_name(&finder->system_calls, finder->arch, hit_number(hit, HIT_NUMBER));
    return name ? name : own;
}

static void enter_call(struct finder *finder, const struct hit *hit)
{
    uint64_t key = thread_key(hit->at);
    int64_t number = hit_number(hit, HIT_NUMBER);
    const char *name = name_call(finder, hit);
    /* A recording may have both kinds of tracepoint. The call's own has the better fields. */
    const struct open_pair *known = map_get(&finder->open, key);
    if (known && known->number == number && known->arguments.tracepoint != hit->event->attr.config) {
        if (!hit->schema->subject)
            return;
        map_delete(&finder->open, key);
    }
    struct open_pair *pair = begin(finder, key, hit);
    pair->number = number;
    if (name)
        snprintf(pair->name, sizeof pair->name, "%s", name);
    else
        snprintf(pair->name, sizeof pair->name, "syscall_%" PRId64, number);
    if (text_equal(pair->name, "exit") || text_equal(pair->name, "exit_group"))
        map_delete(&finder->open, key);
}

void system_calls_take(struct finder *finder, const struct hit *hit)
{
    if (is_ignored(finder, hit))
        return;
    if (hit->schema->role == ROLE_SYSCALL_ENTRY)
        enter_call(finder, hit);
    if (hit->schema->role != ROLE_SYSCALL_EXIT)
        return;
    /* rt_sigreturn() leaves with no number. */
    const struct open_pair *pair = map_get(&finder->open, thread_key(hit->at));
    int64_t number = hit_number(hit, HIT_NUMBER);
    if (pair && (number == pair->number || number < 0))
        finish(finder, thread_key(hit->at), hit);
}
