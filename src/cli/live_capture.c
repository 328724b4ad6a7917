#include "cli/live_capture.h"

#include "capture/clocks.h"
#include "capture/off_cpu/wall.h"
#include "capture/same_cpu/reader.h"
#include "capture/sideband/cmdlines.h"
#include "capture/soft_lbr/pacer.h"
#include "capture/usertrace/listener.h"
#include "catalog/tracefs.h"
#include "cli/console.h"
#include "cli/default_rate.h"
#include "process/thread_snapshot.h"

#include <inttypes.h>

static bool suits_same_cpu_readers(const struct capture_options *options)
{
    const struct sampling *sampling = &options->sampling;
    if (!target_may_be_read(&options->target) || sampling->overwrite || sampling->burst_share)
        return false;
    return sampling->clock == CLOCKS_PERF || !clocks_are_coarse(options->catalog.kernel);
}

/* Not where the pauses would show in the recording, nor if the user has said how much stack to take. */
static bool pauses_for_deep_stacks(const struct sampling *sampling)
{
    return !sampling->call_graph.size && !sampling->longest_wait && !sampling->switch_events;
}

static void choose_rate(struct capture_options *options, char **command)
{
    struct sampling *sampling = &options->sampling;
    bool unwinds =
        sampling->call_graph.mode == CALL_GRAPH_DEFAULT || sampling->call_graph.mode == CALL_GRAPH_UNWIND;
    if (unwinds && !sampling->branch_filter)
        sampling->default_frequency = default_rate_for(&options->target, command);
}

bool live_capture_open(struct live_capture *live, char **command, struct warnings *warnings,
                       struct error *err)
{
    struct capture_options *options = live->options;
    struct capture *capture = &live->capture;
    *capture = (struct capture){&options->catalog, &options->chosen,   &options->sampling,
                                &options->target,  options->ring_size, options->delay};
    if (options->wants_cmdlines || options->wants_cgroups)
        vector_push(&capture->producers, cmdlines_new(options->wants_cmdlines));
    if (options->wants_traces)
        vector_push(&capture->producers,
                    listener_new(options->ring_size, !target_attaches(&options->target)));
    if (options->sampling.longest_wait)
        vector_push(&capture->producers, wall_new());
    if (options->sampling.burst_share) {
        live->pacers = pacers_new();
        vector_push(&capture->producers, live->pacers);
    }
    if (live->may_preempt && suits_same_cpu_readers(options)) {
        choose_rate(options, command);
        vector_push(&capture->producers, same_cpu_readers_new(pauses_for_deep_stacks(&options->sampling)));
    }
    vector_push(&capture->producers, node_naming_new(options->node_naming, command, &options->target));
    if (command_prepare(&live->command, command, &options->target, err) &&
        capture_options_guard_probes(options, err) && capture_open(capture, warnings, err))
        return true;
    console_suggest_sudo(live->argc, live->argv, err);
    return false;
}

void live_capture_close(struct live_capture *live)
{
    features_free(&live->features);
    events_free(&live->stored);
    capture_close(&live->capture);
}

bool live_capture_describe(struct live_capture *live, struct error *err)
{
    capture_describe_events(&live->capture, &live->stored);
    CLEANUP(string_vector_free) string_vector names = {0};
    vector_each (choice, &live->options->chosen)
        if (choice->tracepoint && !string_vector_has(&names, choice->tracepoint))
            vector_push(&names, memory_string(choice->tracepoint));
    if (names.count && !tracefs_describe(live->options->catalog.tracefs, &names,
                                         features_begin(&live->features, FEATURE_TRACING_DATA), err))
        return false;
    /* A recording keeps the whole command line, which starts one word earlier. */
    features_describe_machine(&live->features, live->argc + 1 - live->secret_words, live->argv - 1);
    features_describe_events(&live->features, &live->stored);
    return true;
}

void live_capture_say_clock(const struct capture_options *options)
{
    if (!clocks_are_coarse(options->catalog.kernel))
        return;
    double step = (double)clocks_timer_resolution() / (double)NS_PER_MS;
    if (options->sampling.clock != CLOCKS_PERF)
        console_say("warning: the kernel's clocksource is jiffies, a coarse clock that steps by %.0f ms and "
                    "stands still while interrupts are off, so latencies and wall times may be wrong; see "
                    "`ringside doctor`",
                    step);
    else if (options->wants_traces)
        console_say("the kernel's clocksource is jiffies, a coarse clock, so events are timed by the CPU's "
                    "counter; but a program's own spans and marks may be wrong by %.0f ms or more",
                    step);
}

void live_capture_say_limits(const struct live_capture *live)
{
    live_capture_say_clock(live->options);
    const struct capture *capture = &live->capture;
    AUTO_BUFFER struct buffer line = {0};
    const struct event_fds *event_fds = &capture->event_fds;
    if (event_fds->without_kernel_mode)
        buffer_format(&line, "time in the kernel %s (perf_event_paranoid is %" PRId64 ")",
                      capture->sampling->longest_wait ? "has no stacks" : "is left out",
                      kernel_setting(event_fds->kernel, "perf_event_paranoid", 2));
    if (capture->rings.sample_size < capture->wanted_ring_size) {
        buffer_format(&line, "%srings are cut to %zu KiB", line.size ? "; " : "",
                      capture->rings.sample_size / KIB);
        const struct copy_ladder *ladder = &capture->rings.samples.items[0].ladder;
        uint32_t copied = ladder->count ? ladder->sizes[ladder->count - 1]
                                        : event_fds->events.all.items[0]->attr.sample_stack_user;
        if (event_fds->plans.items[0].unwinds && copied < ABI_LARGEST_RECORD)
            buffer_format(&line, " and stacks to %zu KiB", copied / KIB);
        buffer_text(&line,
                    capture->rings.lacked_memory ? " (too little memory; see ulimit -v)" : " (ulimit -l)");
    }
    if (line.size)
        console_say("%s", buffer_terminate(&line));
    vector_each (producer, &capture->producers)
        if ((*producer)->caveat)
            console_say("%s", (*producer)->caveat);
}

void live_capture_say_signal(const struct command *command)
{
    if (command->signal && !command->interrupted_by && !command->was_ended)
        console_say("%s was killed by signal %d (%s)", command->name, command->signal,
                    strsignal(command->signal));
}

static void say_left_children(const struct live_capture *live)
{
    struct model *model = live->capture.model;
    struct thread_snapshots threads = {0};
    thread_snapshots_add_all(&threads, model, live->capture.watermark);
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
            live->command.name, latest->name, latest->task.pid);
    thread_snapshots_free(&threads, model);
}

void live_capture_say_command(const struct live_capture *live)
{
    const struct model *model = live->capture.model;
    live_capture_say_signal(&live->command);
    if (live->command.left_children)
        say_left_children(live);
    /* The kernel takes its events off a task that executes a program which it may not dump. */
    if (model->unmapped_execs && !live->options->target.whole_cpus)
        console_say("%s%s went unrecorded, with any children: the kernel does not follow a program that is "
                    "set-uid, has capabilities or cannot be read; use sudo, or -a",
                    model->unmapped_exec_name, model->unmapped_execs > 1 ? " and others" : "");
}

int live_capture_fail(struct command *command, const struct error *err)
{
    int status = command->status ? command->status : EXIT_FAILURE;
    console_fail(err);
    if (command->has_run && !command->interrupted_by && !command_has_exited(command)) {
        console_say("recording has ended, but %s (pid %d) runs on; waiting for it", command->name,
                    command->pid);
        while (!command->interrupted_by && !command_has_exited(command))
            command_await_signal(command, NS_PER_SECOND);
    }
    command_end(command);
    return status;
}
