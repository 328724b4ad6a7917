#include "input/extent.h"

#include "input/runs.h"

#define NO_TIMES ((struct time_range){UINT64_MAX, 0})

struct seen_times {
    _Alignas(CACHE_LINE) struct time_range samples;
    struct time_range marks;
};

struct meter {
    struct consumer consumer;
    struct seen_times *workers;
};

static void extend(struct time_range *range, struct time_range more)
{
    *range = (struct time_range){MIN(range->first, more.first), MAX(range->last, more.last)};
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    const struct meter *meter = container_of(consumer, struct meter, consumer);
    uint64_t time = resolved->sample->identity.time;
    uint64_t length = event_carries_waits(resolved->event) ? resolved->sample->period : 0;
    extend(&meter->workers[worker->index].samples, (struct time_range){time - MIN(time, length), time});
}

static void take_mark(struct consumer *consumer, struct worker *worker,
                      const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    (void)synthetic;
    const struct meter *meter = container_of(consumer, struct meter, consumer);
    uint64_t time = resolved->sample->identity.time;
    extend(&meter->workers[worker->index].marks, (struct time_range){time, time});
}

/* Spans and marks count only where there are no samples, since a header's times leave them out too. */
static bool read_times(struct recording *recording, unsigned jobs, struct time_range *times,
                       struct error *err)
{
    AUTO_FREE struct seen_times *workers = memory_aligned(jobs, sizeof *workers);
    struct seen_times sum = {NO_TIMES, NO_TIMES};
    for (unsigned i = 0; i < jobs; i++)
        workers[i] = sum;
    struct meter meter = {{.wants_waits = true, .sample = take_sample, .synthetic = take_mark}, workers};
    if (!recording_run(recording, &(struct recording_pass){&meter.consumer, NULL, jobs}, err))
        return false;
    for (unsigned i = 0; i < jobs; i++) {
        extend(&sum.samples, workers[i].samples);
        extend(&sum.marks, workers[i].marks);
    }
    *times = sum.samples.last ? sum.samples : sum.marks;
    times->first = MIN(times->first, times->last);
    return true;
}

static bool find_times(struct recording *recording, unsigned jobs, struct time_range *times,
                       struct error *err)
{
    *times = features_sample_times(&recording->features);
    if (recording_holds_totals(recording) || (times->last && !events_tell_wall_time(recording->events)))
        return true;
    return read_times(recording, jobs, times, err);
}

/* The files of a run may be from several hosts, so they are compared by the time of day. */
static void span_runs(struct input_extent *extents, size_t count)
{
    AUTO_FREE struct time_range *runs = memory_zeroed(count, sizeof *runs);
    for (size_t i = 0; i < count; i++)
        runs[i] = NO_TIMES;
    for (const struct input_extent *extent = extents; extent < extents + count; extent++) {
        uint64_t shift = extent->basis.wall_shift;
        if (extent->own.last)
            extend(&runs[extent->run],
                   (struct time_range){extent->own.first + shift, extent->own.last + shift});
    }
    for (struct input_extent *extent = extents; extent < extents + count; extent++) {
        if (!extent->own.last)
            continue;
        struct time_range run = runs[extent->run], own = extent->own;
        uint64_t shift = extent->basis.wall_shift;
        extent->basis.origin = own.first - MIN(own.first, own.first + shift - run.first);
        extent->basis.end = saturating_add(own.last, run.last - (own.last + shift));
    }
}

bool extents_measure(const member_vector *members, unsigned jobs, struct input_extent *extents,
                     struct error *err)
{
    /* The pass that follows gives the same warnings. */
    CLEANUP(warnings_free) struct warnings unheard = {0};
    CLEANUP(runs_free) struct runs runs = {0};
    CLEANUP(string_vector_free) string_vector names = {0};
    const struct object_search nowhere = {0};
    for (size_t i = 0; i < members->count; i++) {
        extents[i] = (struct input_extent){0};
        struct recording *recording = recording_open_member(&members->items[i], &nowhere, &unheard, err);
        bool found = recording && find_times(recording, jobs, &extents[i].own, err);
        if (found) {
            bool has_samples =
                recording_holds_totals(recording) || recording->counts.records[PERF_RECORD_SAMPLE];
            extents[i].has_waits = events_tell_wall_time(recording->events);
            extents[i].is_untimed = has_samples && !extents[i].own.last;
            recording->counts.times = extents[i].own.last ? extents[i].own : NO_TIMES;
            extents[i].basis.wall_shift = features_wall_shift(&recording->features);
            runs_add(&runs, recording);
            vector_push(&names, memory_string(recording->name));
        }
        recording_close(recording);
        if (!found)
            return false;
    }
    runs_finish(&runs, &unheard);
    for (size_t i = 0; i < names.count; i++)
        extents[i].run = *(const uint32_t *)table_find(&runs.by_file, names.items[i], strlen(names.items[i]));
    span_runs(extents, names.count);
    return true;
}
