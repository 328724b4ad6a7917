#include "capture/soft_lbr/tracee.h"

#include "base/file.h"
#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/hw_breakpoint.h>

/* How long we may wait for one tracee, in all, and how often a wait looks at the clock. */
#define MAX_WAIT (40 * NS_PER_MS)
#define TICK (4 * NS_PER_MS)

/* What a stop costs the thread out of our sight: the interrupt, and two wake-ups. */
#define UNSEEN_COST 40000

/* No signal has this number, so none is delivered if we die at such a stop. */
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* musl has this name, and glibc only the member behind it. */
#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

static void take_tick(int number)
{
    (void)number;
}

/* waitid() has no timeout, so a timer interrupts it. */
static bool start_ticking(struct tracee *tracee)
{
    sigset_t needed;
    sigemptyset(&needed);
    const int numbers[] = {SIGRTMIN, SIGILL, SIGFPE, SIGSEGV};
    for (size_t i = 0; i < countof(numbers); i++)
        sigaddset(&needed, numbers[i]);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = take_tick}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &needed, NULL);
    struct sigevent tick = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    tick.sigev_notify_thread_id = thread_id();
    tracee->has_timer = timer_create(CLOCK_MONOTONIC, &tick, &tracee->timer) == 0;
    return tracee->has_timer &&
           timer_settime(tracee->timer, 0, &(struct itimerspec){{0, TICK}, {0, TICK}}, NULL) == 0;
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
static bool open_guards(struct tracee *tracee)
{
    int *guards = tracee->guards, upper[2];
    if (pipe2(guards, O_CLOEXEC) != 0 || pipe2(upper, O_CLOEXEC) != 0)
        return false;
    tracee->event = fcntl(guards[0], F_DUPFD_CLOEXEC, MAX(guards[0], guards[1]));
    for (int i = 0; i < 2; i++) {
        guards[2 + i] = fcntl(upper[i], F_DUPFD_CLOEXEC, tracee->event);
        close(upper[i]);
    }
    for (size_t i = 0; i < countof(tracee->guards); i++)
        if (!signal_from(guards[i], SIGCONT, tracee->tid))
            return false;
    return true;
}

/* What /proc says of a thread. */
struct thread_status {
    bool gone;
    int tracer;
    uint64_t pending, blocked;
};

static uint64_t number_after(const char *text, const char *label, int base)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

static struct thread_status read_status(const struct tracee *tracee)
{
    AUTO_FREE char *text = file_read_line(AT_FDCWD, "/proc/%d/task/%d/status", tracee->pid, tracee->tid);
    if (!text)
        return (struct thread_status){.gone = true};
    return (struct thread_status){strstr(text, "\nState:\tZ") != NULL,
                                  (int)number_after(text, "\nTracerPid:", 10),
                                  number_after(text, "\nSigPnd:", 16) | number_after(text, "\nShdPnd:", 16),
                                  number_after(text, "\nSigBlk:", 16)};
}

static int seize(const struct tracee *tracee)
{
    /* Another burst may have been in the way, and have ended before we could see it. */
    for (int tries = 0; tries < 2; tries++) {
        if (ptrace(PTRACE_SEIZE, tracee->tid, NULL, (long)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)) == 0)
            return 0;
        if (errno != EPERM)
            return errno;
        struct thread_status status = read_status(tracee);
        if (status.gone || (status.tracer && thread_can_be_signalled(getpid(), status.tracer)))
            return ESRCH;
    }
    return EPERM;
}

int tracee_open(struct tracee *tracee)
{
    tracee->wait_left = MAX_WAIT;
    tracee->event = -1;
    memset(tracee->guards, -1, sizeof tracee->guards);
    if (!thread_can_be_signalled(tracee->pid, tracee->tid) || !start_ticking(tracee) || !open_guards(tracee))
        return errno;
    return seize(tracee);
}

static void resume(struct tracee *tracee, int request, int signal)
{
    if (tracee->stopped)
        tracee->cost += thread_now() - tracee->stopped_at + UNSEEN_COST;
    tracee->stopped = false;
    ptrace(request, tracee->tid, NULL, (long)signal);
}

void tracee_close(struct tracee *tracee)
{
    if (tracee->stopped)
        resume(tracee, PTRACE_DETACH, 0);
    if (tracee->has_timer)
        timer_delete(tracee->timer);
    for (size_t i = 0; i < countof(tracee->guards); i++)
        fcntl(tracee->guards[i], F_SETFL, 0);
    for (size_t i = 0; i < countof(tracee->guards); i++)
        file_close(&tracee->guards[i]);
    file_close(&tracee->event);
}

static bool arm(struct tracee *tracee, struct perf_event_attr attr)
{
    attr.size = sizeof attr;
    attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
    AUTO_CLOSE int fd = tracee->kernel->open_event(&attr, (struct kernel_place){tracee->tid, -1, -1, false});
    return fd >= 0 && dup3(fd, tracee->event, O_CLOEXEC) >= 0 &&
           signal_from(tracee->event, SIGSTOP, tracee->tid) &&
           ioctl(tracee->event, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

/* Closes the event, and keeps its number. After this it has either sent its signal or never will. */
static void disarm(struct tracee *tracee)
{
    dup3(tracee->guards[0], tracee->event, O_CLOEXEC);
}

/* The signals that the thread is about to take. */
static uint64_t signals_due(const struct tracee *tracee)
{
    struct thread_status status = read_status(tracee);
    return status.gone ? 0 : status.pending & ~status.blocked;
}

enum wait_result {
    WAITED_IN_VAIN,
    WAITED_STOP,
    WAITED_EXIT
};

/* It only looks. An exit status is for the parent, and a signal whose stop is collected is lost if we die. */
static enum wait_result peek_wait(const struct tracee *tracee, int flags, int *status)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | flags) != 0)
        return errno == EINTR ? WAITED_IN_VAIN : WAITED_EXIT;
    *status = info.si_status;
    if (!info.si_pid)
        return WAITED_IN_VAIN;
    return info.si_code == CLD_TRAPPED ? WAITED_STOP : WAITED_EXIT;
}

static enum wait_result await_stop(struct tracee *tracee, int *status)
{
    uint64_t began = thread_now(), waited = 0;
    enum wait_result seen = WAITED_IN_VAIN;
    for (; !seen && waited < tracee->wait_left && !*tracee->stopping; waited = thread_now() - began)
        seen = peek_wait(tracee, 0, status);
    tracee->wait_left -= MIN(waited, tracee->wait_left);
    tracee->stopped_at = thread_now();
    disarm(tracee);
    /* Our signal must not outlive the tracing. Any other may have woken the thread only because it is traced.
     */
    for (unsigned ticks = 0; !seen; ticks++) {
        if (!(signals_due(tracee) & (ticks ? SIGNAL_BIT(SIGSTOP) : UINT64_MAX)))
            return peek_wait(tracee, WNOHANG, status);
        seen = peek_wait(tracee, 0, status);
        tracee->stopped_at = thread_now();
    }
    return seen;
}

static bool is_our_stop(const struct tracee *tracee, int status)
{
    siginfo_t info;
    return status == SIGSTOP && ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) == 0 &&
           (info.si_code == POLL_IN || info.si_code == POLL_HUP) && info.si_fd == tracee->event;
}

static bool await_arrival(struct tracee *tracee)
{
    for (int status; await_stop(tracee, &status) == WAITED_STOP;) {
        if (status == SYSTEM_CALL_STOP || is_our_stop(tracee, status)) {
            siginfo_t collected;
            waitid(P_PID, (id_t)tracee->tid, &collected, WSTOPPED | WNOHANG | __WALL);
            return tracee->stopped = true;
        }
        int event = status >> 8, signal = event ? 0 : status;
        bool job_is_stopped = event == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP;
        if (event == PTRACE_EVENT_EXEC)
            tracee->fixups->repeat_privileged_exec(tracee->tid);
        else if (!job_is_stopped)
            tracee->fixups->restart_interrupted_call(tracee->tid);
        /* The SIGCONT that resumes a stopped job discards our signal too. */
        bool stay = !job_is_stopped && (signals_due(tracee) & SIGNAL_BIT(SIGSTOP));
        resume(tracee, stay ? PTRACE_CONT : PTRACE_DETACH, signal);
        if (!stay)
            break;
        tracee->wait_left = 0;
    }
    return false;
}

static bool run_until(struct tracee *tracee, struct perf_event_attr attr)
{
    if (!arm(tracee, attr)) {
        disarm(tracee);
        return false;
    }
    if (tracee->stopped)
        resume(tracee, PTRACE_CONT, 0);
    return await_arrival(tracee);
}

static bool run_through_system_call(struct tracee *tracee)
{
    resume(tracee, PTRACE_SYSCALL, 0);
    /* A thread that is let go at a call's entry acts as if interrupted, so nothing cuts this wait short. */
    int status;
    for (unsigned ticks = 0; ticks < MAX_WAIT / TICK; ticks++)
        if (peek_wait(tracee, 0, &status) != WAITED_IN_VAIN)
            break;
    if (!await_arrival(tracee))
        return false;
    resume(tracee, PTRACE_SYSCALL, 0);
    if (!await_arrival(tracee))
        return false;
    tracee->fixups->restart_interrupted_call(tracee->tid);
    return true;
}

bool tracee_run_for(struct tracee *tracee, uint64_t nanoseconds)
{
    return run_until(tracee, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                      .config = PERF_COUNT_SW_CPU_CLOCK,
                                                      .sample_period = nanoseconds});
}

bool tracee_run_to(struct tracee *tracee, struct breakpoint breakpoint)
{
    if (!tracee->wait_left)
        return false;
    if (breakpoint.is_system_call_exit)
        return run_through_system_call(tracee);
    return run_until(tracee, (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
                                                      .bp_type = HW_BREAKPOINT_X,
                                                      .bp_addr = breakpoint.address,
                                                      .bp_len = sizeof(long),
                                                      .sample_period = breakpoint.hits});
}
