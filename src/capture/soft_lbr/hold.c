#include "capture/soft_lbr/hold.h"

#include "base/file.h"
#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/hw_breakpoint.h>

/* How long a hold may spend waiting for its thread, in all, and how often a wait looks at the clock. */
#define PATIENCE (40 * NS_PER_MS)
#define TICK (4 * NS_PER_MS)

/* What a stop costs the thread out of our sight: the interrupt, and two wake-ups. */
#define UNSEEN_COST 40000

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

static void take_tick(int number)
{
    (void)number;
}

/* waitid() has no timeout, so a timer interrupts it. */
static bool start_ticking(struct hold *hold)
{
    sigset_t needed;
    sigemptyset(&needed);
    const int numbers[] = {SIGRTMIN, SIGILL, SIGFPE, SIGSEGV};
    for (size_t i = 0; i < countof(numbers); i++)
        sigaddset(&needed, numbers[i]);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = take_tick}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &needed, NULL);
    struct sigevent tick = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    tick._sigev_un._tid = gettid();
    hold->has_timer = timer_create(CLOCK_MONOTONIC, &tick, &hold->timer) == 0;
    return hold->has_timer &&
           timer_settime(hold->timer, 0, &(struct itimerspec){{0, TICK}, {0, TICK}}, NULL) == 0;
}

static bool signal_from(int fd, int number, int tid)
{
    return fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
           fcntl(fd, F_SETSIG, number) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

/*
 * If we are killed, a SIGSTOP on its way would take effect. But the kernel then closes these pipes, and each
 * sends a SIGCONT, which cancels it. The event's descriptor lies between theirs, so that in either order
 * of closing one of them outlives it.
 */
static bool post_guards(struct hold *hold)
{
    int *guards = hold->guards, upper[2];
    if (pipe2(guards, O_CLOEXEC) != 0 || pipe2(upper, O_CLOEXEC) != 0)
        return false;
    hold->event = fcntl(guards[0], F_DUPFD_CLOEXEC, MAX(guards[0], guards[1]));
    for (int i = 0; i < 2; i++) {
        guards[2 + i] = fcntl(upper[i], F_DUPFD_CLOEXEC, hold->event);
        close(upper[i]);
    }
    for (size_t i = 0; i < countof(hold->guards); i++)
        if (!signal_from(guards[i], SIGCONT, hold->tid))
            return false;
    return true;
}

/* What /proc says of a thread. */
struct standing {
    bool gone;
    int tracer;
    uint64_t pending, blocked;
};

static uint64_t number_after(const char *text, const char *label, int base)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

static struct standing standing_of(const struct hold *hold)
{
    AUTO_FREE char *path = memory_format("/proc/%d/task/%d/status", hold->pid, hold->tid);
    AUTO_BUFFER struct buffer contents = {0};
    bool found = file_read(AT_FDCWD, path, &contents);
    const char *text = buffer_terminate(&contents);
    return (struct standing){!found || strstr(text, "\nState:\tZ"),
                             (int)number_after(text, "\nTracerPid:", 10),
                             number_after(text, "\nSigPnd:", 16) | number_after(text, "\nShdPnd:", 16),
                             number_after(text, "\nSigBlk:", 16)};
}

static int seize(const struct hold *hold)
{
    /* Another hold may have been in the way, and have ended before we could see it. */
    for (int tries = 0; tries < 2; tries++) {
        if (ptrace(PTRACE_SEIZE, hold->tid, NULL, (long)PTRACE_O_TRACEEXEC) == 0)
            return 0;
        if (errno != EPERM)
            return errno;
        struct standing standing = standing_of(hold);
        if (standing.gone || (standing.tracer && tgkill(getpid(), standing.tracer, 0) == 0))
            return ESRCH;
    }
    return EPERM;
}

int hold_open(struct hold *hold)
{
    *hold = (struct hold){hold->kernel,
                          hold->pid,
                          hold->tid,
                          hold->stopping,
                          .patience = PATIENCE,
                          .event = -1,
                          .guards = {-1, -1, -1, -1}};
    return tgkill(hold->pid, hold->tid, 0) == 0 && start_ticking(hold) && post_guards(hold) ? seize(hold)
                                                                                            : errno;
}

static void let_go(struct hold *hold, int request, int signal)
{
    if (hold->stopped)
        hold->cost += thread_now() - hold->stopped_at + UNSEEN_COST;
    hold->stopped = false;
    ptrace(request, hold->tid, NULL, (long)signal);
}

void hold_close(struct hold *hold)
{
    if (hold->stopped)
        let_go(hold, PTRACE_DETACH, 0);
    if (hold->has_timer)
        timer_delete(hold->timer);
    for (size_t i = 0; i < countof(hold->guards); i++)
        fcntl(hold->guards[i], F_SETFL, 0);
    for (size_t i = 0; i < countof(hold->guards); i++)
        file_close(&hold->guards[i]);
    file_close(&hold->event);
}

static bool arm(struct hold *hold, struct perf_event_attr attr)
{
    attr.size = sizeof attr;
    attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
    AUTO_CLOSE int fd = hold->kernel->open_event(&attr, (struct kernel_place){hold->tid, -1, -1, false});
    return fd >= 0 && dup3(fd, hold->event, O_CLOEXEC) >= 0 && signal_from(hold->event, SIGSTOP, hold->tid) &&
           ioctl(hold->event, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

/* Closes the event, and keeps its number. After this it has either sent its signal or never will. */
static void disarm(struct hold *hold)
{
    dup3(hold->guards[0], hold->event, O_CLOEXEC);
}

/* The signals that the thread is about to take. */
static uint64_t signals_due(const struct hold *hold)
{
    struct standing standing = standing_of(hold);
    return standing.gone ? 0 : standing.pending & ~standing.blocked;
}

enum sighting {
    SEEN_NOTHING,
    SEEN_STOP,
    SEEN_EXIT
};

/* It only looks. An exit status is for the parent, and a signal whose stop is collected is lost if we die. */
static enum sighting look(const struct hold *hold, int flags, int *status)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)hold->tid, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | flags) != 0)
        return errno == EINTR ? SEEN_NOTHING : SEEN_EXIT;
    *status = info.si_status;
    return !info.si_pid ? SEEN_NOTHING : info.si_code == CLD_TRAPPED ? SEEN_STOP : SEEN_EXIT;
}

static enum sighting await_stop(struct hold *hold, int *status)
{
    uint64_t began = thread_now(), waited = 0;
    enum sighting seen = SEEN_NOTHING;
    for (; !seen && waited < hold->patience && !*hold->stopping; waited = thread_now() - began)
        seen = look(hold, 0, status);
    hold->patience -= MIN(waited, hold->patience);
    hold->stopped_at = thread_now();
    disarm(hold);
    /* Our signal must not outlive the hold. Any other may have woken the thread only because it is traced. */
    for (unsigned ticks = 0; !seen; ticks++) {
        if (!(signals_due(hold) & (ticks ? SIGNAL_BIT(SIGSTOP) : UINT64_MAX)))
            return look(hold, WNOHANG, status);
        seen = look(hold, 0, status);
        hold->stopped_at = thread_now();
    }
    return seen;
}

static bool is_our_stop(const struct hold *hold, int status)
{
    siginfo_t info;
    return status == SIGSTOP && ptrace(PTRACE_GETSIGINFO, hold->tid, NULL, &info) == 0 &&
           (info.si_code == POLL_IN || info.si_code == POLL_HUP) && info.si_fd == hold->event;
}

static bool run_until(struct hold *hold, struct perf_event_attr attr)
{
    if (!arm(hold, attr)) {
        disarm(hold);
        return false;
    }
    if (hold->stopped)
        let_go(hold, PTRACE_CONT, 0);
    for (int status; await_stop(hold, &status) == SEEN_STOP;) {
        if (is_our_stop(hold, status)) {
            siginfo_t collected;
            waitid(P_PID, (id_t)hold->tid, &collected, WSTOPPED | WNOHANG | __WALL);
            return hold->stopped = true;
        }
        int event = status >> 8, signal = event ? 0 : status;
        bool job_is_stopped = event == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP;
        if (event == PTRACE_EVENT_EXEC)
            arch_repeat_privileged_exec(hold->tid);
        else if (!job_is_stopped)
            arch_restart_interrupted_call(hold->tid);
        /* The SIGCONT that resumes a stopped job discards our signal too. */
        bool stay = !job_is_stopped && (signals_due(hold) & SIGNAL_BIT(SIGSTOP));
        let_go(hold, stay ? PTRACE_CONT : PTRACE_DETACH, signal);
        if (!stay)
            break;
        hold->patience = 0;
    }
    return false;
}

bool hold_after(struct hold *hold, uint64_t nanoseconds)
{
    return run_until(hold, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                                    .sample_period = nanoseconds});
}

bool hold_at(struct hold *hold, struct arch_meeting meeting)
{
    return hold->patience && run_until(hold, (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
                                                                      .bp_type = HW_BREAKPOINT_X,
                                                                      .bp_addr = meeting.address,
                                                                      .bp_len = sizeof(long),
                                                                      .sample_period = meeting.arrivals});
}
