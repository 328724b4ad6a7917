/* The controlling thread of a capture: it starts the events and the command, and counts off the rounds. */
#include "capture/capture.h"

#include "process/gc.h"

#define TICK_MS 25
#define GC_INTERVAL (2 * NS_PER_SECOND)

/* Below this share of the time, multiplexing is worth a warning. */
#define ENOUGH_COUNTED 0.95

static void start(struct capture *capture)
{
    capture->started_at = capture_now(capture);
    if (!capture->event_fds.starts_on_exec)
        event_fds_start(&capture->event_fds);
    vector_each (producer, &capture->producers)
        if ((*producer)->start)
            (*producer)->start(*producer);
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
    bool started = !capture->delay;
    if (started)
        start(capture);
    if (!command_start(command, err))
        return false;

    for (uint64_t start_at = thread_now() + capture->delay; !is_over(capture, command);) {
        uint64_t now = thread_now(), wait = (capture->hurried ? CAPTURE_HURRIED_MS : TICK_MS) * NS_PER_MS;
        if (!started && now >= start_at) {
            start(capture);
            started = true;
        }
        bool asked = command_await_signal(command, started ? wait : MIN(wait, start_at - now)) == SIGUSR2;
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
    double counted = event_fds_share_counted(&capture->event_fds);
    if (counted < ENOUGH_COUNTED)
        warnings_add(warnings,
                     "hardware events were sampled for only %.0f%% of the time: they took turns at the "
                     "counters, or ran on CPUs that lack them; try fewer events",
                     100 * counted);
    AUTO_VECTOR int_vector online = {0};
    kernel_online_cpus(capture->catalog->kernel, &online, &(struct error){0});
    vector_each (cpu, &online)
        if (!int_vector_has(&capture->rings.online, *cpu))
            warnings_add(warnings, "CPU %d came online during the recording, and was not recorded", *cpu);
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
    pthread_t thread;
    int code = thread_start(&thread, run_pipeline, &background);
    bool controlled = code ? thread_explain_failure(code, err) : control(capture, command, &client, err);
    capture_stop(capture);
    if (!code)
        pthread_join(thread, NULL);
    pthread_sigmask(SIG_UNBLOCK, &deferred, NULL);
    capture_conclude(capture);
    if (controlled && !background.succeeded)
        *err = background.error;
    return controlled && background.succeeded;
}
