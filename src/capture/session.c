#include "capture/session.h"

#include "capture/soft_lbr/burst.h"

#include <errno.h>

#define TICK_MS 25

/* How long a command has to act on the signal that stopped us, before it gets SIGTERM as under perf. */
#define GRACE_NS (500 * NS_PER_MS)

static sigset_t watched_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGUSR2);
    /* Under nohup, a hang-up is no reason to stop. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return set;
}

void session_block_signals(void)
{
    sigset_t set = watched_signals();
    /* With this blocked, a closed pipe is an error from write(). */
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* If our parent ignored this, the command's status would be thrown away. Its stops are no news. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
}

/* Returns a signal that asks something of us, or else 0 after the time is up or a child has changed. */
static int await_signal(uint64_t nanoseconds, bool *from_terminal)
{
    sigset_t set = watched_signals();
    siginfo_t info;
    struct timespec timeout = {(time_t)(nanoseconds / NS_PER_SECOND), (long)(nanoseconds % NS_PER_SECOND)};
    int number = sigtimedwait(&set, &info, &timeout);
    if (number <= 0 || number == SIGCHLD)
        return 0;
    *from_terminal = info.si_code == SI_KERNEL;
    return number;
}

bool session_await_interruption(struct session *session, uint64_t nanoseconds)
{
    bool from_terminal = false;
    int number = await_signal(nanoseconds, &from_terminal);
    session->asked |= number == SIGUSR2;
    session->interrupted_by = number == SIGUSR2 ? 0 : number;
    /* The terminal has signalled the command too. */
    if (session->interrupted_by && session->command && session->command->pid && !from_terminal)
        kill(session->command->pid, session->interrupted_by);
    return session->interrupted_by;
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

static const int stop_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU};

/* A recorder that stopped during a burst would keep its target's thread stopped too. */
static void defer_stops(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < countof(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

/* The signal stays pending until it is unblocked, so a SIGCONT that comes first still cancels it. */
static void take_deferred_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < countof(stop_signals); i++) {
        if (!sigismember(&pending, stop_signals[i]))
            continue;
        burst_pause_all();
        defer_stops(SIG_UNBLOCK);
        defer_stops(SIG_BLOCK);
        burst_resume_all();
        return;
    }
}

static bool is_over(struct session *session)
{
    struct capture *capture = session->capture;
    const struct target *target = capture->event_fds.target;
    if (capture->stopping || (session->command && command_reap(session->command, false)))
        return true;
    return !target->whole_cpus && !target->command_pid && event_fds_have_ended(&capture->event_fds);
}

static bool has_left_children(struct session *session)
{
    struct event_fds *event_fds = &session->capture->event_fds;
    bool has_exited = session->command && !session->command->pid;
    return has_exited && event_fds->target->command_pid && !event_fds->target->whole_cpus &&
           !event_fds_have_ended(event_fds);
}

static bool control(struct session *session, struct error *err)
{
    struct capture *capture = session->capture;
    bool started = capture->starts_on_exec || !session->delay;
    if (started)
        capture_start(capture);
    if (session->command && !command_start(session->command, err))
        return false;

    for (uint64_t start_at = thread_now() + session->delay; !is_over(session);) {
        uint64_t now = thread_now(), wait = (capture->hurried ? CAPTURE_HURRIED_MS : TICK_MS) * NS_PER_MS;
        if (!started && now >= start_at) {
            capture_start(capture);
            started = true;
        }
        if (session_await_interruption(session, started ? wait : MIN(wait, start_at - now)))
            break;
        if (capture->pacers.count)
            take_deferred_stop();
        if (session->tick)
            session->tick(session->context, session->asked);
        session->asked = false;
        if (capture_round_is_over(capture)) {
            if (session->round_over && !session->round_over(session->context, err))
                return false;
            capture_begin_round(capture);
        }
    }
    session->left_children = has_left_children(session);
    sigset_t pending;
    if (session->tick && sigpending(&pending) == 0 && sigismember(&pending, SIGUSR2))
        session->tick(session->context, true);
    return true;
}

static bool run(struct session *session, struct error *err)
{
    struct capture *capture = session->capture;
    struct background background = {.pipeline = {.source = &capture->source,
                                                 .consumer = session->consumer,
                                                 .model = capture->model,
                                                 .jobs = capture->jobs,
                                                 .may_unwind = true}};
    pthread_t thread;
    int code = thread_start(&thread, run_pipeline, &background);
    if (code)
        return thread_explain_failure(code, err);
    bool controlled = control(session, err);
    capture_stop(capture);
    pthread_join(thread, NULL);
    capture_conclude(capture);
    if (controlled && !background.succeeded)
        *err = background.error;
    return controlled && background.succeeded;
}

bool session_run(struct session *session, struct error *err)
{
    if (!session->capture->pacers.count)
        return run(session, err);
    defer_stops(SIG_BLOCK);
    bool done = run(session, err);
    defer_stops(SIG_UNBLOCK);
    return done;
}

void session_await_command(struct session *session)
{
    struct command *command = session->command;
    while (command && command->has_run && !session->interrupted_by && !command_reap(command, false))
        session_await_interruption(session, NS_PER_SECOND);
    session_end_command(session);
}

void session_end_command(struct session *session)
{
    struct command *command = session->command;
    if (!command)
        return;
    command_abandon(command);
    session->ended_command = command->pid && !session->interrupted_by;
    uint64_t terminate_at = thread_now() + (session->interrupted_by ? GRACE_NS : 0);
    for (bool terminated = false, from_terminal; !command_reap(command, false);) {
        if (!terminated && thread_now() >= terminate_at) {
            kill(command->pid, SIGTERM);
            terminated = true;
        }
        int number = await_signal(TICK_MS * NS_PER_MS, &from_terminal);
        if (number && number != SIGUSR2 && terminated)
            kill(command->pid, SIGKILL);
    }
}
