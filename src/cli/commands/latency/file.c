/* `latency -i`: one quick pass finds the intervals, and a second picks out the worst ones' events. */
#include "cli/commands/latency/latency.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/input_pass.h"
#include "perfdata/write/destination.h"

#include <signal.h>

/* A filter lets most of the input be skipped, but tries every range on the rest. */
#define MAX_RANGES 100

/* To judge the clock by. */
#define ENOUGH_HITS 100

struct input_file {
    const struct member *member;
    size_t run;
    struct time_range times;
    struct recording *again; /* for the second pass */
};

struct file_run {
    struct replay replay;
    struct latency *latency;
    VECTOR(struct input_file) files;
    struct recording *latest; /* of the first pass */
    bool has_spans;
};

static bool check_events(struct finder *finder, const struct recording *recording, struct error *err)
{
    static const char *const hints[INTERVAL_KINDS] = {
        [INTERVAL_SPAN] = "",
        [INTERVAL_FUNCTION] =
            "measure it live, or record both `perf probe NAME` and `perf probe NAME%return`",
        [INTERVAL_BETWEEN] = "record with `ringside record -c 1 -e START -e END`",
        [INTERVAL_SYSCALL] = "record with `ringside record -e 'raw_syscalls:*'`",
        [INTERVAL_WAKEUP] = "record with `perf sched record`, or `ringside record -a -e 'sched:sched_*'`",
        [INTERVAL_IRQ] = "record with `ringside record -a -e 'irq:*'`",
    };
    const char *hint = hints[finder->stats.options.kind];
    if (finder_check_events(finder, recording->events, err))
        return true;
    (void)error_prefix(err, "%s", recording->name);
    return error_hint(err, "%s",
                      hint ? hint : "record with `ringside record -a -e 'preemptirq:*,power:cpu_idle'`");
}

static bool check_spans(const struct file_run *run, struct error *err)
{
    if (run->has_spans || run->latency->finding.stats.kind != INTERVAL_SPAN)
        return true;
    if (run->files.count == 1)
        (void)error_set(err, "%s: it has no spans", run->latest->name);
    else
        (void)error_set(err, "none of the %zu inputs has spans", run->files.count);
    return error_hint(err, "use RINGSIDE_BEGIN() from <ringside/trace.h>, and record with `ringside record`");
}

/* Snapshots are named like rotated files, but have gaps between them. */
static bool was_rotated(const struct recording *recording)
{
    struct cursor in = features_cursor(&recording->features, FEATURE_COMMAND_LINE);
    bool rotates = false;
    for (uint32_t count = cursor_u32(&in); count && cursor_left(&in); count--) {
        const char *word = features_take_string(&in);
        if (text_equal(word, "--"))
            break;
        if (text_starts_with(word, "--last") || text_equal(word, "--overwrite"))
            return false;
        rotates |= text_starts_with(word, "--switch-output");
    }
    return rotates && !recording->windows.size;
}

static uint64_t first_id(const struct recording *recording)
{
    const struct event *event = recording->events->all.items[0];
    return event->ids.count ? event->ids.items[0] : 0;
}

/* The kernel gives each recorder's events ids of their own. */
static bool continues(const struct recording *earlier, const struct recording *later)
{
    struct time_range times = features_sample_times(&later->features);
    bool goes_back = times.last && times.last <= features_sample_times(&earlier->features).last;
    return was_rotated(earlier) && was_rotated(later) && first_id(earlier) == first_id(later) && !goes_back &&
           text_equal(features_string(&earlier->features, FEATURE_HOSTNAME),
                      features_string(&later->features, FEATURE_HOSTNAME));
}

/* Takes over the recording. */
static void turn_to(struct file_run *run, struct recording *recording)
{
    struct finder *finder = &run->latency->finder;
    const struct target *target = &run->latency->capture_options.target;
    bool begins_run = !run->latest || !continues(run->latest, recording);
    if (begins_run && run->latest) {
        finder_finish(finder, run->latest->watched_until);
        finder_restart(finder);
    }
    if (begins_run)
        scope_choose(&finder->scope, &target->pids, &target->tids, &target->cpus);
    finder_continue(finder, recording->model, &recording->features.sections[FEATURE_TRACING_DATA],
                    &run->latency->inputs.filter);
    finder->windows = &recording->windows;
    finder->arch = arch_of_uname(features_string(&recording->features, FEATURE_ARCH));
    recording_close(run->latest);
    run->latest = recording;
}

static bool find_in_file(void *context, struct error *err)
{
    struct file_run *run = context;
    struct inputs *inputs = &run->latency->inputs;
    struct finder *finder = &run->latency->finder;
    struct recording *recording = inputs->recording;
    if (recording_is_text(recording))
        return error_set(err, "%s: it is text, and latency needs the records of perf.data", recording->name);
    inputs->recording = NULL;
    turn_to(run, recording);
    struct input_file file = {&inputs->members.items[run->files.count], finder->stats.run, {finder->latest}};
    if (!recording_run(recording, &(struct recording_pass){&finder->consumer, .jobs = 1, .ordered = true},
                       err))
        return false;
    if (finder->hits >= ENOUGH_HITS && finder->simultaneous_hits > finder->hits / 2)
        warnings_add(&inputs->warnings,
                     "%s: most events share a timestamp, so it was recorded with a coarse clock such as "
                     "jiffies, and latencies may be wrong",
                     recording->name);
    file.times.last = finder->latest;
    vector_push(&run->files, file);
    run->has_spans |=
        recording->counts.synthetic[SYNTHETIC_BEGIN] || recording->counts.synthetic[SYNTHETIC_END];
    if (finder->stats.options.kind == INTERVAL_SPAN && !run->has_spans)
        return true;
    return check_events(finder, recording, err);
}

/* By now the first pass has met every event and feature, even those of a stream. */
static void prepare_for_output(struct recording *recording)
{
    vector_each (event, &recording->events->all)
        if (!(*event)->name)
            event_set_name(*event, "");
    recording->features.present &= ~(UINT64_C(1) << FEATURE_COMPRESSED | UINT64_C(1) << FEATURE_DIRECTORY);
}

static bool reopen(struct inputs *inputs, struct input_file *file, struct error *err)
{
    if (!file->again)
        file->again = input_pass_open(inputs, file->member, &inputs->filter, err);
    return file->again;
}

static bool has_windows(const struct latency_stats *stats, const struct input_file *file)
{
    vector_each (window, &stats->worst)
        if ((*window)->run == file->run && (*window)->from <= file->times.last &&
            (*window)->interval.end.time >= file->times.first)
            return true;
    return false;
}

/* The traces point into the recordings, which therefore stay, though without their descriptors. */
static bool play(struct replay *replay, struct consumer *consumer, struct error *err)
{
    struct file_run *run = container_of(replay, struct file_run, replay);
    const struct latency_stats *stats = &run->latency->finder.stats;
    CLEANUP(filter_free) struct filter filter = {0};
    vector_each (window, &stats->worst)
        if ((*window)->run == replay->run && stats->worst.count <= MAX_RANGES)
            vector_push(&filter.times, (struct time_range){(*window)->from, (*window)->interval.end.time});
    vector_each (file, &run->files) {
        if (file->run != replay->run || !has_windows(stats, file))
            continue;
        struct recording_pass pass = {consumer, &filter, .jobs = 1, .ordered = true};
        if (!reopen(&run->latency->inputs, file, err) || !recording_run(file->again, &pass, err))
            return false;
        stream_close(&file->again->input);
    }
    return true;
}

/* Replays the run whose first file with a window is this one. */
static bool replay_run(struct file_run *run, struct input_file *first, struct error *err)
{
    if (!reopen(&run->latency->inputs, first, err))
        return false;
    run->replay =
        (struct replay){play, run->latest->events, &run->latest->features, first->again->model, first->run};
    if (run->files.count > 1) {
        run->replay.features = &first->again->features;
        run->replay.name = first->again->name;
    }
    bool replayed = latency_replay(run->latency, &run->replay, err);
    vector_each (file, &run->files) {
        recording_close(file->again);
        file->again = NULL;
    }
    return replayed;
}

static bool replay_all(struct file_run *run, struct error *err)
{
    if (run->files.count == 1) {
        prepare_for_output(run->latest);
        return replay_run(run, run->files.items, err);
    }
    size_t next_run = 0;
    vector_each (file, &run->files) {
        if (file->run < next_run || !has_windows(&run->latency->finder.stats, file))
            continue;
        if (!replay_run(run, file, err))
            return false;
        next_run = file->run + 1;
    }
    return true;
}

static bool check_output(const char *path, const member_vector *members, struct error *err)
{
    bool is_input = folder_holds(members, path);
    vector_each (member, members)
        is_input |= file_is_same(path, member->path);
    if (is_input)
        return error_set(err, "%s is the input, so it cannot be the output", path);
    if (members->count == 1)
        return destination_check(path, false, err);
    (void)error_set(err, "-o takes the windows of one recording, and there are %zu", members->count);
    return error_hint(err, "leave out -o: each trace names its input, which you can then give alone");
}

static bool read_inputs(struct file_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    latency->inputs.reads_twice = true;
    if (!inputs_open(&latency->inputs, err))
        return false;
    if (latency->output_path && !check_output(latency->output_path, &latency->inputs.members, err))
        return false;
    if (!inputs_each(&latency->inputs, find_in_file, run, err))
        return false;
    finder_finish(&latency->finder, run->latest->watched_until);
    return check_spans(run, err) && latency_conclude(latency, replay_all(run, err), err);
}

bool latency_run_file(struct latency *latency, struct error *err)
{
    struct file_run run = {.latency = latency};
    /* A failed write must not cost the user our warnings, or the other output. */
    signal(SIGXFSZ, SIG_IGN);
    finder_open(&latency->finder, &latency->finding, NULL, NULL);
    bool done = read_inputs(&run, err);
    finder_close(&latency->finder);
    recording_close(run.latest);
    vector_free(&run.files);
    return done;
}
