/* `ringside latency`: the options. */
#include "cli/commands/latency/latency.h"

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "flight/history.h"
#include "perfdata/write/destination.h"

#define DEFAULT_WINDOWS 3
#define DEFAULT_WINDOWS_OVER 100
#define DEFAULT_HISTORY (10 * NS_PER_SECOND)

enum {
    OPTION_WORST = OPTION_LONG_ONLY,
    OPTION_OVER,
    OPTION_WARMUP,
    OPTION_DURATION,
    OPTION_NAME,
    OPTION_MATCH,
    OPTION_REAL_TIME,
    OPTION_STDIO,
    OPTION_FILTER,
    OPTION_CALL_GRAPH,
    OPTION_LAST,
    OPTION_MAX_MEMORY,
    OPTION_TIME,
    OPTION_SPAN,
};

static const struct option options[] = {
    {OPTION_WORST, "worst", ARGUMENT_REQUIRED, "N", "keep the N longest (3, or 100 with --over)"},
    {OPTION_OVER, "over", ARGUMENT_REQUIRED, "TIME", "keep only those longer than this, such as 5ms"},
    {OPTION_WARMUP, "warmup", ARGUMENT_REQUIRED, "TIME", "leave out those that begin in the first TIME"},
    {OPTION_DURATION, "duration", ARGUMENT_REQUIRED, "TIME", "stop this long after the warm-up"},
    {OPTION_NAME, "name", ARGUMENT_REQUIRED, "NAME", "only the span, woken task or handler of this name"},
    {OPTION_MATCH, "match", ARGUMENT_REQUIRED, "FIELDS",
     "for between: pair by these fields, such as id or\ndev,sector or START_FIELD=END_FIELD, not by thread"},
    {OPTION_REAL_TIME, "rt", ARGUMENT_NONE, NULL, "only wake-ups of real-time tasks"},
    {OPTION_STDIO, "stdio", ARGUMENT_NONE, NULL, "print every trace in full, even on a terminal"},
    {'i', "input", ARGUMENT_REQUIRED, "FILE",
     "read a recording, a folder of them, or - for\nstandard input; may be repeated"},
    {'o', "output", ARGUMENT_REQUIRED, "FILE", "write the kept windows as a recording"},
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "watch running processes, with all their threads"},
    {'t', "tid", ARGUMENT_REQUIRED, "LIST", "watch running threads"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "watch everything on every CPU"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "watch these CPUs, such as 0-3,8"},
    {0},
};

static const struct option live_options[] = {
    {'x', "exec", ARGUMENT_REQUIRED, "FILE", "look for the function first in this program or library"},
    {'e', "event", ARGUMENT_REQUIRED, "EVENTS", "record these too; see `ringside list`"},
    {OPTION_FILTER, "filter", ARGUMENT_REQUIRED, "TEST",
     "keep only matching hits of the tracepoints before it"},
    {'F', "freq", ARGUMENT_REQUIRED, "HZ",
     "samples a second, or max (10000 for the first four\nkinds, and none for the others)"},
    {OPTION_CALL_GRAPH, "call-graph", ARGUMENT_REQUIRED, "MODE",
     "unwind[,BYTES] (the default), fp[,DEPTH] or none"},
    {'g', NULL, ARGUMENT_NONE, NULL, "take stacks at wake-ups and at the -e tracepoints too"},
    {'m', "mmap-pages", ARGUMENT_REQUIRED, "SIZE", "each CPU's ring, in pages or as 512K or 8M"},
    {OPTION_LAST, "last", ARGUMENT_REQUIRED, "TIME", "the history to cut windows from (10s)"},
    {OPTION_MAX_MEMORY, "max-memory", ARGUMENT_REQUIRED, "SIZE",
     "the cap on that history, and another on the\nkept windows (256M)"},
    {0},
};

/* The other commands' filters. Those without help pick samples, which an interval has many of, or none. */
static const struct option filter_options[] = {
    {'c', "comms", ARGUMENT_REQUIRED, "LIST", "with -i, only intervals of threads with these names"},
    {'c', "comm", ARGUMENT_REQUIRED},
    {OPTION_TIME, "time", ARGUMENT_REQUIRED, "RANGES",
     "with -i, only intervals that overlap 2s-3.5s,\n14:03:10-14:03:12, timestamps START,STOP or 10%-30%"},
    {'d', "dsos", ARGUMENT_REQUIRED},
    {'S', "symbols", ARGUMENT_REQUIRED},
    {OPTION_SPAN, "span", ARGUMENT_REQUIRED},
    {0},
};

struct settings {
    struct latency latency;
    bool chose_worst;
    const char *operands[2];          /* those that follow the kind */
    const struct option *live_option; /* one that was given */
    const char *input_option;         /* likewise, of those that need -i */
};

static bool parse_time(const char *option, const char *text, uint64_t *nanoseconds, struct error *err)
{
    return text_to_duration(text, nanoseconds) || text_to_nanoseconds(text, strlen(text), nanoseconds) ||
           error_set(err, "%s needs a time such as 200us, 5ms or 10s, not '%s'", option, text);
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    struct latency *latency = &settings->latency;
    struct latency_stats_options *stats = &latency->finding.stats;
    uint64_t count;
    switch (id) {
    case OPTION_WORST:
        settings->chose_worst = true;
        if (!options_number("--worst", value, 0, LATENCY_STATS_MAX_WINDOWS, &count, err))
            return false;
        stats->max_windows = (size_t)count;
        return true;
    case OPTION_OVER:
        /* Seconds, which a bare number means elsewhere, are the least likely here. */
        if (*value && text_is_digit(value[strlen(value) - 1]) && !text_equal(value, "0"))
            return error_set(err, "--over needs a unit, as in %sus or %sms", value, value);
        return parse_time("--over", value, &stats->over, err);
    case OPTION_WARMUP:
        return parse_time("--warmup", value, &stats->warmup, err);
    case OPTION_DURATION:
        return parse_time("--duration", value, &stats->duration, err) &&
               (stats->duration || error_set(err, "--duration must be more than 0"));
    case OPTION_NAME:
        stats->name = value;
        return true;
    case OPTION_MATCH:
        latency->finding.match = value;
        return true;
    case OPTION_STDIO:
        latency->prints_all = true;
        return true;
    case OPTION_REAL_TIME:
        latency->finding.real_time_only = true;
        return true;
    case 'i':
        return inputs_add(&latency->inputs, value, err);
    case 'o':
        latency->output_path = value;
        return !destination_is_standard_output(value) ||
               error_set(err, "-o needs a file: standard output has the text");
    default:
        return capture_options_group(&latency->capture_options)
            .take(&latency->capture_options, id, value, err);
    }
}

static bool take_live_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    struct latency *latency = &settings->latency;
    struct capture_options *capture_options = &latency->capture_options;
    for (settings->live_option = live_options; settings->live_option->id != id;)
        settings->live_option++;
    switch (id) {
    case 'x':
        vector_push(&latency->binaries, value);
        return true;
    case 'e':
    case OPTION_FILTER:
        vector_push(&latency->extra_events, (struct extra_event){id == OPTION_FILTER, value});
        return true;
    case OPTION_CALL_GRAPH:
        return sampling_parse_call_graph(value, &capture_options->sampling.call_graph, err);
    case OPTION_LAST:
        return parse_time("--last", value, &latency->history_duration, err);
    case OPTION_MAX_MEMORY:
        return (text_to_size(value, &latency->history_memory, NULL) &&
                latency->history_memory >= HISTORY_MIN_MEMORY) ||
               error_set(err, "--max-memory needs a size of at least 1M, not '%s'", value);
    default:
        return capture_options_group(capture_options).take(capture_options, id, value, err);
    }
}

static bool take_input_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    struct option_group group = inputs_source_options(&settings->latency.inputs);
    if (id != 'v')
        settings->input_option = options_name(group.table, id);
    return group.take(group.settings, id, value, err);
}

static bool take_filter_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    const char *name = settings->input_option = options_name(filter_options, id);
    if (id != 'c' && id != OPTION_TIME)
        return error_set(err, "--%s picks samples, so it does not apply to intervals; --name picks by name",
                         name);
    struct option_group group = inputs_view_options(&settings->latency.inputs);
    while (!text_equal(group.table->name, name))
        group.table++;
    return group.take(group.settings, group.table->id, value, err);
}

static bool take_kind(struct latency *latency, const char *word, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    for (enum interval_kind kind = 0; kind < INTERVAL_KINDS; kind++) {
        latency->finding.stats.kind = kind;
        if (word && text_equal(word, interval_kind_name(kind)))
            return true;
        if (kind)
            buffer_text(&known, kind + 1 < INTERVAL_KINDS ? ", " : " or ");
        buffer_text(&known, interval_kind_name(kind));
    }
    return word ? error_set(err, "'%s' is no kind of latency; give %s", word, buffer_terminate(&known))
                : error_set(err, "say what to measure: %s", buffer_terminate(&known));
}

static bool check_input(const struct settings *settings, struct error *err)
{
    const struct latency *latency = &settings->latency;
    const struct option *live = settings->live_option;
    if (!latency->inputs.paths.count)
        return !settings->input_option ||
               error_set(err, "--%s is for reading a recording, so it needs -i", settings->input_option);
    if (latency->capture_options.target.whole_cpus)
        return error_set(err, "-i reads what was recorded, so it cannot be combined with -a");
    if (*latency->command)
        return error_set(err, "-i reads a recording, so it takes no command, but '%s' follows",
                         *latency->command);
    return !live || error_set(err, "-i reads a recording, so it cannot be combined with -%s%s",
                              live->name ? "-" : "", live->name ? live->name : "g");
}

static bool take_function(struct latency *latency, const char *text, struct error *err)
{
    size_t length = text ? probe_place_length(text) : 0;
    if (!length)
        return error_set(err, "function needs the function's name");
    if (text[length] && latency->inputs.paths.count)
        return error_set(err, "-i shows the arguments that were recorded, so give only the function's name");
    latency->function.function = memory_format("%.*s", (int)length, text);
    latency->finding.stats.name = latency->function.function;
    return probe_parse_arguments(&latency->function, text + length, err);
}

static bool take_operands(struct latency *latency, const char *const *operands, struct error *err)
{
    struct latency_stats_options *stats = &latency->finding.stats;
    switch (stats->kind) {
    case INTERVAL_FUNCTION:
        return take_function(latency, operands[0], err);
    case INTERVAL_BETWEEN:
        stats->start_event = operands[0];
        stats->end_event = operands[1];
        return stats->end_event || error_set(err, "between needs two events, START and END");
    case INTERVAL_SYSCALL:
        stats->name = operands[0];
        return true;
    default:
        return true;
    }
}

static int operand_count(enum interval_kind kind)
{
    if (kind == INTERVAL_BETWEEN)
        return 2;
    return kind == INTERVAL_FUNCTION || kind == INTERVAL_SYSCALL;
}

static bool resolve_options(struct settings *settings, struct error *err)
{
    struct latency *latency = &settings->latency;
    struct capture_options *capture = &latency->capture_options;
    struct latency_stats_options *stats = &latency->finding.stats;
    enum interval_kind kind = stats->kind;
    if (latency->finding.real_time_only && kind != INTERVAL_WAKEUP)
        return error_set(err, "--rt is only for wakeup");
    if (latency->binaries.count && kind != INTERVAL_FUNCTION)
        return error_set(err, "-x is only for function");
    if (stats->name && kind != INTERVAL_SPAN && kind != INTERVAL_WAKEUP && kind != INTERVAL_IRQ)
        return error_set(err, "--name is only for span, wakeup and irq");
    if (latency->finding.match && kind != INTERVAL_BETWEEN)
        return error_set(err, "--match is only for between");
    if (!take_operands(latency, settings->operands, err))
        return false;
    if (capture->target.whole_cpus && !capture_options_follows_command(capture))
        return error_set(err, "-p and -t cannot be combined with -a");
    if (capture->wants_stacks && capture->sampling.call_graph.mode == CALL_GRAPH_NONE)
        return error_set(err, "-g cannot be combined with --call-graph none");
    if (!settings->chose_worst)
        stats->max_windows = stats->over ? DEFAULT_WINDOWS_OVER : DEFAULT_WINDOWS;
    /* For record, -F applies to tracepoints too. */
    latency->frequency = capture->sampling.frequency;
    capture->sampling.frequency = 0;
    return check_input(settings, err);
}

/* Options may stand before, between and after the kind and its operands. */
static bool parse(struct settings *settings, const struct usage *usage, int argc, char **argv, int *status)
{
    struct latency *latency = &settings->latency;
    struct error err;
    bool fine = true;
    int at = 0;
    for (int operand = 0; fine; operand++) {
        int taken = options_parse(usage, argc - at, argv + at, status);
        if (taken < 0)
            return false;
        at += taken;
        const char *word = text_equal(argv[at - 1], "--") ? NULL : argv[at];
        if (operand == 0)
            fine = take_kind(latency, word, &err);
        else if (operand <= operand_count(latency->finding.stats.kind) && word)
            settings->operands[operand - 1] = word;
        else
            break;
    }
    latency->command = argv + at;
    if (fine && resolve_options(settings, &err))
        return true;
    *status = options_refuse(usage, &err);
    return false;
}

int latency_main(int argc, char **argv)
{
    struct settings settings = {
        {.history_duration = DEFAULT_HISTORY, .history_memory = HISTORY_DEFAULT_MEMORY}};
    struct latency *latency = &settings.latency;
    capture_options_open(&latency->capture_options);
    /* The first is an -i that has a default. */
    const struct option *input_options = inputs_source_options(&latency->inputs).table + 1;
    const struct option_group groups[] = {{options, take_option, &settings},
                                          {live_options, take_live_option, &settings},
                                          {filter_options, take_filter_option, &settings},
                                          {input_options, take_input_option, &settings}};
    const struct usage usage = {
        "latency",
        " KIND [NAME]... [-- COMMAND [ARGUMENT]...]",
        "Measures every interval of one kind, prints a histogram with percentiles, and shows\n"
        "what happened during the worst and just before. It watches a command, running\n"
        "processes or whole CPUs, or reads a recording with -i. KIND is one of:\n\n"
        "  span               from RINGSIDE_BEGIN() to its end; needs no root\n"
        "  function NAME      a call, in an unmodified program or library; NAME,ARG,...\n"
        "                     chooses the arguments to show, as for -e uprobe:\n"
        "  between START END  from any event or probe to another, in the same thread\n"
        "  syscall [NAME]     a system call; without NAME, put -- before a command\n"
        "  wakeup             from a task's wake-up until it runs\n"
        "  irq                a hard or soft interrupt handler\n"
        "  irqsoff            a stretch with interrupts off\n"
        "  preemptoff         a stretch with preemption off\n"
        "  preemptirqsoff     a stretch with either off\n\n"
        "The last four watch whole CPUs, so a command only says when to stop.",
        "  ringside latency span --name request --over 5ms -o slow.data -- ./server\n"
        "  sudo ringside latency function malloc -p 1234 --duration 10s\n"
        "  sudo ringside latency between uprobe:parse,arg1 uprobe:parse%return -- ./server\n"
        "  sudo ringside latency syscall -- ./server\n"
        "  sudo ringside latency wakeup --rt -a --duration 1h\n"
        "  sudo perf sched record -- sleep 5 && sudo ringside latency wakeup -i perf.data\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS;
    struct error err;
    bool done = true;
    if (parse(&settings, &usage, argc, argv, &status)) {
        if (latency->inputs.paths.count)
            done = latency_run_file(latency, &err);
        else
            status = latency_run_live(latency, argc, argv);
    }
    vector_free(&latency->extra_events);
    vector_free(&latency->binaries);
    probe_free(&latency->function);
    capture_options_close(&latency->capture_options);
    return inputs_finish(&latency->inputs, done ? NULL : &err) | status;
}
