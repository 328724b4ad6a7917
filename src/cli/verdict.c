#include "cli/verdict.h"

#include "base/text.h"
#include "cli/console.h"
#include "process/thread_snapshot.h"
#include "view/describe.h"

#include <errno.h>
#include <inttypes.h>

#define ENOUGH_COVERAGE 0.75

/* A gap that so few samples would fill can be chance. */
#define MIN_MISSING_SAMPLES 20

/* The kernel's clock events fire no faster than this. */
#define SHORTEST_TIMER_NS 10000

void verdict_say_limits(const struct capture *capture)
{
    AUTO_BUFFER struct buffer line = {0};
    const struct event_fds *event_fds = &capture->event_fds;
    if (event_fds->without_kernel_mode)
        buffer_format(&line, "time in the kernel %s (perf_event_paranoid is %" PRId64 ")",
                      capture->wall.event_fds ? "has no stacks" : "is left out",
                      kernel_setting(event_fds->kernel, "perf_event_paranoid", 2));
    if (capture->rings.sample_size < capture->wanted_ring_size) {
        buffer_format(&line, "%srings are cut to %zu KiB", line.size ? "; " : "",
                      capture->rings.sample_size / KIB);
        uint32_t copied = event_fds->events.all.items[0]->attr.sample_stack_user;
        if (event_fds->plans.items[0].unwinds && copied < ABI_LARGEST_RECORD)
            buffer_format(&line, " and stacks to %zu KiB", copied / KIB);
        buffer_text(&line,
                    capture->rings.lacked_memory ? " (too little memory; see ulimit -v)" : " (ulimit -l)");
    }
    if (line.size)
        console_say("%s", buffer_terminate(&line));
    if (capture->wall.event_fds && !capture->wall.exact)
        console_say(
            "waits have exact durations, but estimated stacks and no wakers; root gets those exactly");
    else if (capture->wall.event_fds && !capture->wall.names_wakers)
        console_say("waits will not name their wakers, since sched:sched_waking cannot be recorded");
}

void verdict_say_signal(const struct session *session)
{
    const struct command *command = session->command;
    if (command && command->signal && !session->interrupted_by && !session->ended_command)
        console_say("%s was killed by signal %d (%s)", command->name, command->signal,
                    strsignal(command->signal));
}

/* The kernel takes its events off a task that executes a program which it may not dump. */
static bool ran_privileged_program(const struct capture *capture)
{
    return capture->model->unmapped_execs && !capture->event_fds.target->whole_cpus;
}

static void say_left_children(const struct session *session)
{
    struct model *model = session->capture->model;
    struct thread_snapshots threads = {0};
    thread_snapshots_add_all(&threads, model, session->capture->settled);
    const struct thread_snapshot *latest = NULL;
    vector_each (thread, &threads.all) {
        bool is_process = thread->task.pid > 0 && thread->task.pid == thread->task.tid;
        if (is_process && kill(thread->task.pid, 0) == 0 &&
            (!latest || thread->task.born > latest->task.born))
            latest = thread;
    }
    if (latest)
        console_say(
            "%s exited and left %s running, as a daemon does, and recording ended there; keep it in the "
            "foreground, or use -p %d",
            session->command->name, latest->name, latest->task.pid);
    thread_snapshots_free(&threads, model);
}

void verdict_say_command(const struct session *session)
{
    const struct model *model = session->capture->model;
    verdict_say_signal(session);
    if (session->left_children)
        say_left_children(session);
    if (ran_privileged_program(session->capture))
        console_say("%s%s went unrecorded, with any children: the kernel does not follow a program that is "
                    "set-uid, has capabilities or cannot be read; use sudo, or -a",
                    model->unmapped_exec_name, model->unmapped_execs > 1 ? " and others" : "");
}

static uint64_t lost_samples(const struct encoder_tally *tally)
{
    return tally->lost - tally->lost_sideband;
}

void verdict_say_advice(const struct encoder_tally *tally)
{
    if (lost_samples(tally) > tally->samples / 100)
        console_say("many records were lost; try a larger -m, a lower rate, or a smaller stack copy "
                    "(--call-graph unwind,8192)");
    if (tally->lost_synthetic)
        console_say(
            "the program's trace lost events, so its spans have gaps; if they came too fast, try -m 64M");
    if (tally->unwound - tally->whole > MAX(tally->unwound / 10, MIN_MISSING_SAMPLES))
        console_say(
            "many stacks end early: they may be deeper than the copy, cross a large unused array, or run in "
            "a coroutine or JIT code; frame pointers (-fno-omit-frame-pointer) carry most of these further");
}

void verdict_say_bursts(const struct capture *capture)
{
    if (!capture->pacers.count)
        return;
    struct pacer_tally tally = {0};
    vector_each (pacer, &capture->pacers)
        pacer_add_tally(&tally, pacer);
    if (tally.refusals > tally.bursts / 10)
        console_say("%" PRIu64 " of %" PRIu64 " bursts could not start: %s", tally.refusals,
                    tally.refusals + tally.bursts,
                    tally.refusal == EPERM
                        ? "ptrace was refused; the thread may be traced already or not be dumpable, or "
                          "kernel.yama.ptrace_scope or a seccomp profile may forbid it"
                        : strerror(tally.refusal));
    AUTO_BUFFER struct buffer line = {0};
    buffer_grouped(&line, tally.branches);
    buffer_text(&line, " branches recorded in software, in ");
    buffer_grouped(&line, tally.bursts);
    console_say("%s burst%s that took %" PRIu64 "%% of the program's time", buffer_terminate(&line),
                tally.bursts == 1 ? "" : "s", tally.cost * 100 / MAX(tally.cost + tally.cpu_time, 1));
}

void verdict_say_totals(const struct encoder_tally *tally, const char *path, uint64_t size)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "%" PRIu64 " sample%s, %" PRIu64 " lost, %" PRIu64 " throttled", tally->samples,
                  tally->samples == 1 ? "" : "s", tally->lost, tally->throttled);
    /* Rounded down, so that 100% means all. */
    if (tally->unwound) {
        uint64_t tenths = tally->whole * 1000 / tally->unwound;
        buffer_format(&line, ", %" PRIu64 ".%" PRIu64 "%% whole stacks", tenths / 10, tenths % 10);
    }
    if (tally->unnamed)
        buffer_format(&line, "; %" PRIu64 " left unnamed by lost mmap records", tally->unnamed);
    if (tally->waits)
        buffer_format(&line, "; %" PRIu64 " wait%s", tally->waits, tally->waits == 1 ? "" : "s");
    if (tally->synthetic || tally->lost_synthetic)
        buffer_format(&line, "; %" PRIu64 " trace event%s, %" PRIu64 " lost", tally->synthetic,
                      tally->synthetic == 1 ? "" : "s", tally->lost_synthetic);
    buffer_text(&line, "; wrote ");
    describe_size(&line, size);
    console_say("%s to %s", buffer_terminate(&line), text_equal(path, "-") ? "standard output" : path);
}

static uint64_t nanoseconds_of(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

/* The one event whose samples add up to CPU time, or NULL. On a hybrid CPU, its twins cover other cores. */
static const struct perf_event_attr *timing_event(const struct event_fds *event_fds)
{
    const struct perf_event_attr *found = NULL;
    vector_each (event, &event_fds->events.all) {
        const struct perf_event_attr *attr = &(*event)->attr;
        if (!event_tells_cpu_time(attr))
            continue;
        if (found && !(attr->config >> ABI_PMU_TYPE_SHIFT))
            return NULL;
        found = attr;
    }
    return found && found->sample_period ? found : NULL;
}

static void add_reason(struct buffer *reasons, bool applies, const char *text)
{
    if (applies)
        buffer_format(reasons, "%s%s", reasons->size ? "; " : "", text);
}

void verdict_say_coverage(const struct capture *capture, const struct capture_options *capture_options,
                          const struct encoder_tally *tally, const struct command *command)
{
    const struct perf_event_attr *attr = timing_event(&capture->event_fds);
    const struct target *target = &capture_options->target;
    if (!attr || capture_options->training || capture->wall.event_fds || target->whole_cpus ||
        !target->command_pid || command->pid)
        return;
    uint64_t in_user = nanoseconds_of(command->usage.ru_utime),
             in_kernel = nanoseconds_of(command->usage.ru_stime), used = in_user + in_kernel;
    uint64_t period =
                 MAX(attr->freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period, SHORTEST_TIMER_NS),
             missing = used - MIN(used, tally->cpu_time);
    if ((double)tally->cpu_time >= ENOUGH_COVERAGE * (double)used || missing < MIN_MISSING_SAMPLES * period)
        return;

    /* Give each cause that could explain a tenth of the gap. */
    AUTO_BUFFER struct buffer reasons = {0};
    AUTO_FREE char *short_lived = memory_format(
        "%" PRIu64 " tasks were started, and each begins a fresh period, so short ones get few samples "
        "(raise -F, or record their cgroup with -G)",
        tally->forks);
    bool is_privileged = ran_privileged_program(capture);
    add_reason(&reasons, is_privileged, "a set-uid or otherwise privileged program is not sampled");
    add_reason(&reasons, !is_privileged && attr->exclude_kernel && in_kernel > missing / 10,
               "time in the kernel is not sampled");
    add_reason(&reasons, attr->exclude_user && in_user > missing / 10, "time in user code is not sampled");
    add_reason(&reasons, !target->no_inherit && tally->forks * period > missing / 10, short_lived);
    add_reason(&reasons, target->no_inherit && tally->forks, "--no-inherit leaves out threads and children");
    add_reason(&reasons, capture_options->delay, "-D leaves out the start");
    add_reason(&reasons, lost_samples(tally) * period > missing / 10,
               "samples were lost (raise -m, or lower -F)");
    add_reason(&reasons, tally->throttled, "the kernel throttled sampling (lower -F)");
    add_reason(&reasons, !reasons.size, "the timer may not be able to keep this rate");
    AUTO_BUFFER struct buffer line = {0};
    describe_duration(&line, tally->cpu_time);
    buffer_text(&line, " of the ");
    describe_duration(&line, used);
    console_say("samples cover only %s of CPU time that the command used: %s", buffer_terminate(&line),
                buffer_terminate(&reasons));
}
