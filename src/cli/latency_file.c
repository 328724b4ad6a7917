/* `latency -i`: one quick pass finds the intervals, and a second picks out the worst ones' events. */
#include "cli/latency.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <unistd.h>

/* A filter lets most of the input be skipped, but tries every range on the rest. */
#define MOST_RANGES 100

struct file_run {
    struct replay replay;
    struct latency *latency;
    const char *path;
    int spool; /* holds a stream, or -1 */
    struct recording *first, *second;
    struct events stored;
    struct features features;
};

static bool spool_stream(struct file_run *run, struct error *err)
{
    struct stat status;
    if (!text_equal(run->path, "-") &&
        (stat(run->path, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return true;
    struct input input = {0};
    bool spooled = input_open(&input, run->path, err) && (input.seekable || input_make_seekable(&input, err));
    if (spooled && (run->spool = fcntl(input.fd, F_DUPFD_CLOEXEC, 0)) < 0)
        spooled = error_system(err, errno, "cannot keep it open");
    input_close(&input);
    return spooled || error_prefix(err, "%s", run->path);
}

static struct recording *open_recording(const struct file_run *run, struct error *err)
{
    struct reading *reading = &run->latency->reading;
    if (run->spool < 0)
        return recording_open(run->path, &reading->search, &reading->notes, err);
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", run->spool);
    const char *name = text_equal(run->path, "-") ? "standard input" : run->path;
    struct recording *recording = recording_open(path, &reading->search, &reading->notes, err);
    if (recording) {
        free(recording->name);
        recording->name = memory_string(name);
    } else {
        AUTO_FREE char *cause = memory_string(err->message + strlen(path));
        (void)error_set(err, "%s%s", name, cause);
    }
    return recording;
}

static bool check_events(struct finder *finder, const struct recording *recording, struct error *err)
{
    static const char *const hints[INTERVAL_KINDS] = {
        [INTERVAL_SPAN] = "use RINGSIDE_BEGIN() from <ringside/trace.h>, and record with `ringside record`",
        [INTERVAL_FUNCTION] =
            "measure it live, or record both `perf probe NAME` and `perf probe NAME%return`",
        [INTERVAL_WAKEUP] = "record with `perf sched record`, or `ringside record -a -e 'sched:sched_*'`",
        [INTERVAL_IRQ] = "record with `ringside record -a -e 'irq:*'`",
    };
    enum interval_kind kind = finder->census.options.kind;
    bool has_spans =
        recording->counts.synthetic[SYNTHETIC_BEGIN] || recording->counts.synthetic[SYNTHETIC_END];
    if ((kind != INTERVAL_SPAN || has_spans || error_set(err, "it has no spans")) &&
        finder_check_events(finder, recording->events, err))
        return true;
    (void)error_prefix(err, "%s", recording->name);
    return error_hint(err, "%s",
                      hints[kind] ? hints[kind]
                                  : "record with `ringside record -a -e 'preemptirq:*,power:cpu_idle'`");
}

static bool find_intervals(struct file_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct recording *recording = run->first;
    const struct target *target = &latency->capturing.target;
    struct finder *finder = &latency->finder;
    finder_open(finder, &latency->finding, recording->model,
                &recording->features.sections[FEATURE_TRACING_DATA]);
    if (recording_is_text(recording))
        return error_set(err, "%s: it is text, and latency needs the records of perf.data", recording->name);
    scope_choose(&finder->scope, &target->pids, &target->tids, &target->cpus);
    if (!recording_run(recording, &(struct recording_pass){&finder->consumer, .jobs = 1, .ordered = true},
                       err))
        return false;
    finder_finish(finder);
    return check_events(finder, recording, err);
}

/* By now the first pass has met every event and feature, even those of a stream. */
static bool open_writer(struct file_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    vector_each (event, &run->first->events->all) {
        struct event *copy = events_add(&run->stored, &(*event)->attr);
        copy->attr.size = sizeof copy->attr;
        event_set_name(copy, (*event)->name ? (*event)->name : "");
        vector_each (id, &(*event)->ids)
            events_add_id(&run->stored, copy, *id);
    }
    run->features = features_copy(&run->first->features);
    run->features.present &= ~(UINT64_C(1) << FEATURE_COMPRESSED | UINT64_C(1) << FEATURE_DIRECTORY);
    if (!latency->output_path)
        return true;
    latency->writer = writer_open(&(struct writer_options){latency->output_path, .starts_hidden = true},
                                  &run->stored, &run->features, err);
    return latency->writer != NULL;
}

static bool play(struct replay *replay, struct consumer *consumer, struct error *err)
{
    struct file_run *run = container_of(replay, struct file_run, replay);
    const window_vector *worst = &run->latency->finder.census.worst;
    CLEANUP(filter_free) struct filter filter = {0};
    for (size_t i = 0; i < worst->count && worst->count <= MOST_RANGES; i++)
        vector_push(&filter.times,
                    (struct time_range){worst->items[i]->from, worst->items[i]->interval.end.time});
    return recording_run(run->second, &(struct recording_pass){consumer, &filter, .jobs = 1, .ordered = true},
                         err);
}

bool latency_run_file(struct latency *latency, struct error *err)
{
    struct file_run run = {.latency = latency, .path = latency->reading.paths.items[0], .spool = -1};
    if (latency->output_path && file_is_same(latency->output_path, run.path))
        return error_set(err, "%s is the input, so it cannot be the output", latency->output_path);
    bool done = reading_settle(&latency->reading, err) && spool_stream(&run, err) &&
                (run.first = open_recording(&run, err)) && find_intervals(&run, err) &&
                (run.second = open_recording(&run, err)) && open_writer(&run, err);
    if (done) {
        run.replay = (struct replay){play, &run.stored, &run.features, run.second->model};
        done = latency_present(latency, &run.replay, err);
    }
    writer_close(latency->writer);
    finder_close(&latency->finder);
    features_free(&run.features);
    events_free(&run.stored);
    recording_close(run.second);
    recording_close(run.first);
    file_close(&run.spool);
    return done;
}
