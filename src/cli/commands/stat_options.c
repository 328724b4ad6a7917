/* `ringside stat`: the options. */
#include "cli/commands/stat.h"

#include "base/text.h"
#include "capture/counted_events.h"
#include "capture/target/command.h"
#include "cli/refusals.h"

enum {
    OPTION_FILTER = OPTION_LONG_ONLY,
    OPTION_APPEND,
    OPTION_INTERVAL_COUNT,
    OPTION_TIMEOUT,
    OPTION_NO_BIG_NUMBERS,
    OPTION_TABLE,
    OPTION_PRE,
    OPTION_POST,
    OPTION_PER_CORE, /* these go in the order of enum aggregation */
    OPTION_PER_DIE,
    OPTION_PER_SOCKET,
    OPTION_PER_NODE,
    OPTION_PER_THREAD,
};

/* These mean what they do for record. */
static const struct option target_options[] = {
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "count in running processes, with all their threads"},
    {'t', "tid", ARGUMENT_REQUIRED, "LIST", "count in running threads"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "count everything on every CPU"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "count everything on these CPUs, such as 0-3,8"},
    {'G', "cgroup", ARGUMENT_REQUIRED, "LIST", "count in a cgroup, or one for each event"},
    {'i', "no-inherit", ARGUMENT_NONE, NULL, "leave out new threads and children"},
    {'D', "delay", ARGUMENT_REQUIRED, "MS",
     "start counting after this many milliseconds, or\nwith -1 when --control says"},
    {CAPTURE_OPTION_ALL_USER, "all-user", ARGUMENT_NONE, NULL, "count every event in user code only"},
    {CAPTURE_OPTION_ALL_KERNEL, "all-kernel", ARGUMENT_NONE, NULL, "count every event in the kernel only"},
    {0},
};

static const struct option options[] = {
    {'e', "event", ARGUMENT_REQUIRED, "EVENTS", "what to count, with groups in {}; see `ringside list`"},
    {OPTION_FILTER, "filter", ARGUMENT_REQUIRED, "TEST",
     "count only matching hits of the tracepoints before it"},
    {'d', "detailed", ARGUMENT_NONE, NULL, "add cache events; up to three times for more"},
    {'n', "null", ARGUMENT_NONE, NULL, "count nothing but time"},
    {'r', "repeat", ARGUMENT_REQUIRED, "N",
     "run the command N times, and give means and their errors;\n0 repeats it until Ctrl-C, and prints each "
     "run"},
    {OPTION_TABLE, "table", ARGUMENT_NONE, NULL, "with -r, list the time of each run"},
    {OPTION_PRE, "pre", ARGUMENT_REQUIRED, "COMMAND", "run a shell command before each run, uncounted"},
    {OPTION_POST, "post", ARGUMENT_REQUIRED, "COMMAND", "the same, after each run"},
    {'S', "sync", ARGUMENT_NONE, NULL, "flush the file systems before each run"},
    {'I', "interval-print", ARGUMENT_REQUIRED, "MS", "print the counts of each interval"},
    {OPTION_INTERVAL_COUNT, "interval-count", ARGUMENT_REQUIRED, "N", "stop after N intervals"},
    {OPTION_TIMEOUT, "timeout", ARGUMENT_REQUIRED, "MS", "stop after this many milliseconds"},
    {'A', "no-aggr", ARGUMENT_NONE, NULL, "with -a or -C, a line for each CPU"},
    {OPTION_PER_CORE, "per-core", ARGUMENT_NONE, NULL, "the same, for each physical core"},
    {OPTION_PER_DIE, "per-die", ARGUMENT_NONE, NULL, "for each die"},
    {OPTION_PER_SOCKET, "per-socket", ARGUMENT_NONE, NULL, "for each socket"},
    {OPTION_PER_NODE, "per-node", ARGUMENT_NONE, NULL, "for each NUMA node"},
    {OPTION_PER_THREAD, "per-thread", ARGUMENT_NONE, NULL, "with -p, -t or -a, a line for each thread"},
    {'x', "field-separator", ARGUMENT_REQUIRED, "TEXT", "print CSV, with this between the fields"},
    {'j', "json", ARGUMENT_NONE, NULL, "print a JSON object for each line"},
    {'j', "json-output"},
    {'B', "big-num"},
    {OPTION_NO_BIG_NUMBERS, "no-big-num", ARGUMENT_NONE, NULL, "do not group digits as the locale does"},
    {'o', "output", ARGUMENT_REQUIRED, "FILE", "where to print (standard error)"},
    {OPTION_APPEND, "append", ARGUMENT_NONE, NULL, "add to that file"},
    {0},
};

static bool take_milliseconds(const char *name, const char *value, uint64_t *out, struct error *err)
{
    if (!options_number(name, value, 1, UINT32_MAX, out, err))
        return false;
    *out *= NS_PER_MS;
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct stat_settings *settings = context;
    struct capture_options *capture_options = &settings->capture_options;
    switch (id) {
    case 'e':
        capture_options->filtered = &capture_options->chosen;
        capture_options->last_added = capture_options->chosen.count;
        return counted_events_parse(&capture_options->chosen, &capture_options->catalog, value, err);
    case OPTION_FILTER:
        return capture_options_add_filter(capture_options, value, err);
    case 'r':
        return options_number("-r", value, 0, INT32_MAX, &settings->runs, err);
    case 'I':
        return take_milliseconds("-I", value, &settings->interval, err);
    case OPTION_TIMEOUT:
        return take_milliseconds("--timeout", value, &settings->timeout, err);
    case OPTION_INTERVAL_COUNT:
        return options_number("--interval-count", value, 1, INT64_MAX, &settings->max_intervals, err);
    case 'x':
        settings->style.separator = text_equal(value, "\\t") ? "\t" : value;
        return true;
    case 'o':
        settings->has_output = true;
        settings->path = text_equal(value, "-") ? NULL : value;
        return true;
    case 'A':
        settings->style.aggregation = AGGREGATE_CPU;
        return true;
    case OPTION_PER_CORE ... OPTION_PER_THREAD:
        settings->style.aggregation = (enum aggregation)(AGGREGATE_CORE + id - OPTION_PER_CORE);
        return true;
    case OPTION_PRE:
        settings->pre = value;
        return true;
    case OPTION_POST:
        settings->post = value;
        return true;
    case 'B':
    case OPTION_NO_BIG_NUMBERS:
        settings->style.grouped = id == 'B';
        return true;
    default:
        settings->details += id == 'd';
        settings->counts_nothing |= id == 'n';
        settings->appends |= id == OPTION_APPEND;
        settings->style.json |= id == 'j';
        settings->lists_runs |= id == OPTION_TABLE;
        settings->syncs |= id == 'S';
        return true;
    }
}

static const char *contradiction(const struct stat_settings *settings, bool has_command)
{
    if (settings->style.json && settings->style.separator)
        return "-x and --json cannot be combined";
    if (settings->runs != 1 && settings->interval)
        return "-r and -I cannot be combined";
    if (settings->runs != 1 && !has_command)
        return "-r needs a command to repeat";
    if (settings->max_intervals && !settings->interval)
        return "--interval-count needs -I";
    if (settings->appends && !settings->has_output)
        return "--append needs -o";
    if (settings->counts_nothing && (settings->capture_options.chosen.count || settings->details))
        return "-n cannot be combined with -e or -d";
    return settings->lists_runs && settings->runs < 2 ? "--table needs -r, with two runs or more" : NULL;
}

static bool check_aggregation(const struct stat_settings *settings, struct error *err)
{
    enum aggregation aggregation = settings->style.aggregation;
    const struct capture_options *capture = &settings->capture_options;
    const struct target *target = &capture->target;
    if (aggregation == AGGREGATE_CPU && !target->whole_cpus)
        return error_set(err, "-A needs -a or -C");
    if (aggregation_joins_cpus(aggregation) && !target->whole_cpus)
        return error_set(err, "--%s needs -a or -C",
                         options_name(options, OPTION_PER_CORE + (int)aggregation - AGGREGATE_CORE));
    if (aggregation != AGGREGATE_THREAD || target_attaches(target))
        return true;
    if (capture->cgroups || target->cpus.count)
        return error_set(err,
                         "--per-thread cannot be combined with -G, nor with -C unless -p or -t is given");
    if (target->whole_cpus)
        return true;
    (void)error_set(err, "--per-thread counts threads that are running already, so it needs -p, -t or -a");
    return error_hint(err, "for a command's threads, use `ringside record` and `ringside report --sort tid`");
}

/* A program of that name goes before perf's subcommand. */
static bool check_command(const char *name, struct error *err)
{
    const char *advice = refusals_advise_on_flag("stat", name);
    AUTO_FREE char *program = advice ? command_find(name) : NULL;
    if (!advice || program)
        return true;
    (void)error_set(err, "perf's `stat %s` is not supported", name);
    return error_hint(err, "%s", advice);
}

static bool resolve_options(struct stat_settings *settings, char **command, struct error *err)
{
    struct capture_options *capture = &settings->capture_options;
    struct target *target = &capture->target;
    /* As in perf, with nothing else to count it counts the machine. */
    target->whole_cpus |= !target_attaches(target) && (!*command || capture->cgroups || target->cpus.count);
    const char *fault = contradiction(settings, *command);
    if (fault)
        return error_set(err, "%s", fault);
    if (!check_aggregation(settings, err) || (*command && !check_command(*command, err)))
        return false;
    settings->style.hides_zeros = settings->style.aggregation == AGGREGATE_THREAD && target->whole_cpus;
    capture->only_counts = true;
    if (!counted_events_complete(&capture->chosen, &capture->catalog, target->whole_cpus, settings->details,
                                 err) ||
        !capture_options_resolve(capture, command, err))
        return false;
    if (settings->counts_nothing)
        selection_free(&capture->chosen);
    return true;
}

int stat_options_parse(struct stat_settings *settings, int argc, char **argv, int *status)
{
    *settings = (struct stat_settings){.runs = 1, .style.grouped = true};
    capture_options_open(&settings->capture_options);
    control_open(&settings->control);
    struct option_group targets = capture_options_group(&settings->capture_options);
    targets.table = target_options;
    const struct option_group groups[] = {
        {options, take_option, settings}, targets, control_options(&settings->control)};
    const struct usage usage = {
        "stat",
        " [-- COMMAND [ARGUMENT]...]",
        "Counts events in a command, running processes or whole CPUs, and prints them to\n"
        "standard error as `perf stat` does. With -p, -t, -a, -C or -G, a command only says\n"
        "when to stop. It exits with the command's status.",
        "  ringside stat -- make\n"
        "  ringside stat -r 10 -e '{cycles,instructions}' -- ./app\n"
        "  ringside stat -I 1000 -x, -p 1234\n",
        groups,
        countof(groups)};
    int first = options_parse(&usage, argc, argv, status);
    struct error err;
    if (first < 0 || resolve_options(settings, argv + first, &err))
        return first;
    *status = options_refuse(&usage, &err);
    return -1;
}
