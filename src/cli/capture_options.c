#include "cli/capture_options.h"

#include "base/text.h"
#include "catalog/tracefs.h"
#include "cli/console.h"

#include <sys/resource.h>
#include <unistd.h>

#define LARGEST_RING (4096 * MIB)

enum {
    OPTION_CALL_GRAPH = OPTION_LONG_ONLY,
    OPTION_FILTER,
    OPTION_SWITCH_EVENTS,
    OPTION_INHERIT,
    OPTION_ALWAYS_SO
};

static const struct option options[] = {
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "record running processes, with all their threads"},
    {'t', "tid", ARGUMENT_REQUIRED, "LIST", "record running threads"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "record everything on every CPU"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "record everything on these CPUs, such as 0-3,8"},
    {'G', "cgroup", ARGUMENT_REQUIRED, "LIST", "record a cgroup, or one for each event"},
    {'i', "no-inherit", ARGUMENT_NONE, NULL, "leave out new threads and children"},
    {OPTION_INHERIT, "inherit"},
    {'e', "event", ARGUMENT_REQUIRED, "EVENTS",
     "what to sample (cycles, or else cpu-clock);\nsee `ringside list`"},
    {OPTION_FILTER, "filter", ARGUMENT_REQUIRED, "TEST",
     "keep only matching hits of the tracepoints before it"},
    {'F', "freq", ARGUMENT_REQUIRED, "HZ", "samples a second, or max (999)"},
    {'c', "count", ARGUMENT_REQUIRED, "N", "sample once in every N events"},
    {OPTION_CALL_GRAPH, "call-graph", ARGUMENT_REQUIRED, "MODE",
     "unwind[,BYTES]: whole stacks without frame pointers\n  (the default, except for tracepoints)\n"
     "fp[,DEPTH]: follow frame pointers\ndwarf[,BYTES]: store raw stacks, as perf does\nlbr: use the CPU's "
     "branch record\nnone: no stacks"},
    {'g', NULL, ARGUMENT_NONE, NULL, "the same as --call-graph unwind"},
    {'d', "data", ARGUMENT_NONE, NULL, "record data addresses"},
    {'b', "branch-any", ARGUMENT_NONE, NULL, "record the last taken branches"},
    {'j', "branch-filter", ARGUMENT_REQUIRED, "KINDS", "the same, of some kinds, such as any_call,u"},
    {OPTION_SWITCH_EVENTS, "switch-events", ARGUMENT_NONE, NULL, "record context switches"},
    {'k', "clockid", ARGUMENT_REQUIRED, "CLOCK", "the clock for timestamps (monotonic)"},
    {'m', "mmap-pages", ARGUMENT_REQUIRED, "SIZE", "each CPU's ring, in pages or as 512K or 8M"},
    {'D', "delay", ARGUMENT_REQUIRED, "MS", "start sampling after this many milliseconds"},
    /* These ask perf for what ringside always does. */
    {OPTION_ALWAYS_SO, "sample-cpu"},
    {'T', "timestamp"},
    {OPTION_ALWAYS_SO, "no-bpf-event"},
    {'N', "no-buildid-cache"},
    {OPTION_ALWAYS_SO, "buildid-mmap"},
    {0},
};

void capture_options_open(struct capture_options *capture_options)
{
    *capture_options = (struct capture_options){.sampling.clock = CLOCK_MONOTONIC};
    catalog_open(&capture_options->catalog, &kernel_real);
}

void capture_options_close(struct capture_options *capture_options)
{
    selection_free(&capture_options->chosen);
    target_free(&capture_options->target);
    trace_socket_close(&capture_options->trace_socket);
    catalog_close(&capture_options->catalog);
}

bool capture_options_add_filter(struct capture_options *capture_options, const char *filter,
                                struct error *err)
{
    const selection *chosen = &capture_options->chosen;
    bool any = false;
    for (size_t i = capture_options->last_added; i < chosen->count; i++) {
        struct choice *choice = &chosen->items[i];
        if (choice->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        char *both =
            choice->filter ? memory_format("(%s) && (%s)", choice->filter, filter) : memory_string(filter);
        free(choice->filter);
        choice->filter = both;
        any = true;
    }
    return any || error_set(err, "--filter must follow an -e that names a tracepoint");
}

static bool parse_ring_size(const char *text, size_t *out, struct error *err)
{
    uint64_t size, page = (uint64_t)getpagesize();
    bool has_unit;
    if (!text_to_size(text, &size, &has_unit) || !size || size > LARGEST_RING / (has_unit ? 1 : page))
        return error_set(err, "-m needs a number of pages, or a size such as 8M, up to 4G; not '%s'", text);
    for (*out = page; *out < size * (has_unit ? 1 : page);)
        *out *= 2;
    return true;
}

static bool take_sampling_option(struct capture_options *capture_options, int id, const char *value,
                                 struct error *err)
{
    struct sampling *sampling = &capture_options->sampling;
    switch (id) {
    case 'F':
        if (!text_equal(value, "max"))
            return options_number("-F", value, 1, UINT32_MAX, &sampling->frequency, err);
        sampling->frequency =
            (uint64_t)kernel_setting(capture_options->catalog.kernel, "perf_event_max_sample_rate", 100000);
        return true;
    case 'c':
        return options_number("-c", value, 1, INT64_MAX, &sampling->period, err);
    case OPTION_CALL_GRAPH:
        return sampling_parse_call_graph(value, &sampling->call_graph, err);
    case 'g':
        capture_options->wants_stacks = true;
        return true;
    case 'b':
    case 'j':
        return sampling_parse_branch_filter(id == 'b' ? "any" : value, &sampling->branch_filter, err);
    case 'k':
        return sampling_parse_clock(value, &sampling->clock, err);
    default:
        sampling->data_addresses |= id == 'd';
        sampling->switch_events |= id == OPTION_SWITCH_EVENTS;
        return true;
    }
}

static bool take_option(void *settings, int id, const char *value, struct error *err)
{
    struct capture_options *capture_options = settings;
    struct target *target = &capture_options->target;
    switch (id) {
    case 'p':
    case 't':
    case 'C':
        return text_to_numbers(value, id == 'p'   ? &target->pids
                                      : id == 't' ? &target->tids
                                                  : &target->cpus) ||
               error_set(err, "-%c needs a list of numbers, not '%s'", id, value);
    case 'a':
        target->whole_cpus = true;
        return true;
    case 'G':
        capture_options->cgroups = value;
        return true;
    case 'i':
    case OPTION_INHERIT:
        target->no_inherit = id == 'i';
        capture_options->chose_inherit = true;
        return true;
    case 'e':
        capture_options->last_added = capture_options->chosen.count;
        return selection_parse(&capture_options->chosen, &capture_options->catalog, value, err);
    case OPTION_FILTER:
        return capture_options_add_filter(capture_options, value, err);
    case 'm':
        return parse_ring_size(value, &capture_options->ring_size, err);
    case 'D':
        if (!options_number("-D", value, 0, UINT32_MAX, &capture_options->delay, err))
            return false;
        capture_options->delay *= NS_PER_MS;
        return true;
    default:
        return take_sampling_option(capture_options, id, value, err);
    }
}

struct option_group capture_options_group(struct capture_options *capture_options)
{
    return (struct option_group){options, take_option, capture_options};
}

/* One name is for all events. Several go to the events in order, and an empty one means no cgroup. */
static bool assign_cgroups(struct capture_options *capture_options, struct error *err)
{
    AUTO_FREE char *list = memory_string(capture_options->cgroups);
    char *rest = list;
    bool for_all = !strchr(list, ',');
    vector_each (choice, &capture_options->chosen) {
        const char *name = for_all ? list : strsep(&rest, ",");
        if (name && *name)
            choice->cgroup = memory_string(name);
    }
    if (!*list)
        return error_set(err, "-G needs a cgroup's name");
    return for_all || !rest ||
           error_set(err, "-G names more cgroups than there are events; repeat the event with -e");
}

/* The first option given that bursts cannot honour, or NULL. */
static const char *unfit_for_bursts(const struct capture_options *capture_options)
{
    const struct sampling *sampling = &capture_options->sampling;
    struct call_graph graph = sampling->call_graph;
    if (capture_options->target.whole_cpus)
        return capture_options->cgroups ? "-G" : capture_options->target.cpus.count ? "-C" : "-a";
    if (sampling->overwrite)
        return "--overwrite (use --last)";
    if (graph.size || (graph.mode != CALL_GRAPH_NONE && graph.mode != CALL_GRAPH_UNWIND))
        return "this --call-graph (use -g)";
    if (sampling->period)
        return "-c";
    return sampling->data_addresses ? "-d" : sampling->switch_events ? "--switch-events" : NULL;
}

static bool resolve_training(struct capture_options *capture_options, struct error *err)
{
    struct sampling *sampling = &capture_options->sampling;
    const char *unfit = capture_options->chosen.count                      ? "-e"
                        : sampling->branch_filter                          ? "-b or -j"
                        : sampling->call_graph.mode == CALL_GRAPH_BRANCHES ? "--call-graph lbr"
                                                                           : NULL;
    if (unfit)
        return error_set(err, "--pgo chooses the event and its branches, so it cannot be combined with %s",
                         unfit);
    if (capture_options->training == TRAINING_HARDWARE && sampling->burst_share)
        return error_set(err, "--pgo=hardware takes no bursts, so it cannot be combined with --burst-share");
    if (!training_choose(capture_options->training, &capture_options->catalog, &capture_options->chosen,
                         sampling, err))
        return false;
    unfit = sampling->burst_share ? unfit_for_bursts(capture_options) : NULL;
    return !unfit ||
           error_set(err, "without a hardware branch record, --pgo cannot be combined with %s", unfit);
}

static bool resolve_wall(struct capture_options *capture_options, struct error *err)
{
    const char *unfit = capture_options->training                                      ? "--pgo"
                        : capture_options->cgroups                                     ? "-G"
                        : capture_options->target.cpus.count                           ? "-C"
                        : capture_options->sampling.call_graph.mode == CALL_GRAPH_NONE ? "--call-graph none"
                                                                                       : NULL;
    if (unfit)
        return error_set(
            err, "--wall follows the stacks of threads on every CPU, so it cannot be combined with %s",
            unfit);
    if (!capture_options->chosen.count &&
        !selection_parse(&capture_options->chosen, &capture_options->catalog, "cpu-clock", err))
        return false;
    struct choice *clock = capture_options->chosen.items;
    clock->attr.exclude_idle |= capture_options->target.whole_cpus;
    return (event_is_clock(&clock->attr) && !clock->reads_group) ||
           error_set(err,
                     "--wall measures running time with the first event, so that must be cpu-clock or "
                     "task-clock, not %s",
                     clock->name);
}

bool capture_options_resolve(struct capture_options *capture_options, bool has_command, struct error *err)
{
    struct target *target = &capture_options->target;
    bool attaches = !capture_options_follows_command(capture_options);
    /* As in perf, -g does not undo a --call-graph. */
    if (capture_options->wants_stacks && capture_options->sampling.call_graph.mode == CALL_GRAPH_DEFAULT)
        capture_options->sampling.call_graph.mode = sampling_usual_call_graph(&capture_options->sampling);
    if (attaches && (target->whole_cpus || capture_options->cgroups))
        return error_set(err, "-p and -t cannot be combined with -a or -G");
    if (capture_options->sampling.frequency && capture_options->sampling.period)
        return error_set(err, "-F and -c cannot be combined");
    target->whole_cpus |= !attaches && (capture_options->cgroups || target->cpus.count);
    if (!attaches && !target->whole_cpus && !has_command)
        return error_set(err, "nothing to record: give a command, -p PID or -a");
    /* As in perf, -t means those threads and no others. */
    if (target->tids.count && !target->pids.count && !capture_options->chose_inherit)
        target->no_inherit = true;
    if (!capture_options->training && capture_options->sampling.burst_share)
        return error_set(err, "--burst-share needs --pgo");
    if (!capture_options->only_counts &&
        selection_fall_back_to_clock(&capture_options->chosen, &capture_options->catalog) &&
        !capture_options->is_quiet)
        console_say("this machine cannot sample cycles, so cpu-clock takes their place");
    if (capture_options->sampling.longest_wait && !resolve_wall(capture_options, err))
        return false;
    if (capture_options->training && !resolve_training(capture_options, err))
        return false;
    if (!capture_options->chosen.count &&
        !selection_add_default(&capture_options->chosen, &capture_options->catalog, err))
        return false;
    if (!capture_options->trace_socket.is_unwanted)
        trace_socket_open(&capture_options->trace_socket,
                          capture_options->ring_size ? capture_options->ring_size : LISTENER_BUFFER_SIZE);
    if (!attaches)
        trace_socket_invite_children(&capture_options->trace_socket);
    return !capture_options->cgroups || assign_cgroups(capture_options, err);
}

void capture_fail(struct session *session, const struct error *err)
{
    struct command *command = session->command;
    console_fail(err);
    if (command && command->has_run && !session->interrupted_by && !command_reap(command, false))
        console_say("recording has ended, but %s (pid %d) runs on; waiting for it", command->name,
                    command->pid);
    session_await_command(session);
}

struct capture_request capture_options_request(struct capture_options *capture_options)
{
    return (struct capture_request){capture_options->catalog.kernel, &capture_options->chosen,
                                    &capture_options->sampling,      &capture_options->target,
                                    &capture_options->trace_socket,  capture_options->ring_size,
                                    capture_options->delay != 0,     &capture_options->catalog};
}

void capture_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool capture_options_describe(struct capture_options *capture_options, const struct events *stored, int argc,
                              char **argv, struct features *features, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    vector_each (choice, &capture_options->chosen)
        if (choice->tracepoint && !string_vector_has(&names, choice->tracepoint))
            vector_push(&names, memory_string(choice->tracepoint));
    if (names.count && !tracefs_describe(capture_options->catalog.tracefs, &names,
                                         features_begin(features, FEATURE_TRACING_DATA), err))
        return false;
    features_describe_machine(features, argc, argv);
    features_describe_events(features, stored);
    return true;
}
