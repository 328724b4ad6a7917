#include "input/pprof/source.h"

#include "base/tags.h"
#include "base/text.h"
#include "input/pprof/message.h"
#include "input/symbolized.h"
#include "unwind/wait_frame.h"

#include <inttypes.h>
#include <pprof.pb-c.h>

#define NO_COLUMN SIZE_MAX
#define TRUNCATED "[truncated]"

/* One of the values that each sample has. */
struct value_column {
    size_t index;
    struct event *event;
    uint64_t scale;  /* from its unit to the event's */
    uint64_t period; /* of one sample, if the samples are not counted and this says; or 0 */
};

struct pprof_source {
    struct source source;
    struct recording *recording;
    struct pprof_message message;
    VECTOR(struct value_column) columns;
    size_t count_column;
    size_t time_column;  /* that was derived from another */
    struct event *waits; /* in a profile of wall time with thread states */
    struct map frames;   /* of struct stack_frame, by the location's id */
};

/* What the labels of one sample say. */
struct sample_labels {
    const char *host, *comm, *state, *tags;
    struct span span;
    struct sample_identity identity;
};

static const char *string_or(struct pprof_source *source, int64_t index, const char *fallback)
{
    const char *string = pprof_string(&source->message, index);
    return string ? string : fallback;
}

static const char *intern(struct pprof_source *source, int64_t index)
{
    const char *string = pprof_string(&source->message, index);
    return string ? model_intern_comm(source->recording->model, string, strlen(string)) : NULL;
}

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && !text_equal(word, *words))
        words++;
    return *words;
}
#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static int32_t label_number(struct pprof_source *source, const Pprof__Label *label)
{
    int64_t number = label->number;
    if (label->text && !text_to_signed(string_or(source, label->text, ""), &number))
        return -1;
    return number >= 0 && number <= INT32_MAX ? (int32_t)number : -1;
}

enum pprof_label_role pprof_label_role(const char *key)
{
    if (IS_ONE_OF(key, "host", "hostname"))
        return PPROF_HOST;
    if (IS_ONE_OF(key, "comm", "thread", "thread_name", "thread name", "thread_comm"))
        return PPROF_COMM;
    if (IS_ONE_OF(key, "pid", "process_id"))
        return PPROF_PID;
    if (IS_ONE_OF(key, "tid", "thread_id", "thread id"))
        return PPROF_TID;
    if (text_equal(key, "cpu"))
        return PPROF_CPU;
    if (text_equal(key, "span"))
        return PPROF_SPAN;
    return text_equal(key, "state") ? PPROF_STATE : PPROF_TAG;
}

static struct sample_labels read_labels(struct pprof_source *source, const Pprof__Sample *sample)
{
    struct sample_labels labels = {.span.depth = 1, .identity = {.pid = -1, .tid = -1, .cpu = -1}};
    AUTO_BUFFER struct buffer tags = {0};
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        const char *key = string_or(source, label->key, "");
        switch (pprof_label_role(key)) {
        case PPROF_HOST:
            labels.host = intern(source, label->text);
            break;
        case PPROF_COMM:
            labels.comm = intern(source, label->text);
            break;
        case PPROF_PID:
            labels.identity.pid = label_number(source, label);
            break;
        case PPROF_TID:
            labels.identity.tid = label_number(source, label);
            break;
        case PPROF_CPU:
            labels.identity.cpu = label_number(source, label);
            break;
        case PPROF_SPAN:
            labels.span.name = intern(source, label->text);
            break;
        case PPROF_STATE:
            labels.state = pprof_string(&source->message, label->text);
            break;
        case PPROF_TAG:
            tags_add(&tags, key, string_or(source, label->text, ""));
        }
    }
    if (tags.size)
        labels.tags = model_intern_comm(source->recording->model, tags_in(&tags), tags.size);
    return labels;
}

/* Nanoseconds in the unit, or 0 if it is not one of time. */
static uint64_t nanoseconds_in(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    uint64_t scale = 1;
    for (size_t i = 0; i < countof(units); i++, scale *= 1000)
        if (text_equal(unit, units[i]))
            return scale;
    return 0;
}

static bool repeats_counts(const struct pprof_source *source, size_t column)
{
    const Pprof__Profile *profile = source->message.profile;
    for (size_t i = 0; i < profile->n_samples && source->count_column != NO_COLUMN; i++)
        if (profile->samples[i]->values[column] != profile->samples[i]->values[source->count_column])
            return false;
    return true;
}

/* A clock is named as perf names it, so that it merges with recordings. */
static bool add_column(struct pprof_source *source, size_t index, struct error *err)
{
    const Pprof__Profile *profile = source->message.profile;
    const Pprof__ValueType *type =
        index < profile->n_sample_types ? profile->sample_types[index] : &(Pprof__ValueType){0};
    const char *name = string_or(source, type->name, "events");
    uint64_t scale = IS_ONE_OF(name, "cpu", "wall") ? nanoseconds_in(string_or(source, type->unit, "")) : 0;
    bool has_states =
        profile->n_samples && wait_state_named(read_labels(source, profile->samples[0]).state) < WAIT_STATES;
    bool is_wall = scale && text_equal(name, "wall") && has_states && !source->recording->events->all.count;
    if (IS_ONE_OF(name, "events", "sample"))
        name = SYMBOLIZED_UNNAMED_EVENT;
    bool has_periods = !IS_ONE_OF(name, SYMBOLIZED_UNNAMED_EVENT, "cpu-clock", "task-clock") ||
                       !repeats_counts(source, index);
    if (is_wall || (scale && text_equal(name, "cpu")))
        name = "cpu-clock";
    uint64_t fields = PERF_SAMPLE_IP | (has_periods ? PERF_SAMPLE_PERIOD : 0);
    struct value_column column = {index, symbolized_add_event(source->recording, name, fields, err),
                                  MAX(scale, 1)};
    if (!column.event)
        return false;
    if (scale && profile->period > 0 && profile->period_type && profile->period_type->unit == type->unit)
        column.period = (uint64_t)profile->period;
    vector_push(&source->columns, column);
    column.event->wall = is_wall;
    if (is_wall) {
        source->waits =
            events_add(source->recording->events, &(struct perf_event_attr){.type = PERF_TYPE_MAX});
        event_set_name(source->waits, synthetic_name(SYNTHETIC_WAIT));
        source->waits->synthetic = true;
        source->waits->counted_as = column.event->index;
    }
    return true;
}

static bool check_values(const Pprof__Profile *profile, size_t count, struct error *err)
{
    for (size_t i = 0; i < profile->n_samples; i++) {
        const Pprof__Sample *sample = profile->samples[i];
        if (sample->n_values != count)
            return error_set(err, "sample %zu has %zu values, and not %zu", i + 1, sample->n_values, count);
        for (size_t column = 0; column < count; column++)
            if (sample->values[column] < 0)
                return error_set(err,
                                 "sample %zu has a negative value, as in a difference; give both profiles to "
                                 "`ringside diff`",
                                 i + 1);
    }
    return true;
}

static size_t find_derived_time(struct pprof_source *source)
{
    const Pprof__Profile *profile = source->message.profile;
    bool is_marked = false;
    for (size_t i = 0; i < profile->n_comments; i++)
        is_marked |= text_equal(string_or(source, profile->comments[i], ""), PPROF_DERIVED_TIME);
    for (size_t i = 0; is_marked && profile->n_sample_types > 2 && i < profile->n_sample_types; i++)
        if (text_equal(string_or(source, profile->sample_types[i]->name, ""), "cpu"))
            return i;
    return NO_COLUMN;
}

/* "samples" counts the samples of the other types. The type that pprof shows by default comes first. */
static bool add_columns(struct pprof_source *source, struct error *err)
{
    const Pprof__Profile *profile = source->message.profile;
    size_t count = profile->n_sample_types;
    if (source->message.is_cut && profile->n_samples)
        count = MAX(count, profile->samples[0]->n_values);
    if (!check_values(profile, count, err))
        return false;
    size_t first = count - 1;
    source->count_column = NO_COLUMN;
    source->time_column = find_derived_time(source);
    for (size_t i = 0; i < count && count > 1; i++) {
        int64_t name = i < profile->n_sample_types ? profile->sample_types[i]->name : 0;
        if (source->count_column == NO_COLUMN &&
            IS_ONE_OF(string_or(source, name, "samples"), "samples", "sample"))
            source->count_column = i;
        else if (name && name == profile->default_type)
            first = i;
    }
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        if (index != source->count_column && index != source->time_column && !add_column(source, index, err))
            return false;
    }
    return true;
}

static struct object_identity identify(const char *path, const char *build_id, uint64_t start)
{
    struct object_identity identity = {OBJECT_PLAIN, path, build_id_parse(&build_id)};
    if (*build_id)
        identity.build_id = (struct build_id){0};
    if (text_starts_with(path, OBJECT_KERNEL_PATH))
        identity.kind = OBJECT_KERNEL;
    else if (start >> 63 && strstr(text_base_name(path), ".ko"))
        identity.kind = OBJECT_MODULE;
    else if (text_starts_with(path, "/tmp/perf-") && text_ends_with(path, ".map"))
        identity = (struct object_identity){OBJECT_JIT, path,
                                            .base = strtoul(path + strlen("/tmp/perf-"), NULL, 10)};
    else if (identity.build_id.size && !(start >> 63))
        identity.kind = text_equal(path, "[vdso]") ? OBJECT_VDSO : OBJECT_FILE;
    return identity;
}

/* Sets the frame's object and offset. Only a build ID shows that a file on this machine may name it. */
static void place_frame(struct pprof_source *source, const Pprof__Mapping *mapping,
                        struct symbolized_frame *frame)
{
    struct object_identity identity = identify(string_or(source, mapping->path, OBJECT_UNKNOWN_PATH),
                                               string_or(source, mapping->build_id, ""), mapping->start);
    frame->object = objects_intern(source->recording->model->objects, &identity, 0);
    bool is_mapped_file = identity.kind == OBJECT_PLAIN && identity.path[0] == '/' &&
                          mapping->start % 4096 == 0 && !(mapping->start >> 63);
    if ((identity.kind <= OBJECT_VDSO || is_mapped_file) && frame->offset >= mapping->start)
        frame->offset += mapping->offset - mapping->start;
}

static bool read_lines(struct pprof_source *source, const Pprof__Location *location,
                       struct source_place *places, struct error *err)
{
    for (size_t i = 0; i < location->n_lines; i++) {
        const Pprof__Line *line = location->lines[i];
        const Pprof__Function *function = map_get(&source->message.functions, line->function);
        if (!function && line->function && !source->message.is_cut)
            return error_set(err, "location %" PRIu64 " is in function %" PRIu64 ", which is not defined",
                             location->id, line->function);
        if (function)
            places[i] =
                (struct source_place){intern(source, function->name ? function->name : function->system_name),
                                      intern(source, function->file),
                                      line->number > 0 ? (uint32_t)MIN(line->number, UINT32_MAX) : 0};
        /* An inlined call without a name would take that of its caller. */
        if (!places[i].function && i + 1 < location->n_lines)
            places[i].function = OBJECT_UNKNOWN_PATH;
    }
    return true;
}

static bool make_frame(struct pprof_source *source, uint64_t id, struct stack_frame *out, struct error *err)
{
    const Pprof__Location *location = map_get(&source->message.locations, id);
    if (!location && !source->message.is_cut)
        return error_set(err, "location %" PRIu64 " is not defined", id);
    const Pprof__Location missing = {0};
    if (!location)
        location = &missing;
    AUTO_FREE struct source_place *places = memory_zeroed(location->n_lines, sizeof *places);
    if (!read_lines(source, location, places, err))
        return false;
    struct model *model = source->recording->model;
    struct symbolized_frame frame = {model->objects->unknown, location->address, .places = places,
                                     .place_count = (uint32_t)location->n_lines};
    const Pprof__Mapping *mapping = map_get(&source->message.mappings, location->mapping);
    if (mapping)
        place_frame(source, mapping, &frame);
    if (mapping && !mapping->has_functions && !location->n_lines &&
        frame.object->identity.kind == OBJECT_FILE) {
        struct frame *unnamed = frames_intern(model->frames, &(struct frame_key){frame.object, frame.offset});
        *out = (struct stack_frame){frame.offset, unnamed, unnamed->id, ADDRESS_USER};
    } else {
        *out = symbolized_intern_frame(source->recording, &frame);
    }
    return true;
}

/* Our export marks a stack that lacks its outer frames with a location of this name. */
static bool marks_truncation(struct pprof_source *source, uint64_t id)
{
    const Pprof__Location *location = map_get(&source->message.locations, id);
    if (!location || location->mapping || location->n_lines != 1)
        return false;
    const Pprof__Function *function = map_get(&source->message.functions, location->lines[0]->function);
    return function && text_equal(string_or(source, function->name, ""), TRUNCATED);
}

static bool build_stack(struct pprof_source *source, const Pprof__Sample *sample, struct stack *stack,
                        struct error *err)
{
    size_t count = sample->n_locations;
    bool is_truncated = count > 1 && marks_truncation(source, sample->locations[count - 1]);
    stack->extent = is_truncated ? STACK_TRUNCATED : STACK_UNCHECKED;
    stack->count = count - is_truncated;
    if (stack->count > STACK_MAX_FRAMES)
        return error_set(err, "a stack is over the limit of %d frames", STACK_MAX_FRAMES);
    for (size_t i = 0; i < stack->count; i++) {
        struct stack_frame *frame = map_get(&source->frames, sample->locations[i]);
        if (!frame) {
            frame = arena_allocate(&source->message.arena, sizeof *frame);
            if (!make_frame(source, sample->locations[i], frame, err))
                return false;
            map_put(&source->frames, sample->locations[i], frame);
        }
        stack->frames[i] = *frame;
    }
    return true;
}

/* A wait is charged to the frame that it has in a recording. */
static struct stack_frame find_leaf(struct recording *recording, const struct stack *stack,
                                    enum wait_state state)
{
    const struct stack_frame *leaf = state == WAIT_BLOCKED ? wait_caller_frame(stack) : NULL;
    if (!leaf && state != WAIT_RUNNING)
        leaf = wait_entry_frame(stack);
    if (leaf)
        return *leaf;
    return stack->count ? stack->frames[0] : symbolized_unknown_frame(recording);
}

static uint64_t fields_of(const struct resolved_sample *resolved)
{
    const struct sample_identity *identity = &resolved->sample->identity;
    return (resolved->stack->count > 1 || resolved->stack->extent == STACK_TRUNCATED ? PERF_SAMPLE_CALLCHAIN
                                                                                     : 0) |
           (identity->pid >= 0 || identity->tid >= 0 ? PERF_SAMPLE_TID : 0) |
           (identity->cpu >= 0 ? PERF_SAMPLE_CPU : 0);
}

static uint64_t count_samples(const struct pprof_source *source, const struct value_column *column,
                              const int64_t *values)
{
    uint64_t value = (uint64_t)values[column->index];
    if (source->count_column != NO_COLUMN)
        return (uint64_t)values[source->count_column];
    return column->period && value ? MAX((value + column->period / 2) / column->period, 1) : value;
}

static bool take_sample(struct pprof_source *source, struct worker *worker, const Pprof__Sample *given,
                        struct error *err)
{
    struct recording *recording = source->recording;
    if (!build_stack(source, given, &worker->stack, err))
        return false;
    struct sample_labels labels = read_labels(source, given);
    struct sample sample = {.identity = labels.identity};
    struct resolved_sample resolved = {.sample = &sample,
                                       .comm = labels.comm,
                                       .host = labels.host,
                                       .tags = labels.tags,
                                       .stack = &worker->stack,
                                       .span = labels.span.name ? &labels.span : NULL};
    enum wait_state state = source->waits ? wait_state_named(labels.state) % WAIT_STATES : WAIT_RUNNING;
    resolved.leaf = find_leaf(recording, &worker->stack, state);
    if (source->time_column != NO_COLUMN)
        resolved.cpu_time = (uint64_t)given->values[source->time_column];
    recording->counts.has_spans |= resolved.span != NULL;
    vector_each (column, &source->columns) {
        if (!given->values[column->index] && source->columns.count > 1)
            continue;
        if (__builtin_mul_overflow(given->values[column->index], column->scale, &sample.period))
            sample.period = UINT64_MAX;
        resolved.count = count_samples(source, column, given->values);
        if (!symbolized_add_weight(&recording->counts.weight, MAX(sample.period, resolved.count), err))
            return false;
        resolved.wait.state = column->event->wall ? state : WAIT_RUNNING;
        resolved.event = resolved.wait.state == WAIT_RUNNING ? column->event : source->waits;
        column->event->attr.sample_type |= fields_of(&resolved);
        recording_count_samples(recording, column->event, resolved.count);
        if (resolved.wait.state == WAIT_RUNNING) {
            recording->counts.records[PERF_RECORD_SAMPLE] += resolved.count;
        } else {
            recording->counts.waits += resolved.count;
            recording->counts.synthetic[SYNTHETIC_WAIT] += resolved.count;
        }
        worker_take_resolved_sample(worker, &resolved);
    }
    return true;
}

/* The samples are sums already, so one worker takes them all. */
static bool feed(struct source *base, struct worker *worker, struct error *err)
{
    struct pprof_source *source = container_of(base, struct pprof_source, source);
    const Pprof__Profile *profile = source->message.profile;
    if (worker->index)
        return true;
    for (size_t i = 0; i < profile->n_samples; i++)
        if (!take_sample(source, worker, profile->samples[i], err))
            return error_prefix(err, "%s: sample %zu", source->recording->name, i + 1);
    /* A consumer would load the symbols of each new object, but most frames have their names. */
    while (frames_take_new_object(source->recording->model->frames))
        continue;
    return worker_finish_batch(worker, &(struct batch){0}, err);
}

static void free_source(struct pprof_source *source)
{
    pprof_message_free(&source->message);
    vector_free(&source->columns);
    map_free(&source->frames);
}

bool pprof_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err)
{
    CLEANUP(free_source) struct pprof_source source = {.source.feed = feed, .recording = recording};
    if (!pprof_message_read(&source.message, &recording->input, err) || !add_columns(&source, err))
        return error_prefix(err, "%s", recording->name);
    const Pprof__Profile *profile = source.message.profile;
    recording->counts.times =
        (struct time_range){profile->start, saturating_add(profile->start, profile->duration)};
    pipeline->source = &source.source;
    bool done = pipeline_run(pipeline, err);
    pipeline->source = NULL;
    if (done && source.message.is_cut)
        warnings_add(recording->model->warnings,
                     "%s: cut short: using its whole samples, whose names may be missing", recording->name);
    return done;
}
