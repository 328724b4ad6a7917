#include "cli/capturing.h"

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

void capturing_open(struct capturing *capturing)
{
    *capturing = (struct capturing){.sampling.clock = CLOCK_MONOTONIC};
    catalog_open(&capturing->catalog, &kernel_real);
}

void capturing_close(struct capturing *capturing)
{
    selection_free(&capturing->chosen);
    target_free(&capturing->target);
    doorway_close(&capturing->doorway);
    catalog_close(&capturing->catalog);
}

bool capturing_add_filter(struct capturing *capturing, const char *filter, struct error *err)
{
    const selection *chosen = &capturing->chosen;
    bool any = false;
    for (size_t i = capturing->last_added; i < chosen->count; i++) {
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

static bool take_sampling_option(struct capturing *capturing, int id, const char *value, struct error *err)
{
    struct sampling *sampling = &capturing->sampling;
    switch (id) {
    case 'F':
        if (!text_equal(value, "max"))
            return options_number("-F", value, 1, UINT32_MAX, &sampling->frequency, err);
        sampling->frequency =
            (uint64_t)kernel_setting(capturing->catalog.kernel, "perf_event_max_sample_rate", 100000);
        return true;
    case 'c':
        return options_number("-c", value, 1, INT64_MAX, &sampling->period, err);
    case OPTION_CALL_GRAPH:
        return sampling_parse_call_graph(value, &sampling->call_graph, err);
    case 'g':
        capturing->wants_stacks = true;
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
    struct capturing *capturing = settings;
    struct target *target = &capturing->target;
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
        capturing->cgroups = value;
        return true;
    case 'i':
    case OPTION_INHERIT:
        target->no_inherit = id == 'i';
        capturing->chose_inherit = true;
        return true;
    case 'e':
        capturing->last_added = capturing->chosen.count;
        return selection_parse(&capturing->chosen, &capturing->catalog, value, err);
    case OPTION_FILTER:
        return capturing_add_filter(capturing, value, err);
    case 'm':
        return parse_ring_size(value, &capturing->ring_size, err);
    case 'D':
        if (!options_number("-D", value, 0, UINT32_MAX, &capturing->delay, err))
            return false;
        capturing->delay *= NS_PER_MS;
        return true;
    default:
        return take_sampling_option(capturing, id, value, err);
    }
}

struct option_group capturing_options(struct capturing *capturing)
{
    return (struct option_group){options, take_option, capturing};
}

/* One name is for all events. Several go to the events in order, and an empty one means no cgroup. */
static bool assign_cgroups(struct capturing *capturing, struct error *err)
{
    AUTO_FREE char *list = memory_string(capturing->cgroups);
    char *rest = list;
    bool for_all = !strchr(list, ',');
    vector_each (choice, &capturing->chosen) {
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
static const char *unfit_for_bursts(const struct capturing *capturing)
{
    const struct sampling *sampling = &capturing->sampling;
    struct call_graph graph = sampling->call_graph;
    if (capturing->target.whole_cpus)
        return capturing->cgroups ? "-G" : capturing->target.cpus.count ? "-C" : "-a";
    if (sampling->overwrite)
        return "--overwrite (use --last)";
    if (graph.size || (graph.mode != CALL_GRAPH_NONE && graph.mode != CALL_GRAPH_UNWIND))
        return "this --call-graph (use -g)";
    if (sampling->period)
        return "-c";
    return sampling->data_addresses ? "-d" : sampling->switch_events ? "--switch-events" : NULL;
}

static bool settle_training(struct capturing *capturing, struct error *err)
{
    struct sampling *sampling = &capturing->sampling;
    const char *unfit = capturing->chosen.count                            ? "-e"
                        : sampling->branch_filter                          ? "-b or -j"
                        : sampling->call_graph.mode == CALL_GRAPH_BRANCHES ? "--call-graph lbr"
                                                                           : NULL;
    if (unfit)
        return error_set(err, "--pgo chooses the event and its branches, so it cannot be combined with %s",
                         unfit);
    if (capturing->training == TRAINING_HARDWARE && sampling->burst_share)
        return error_set(err, "--pgo=hardware takes no bursts, so it cannot be combined with --burst-share");
    if (!training_choose(capturing->training, &capturing->catalog, &capturing->chosen, sampling, err))
        return false;
    unfit = sampling->burst_share ? unfit_for_bursts(capturing) : NULL;
    return !unfit ||
           error_set(err, "without a hardware branch record, --pgo cannot be combined with %s", unfit);
}

static bool settle_wall(struct capturing *capturing, struct error *err)
{
    const char *unfit = capturing->training                                      ? "--pgo"
                        : capturing->cgroups                                     ? "-G"
                        : capturing->target.cpus.count                           ? "-C"
                        : capturing->sampling.call_graph.mode == CALL_GRAPH_NONE ? "--call-graph none"
                                                                                 : NULL;
    if (unfit)
        return error_set(
            err, "--wall follows the stacks of threads on every CPU, so it cannot be combined with %s",
            unfit);
    if (!capturing->chosen.count &&
        !selection_parse(&capturing->chosen, &capturing->catalog, "cpu-clock", err))
        return false;
    struct choice *clock = capturing->chosen.items;
    clock->attr.exclude_idle |= capturing->target.whole_cpus;
    return (event_is_clock(&clock->attr) && !clock->reads_group) ||
           error_set(err,
                     "--wall measures running time with the first event, so that must be cpu-clock or "
                     "task-clock, not %s",
                     clock->name);
}

bool capturing_settle(struct capturing *capturing, bool has_command, struct error *err)
{
    struct target *target = &capturing->target;
    bool attaches = !capturing_follows_command(capturing);
    /* As in perf, -g does not undo a --call-graph. */
    if (capturing->wants_stacks && capturing->sampling.call_graph.mode == CALL_GRAPH_DEFAULT)
        capturing->sampling.call_graph.mode = sampling_usual_call_graph(&capturing->sampling);
    if (attaches && (target->whole_cpus || capturing->cgroups))
        return error_set(err, "-p and -t cannot be combined with -a or -G");
    if (capturing->sampling.frequency && capturing->sampling.period)
        return error_set(err, "-F and -c cannot be combined");
    target->whole_cpus |= !attaches && (capturing->cgroups || target->cpus.count);
    if (!attaches && !target->whole_cpus && !has_command)
        return error_set(err, "nothing to record: give a command, -p PID or -a");
    /* As in perf, -t means those threads and no others. */
    if (target->tids.count && !target->pids.count && !capturing->chose_inherit)
        target->no_inherit = true;
    if (!capturing->training && capturing->sampling.burst_share)
        return error_set(err, "--burst-share needs --pgo");
    if (!capturing->only_counts && selection_fall_back_to_clock(&capturing->chosen, &capturing->catalog) &&
        !capturing->is_quiet)
        console_say("this machine cannot sample cycles, so cpu-clock takes their place");
    if (capturing->sampling.longest_wait && !settle_wall(capturing, err))
        return false;
    if (capturing->training && !settle_training(capturing, err))
        return false;
    if (!capturing->chosen.count && !selection_add_default(&capturing->chosen, &capturing->catalog, err))
        return false;
    if (!capturing->doorway.is_unwanted)
        doorway_open(&capturing->doorway, capturing->ring_size ? capturing->ring_size : LISTENER_BUFFER_SIZE);
    if (!attaches)
        doorway_invite_children(&capturing->doorway);
    return !capturing->cgroups || assign_cgroups(capturing, err);
}

void capturing_fail(struct session *session, const struct error *err)
{
    struct command *command = session->command;
    console_fail(err);
    if (command && command->has_run && !session->interrupted_by && !command_reap(command, false))
        console_say("recording has ended, but %s (pid %d) runs on; waiting for it", command->name,
                    command->pid);
    session_await_command(session);
}

struct capture_request capturing_request(struct capturing *capturing)
{
    return (struct capture_request){capturing->catalog.kernel, &capturing->chosen,  &capturing->sampling,
                                    &capturing->target,        &capturing->doorway, capturing->ring_size,
                                    capturing->delay != 0,     &capturing->catalog};
}

void capturing_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool capturing_describe(struct capturing *capturing, const struct events *stored, int argc, char **argv,
                        struct features *features, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    vector_each (choice, &capturing->chosen)
        if (choice->tracepoint && !string_vector_has(&names, choice->tracepoint))
            vector_push(&names, memory_string(choice->tracepoint));
    if (names.count && !tracefs_describe(capturing->catalog.tracefs, &names,
                                         features_begin(features, FEATURE_TRACING_DATA), err))
        return false;
    features_describe_machine(features, argc, argv);
    features_describe_events(features, stored);
    return true;
}
