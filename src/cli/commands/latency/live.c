/* `latency` on live rings: the records pass through a history, from which the worst windows are cut. */
#include "cli/commands/latency/latency.h"

#include "base/text.h"
#include "cli/commands/latency/sleepers.h"
#include "cli/console.h"
#include "cli/live_capture.h"
#include "flight/history.h"
#include "perfdata/write/destination.h"
#include "process/gc.h"

#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

struct live_run {
    struct keeper keeper;
    struct replay replay;
    struct latency *latency;
    struct target watched; /* the tasks and CPUs whose intervals count, if the capture's are more */

    struct live_capture live;
    struct encoder encoder;
    struct history *history;
    size_t kept_size; /* the windows may take as much again as the history */
    struct sleepers sleepers;
    uint64_t sleepers_updated_at;
    uint64_t watched_until; /* every event was still on then */
};

struct kept_window {
    struct clip clip;
    size_t size;
};

static void release_window(struct keeper *keeper, struct window *window)
{
    struct kept_window *kept = window->kept;
    if (!kept)
        return;
    container_of(keeper, struct live_run, keeper)->kept_size -= kept->size;
    clip_free(&kept->clip);
    free(kept);
    window->kept = NULL;
}

static void keep_window(struct keeper *keeper, struct window *window)
{
    struct live_run *run = container_of(keeper, struct live_run, keeper);
    uint64_t oldest = history_extent(run->history).first;
    struct kept_window *kept = window->kept = memory_new(struct kept_window);
    uint64_t end = window->interval.end.time, whole_from = oldest;
    if (window->from < oldest)
        whole_from = sleepers_add_clip(&run->sleepers, window, oldest, &kept->clip);
    if (window->interval.start.time < whole_from)
        window->gaps |= history_is_short(run->history) ? GAP_NO_MEMORY : GAP_TOO_LONG;
    window->from = MIN(MAX(window->from, whole_from), end);
    history_cut(run->history, (struct time_range){MIN(MAX(window->from, oldest), end), end}, &kept->clip);
    kept->size = clip_size(&kept->clip);
    run->kept_size += kept->size;

    const window_vector *worst = &run->latency->finder.stats.worst;
    for (size_t i = worst->count - 1; i && run->kept_size > run->latency->history_memory; i--) {
        release_window(keeper, worst->items[i]);
        worst->items[i]->gaps |= GAP_DROPPED;
    }
}

static bool play(struct replay *replay, struct consumer *consumer, struct error *err)
{
    struct live_run *run = container_of(replay, struct live_run, replay);
    CLEANUP(clip_free) struct clip all = {0};
    vector_each (window, &run->latency->finder.stats.worst)
        if ((*window)->kept)
            clip_add(&all, &((const struct kept_window *)(*window)->kept)->clip);
    return clip_play(&all, &run->live.stored, replay->model, consumer, err);
}

static void watch(void *context, const struct record *record, uint64_t time)
{
    (void)time;
    struct live_run *run = context;
    finder_take(&run->latency->finder, &run->live.stored, record);
    struct sample_identity identity;
    if (interval_is_of_thread(run->latency->finding.stats.kind) && !record_is_in(record, SIDEBAND_TYPES) &&
        events_identity(&run->live.stored, record, &identity))
        sleepers_take(&run->sleepers, &identity);
}

static void begin(void *context)
{
    struct live_run *run = context;
    run->latency->finder.stats.origin = run->watched_until = capture_now(&run->live.capture);
}

static void tick(void *context, bool asked)
{
    (void)asked;
    struct live_run *run = context;
    if (!run->live.capture.stopping)
        run->watched_until = capture_now(&run->live.capture);
}

/*
 * A history that is short of memory lasts less than it was asked to. A round can be longer than all of it,
 * but it keeps what it had when the round began, from `oldest` on, until the next.
 */
static void update_sleepers(struct live_run *run, uint64_t oldest)
{
    struct time_range extent = history_extent(run->history);
    uint64_t quarter = (extent.last - MIN(extent.first, extent.last)) / 4;
    if (extent.last - run->sleepers_updated_at < quarter)
        return;
    run->sleepers_updated_at = extent.last;
    if (history_lacks(run->history, oldest))
        oldest = extent.first;
    sleepers_update(&run->sleepers, run->history, &run->latency->finder, oldest, extent.last - quarter);
}

static bool end_round(void *context, struct error *err)
{
    (void)err;
    struct live_run *run = context;
    struct finder *finder = &run->latency->finder;
    uint64_t oldest = history_extent(run->history).first;
    history_advance(run->history, run->live.capture.watermark);
    latency_stats_advance(&finder->stats, run->live.capture.watermark);
    update_sleepers(run, oldest);
    tick(run, false);
    capture_gc_if_due(&run->live.capture);
    if (run->watched_until > latency_stats_deadline(&finder->stats) ||
        (!run->live.command.name && scope_has_ended(&finder->scope)))
        capture_stop(&run->live.capture);
    return true;
}

/* Anything on any CPU can wake a task or hold it up, so those kinds record whole CPUs and then pick. */
static bool resolve_target(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct target *target = &latency->capture_options.target, *watched = &run->watched;
    enum interval_kind kind = latency->finding.stats.kind;
    bool has_tasks = target_attaches(target) || *latency->command;
    latency->capture_options.wants_traces = interval_is_of_thread(kind);
    if (kind == INTERVAL_SPAN && !has_tasks)
        return error_set(err, "span needs a command, -p PID or -i FILE");
    if (kind == INTERVAL_FUNCTION && !has_tasks && !target->whole_cpus && !target->cpus.count)
        return error_set(err, "function needs a command, -p PID, -a with -x FILE, or -i FILE");
    if (interval_is_of_thread(kind) && !has_tasks && !target->whole_cpus && !target->cpus.count)
        return error_set(err, "%s needs a command, -p PID, -a or -i FILE", interval_kind_name(kind));
    /* An interval can start on one CPU and end on another. */
    if (!interval_is_of_cpu(kind)) {
        watched->cpus = target->cpus;
        target->whole_cpus |= target->cpus.count && !target_attaches(target) && kind != INTERVAL_SPAN;
        target->cpus = (int_vector){0};
    }
    if (!interval_is_of_thread(kind)) {
        watched->pids = target->pids;
        watched->tids = target->tids;
        watched->whole_cpus = target->whole_cpus || interval_is_of_cpu(kind);
        *target = (struct target){.cpus = target->cpus, .whole_cpus = true};
    }
    return true;
}

static bool prepare(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct live_capture *live = &run->live;
    const struct target *watched = &run->watched;
    AUTO_VECTOR int_vector pids = {0}, cpus = {0};
    if (!latency_choose_events(latency, err)) {
        console_suggest_sudo(live->argc, live->argv, err);
        return false;
    }
    if (!capture_options_resolve(live->options, latency->command, err) ||
        !target_processes(watched, &pids, err) ||
        !target_check_cpus(watched, &kernel_real, "watch", &cpus, err) ||
        !live_capture_open(live, latency->command, &latency->inputs.warnings, err))
        return false;
    struct finder *finder = &latency->finder;
    latency->finding.ignored_pid = getpid();
    finder_open(finder, &latency->finding, live->capture.model,
                &live->features.sections[FEATURE_TRACING_DATA]);
    finder->arch = arch_of_host();
    finder->stats.keeper = &run->keeper;
    scope_choose(&finder->scope, &watched->pids, &watched->tids, &watched->cpus);
    if (latency->finding.stats.kind == INTERVAL_WAKEUP && !watched->whole_cpus && !finder->scope.has_tasks)
        scope_await_command(&finder->scope, live->command.pid);
    return live_capture_describe(live, err) && (latency->finding.stats.kind != INTERVAL_BETWEEN ||
                                                finder_check_events(finder, &live->stored, err));
}

static bool measure(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct capture *capture = &run->live.capture;
    live_capture_say_limits(&run->live);
    if (!*latency->command && !latency->finding.stats.duration)
        console_say("measuring; press Ctrl-C to see the results");
    uint64_t patience = latency_stats_patience(&latency->finder.stats);
    struct history_options history = {saturating_add(latency->history_duration, patience),
                                      latency->history_memory, watch, run};
    gc_keep_names(capture->model, true);
    run->history = history_open(capture->model, &run->live.stored, &history);
    encoder_open(&run->encoder, &capture->event_fds.events, &run->live.stored, NULL, capture->jobs);
    run->encoder.sink = history_sink(run->history);
    struct capture_client client = {&run->encoder.consumer, end_round, tick, run, begin};
    run->sleepers.max_size = latency->history_memory / 4;
    /* Our threads inherit this, and then wait for a free CPU or a tick rather than displace the target. */
    (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    if (!capture_run(capture, &run->live.command, client, err))
        return false;
    history_advance(run->history, capture->watermark);
    gc_prepare_loan(capture->model);
    finder_finish(&latency->finder, run->watched_until);
    return true;
}

static void explain_emptiness(const struct live_run *run, const struct encoder_tally *tally)
{
    const struct latency_stats *stats = &run->latency->finder.stats;
    enum interval_kind kind = stats->options.kind;
    if (stats->named_otherwise || stats->open_count)
        return;
    if (kind == INTERVAL_SPAN && !tally->synthetic)
        console_say("the program wrote no spans; use RINGSIDE_BEGIN() from <ringside/trace.h>, or try "
                    "`latency function`");
    else if (kind == INTERVAL_FUNCTION && !stats->unfinished && !stats->warming_up && !stats->spanning_losses)
        console_say("%s was never called, except where it may have been inlined", stats->options.name);
    else if (kind == INTERVAL_BETWEEN && run->latency->finding.match &&
             !run->latency->capture_options.target.whole_cpus)
        console_say("only the target's own events are seen; -a sees those of every task and interrupt");
    else if (kind == INTERVAL_WAKEUP && run->latency->finder.scope.has_tasks)
        console_say("only the target's own wake-ups count; -a measures every task's");
}

static void say_outcome(const struct live_run *run)
{
    struct encoder_tally tally = encoder_tally(&run->encoder);
    live_capture_say_command(&run->live);
    uint64_t lost = run->latency->finder.lost_records + tally.lost_synthetic;
    if (lost)
        console_say("%" PRIu64 " events were lost, so some intervals may be missing; raise -m, or lower -F",
                    lost);
    if (!run->latency->finder.stats.all->count)
        explain_emptiness(run, &tally);
}

static void live_run_close(struct live_run *run)
{
    sleepers_free(&run->sleepers);
    finder_close(&run->latency->finder);
    model_free(run->replay.model);
    history_close(run->history);
    encoder_close(&run->encoder);
    live_capture_close(&run->live);
    target_free(&run->watched);
}

int latency_run_live(struct latency *latency, int argc, char **argv)
{
    CLEANUP(live_run_close)
    struct live_run run = {
        {keep_window, release_window}, .latency = latency, .live = {&latency->capture_options, argc, argv}};
    struct command *command = &run.live.command;
    struct error err;
    if (!resolve_target(&run, &err))
        return options_refuse(&(struct usage){"latency"}, &err);
    if (latency->output_path && !destination_check(latency->output_path, false, &err))
        return console_fail(&err);
    if (!prepare(&run, &err) || !measure(&run, &err))
        return live_capture_fail(command, &err);
    int failure = command->status ? command->status : EXIT_FAILURE;
    command_end(command);
    run.replay = (struct replay){play, &run.live.stored, &run.live.features,
                                 model_new_borrowing(run.live.capture.model)};
    bool done = latency_conclude(latency, latency_replay(latency, &run.replay, &err), &err);
    say_outcome(&run);
    if (done)
        return command->was_ended ? EXIT_SUCCESS : command->status;
    return console_fail_unless_unread(&err) == EXIT_FAILURE ? failure : 128 + SIGPIPE;
}
