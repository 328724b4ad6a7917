/* The controlling thread of a capture: it starts the events and the command, and counts off the rounds. */
#include "capture/capture.h"

#include "base/text.h"
#include "capture/rings/standby.h"
#include "capture/sideband/tracker.h"
#include "process/gc.h"

#include <errno.h>
#include <sys/prctl.h>

#define TICK_MS 25
#define GC_INTERVAL (2 * NS_PER_SECOND)

/* Below this share of the time, multiplexing is worth a warning. */
#define ENOUGH_COUNTED 0.95

static void start(struct capture *capture, uint64_t now)
{
    capture->started_at = now;
    capture->urged_at = thread_now();
    if (!capture->event_fds.starts_on_exec)
        event_fds_start(&capture->event_fds);
    vector_each (producer, &capture->producers)
        if ((*producer)->start)
            (*producer)->start(*producer);
}

static bool is_called(const struct event_fds *event_fds, const struct event *event, const char *name)
{
    const struct choice *choice = event_fds->plans.items[event->index].choice;
    return choice && (text_equal(name, choice->name) || text_equal(name, event->name));
}

/* The producers' events run on, since those must follow what happens meanwhile. */
static bool is_the_users(const struct event_fds *event_fds, const struct event *event)
{
    return event_fds->plans.items[event->index].rings == &event_fds->rings->samples;
}

static void mute_producers(const struct capture *capture)
{
    vector_each (producer, &capture->producers)
        if ((*producer)->mute)
            (*producer)->mute(*producer, capture->event_fds.plans.items[0].is_paused);
}

bool capture_enable(struct capture *capture, const char *name, bool enabled)
{
    struct event_fds *event_fds = &capture->event_fds;
    bool has_started = capture->started_at != UINT64_MAX, found = false;
    vector_each (event, &event_fds->events.all)
        if (!has_started && is_the_users(event_fds, *event))
            event_fds->plans.items[(*event)->index].is_paused = true;
    uint64_t now = capture_now(capture);
    vector_each (event, &event_fds->events.all) {
        if (name ? is_called(event_fds, *event, name) : is_the_users(event_fds, *event)) {
            event_fds_pause(event_fds, *event, !enabled);
            found = true;
        }
    }
    if (found && enabled && !has_started)
        start(capture, now);
    capture->urged_at = thread_now();
    if (capture->started_at != UINT64_MAX)
        mute_producers(capture);
    return found;
}

/* Their first drain opens the binaries of every process that exists already, and no ring is read meanwhile.
 */
static void await_workers(struct capture *capture)
{
    for (unsigned i = 0; i < capture->jobs && !capture->stopping; i++)
        while (sem_wait(&capture->ready) != 0 && errno == EINTR)
            continue;
}

static void take_arrival(struct capture *capture, int cpu)
{
    const struct target *target = capture->target;
    vector_each (producer, &capture->producers)
        if ((*producer)->reopen)
            (*producer)->reopen(*producer, cpu);
    struct error err;
    if (target->whole_cpus &&
        !event_fds_reopen(&capture->event_fds, cpu, capture->started_at != UINT64_MAX, &err))
        warnings_add(capture->model->warnings, "CPU %d came online, but: %s", cpu, err.message);
    else if (target->cpus.count && !int_vector_has(&target->cpus, cpu))
        return;
    else if (!event_fds_cover(&capture->event_fds, cpu))
        warnings_add(capture->model->warnings, "CPU %d came online during the run, and was not recorded",
                     cpu);
    else
        hotplug_note_reopened(&capture->hotplug, cpu);
}

void capture_follow_cpus(struct capture *capture)
{
    uint64_t since = capture->cpus_followed_at;
    capture->cpus_followed_at = capture_now(capture);
    CLEANUP(hotplug_changes_free) struct hotplug_changes changes = hotplug_poll(&capture->hotplug);
    vector_each (cpu, &changes.came)
        take_arrival(capture, *cpu);
    if (!capture->target->whole_cpus || !(changes.left.count || changes.came.count))
        return;
    vector_each (cpu, &changes.left)
        tracker_note_absence(capture->tracker, *cpu, false, since);
    vector_each (cpu, &changes.came)
        tracker_note_absence(capture->tracker, *cpu, true, since);
    tracker_resync(capture->tracker);
}

void capture_stop(struct capture *capture)
{
    if (!capture->stopped_at)
        capture->stopped_at = capture_now(capture);
    event_fds_stop(&capture->event_fds);
    capture_interrupt(capture);
}

void capture_gc_if_due(struct capture *capture)
{
    if (capture->watermark - capture->last_gc < GC_INTERVAL && !gc_is_urgent(capture->model))
        return;
    capture->last_gc = capture->watermark;
    capture->wants_gc = true;
}

static bool is_round_over(const struct capture *capture)
{
    for (unsigned i = 0; i < capture->jobs; i++)
        if (capture->drained_rounds[i] != capture->round)
            return false;
    return true;
}

static void begin_round(struct capture *capture)
{
    model_retire(capture->model, MIN(capture->watermark, capture->keep_from));
    gc_finish(capture->model);
    if (capture->wants_gc)
        gc_begin(capture->model);
    capture->wants_gc = false;
    /* When this round is over, a record from before the last began will have had a whole round to arrive. */
    capture->watermark = MAX(capture->watermark, capture->round_began);
    capture->round_began = capture_now(capture);
    capture->round++;
}

/* The signals of job control, if a producer must be paused first; or else none. */
static sigset_t deferred_signals(const struct capture *capture)
{
    sigset_t set;
    sigemptyset(&set);
    vector_each (producer, &capture->producers) {
        if ((*producer)->pause) {
            sigaddset(&set, SIGTSTP);
            sigaddset(&set, SIGTTIN);
            sigaddset(&set, SIGTTOU);
        }
    }
    return set;
}

static void pause_producers(const struct capture *capture, bool paused)
{
    vector_each (producer, &capture->producers)
        if ((*producer)->pause)
            (*producer)->pause(paused);
}

/* The signal stays pending until it is unblocked, so a SIGCONT that comes first still cancels it. */
static void take_deferred_stop(const struct capture *capture)
{
    sigset_t deferred = deferred_signals(capture), pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &deferred);
    if (sigisemptyset(&pending))
        return;
    pause_producers(capture, true);
    pthread_sigmask(SIG_UNBLOCK, &deferred, NULL);
    pthread_sigmask(SIG_BLOCK, &deferred, NULL);
    pause_producers(capture, false);
}

static bool is_over(struct capture *capture, struct command *command)
{
    if (capture->stopping || command_has_exited(command))
        return true;
    const struct target *target = capture->target;
    return !target->whole_cpus && !target->command_pid && event_fds_have_ended(&capture->event_fds);
}

static bool control(struct capture *capture, struct command *command, const struct capture_client *client,
                    struct error *err)
{
    if (!standby_start(capture->standby, err))
        return false;
    await_workers(capture);
    if (client->ready)
        client->ready(client->context);
    if (!capture->delay)
        start(capture, capture_now(capture));
    if (!command_start(command, err))
        return false;

    uint64_t start_at = capture->delay ? saturating_add(thread_now(), capture->delay) : UINT64_MAX;
    while (!is_over(capture, command)) {
        uint64_t now = thread_now(), wait = (capture->hurried ? CAPTURE_HURRIED_MS : TICK_MS) * NS_PER_MS;
        if (now >= start_at) {
            capture_enable(capture, NULL, true);
            start_at = UINT64_MAX;
        }
        bool asked = command_await_signal(command, MIN(wait, start_at - now)) == SIGUSR2;
        if (capture->hotplug.has_cpu_events)
            capture_follow_cpus(capture);
        if (command->interrupted_by)
            break;
        take_deferred_stop(capture);
        if (client->tick)
            client->tick(client->context, asked);
        if (!is_round_over(capture))
            continue;
        if (client->round_over && !client->round_over(client->context, err))
            return false;
        begin_round(capture);
    }
    command->left_children =
        target_is_command(capture->target) && !command->pid && !event_fds_have_ended(&capture->event_fds);
    sigset_t pending;
    sigpending(&pending);
    if (client->tick && sigismember(&pending, SIGUSR2))
        client->tick(client->context, true);
    return true;
}

void capture_conclude(struct capture *capture)
{
    struct warnings *warnings = capture->model->warnings;
    double counted = event_fds_read_totals(&capture->event_fds);
    if (counted < ENOUGH_COUNTED)
        warnings_add(warnings,
                     "hardware events were sampled for only %.0f%% of the time: they took turns at the "
                     "counters, or ran on CPUs that lack them; try fewer events",
                     100 * counted);
    /* A task's events need nothing from us, but it may have run on a CPU that has none. */
    if (!capture->hotplug.has_cpu_events)
        capture_follow_cpus(capture);
    if (capture->target->whole_cpus)
        hotplug_warn(&capture->hotplug, &capture->target->cpus, warnings);
    model_advance(capture->model, UINT64_MAX);
    capture->watermark = MAX(capture->watermark, capture_now(capture));
}

struct background {
    struct pipeline pipeline;
    struct error error;
    bool succeeded;
};

static void *run_pipeline(void *argument)
{
    struct background *background = argument;
    background->succeeded = pipeline_run(&background->pipeline, &background->error);
    return NULL;
}

bool capture_run(struct capture *capture, struct command *command, struct capture_client client,
                 struct error *err)
{
    struct background background = {.pipeline = {.source = &capture->source,
                                                 .consumer = client.consumer,
                                                 .model = capture->model,
                                                 .jobs = capture->jobs,
                                                 .arch = arch_of_host()}};
    /* The workers inherit the mask. */
    sigset_t deferred = deferred_signals(capture);
    pthread_sigmask(SIG_BLOCK, &deferred, NULL);
    /* A huge page would cost each worker's stack 2 MB. The command has been forked, and keeps its own
     * setting. */
    bool had_huge_pages = prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 0;
    if (had_huge_pages)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    pthread_t thread;
    int code = thread_start(&thread, run_pipeline, &background);
    bool controlled = code ? thread_explain_failure(code, err) : control(capture, command, &client, err);
    capture_stop(capture);
    if (!code)
        pthread_join(thread, NULL);
    standby_stop(capture->standby);
    vector_each (producer, &capture->producers)
        if ((*producer)->stop)
            (*producer)->stop(*producer);
    if (had_huge_pages)
        prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    pthread_sigmask(SIG_UNBLOCK, &deferred, NULL);
    capture_conclude(capture);
    if (controlled && !background.succeeded)
        *err = background.error;
    return controlled && background.succeeded;
}
