/* `latency` on live rings: the records pass through a history, from which the worst windows are cut. */
#include "cli/commands/latency/latency.h"

#include "base/text.h"
#include "capture/session.h"
#include "cli/commands/latency/sleepers.h"
#include "cli/console.h"
#include "cli/verdict.h"
#include "flight/history.h"
#include "perfdata/write/destination.h"
#include "process/gc.h"

#include <inttypes.h>
#include <sched.h>

struct live_run {
    struct keeper keeper;
    struct replay replay;
    struct latency *latency;
    struct target watched; /* the tasks and CPUs whose intervals count, if the capture's are more */

    struct uprobes uprobes;
    struct model *model;
    struct command command;
    struct capture capture;
    struct session session;
    struct events stored;
    struct features features;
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
    return clip_play(&all, &run->stored, replay->model, consumer, err);
}

static void watch(void *context, const struct record *record, uint64_t time)
{
    (void)time;
    struct live_run *run = context;
    finder_take(&run->latency->finder, &run->stored, record);
    struct sample_identity identity;
    if (interval_is_of_thread(run->latency->finding.stats.kind) && !record_is_in(record, SIDEBAND_TYPES) &&
        events_identity(&run->stored, record, &identity))
        sleepers_hear(&run->sleepers, &identity);
}

static void tick(void *context, bool asked)
{
    (void)asked;
    struct live_run *run = context;
    if (!run->capture.stopping)
        run->watched_until = capture_now(&run->capture);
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
    history_advance(run->history, run->capture.settled);
    latency_stats_advance(&finder->stats, run->capture.settled);
    update_sleepers(run, oldest);
    tick(run, false);
    capture_gc_if_due(&run->capture);
    if (run->watched_until > latency_stats_deadline(&finder->stats) ||
        (!run->session.command && scope_has_ended(&finder->scope)))
        capture_stop(&run->capture);
    return true;
}

/* Anything on any CPU can wake a task or hold it up, so those kinds record whole CPUs and then pick. */
static bool resolve_target(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct target *target = &latency->capture_options.target, *watched = &run->watched;
    enum interval_kind kind = latency->finding.stats.kind;
    bool has_tasks = !capture_options_follows_command(&latency->capture_options) || *latency->command;
    latency->capture_options.trace_socket.is_unwanted = kind != INTERVAL_SPAN && kind != INTERVAL_FUNCTION;
    if (kind == INTERVAL_SPAN && !has_tasks)
        return error_set(err, "span needs a command, -p PID or -i FILE");
    if (kind == INTERVAL_FUNCTION && !has_tasks && !target->whole_cpus && !target->cpus.count)
        return error_set(err, "function needs a command, -p PID, -a with -x FILE, or -i FILE");
    /* An interval can start on one CPU and end on another. */
    if (!interval_is_of_cpu(kind)) {
        watched->cpus = target->cpus;
        target->whole_cpus |= target->cpus.count &&
                              capture_options_follows_command(&latency->capture_options) &&
                              kind != INTERVAL_SPAN;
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

static bool open_finder(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct finder *finder = &latency->finder;
    struct target *watched = &run->watched;
    finder_open(finder, &latency->finding, run->model, &run->features.sections[FEATURE_TRACING_DATA]);
    finder->stats.keeper = &run->keeper;
    int_vector known = {0};
    bool exist = target_processes(watched, &known, err);
    known.count = 0;
    exist = exist && kernel_online_cpus(&kernel_real, &known, err);
    vector_each (cpu, &watched->cpus)
        exist = exist && (int_vector_has(&known, *cpu) ||
                          error_set(err, "cannot watch CPU %d: it is offline, or does not exist", *cpu));
    vector_free(&known);
    scope_choose(&finder->scope, &watched->pids, &watched->tids, &watched->cpus);
    if (latency->finding.stats.kind == INTERVAL_WAKEUP && !watched->whole_cpus && !finder->scope.has_tasks)
        scope_await_command(&finder->scope, run->command.pid);
    return exist;
}

static bool prepare(struct live_run *run, int argc, char **argv, struct error *err)
{
    struct latency *latency = run->latency;
    struct capture_options *capture_options = &latency->capture_options;
    if (!latency_choose_events(latency, &run->uprobes, err) ||
        !capture_options_resolve(capture_options, *latency->command, err))
        return false;
    session_block_signals();
    if (*latency->command) {
        if (!command_prepare(&run->command, latency->command, false, err))
            return false;
        run->session.command = &run->command;
        capture_options->target.command_pid =
            capture_options_follows_command(capture_options) ? run->command.pid : 0;
        capture_options->target.command_name = text_base_name(*latency->command);
    }
    capture_raise_descriptor_limit();
    run->model = model_new(&(struct object_search){0}, &latency->inputs.warnings);
    struct capture_request request = capture_options_request(capture_options);
    if (!open_finder(run, err) || !capture_open(&run->capture, &request, run->model, err))
        return false;
    capture_describe_events(&run->capture, &run->stored);
    return capture_options_describe(capture_options, &run->stored, argc + 1, argv - 1, &run->features, err);
}

static bool measure(struct live_run *run, struct error *err)
{
    struct latency *latency = run->latency;
    struct capture *capture = &run->capture;
    verdict_say_limits(capture);
    if (!*latency->command && !latency->finding.stats.duration)
        console_say("measuring; press Ctrl-C to see the results");
    uint64_t patience = latency_stats_patience(&latency->finder.stats);
    struct history_options history = {saturating_add(latency->history_duration, patience),
                                      latency->history_memory, watch, run};
    gc_keep_names(run->model, true);
    run->history = history_open(run->model, &run->stored, &history);
    encoder_open(&run->encoder, &capture->event_fds.events, &run->stored, NULL, capture->jobs);
    run->encoder.sink = history_sink(run->history);
    run->session =
        (struct session){capture, &run->encoder.consumer, run->session.command, 0, end_round, run, tick};
    run->sleepers.max_size = latency->history_memory / 4;
    /*
     * Our threads inherit this, and then wait for a free CPU or the next tick before they displace what we
     * measure.
     */
    (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    latency->finder.stats.origin = run->watched_until = capture_now(capture);
    if (!session_run(&run->session, err))
        return false;
    history_advance(run->history, capture->settled);
    gc_prepare_loan(run->model);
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
    else if (kind == INTERVAL_WAKEUP && run->latency->finder.scope.has_tasks)
        console_say("only the target's own wake-ups count; -a measures every task's");
}

static void say_outcome(const struct live_run *run)
{
    struct encoder_tally tally = encoder_tally(&run->encoder);
    verdict_say_command(&run->session);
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
    features_free(&run->features);
    events_free(&run->stored);
    capture_close(&run->capture);
    model_free(run->model);
    uprobes_close(&run->uprobes);
    target_free(&run->watched);
}

int latency_run_live(struct latency *latency, int argc, char **argv)
{
    struct live_run run = {{keep_window, release_window}, .latency = latency};
    struct error err;
    if (!resolve_target(&run, &err))
        return options_refuse(&(struct usage){"latency"}, &err);
    if (latency->output_path && !destination_check(latency->output_path, false, &err))
        return console_fail(&err);
    bool prepared = prepare(&run, argc, argv, &err);
    if (!prepared && !run.features.present)
        console_suggest_sudo(argc, argv, &err);
    bool done = prepared && measure(&run, &err);
    int own_failure = run.command.pid || !run.command.status ? EXIT_FAILURE : run.command.status;
    if (!done) {
        capture_fail(&run.session, &err);
        live_run_close(&run);
        return own_failure;
    }
    session_end_command(&run.session);
    run.replay = (struct replay){play, &run.stored, &run.features, model_new_borrowing(run.model)};
    done = latency_conclude(latency, latency_replay(latency, &run.replay, &err), &err);
    say_outcome(&run);
    if (!done && console_fail_unless_unread(&err) != EXIT_FAILURE)
        own_failure = 128 + SIGPIPE;
    live_run_close(&run);
    return !done ? own_failure : run.session.ended_command ? EXIT_SUCCESS : run.command.status;
}
