/* `ringside stat`: runs the counters, once, repeatedly or in intervals. */
#include "cli/commands/stat.h"

#include "base/file.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/clocks.h"
#include "capture/counted_events.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/live_capture.h"

#include <stdio.h>
#include <unistd.h>

/* How often to look whether a target that is not our child has ended. */
#define LIFE_CHECK_NS (20 * NS_PER_MS)

/* And for CPUs that have come online. Each look is a context switch among those that are counted. */
#define CPU_CHECK_NS (100 * NS_PER_MS)
#define LONGEST_SLEEP_NS (3600 * NS_PER_SECOND)

/* Starting and ending a process take time that no event counts. */
#define UNCOUNTED_SLACK_SECONDS 0.01

/* A CPU or a thread that is read by itself, or -1 for all. */
struct stat_member {
    int id;
    struct aggregate aggregate;
};

struct counting {
    struct stat_settings settings;
    char **argv; /* the command, which may be empty */
    struct output output;
    bool has_printed, left_children, was_stopped, step_failed;
    time_t start_date;
    struct stat_results results;
    struct warnings warnings;

    /* Of the latest run. */
    struct command command;
    struct counters counters;
    VECTOR(struct stat_member) members; /* those of one aggregate are next to each other */
    struct hotplug hotplug;
    uint64_t started_at, read_at, intervals;
};

static uint64_t now_of(const struct counting *counting)
{
    return clocks_now(counting->settings.capture_options.sampling.clock);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static struct count read_time(const struct counting *counting, enum counted_time time, uint64_t elapsed)
{
    const struct stat_results *results = &counting->results;
    if (time == COUNTED_DURATION)
        return (struct count){(double)elapsed, elapsed, elapsed};
    double seconds = time == COUNTED_USER_TIME ? results->user_seconds : results->system_seconds;
    bool is_known = results->has_usage && !counting->settings.interval;
    return is_known ? (struct count){seconds * (double)NS_PER_SECOND, elapsed, elapsed} : (struct count){0};
}

static struct stat_line *line_for(stat_line_vector *lines, size_t index, const struct aggregate *aggregate)
{
    size_t place;
    vector_count_up_to(place, lines, index, index);
    for (size_t i = place; i && lines->items[i - 1].index == index; i--)
        if (lines->items[i - 1].aggregate.key == aggregate->key)
            return &lines->items[i - 1];
    vector_insert(lines, place, (struct stat_line){.aggregate = *aggregate, .index = index});
    return &lines->items[place];
}

/* Names it now, since a thread may exit, and a CPU go offline. */
static void add_member(struct counting *counting, int id)
{
    const struct stat_settings *settings = &counting->settings;
    vector_each (known, &counting->members)
        if (known->id == id)
            return;
    struct stat_member member = {
        id, aggregate_of(settings->capture_options.catalog.kernel, settings->style.aggregation, id)};
    const struct target *target = &settings->capture_options.target;
    if (settings->style.aggregation == AGGREGATE_THREAD && id == target->command_pid)
        snprintf(member.aggregate.prefix, sizeof member.aggregate.prefix, "%.15s-", target->command_name);
    size_t place;
    vector_count_up_to(place, &counting->members, aggregate.key, member.aggregate.key);
    vector_insert(&counting->members, place, member);
}

static void list_members(struct counting *counting)
{
    enum aggregation aggregation = counting->settings.style.aggregation;
    counting->members.count = 0;
    if (aggregation == AGGREGATE_ALL) {
        add_member(counting, -1);
        return;
    }
    vector_each (id, aggregation == AGGREGATE_THREAD ? &counting->counters.tids : &counting->counters.cpus)
        add_member(counting, *id);
}

/* Reads the members of one aggregate, from `first` on, and returns the first of the next. */
static size_t read_aggregate(struct counting *counting, size_t index, size_t first, uint64_t elapsed)
{
    struct counter *counter = &counting->counters.all.items[index];
    const struct stat_member *members = counting->members.items;
    struct count sum = {0};
    unsigned summed = 0;
    size_t next = first;
    for (; next < counting->members.count && members[next].aggregate.key == members[first].aggregate.key;
         next++) {
        struct count part = counter_read(counter, members[next].id);
        sum = (struct count){sum.value + part.value, sum.enabled + part.enabled, sum.running + part.running};
        summed += counter_is_on(counter, members[next].id);
    }
    if (summed) {
        enum counted_time time = counted_events_time(counter->choice);
        struct stat_line *line = line_for(&counting->results.lines, index, &members[first].aggregate);
        line->members = summed;
        stat_line_add(line, time ? read_time(counting, time, elapsed) : sum);
    }
    return next;
}

/* Each run opens counters of its own. They come in the same order, but perhaps on other CPUs. */
static void read_counters(struct counting *counting, uint64_t now)
{
    stat_line_vector *lines = &counting->results.lines;
    uint64_t elapsed = now - counting->read_at;
    struct counter *counters = counting->counters.all.items;
    for (size_t index = 0; index < counting->counters.all.count; index++)
        for (size_t next = 0; next < counting->members.count;)
            next = read_aggregate(counting, index, next, elapsed);
    vector_each (line, lines) {
        line->counter = &counters[line->index];
        line->unit = counted_events_time(line->counter->choice) ? "ns" : line->counter->unit;
    }
    double seconds = (double)elapsed / (double)NS_PER_SECOND;
    mean_add(&counting->results.seconds, seconds);
    if (counting->settings.lists_runs)
        vector_push(&counting->results.runs, seconds);
    counting->read_at = now;
}

/* The first results put the draft of -o in place, so that intervals can be read as they come. */
static bool print(struct counting *counting, struct buffer *text, struct error *err)
{
    const struct stat_settings *settings = &counting->settings;
    struct output *output = &counting->output;
    if (counting->has_printed || !settings->path)
        return output_write(output, text, err);
    counting->has_printed = true;
    AUTO_BUFFER struct buffer first = {0};
    char date[32];
    if (!settings->style.json && ctime_r(&counting->start_date, date))
        buffer_format(&first, "# started on %s\n", date);
    buffer_add_bytes(&first, buffer_bytes(text));
    if (output_write(output, &first, err) && (settings->appends || draft_commit(&output->draft, err)))
        return true;
    file_write(STDERR_FILENO, buffer_bytes(text));
    return false;
}

static void forget_counts(struct counting *counting)
{
    counting->results.lines.count = 0;
    counting->results.seconds = (struct mean){0};
}

static bool print_interval(struct counting *counting, uint64_t now, struct error *err)
{
    forget_counts(counting);
    read_counters(counting, now);
    AUTO_BUFFER struct buffer text = {0};
    stat_text_interval(&text, &counting->results, &counting->settings.style, counting->intervals++,
                       now - counting->started_at);
    return print(counting, &text, err);
}

static struct counters_request request_of(const struct stat_settings *settings)
{
    const struct capture_options *options = &settings->capture_options;
    return (struct counters_request){&options->catalog, &options->chosen, &options->target,
                                     target_is_command(&options->target) && !options->delay,
                                     settings->style.aggregation == AGGREGATE_THREAD};
}

static bool counts_whole_cpus(const struct stat_settings *settings)
{
    return settings->capture_options.target.whole_cpus && settings->style.aggregation != AGGREGATE_THREAD;
}

static void follow_cpus(struct counting *counting)
{
    struct counters_request request = request_of(&counting->settings);
    CLEANUP(hotplug_changes_free) struct hotplug_changes changes = hotplug_poll(&counting->hotplug);
    vector_each (cpu, &changes.came) {
        struct error err;
        bool reopened = counters_reopen(&counting->counters, &request, *cpu, &err);
        counters_start(&counting->counters);
        if (counting->settings.style.aggregation && int_vector_has(&counting->counters.cpus, *cpu))
            add_member(counting, *cpu);
        if (reopened)
            hotplug_note_reopened(&counting->hotplug, *cpu);
        else
            warnings_add(&counting->warnings, "CPU %d came online, but: %s", *cpu, err.message);
    }
}

static void list_events(const struct counters *counters, const char *flag)
{
    CLEANUP(events_free) struct events events = {0};
    for (size_t i = 0; i < counters->all.count; i++) {
        const struct counter *counter = &counters->all.items[i];
        struct event *event = events_add(&events, &counter->attr);
        event_set_name(event, counter->name);
        if (i && counter[-1].choice->leader == counter->choice->leader)
            event->leader = events.all.items[i - 1]->leader;
    }
    control_list_events(&events, flag);
}

static bool has_all_intervals(const struct counting *counting)
{
    return counting->settings.max_intervals && counting->intervals == counting->settings.max_intervals;
}

static void obey(struct counting *counting, struct control_request request)
{
    switch (request.verb) {
    case CONTROL_ENABLE:
    case CONTROL_DISABLE:
        control_say_switch(
            &counting->settings.control, request,
            counters_enable(&counting->counters, request.argument, request.verb == CONTROL_ENABLE));
        break;
    case CONTROL_EVLIST:
        list_events(&counting->counters, request.argument);
        break;
    case CONTROL_SNAPSHOT:
        console_say("stat takes no snapshots; -I prints the counts as it goes");
        break;
    default:
        counting->was_stopped = request.verb == CONTROL_STOP;
    }
}

/* A stop is acknowledged once the counts have been printed. */
static void serve_control(struct counting *counting)
{
    struct control *control = &counting->settings.control;
    control_read(control);
    for (struct control_request request; !counting->was_stopped && control_next(control, &request);) {
        obey(counting, request);
        if (!counting->was_stopped)
            control_ack(control);
    }
}

static bool is_over(struct counting *counting)
{
    const struct target *target = &counting->settings.capture_options.target;
    return counting->command.interrupted_by || counting->was_stopped || has_all_intervals(counting) ||
           command_has_exited(&counting->command) || (target_attaches(target) && target_has_ended(target));
}

/* Returns false if counting is over before that time. */
static bool wait_until(struct counting *counting, uint64_t time)
{
    bool follows_cpus = counts_whole_cpus(&counting->settings);
    uint64_t longest = follows_cpus ? CPU_CHECK_NS : LONGEST_SLEEP_NS;
    if (target_attaches(&counting->settings.capture_options.target))
        longest = LIFE_CHECK_NS;
    while (!is_over(counting)) {
        uint64_t now = now_of(counting);
        if (now >= time)
            return true;
        command_await_signal(&counting->command, MIN(time - now, longest));
        if (follows_cpus)
            follow_cpus(counting);
        serve_control(counting);
    }
    return false;
}

static bool start_counting(struct counting *counting, struct error *err)
{
    uint64_t delay = counting->settings.capture_options.delay;
    control_say_start(&counting->settings.control, delay);
    if (delay)
        counters_enable(&counting->counters, NULL, false);
    else
        counters_start(&counting->counters);
    counting->started_at = counting->read_at = now_of(counting);
    if (!command_start(&counting->command, err))
        return false;
    if (delay && delay != CAPTURE_NO_START && wait_until(counting, counting->started_at + delay)) {
        counters_enable(&counting->counters, NULL, true);
        counting->started_at = counting->read_at = now_of(counting);
    }
    return true;
}

static bool count_until_end(struct counting *counting, struct error *err)
{
    const struct stat_settings *settings = &counting->settings;
    if (!start_counting(counting, err))
        return false;
    uint64_t start = counting->started_at, end = settings->timeout ? start + settings->timeout : UINT64_MAX;
    for (uint64_t period = settings->interval;;) {
        uint64_t next = period ? start + ((now_of(counting) - start) / period + 1) * period : UINT64_MAX;
        if (!wait_until(counting, MIN(next, end)) || next >= end)
            return true;
        if (!print_interval(counting, now_of(counting), err))
            return false;
    }
}

/* Runs the shell command of --pre or --post. Counts that were made without it would mislead, so its failure
 * ends the runs. */
static bool run_step(struct counting *counting, const char *option, const char *script)
{
    if (!script)
        return true;
    struct command step = {0};
    struct error err;
    char *const argv[] = {"/bin/sh", "-c", (char *)script, NULL};
    bool started = command_prepare(&step, argv, &(struct target){0}, &err) && command_start(&step, &err);
    while (started && !step.interrupted_by && !command_has_exited(&step))
        command_await_signal(&step, LONGEST_SLEEP_NS);
    command_end(&step);
    if (!started)
        console_fail(&err);
    else if (step.status)
        console_say("the command of %s exited with %d", option, step.status);
    counting->step_failed = !started || step.status || step.interrupted_by;
    return !counting->step_failed;
}

static bool prepare_run(struct counting *counting, struct error *err)
{
    struct capture_options *options = &counting->settings.capture_options;
    struct target *target = &options->target;
    counters_close(&counting->counters);
    hotplug_close(&counting->hotplug);
    counting->command = (struct command){.waker = &counting->settings.control.fd};
    if (!command_prepare(&counting->command, counting->argv, target, err) ||
        !capture_options_guard_probes(options, err))
        return false;
    AUTO_VECTOR int_vector online = {0};
    if (counts_whole_cpus(&counting->settings) && !kernel_online_cpus(options->catalog.kernel, &online, err))
        return false;
    hotplug_open(&counting->hotplug, options->catalog.kernel, &online, true);
    struct counters_request request = request_of(&counting->settings);
    if (!counters_open(&counting->counters, &request, err))
        return false;
    list_members(counting);
    if (target->command_pid && target_inherits(target))
        counters_watch_descendants(&counting->counters, options->catalog.kernel, target->command_pid);
    return true;
}

static bool open_output(struct counting *counting, struct error *err)
{
    const struct stat_settings *settings = &counting->settings;
    struct output *output = &counting->output;
    if (!settings->path || output->fd != STDERR_FILENO)
        return true;
    counting->start_date = time(NULL);
    if (!settings->appends)
        return output_create(output, settings->path, err);
    *output = (struct output){path_create(settings->path, O_APPEND, err), settings->path};
    return output->fd >= 0;
}

static bool run_once(struct counting *counting, struct error *err)
{
    if (!prepare_run(counting, err) || !open_output(counting, err) || !count_until_end(counting, err))
        return false;
    /* What an interrupted command does on its way out is part of it. */
    struct command *command = &counting->command;
    if (command->interrupted_by)
        command_end(command);
    uint64_t now = now_of(counting);
    counters_stop(&counting->counters);
    if (!command->pid && !command->interrupted_by)
        counting->left_children |= counters_have_descendants(&counting->counters);
    command_end(command);

    const struct target *target = &counting->settings.capture_options.target;
    hotplug_warn(&counting->hotplug, &target->cpus, &counting->warnings);
    struct stat_results *results = &counting->results;
    results->has_usage = target_is_command(target);
    results->user_seconds = seconds_of(command->usage.ru_utime);
    results->system_seconds = seconds_of(command->usage.ru_stime);
    if (counting->settings.interval)
        return has_all_intervals(counting) || print_interval(counting, now, err);
    if (!counting->settings.runs)
        forget_counts(counting);
    read_counters(counting, now);
    return true;
}

static void add_list(struct buffer *out, const char *before, const int_vector *numbers)
{
    buffer_text(out, before);
    vector_each (number, numbers)
        buffer_format(out, "%s%d", number == numbers->items ? "" : ",", *number);
}

static void describe_subject(struct buffer *out, const struct target *target, char **argv)
{
    if (target_attaches(target))
        add_list(out, target->pids.count ? "process id '" : "thread id '",
                 target->pids.count ? &target->pids : &target->tids);
    else if (target->whole_cpus)
        add_list(out, target->cpus.count ? "'CPU(s) " : "'system wide", &target->cpus);
    else
        for (char **word = argv; *word; word++)
            buffer_format(out, "%c%s", word == argv ? '\'' : ' ', *word);
    buffer_char(out, '\'');
}

static bool print_summary(struct counting *counting, struct error *err)
{
    AUTO_BUFFER struct buffer subject = {0}, text = {0};
    describe_subject(&subject, &counting->settings.capture_options.target, counting->argv);
    stat_text_summary(&text, buffer_terminate(&subject), &counting->results, &counting->settings.style);
    return print(counting, &text, err);
}

/* An event is enabled for as long as its tasks run, in any mode, unless the kernel takes it off them. */
static void say_uncounted_time(const struct counting *counting)
{
    const struct stat_results *results = &counting->results;
    const struct capture_options *capture_options = &counting->settings.capture_options;
    if (!results->has_usage || capture_options->delay || capture_options->target.no_inherit ||
        counting->settings.control.is_given || counting->command.was_ended)
        return;
    uint64_t enabled = 0;
    vector_each (counter, &counting->counters.all)
        vector_each (descriptor, &counter->descriptors)
            enabled = MAX(enabled, descriptor->last[1]);
    double used = results->user_seconds + results->system_seconds,
           counted = (double)enabled / (double)NS_PER_SECOND;
    /* Some system time, such as that of freeing a process's memory, is never counted. */
    double expected = MAX(used / 2, results->user_seconds * 0.85) - UNCOUNTED_SLACK_SECONDS;
    if (enabled && counted < expected)
        console_say(
            "the counts cover only %.2f s of the %.2f s of CPU time that the command used; the kernel "
            "does not follow a program that is set-uid, has capabilities or cannot be read",
            counted, used);
}

/* Counts cannot be had again, so those in a file that has been removed go to standard error. */
static bool check_output_remains(const struct counting *counting, struct error *err)
{
    struct stat status;
    const struct output *output = &counting->output;
    if (!counting->settings.path || fstat(output->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_nlink || text_starts_with(output->name, "/dev/"))
        return true;
    AUTO_FREE char *descriptor = memory_format("/proc/self/fd/%d", output->fd);
    AUTO_BUFFER struct buffer text = {0};
    file_read(AT_FDCWD, descriptor, &text);
    file_write(STDERR_FILENO, buffer_bytes(&text));
    return error_set(err, "%s was removed while it was being written; what it held is above", output->name);
}

static int run(struct counting *counting, int argc, char **argv)
{
    const struct stat_settings *settings = &counting->settings;
    struct command *command = &counting->command;
    struct error err;
    bool done = true;
    int status = EXIT_SUCCESS;
    uint64_t runs = settings->runs ? settings->runs : UINT64_MAX;
    for (uint64_t i = 0; done && i < runs && !command->interrupted_by && !counting->was_stopped; i++) {
        if (!run_step(counting, "--pre", settings->pre))
            break;
        if (settings->syncs)
            sync();
        done = run_once(counting, &err) && (settings->runs || print_summary(counting, &err));
        /* A command has no say if we ended it. */
        if (!status && !command->was_ended)
            status = command->status;
        live_capture_say_signal(command);
        if (done && !run_step(counting, "--post", settings->post))
            break;
    }
    if (counting->step_failed && !counting->started_at)
        return EXIT_FAILURE;
    done = done && (settings->interval || !settings->runs || print_summary(counting, &err));
    if (counting->was_stopped)
        control_ack(&settings->control);
    command->waker = NULL;
    if (done && check_output_remains(counting, &err)) {
        console_warnings(&counting->warnings, true);
        if (settings->capture_options.sampling.clock != CLOCKS_PERF)
            live_capture_say_clock(&settings->capture_options);
        say_uncounted_time(counting);
        if (counting->left_children)
            console_say("%s exited and left processes running, as a daemon does, and counting ended there; "
                        "keep it in the foreground, or use -p",
                        command->name);
        return counting->step_failed && !status ? EXIT_FAILURE : status;
    }
    if (!counting->started_at && !status)
        console_suggest_sudo(argc, argv, &err);
    live_capture_fail(command, &err);
    return status ? status : EXIT_FAILURE;
}

int stat_main(int argc, char **argv)
{
    struct counting counting = {.output = {STDERR_FILENO, "standard error"}};
    int status = EXIT_SUCCESS, first = stat_options_parse(&counting.settings, argc, argv, &status);
    if (first >= 0) {
        counting.argv = argv + first;
        status = run(&counting, argc, argv);
    }
    if (counting.settings.appends && counting.output.fd > STDERR_FILENO)
        close(counting.output.fd);
    draft_close(&counting.output.draft);
    vector_free(&counting.results.lines);
    vector_free(&counting.results.runs);
    vector_free(&counting.members);
    control_close(&counting.settings.control);
    counters_close(&counting.counters);
    hotplug_close(&counting.hotplug);
    warnings_free(&counting.warnings);
    capture_options_close(&counting.settings.capture_options);
    return status;
}
