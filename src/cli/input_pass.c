#include "cli/input_pass.h"

#include "cli/console.h"
#include "profile/builder.h"
#include "profile/merger.h"

#include <errno.h>

struct input_pass {
    struct inputs *inputs;
    bool count_stacks;
    unsigned details;
    struct merger merger;
    uint64_t total_size;
    atomic_size_t next;

    /* Inputs join the sum in their own order, so that it does not depend on which was read first. */
    pthread_mutex_t lock;
    pthread_cond_t turn_changed;
    size_t turn, failures;
    struct error error;
};

static bool check_recorded(const struct recording *recording, bool wanted, uint64_t field, const char *option,
                           struct error *err)
{
    uint64_t recorded = events_sample_fields(recording->events);
    return !wanted || (recorded & field) || !recording->events->all.count ||
           error_set(err, "%s: cannot filter by %s: its samples do not say", recording->name, option);
}

static bool check_filter(const struct recording *recording, const struct filter *filter, struct error *err)
{
    return check_recorded(recording, filter->cpus.count, PERF_SAMPLE_CPU, "--cpu", err) &&
           check_recorded(recording, filter->times.count, PERF_SAMPLE_TIME, "--time", err) &&
           check_recorded(recording, filter->pids.count || filter->tids.count, PERF_SAMPLE_TID,
                          "--pid or --tid", err);
}

static bool set_times(const struct inputs *inputs, const struct member *member,
                      const struct recording *recording, struct filter *filter, struct error *err)
{
    filter->times.count = 0;
    if (!inputs->times)
        return true;
    const struct input_extent *extent =
        inputs->extents ? &inputs->extents[member - inputs->members.items] : NULL;
    if (extent)
        filter->basis = extent->basis;
    if (!filter_parse_times(filter, inputs->times, features_sample_times(&recording->features), err))
        return false;
    if (extent && inputs->times_from_start)
        vector_each (range, &filter->times)
            *range = (struct time_range){saturating_add(range->first, extent->own.first),
                                         saturating_add(range->last, extent->own.first)};
    if (time_form_of(inputs->times) != TIME_OF_DAY || filter->basis.wall_shift ||
        (extent && extent->is_untimed))
        return true;
    (void)error_set(err, "--time %s: it does not say what time of day its timestamps stand for",
                    inputs->times);
    return error_hint(err, "count from the start, as in --time 2s-3.5s; `perf record` stores the time of day "
                           "only with -k monotonic");
}

struct recording *input_pass_open(struct inputs *inputs, const struct member *member, struct filter *filter,
                                  struct error *err)
{
    struct recording *recording = recording_open_member(member, &inputs->search, &inputs->warnings, err);
    if (!recording) {
        if (!inputs->paths.count && err->code == ENOENT)
            (void)error_hint(err, "make one with `ringside record -- PROGRAM`, or give -i FILE");
        return NULL;
    }
    if (!set_times(inputs, member, recording, filter, err)) {
        (void)error_prefix(err, "%s", recording->name);
    } else if (check_filter(recording, filter, err)) {
        recording->input.progress = &inputs->progress.done;
        recording->model->objects->library = inputs->library ? inputs->library->objects : NULL;
        return recording;
    }
    recording_close(recording);
    return NULL;
}

bool input_pass_run(struct recording *recording, const struct recording_pass *pass, struct error *err)
{
    /* Text only shows what its samples have once it has been read. */
    return recording_run(recording, pass, err) && check_filter(recording, pass->filter, err);
}

static void ignore_sample(struct consumer *consumer, struct worker *worker,
                          const struct resolved_sample *resolved)
{
    (void)consumer;
    (void)worker;
    (void)resolved;
}

static bool run_with_activity(struct input_pass *input_pass, struct recording *recording,
                              struct recording_pass pass, struct error *err)
{
    struct activity_meter meter;
    activity_meter_open(&meter, pass.consumer, pass.jobs);
    pass.consumer = &meter.relay.consumer;
    bool read = input_pass_run(recording, &pass, err);
    WITH_LOCK(&input_pass->lock);
    activity_meter_close(&meter, input_pass->inputs->activity, features_wall_shift(&recording->features));
    return read;
}

static bool find_fields(const struct inputs *inputs, const struct recording *recording,
                        struct event_fields *fields, struct error *err)
{
    if (!inputs->fields.weight && !inputs->fields.labels[0])
        return true;
    if (recording_is_text(recording))
        return error_set(err, "%s: fields are read only from perf.data, and not from %s", recording->name,
                         recording_format_name(recording));
    struct bytes formats = buffer_bytes(&recording->features.sections[FEATURE_TRACING_DATA]);
    return event_fields_find(fields, &inputs->fields, recording->events, formats, err) ||
           error_prefix(err, "%s", recording->name);
}

static bool read_profile(struct input_pass *input_pass, size_t index, struct recording *recording,
                         const struct filter *filter, unsigned jobs, struct profile *profile,
                         struct error *err)
{
    struct inputs *inputs = input_pass->inputs;
    CLEANUP(event_fields_free) struct event_fields fields = {0};
    if (!find_fields(inputs, recording, &fields, err))
        return false;
    struct profile_builder builder;
    profile_open(profile, jobs);
    builder_open(&builder, profile, input_pass->details | (inputs->fields.weight ? PROFILE_WEIGHT : 0));
    builder.labelling.fields = &fields;
    builder.labelling.host = recording_host(recording);
    builder.labelling.tag_keys = inputs->tag_keys;
    builder.labelling.file = recording->name;
    builder.labelling.buckets = (struct time_buckets){
        inputs->extents && !inputs->buckets_by_timestamp ? inputs->extents[index].basis.origin : 0,
        inputs->time_quantum};
    if (inputs->moments)
        builder_keep_moments(&builder, inputs->moments);
    struct consumer *consumer =
        input_pass->count_stacks ? &builder.consumer : &(struct consumer){.sample = ignore_sample};
    struct recording_pass pass = {consumer, filter, jobs};
    bool read = inputs->activity ? run_with_activity(input_pass, recording, pass, err)
                                 : input_pass_run(recording, &pass, err);
    builder_close(&builder, read && input_pass->count_stacks ? recording->model->frames : NULL);
    if (fields.any_negative)
        warnings_add(&inputs->warnings, "%s: samples whose %s is negative weigh nothing", recording->name,
                     inputs->fields.weight);
    return read;
}

static void await_turn(struct input_pass *input_pass, size_t index)
{
    WITH_LOCK(&input_pass->lock);
    while (input_pass->turn != index)
        pthread_cond_wait(&input_pass->turn_changed, &input_pass->lock);
}

static void pass_turn(struct input_pass *input_pass)
{
    WITH_LOCK(&input_pass->lock);
    input_pass->turn++;
    pthread_cond_broadcast(&input_pass->turn_changed);
}

/* The rest are still read, so that one run names every bad input. */
static void note_failure(struct input_pass *input_pass, const struct error *err)
{
    if (input_pass->failures++)
        console_fail(&input_pass->error);
    input_pass->error = *err;
}

static void add_input(struct input_pass *input_pass, size_t index, struct filter *filter, unsigned job)
{
    struct inputs *inputs = input_pass->inputs;
    const struct member *member = &inputs->members.items[index];
    /* One large input among small ones must not be left with one thread. */
    unsigned jobs =
        1 + (unsigned)((double)inputs->jobs * (double)member->size / (double)(input_pass->total_size + 1));
    struct error err;
    struct profile part = {0};
    struct recording *recording = input_pass_open(inputs, member, filter, &err);
    bool read =
        recording && read_profile(input_pass, index, recording, filter, MIN(jobs, inputs->jobs), &part, &err);

    await_turn(input_pass, index);
    struct matches matches = {0};
    if (!read)
        note_failure(input_pass, &err);
    bool adding = !input_pass->failures;
    if (adding) {
        AUTO_FREE uint32_t *events = merged_events_add(&inputs->merged_events, recording->events);
        matches = merger_match(&input_pass->merger, &part, events);
        totals_add(&inputs->totals, recording, events);
        runs_add(&inputs->runs, recording);
    }
    pass_turn(input_pass);
    if (adding)
        merger_add(&inputs->profile.shards[job], &part, matches);
    profile_close(&part);
    recording_close(recording);
}

static void add_inputs(void *context, size_t job)
{
    struct input_pass *input_pass = context;
    CLEANUP(filter_free) struct filter filter = filter_copy(&input_pass->inputs->filter);
    for (size_t index; (index = input_pass->next++) < input_pass->inputs->members.count;)
        add_input(input_pass, index, &filter, (unsigned)job);
}

static bool sum_several(struct input_pass *input_pass, struct error *err)
{
    struct inputs *inputs = input_pass->inputs;
    vector_each (member, &inputs->members)
        input_pass->total_size += member->size;
    unsigned jobs = (unsigned)MIN(inputs->jobs, inputs->members.count);
    profile_open(&inputs->profile, inputs->jobs);
    merger_open(&input_pass->merger, &inputs->profile, inputs->library->objects);
    thread_for_each(jobs, jobs, add_inputs, input_pass);
    merger_close(&input_pass->merger);
    if (input_pass->failures == 1) {
        *err = input_pass->error;
        return false;
    }
    if (input_pass->failures) {
        console_fail(&input_pass->error);
        return error_set(err, "%zu of the %zu inputs cannot be read", input_pass->failures,
                         inputs->members.count);
    }
    inputs->events = &inputs->merged_events.events;
    return true;
}

static bool sum_one(struct input_pass *input_pass, struct error *err)
{
    struct inputs *inputs = input_pass->inputs;
    struct recording *recording = inputs->recording;
    if (!read_profile(input_pass, 0, recording, &inputs->filter, inputs->jobs, &inputs->profile, err))
        return false;
    totals_add(&inputs->totals, recording, NULL);
    inputs->events = recording->events;
    return true;
}

bool input_pass_sum(struct inputs *inputs, bool count_stacks, unsigned details, struct error *err)
{
    struct input_pass input_pass = {inputs, count_stacks, details};
    progress_start(&inputs->progress, &inputs->members, "naming frames");
    bool summed = inputs->recording ? sum_one(&input_pass, err) : sum_several(&input_pass, err);
    progress_stop(&inputs->progress);
    return summed;
}
