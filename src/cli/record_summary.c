#include "cli/record_summary.h"

#include "base/text.h"
#include "capture/soft_lbr/pacer.h"
#include "cli/console.h"
#include "view/describe.h"

#include <errno.h>
#include <inttypes.h>

#define ENOUGH_COVERAGE 0.75

/* A gap that so few samples would fill can be chance. */
#define MIN_MISSING_SAMPLES 20

/* The kernel's clock events fire no faster than this. */
#define SHORTEST_TIMER_NS 10000

static uint64_t lost_samples(const struct encoder_tally *tally)
{
    return tally->lost - tally->lost_sideband;
}

static void say_advice(const struct encoder_tally *tally)
{
    if (tally->missed > tally->samples / 100)
        console_say(
            "the kernel could not take samples that fast, though the rings had room; try a lower rate");
    if (lost_samples(tally) - tally->missed > tally->samples / 100)
        console_say("many records were lost; try a larger -m, a lower rate, or a smaller stack copy "
                    "(--call-graph unwind,8192)");
    if (tally->lost_synthetic)
        console_say(
            "the program's trace lost events, so its spans have gaps; if they came too fast, try -m 64M");
}

static void say_bursts(struct pacer_tally tally)
{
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

void record_summary_say_totals(const struct encoder_tally *tally, const char *path, uint64_t size)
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
    const struct event *found = NULL;
    vector_each (event, &event_fds->events.all) {
        if (!event_tells_cpu_time(&(*event)->attr))
            continue;
        if (found && !events_are_twins(found, *event))
            return NULL;
        found = *event;
    }
    return found && found->attr.sample_period ? &found->attr : NULL;
}

static void add_reason(struct buffer *reasons, bool applies, const char *text)
{
    if (applies)
        buffer_format(reasons, "%s%s", reasons->size ? "; " : "", text);
}

/* If the samples cover much less CPU time than the command used, says so and why. */
static void say_coverage(const struct live_capture *live, const struct encoder_tally *tally)
{
    const struct perf_event_attr *attr = timing_event(&live->capture.event_fds);
    const struct target *target = &live->options->target;
    const struct sampling *sampling = &live->options->sampling;
    const struct command *command = &live->command;
    if (!attr || live->options->training || sampling->longest_wait || sampling->overwrite ||
        live->is_steered || !target_is_command(target))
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
    bool is_privileged = live->capture.model->unmapped_execs;
    add_reason(&reasons, is_privileged, "a set-uid or otherwise privileged program is not sampled");
    add_reason(&reasons, !is_privileged && attr->exclude_kernel && in_kernel > missing / 10,
               "time in the kernel is not sampled");
    add_reason(&reasons, attr->exclude_user && in_user > missing / 10, "time in user code is not sampled");
    add_reason(&reasons, !target->no_inherit && tally->forks * period > missing / 10, short_lived);
    add_reason(&reasons, target->no_inherit && tally->forks, "--no-inherit leaves out threads and children");
    add_reason(&reasons, live->options->delay, "-D leaves out the start");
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

void record_summary_say_quality(const struct live_capture *live, const struct encoder_tally *tally)
{
    say_coverage(live, tally);
    if (live->pacers)
        say_bursts(pacers_tally(live->pacers));
    say_advice(tally);
}
