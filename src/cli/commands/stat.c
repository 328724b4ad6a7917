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

#include <unistd.h>

/* How often to look whether a target that is not our child has ended. */
#define LIFE_CHECK_NS (20 * NS_PER_MS)

/* And for CPUs that have come online. Each look is a context switch among those that are counted. */
#define CPU_CHECK_NS (100 * NS_PER_MS)
#define LONGEST_SLEEP_NS (3600 * NS_PER_SECOND)

/* Starting and ending a process take time that no event counts. */
#define UNCOUNTED_SLACK_SECONDS 0.01

struct counting {
    struct stat_settings settings;
    char **argv; /* the command, which may be empty */
    struct output output;
    bool has_printed, left_children;
    time_t start_date;
    struct stat_results results;
    struct warnings warnings;

    /* Of the latest run. */
    struct command command;
    struct counters counters;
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

static struct stat_line *line_for(stat_line_vector *lines, size_t index, int cpu)
{
    size_t place;
    vector_count_up_to(place, lines, index, index);
    for (size_t i = place; i && lines->items[i - 1].index == index; i--)
        if (lines->items[i - 1].cpu == cpu)
            return &lines->items[i - 1];
    vector_insert(lines, place, (struct stat_line){.cpu = cpu, .index = index});
    return &lines->items[place];
}

/* Each run opens counters of its own. They come in the same order, but perhaps on other CPUs. */
static void read_counters(struct counting *counting, uint64_t now)
{
    stat_line_vector *lines = &counting->results.lines;
    const int_vector all = {(int[]){-1}, 1},
                     *cpus = counting->settings.style.by_cpu ? &counting->counters.cpus : &all;
    uint64_t elapsed = now - counting->read_at;
    struct counter *counters = counting->counters.all.items;
    for (size_t i = 0; i < counting->counters.all.count; i++) {
        enum counted_time time = counted_events_time(counters[i].choice);
        vector_each (cpu, cpus)
            if (counter_is_on(&counters[i], *cpu))
                stat_line_add(line_for(lines, i, *cpu),
                              time ? read_time(counting, time, elapsed) : counter_read(&counters[i], *cpu));
    }
    vector_each (line, lines) {
        line->counter = &counters[line->index];
        line->unit = counted_events_time(line->counter->choice) ? "ns" : line->counter->unit;
    }
    mean_add(&counting->results.seconds, (double)elapsed / (double)NS_PER_SECOND);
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

static bool print_interval(struct counting *counting, uint64_t now, struct error *err)
{
    counting->results.lines.count = 0;
    counting->results.seconds = (struct mean){0};
    read_counters(counting, now);
    AUTO_BUFFER struct buffer text = {0};
    stat_text_interval(&text, &counting->results, &counting->settings.style, counting->intervals++,
                       now - counting->started_at);
    return print(counting, &text, err);
}

static struct counters_request request_of(const struct capture_options *options)
{
    return (struct counters_request){&options->catalog, &options->chosen, &options->target,
                                     target_is_command(&options->target) && !options->delay};
}

static void follow_cpus(struct counting *counting, bool counts)
{
    struct counters_request request = request_of(&counting->settings.capture_options);
    CLEANUP(hotplug_changes_free) struct hotplug_changes changes = hotplug_poll(&counting->hotplug);
    vector_each (cpu, &changes.came) {
        struct error err;
        bool reopened = counters_reopen(&counting->counters, &request, *cpu, &err);
        if (counts)
            counters_start(&counting->counters);
        if (reopened)
            hotplug_note_reopened(&counting->hotplug, *cpu);
        else
            warnings_add(&counting->warnings, "CPU %d came online, but: %s", *cpu, err.message);
    }
}

/* Returns false if counting should end before that time. */
static bool wait_until(struct counting *counting, uint64_t time, bool counts)
{
    const struct target *target = &counting->settings.capture_options.target;
    struct command *command = &counting->command;
    bool attaches = target_attaches(target);
    uint64_t longest = target->whole_cpus ? CPU_CHECK_NS : LONGEST_SLEEP_NS;
    while (!command->interrupted_by && !command_has_exited(command) &&
           !(attaches && target_has_ended(target))) {
        uint64_t now = now_of(counting);
        if (now >= time)
            return true;
        command_await_signal(command, MIN(time - now, attaches ? LIFE_CHECK_NS : longest));
        if (target->whole_cpus)
            follow_cpus(counting, counts);
    }
    return false;
}

static bool has_all_intervals(const struct counting *counting)
{
    return counting->settings.max_intervals && counting->intervals == counting->settings.max_intervals;
}

static bool count_until_end(struct counting *counting, struct error *err)
{
    const struct stat_settings *settings = &counting->settings;
    uint64_t delay = settings->capture_options.delay;
    if (!delay)
        counters_start(&counting->counters);
    counting->started_at = counting->read_at = now_of(counting);
    if (!command_start(&counting->command, err))
        return false;
    if (delay) {
        if (!wait_until(counting, counting->started_at + delay, false))
            return true;
        counters_start(&counting->counters);
        counting->started_at = counting->read_at = now_of(counting);
    }
    uint64_t start = counting->started_at, end = settings->timeout ? start + settings->timeout : UINT64_MAX;
    while (!has_all_intervals(counting)) {
        uint64_t period = settings->interval;
        uint64_t next = period ? start + ((now_of(counting) - start) / period + 1) * period : UINT64_MAX;
        if (!wait_until(counting, MIN(next, end), true) || next >= end)
            break;
        if (!print_interval(counting, now_of(counting), err))
            return false;
    }
    return true;
}

static bool prepare_run(struct counting *counting, struct error *err)
{
    struct capture_options *options = &counting->settings.capture_options;
    struct target *target = &options->target;
    counters_close(&counting->counters);
    hotplug_close(&counting->hotplug);
    counting->command = (struct command){0};
    if (!command_prepare(&counting->command, counting->argv, target, err))
        return false;
    AUTO_VECTOR int_vector online = {0};
    if (target->whole_cpus && !kernel_online_cpus(options->catalog.kernel, &online, err))
        return false;
    hotplug_open(&counting->hotplug, options->catalog.kernel, &online, true);
    struct counters_request request = request_of(options);
    if (!counters_open(&counting->counters, &request, err))
        return false;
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
        counting->command.was_ended)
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
    for (uint64_t i = 0; done && i < settings->runs && !command->interrupted_by; i++) {
        done = run_once(counting, &err);
        /* A command has no say if we ended it. */
        if (!status && !command->was_ended)
            status = command->status;
        live_capture_say_signal(command);
    }
    done = done && (settings->interval || print_summary(counting, &err));
    if (done && check_output_remains(counting, &err)) {
        console_warnings(&counting->warnings, true);
        if (settings->capture_options.sampling.clock != CLOCKS_PERF)
            live_capture_say_clock(&settings->capture_options);
        say_uncounted_time(counting);
        if (counting->left_children)
            console_say("%s exited and left processes running, as a daemon does, and counting ended there; "
                        "keep it in the foreground, or use -p",
                        command->name);
        return status;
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
    counters_close(&counting.counters);
    hotplug_close(&counting.hotplug);
    warnings_free(&counting.warnings);
    capture_options_close(&counting.settings.capture_options);
    return status;
}
