#include "cli/gathering.h"

#include "cli/console.h"

#include <errno.h>

struct gathering {
    struct reading *reading;
    bool count_stacks, wants_sources;
    unsigned details;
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

struct recording *gathering_open(struct reading *reading, const struct member *member, struct filter *filter,
                                 struct error *err)
{
    struct recording *recording = recording_open_member(member, &reading->search, &reading->notes, err);
    if (!recording) {
        if (!reading->paths.count && err->code == ENOENT)
            (void)error_hint(err, "make one with `ringside record -- PROGRAM`, or give -i FILE");
        return NULL;
    }
    filter->times.count = 0;
    if (reading->times &&
        !filter_parse_times(filter, reading->times, features_sample_times(&recording->features), err)) {
        (void)error_prefix(err, "%s", recording->name);
    } else if (check_filter(recording, filter, err)) {
        recording->input.progress = &reading->progress.done;
        recording->model->objects->library = reading->library ? reading->library->objects : NULL;
        return recording;
    }
    recording_close(recording);
    return NULL;
}

bool gathering_run(struct recording *recording, const struct recording_pass *pass, struct error *err)
{
    /* Text only shows what its samples have once it has been read. */
    return recording_run(recording, pass, err) && check_filter(recording, pass->filter, err);
}

static void ignore_sample(struct consumer *consumer, struct worker *worker,
                          const struct observation *observation)
{
    (void)consumer;
    (void)worker;
    (void)observation;
}

static bool read_profile(const struct gathering *gathering, struct recording *recording,
                         const struct filter *filter, unsigned jobs, struct profile *profile,
                         struct error *err)
{
    profile_open(profile, recording->model, gathering->details, gathering->wants_sources, jobs);
    profile->host = recording_host(recording);
    profile->file = recording->name;
    struct consumer *consumer =
        gathering->count_stacks ? &profile->consumer : &(struct consumer){.sample = ignore_sample};
    if (!gathering_run(recording, &(struct recording_pass){consumer, filter, jobs}, err))
        return false;
    if (gathering->count_stacks)
        frames_name_all(recording->model->frames, gathering->wants_sources, jobs);
    return true;
}

static void await_turn(struct gathering *gathering, size_t index)
{
    WITH_LOCK(&gathering->lock);
    while (gathering->turn != index)
        pthread_cond_wait(&gathering->turn_changed, &gathering->lock);
}

static void pass_turn(struct gathering *gathering)
{
    WITH_LOCK(&gathering->lock);
    gathering->turn++;
    pthread_cond_broadcast(&gathering->turn_changed);
}

/* The rest are still read, so that one run names every bad input. */
static void note_failure(struct gathering *gathering, const struct error *err)
{
    if (gathering->failures++)
        console_fail(&gathering->error);
    gathering->error = *err;
}

static void add_input(struct gathering *gathering, size_t index, struct filter *filter, unsigned lane)
{
    struct reading *reading = gathering->reading;
    const struct member *member = &reading->members.items[index];
    /* One large input among small ones must not be left with one thread. */
    unsigned jobs =
        1 + (unsigned)((double)reading->jobs * (double)member->size / (double)(gathering->total_size + 1));
    struct error err;
    struct profile part = {0};
    struct recording *recording = gathering_open(reading, member, filter, &err);
    bool read =
        recording && read_profile(gathering, recording, filter, MIN(jobs, reading->jobs), &part, &err);

    await_turn(gathering, index);
    struct matches matches;
    if (!read)
        note_failure(gathering, &err);
    bool adding = !gathering->failures;
    if (adding) {
        merger_match(&reading->merger, &part, recording->events, &matches);
        totals_add(&reading->totals, recording, matches.events.items);
        runs_add(&reading->runs, recording);
    }
    pass_turn(gathering);
    if (adding)
        merger_add(&reading->merger, &part, &matches, lane);
    profile_close(&part);
    recording_close(recording);
}

static void run_lane(void *context, size_t lane)
{
    struct gathering *gathering = context;
    CLEANUP(filter_free) struct filter filter = filter_copy(&gathering->reading->filter);
    for (size_t index; (index = gathering->next++) < gathering->reading->members.count;)
        add_input(gathering, index, &filter, (unsigned)lane);
}

static bool sum_several(struct gathering *gathering, struct error *err)
{
    struct reading *reading = gathering->reading;
    vector_each (member, &reading->members)
        gathering->total_size += member->size;
    unsigned lanes = (unsigned)MIN(reading->jobs, reading->members.count);
    profile_open(&reading->profile, reading->library, gathering->details, gathering->wants_sources, lanes);
    merger_open(&reading->merger, &reading->profile);
    thread_for_each(lanes, lanes, run_lane, gathering);
    if (gathering->failures == 1) {
        *err = gathering->error;
        return false;
    }
    if (gathering->failures) {
        console_fail(&gathering->error);
        return error_set(err, "%zu of the %zu inputs cannot be read", gathering->failures,
                         reading->members.count);
    }
    merger_finish(&reading->merger);
    reading->events = &reading->merger.events;
    return true;
}

static bool sum_one(struct gathering *gathering, struct error *err)
{
    struct reading *reading = gathering->reading;
    struct recording *recording = reading->recording;
    if (!read_profile(gathering, recording, &reading->filter, reading->jobs, &reading->profile, err))
        return false;
    totals_add(&reading->totals, recording, NULL);
    reading->events = recording->events;
    return true;
}

bool gathering_sum(struct reading *reading, bool count_stacks, unsigned details, bool wants_sources,
                   struct error *err)
{
    struct gathering gathering = {reading, count_stacks, wants_sources, details};
    progress_start(&reading->progress, &reading->members, "naming frames");
    bool summed = reading->recording ? sum_one(&gathering, err) : sum_several(&gathering, err);
    progress_stop(&reading->progress);
    return summed;
}
