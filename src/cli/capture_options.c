#include "cli/capture_options.h"

#include "base/text.h"
#include "capture/capture.h"
#include "capture/clocks.h"
#include "capture/probes/probes.h"
#include "capture/rights.h"
#include "capture/target/relatives.h"
#include "cli/console.h"
#include "event/event.h"

#include <sys/resource.h>
#include <unistd.h>

#define LARGEST_RING (4096 * MIB)

static const struct option table[] = {
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "record running processes, with all their threads"},
    {CAPTURE_OPTION_DESCENDANTS, "descendants", ARGUMENT_NONE, NULL,
     "with -p: also the children that they already have"},
    {'u', "uid", ARGUMENT_REQUIRED, "USER", "record a user's running processes, and what they start"},
    {'t', "tid", ARGUMENT_REQUIRED, "LIST", "record running threads"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "record everything on every CPU"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "record everything on these CPUs, such as 0-3,8"},
    {'G', "cgroup", ARGUMENT_REQUIRED, "LIST", "record a cgroup, or one for each event"},
    {'i', "no-inherit", ARGUMENT_NONE, NULL, "leave out new threads and children"},
    {CAPTURE_OPTION_INHERIT, "inherit"},
    {'e', "event", ARGUMENT_REQUIRED, "EVENTS",
     "what to sample (cycles, or else cpu-clock), such as\nuprobe:FILE:FUNCTION,ARG; see `ringside list "
     "--help`"},
    {CAPTURE_OPTION_FILTER, "filter", ARGUMENT_REQUIRED, "TEST",
     "keep only matching hits of the tracepoints before it"},
    {CAPTURE_OPTION_ALL_USER, "all-user", ARGUMENT_NONE, NULL, "sample every event in user code only"},
    {CAPTURE_OPTION_ALL_KERNEL, "all-kernel", ARGUMENT_NONE, NULL, "sample every event in the kernel only"},
    {'F', "freq", ARGUMENT_REQUIRED, "HZ", "samples a second, or max (999)"},
    {'c', "count", ARGUMENT_REQUIRED, "N", "sample once in every N events"},
    {CAPTURE_OPTION_CALL_GRAPH, "call-graph", ARGUMENT_REQUIRED, "MODE",
     "unwind[,BYTES]: whole stacks without frame pointers\n  (the default, except for tracepoints)\n"
     "fp[,DEPTH]: follow frame pointers\ndwarf[,BYTES]: store raw stacks, as perf does\nlbr: use the CPU's "
     "branch record\nnone: no stacks"},
    {'g', NULL, ARGUMENT_NONE, NULL, "the same as --call-graph unwind"},
    {CAPTURE_OPTION_READ_MEMORY, "read-memory", ARGUMENT_NONE, NULL,
     "with -a, -C, -G or -u: read the memory of every\nprocess, for Python, Java and deep stacks"},
    {CAPTURE_OPTION_INTERPRETER_FRAMES, "interpreter-frames", ARGUMENT_NONE, NULL,
     "keep the interpreter's own frames among Python's"},
    {CAPTURE_OPTION_NODE_OPTIONS, "node-options", ARGUMENT_NONE, NULL,
     "add to NODE_OPTIONS, which names JavaScript, even\nif the command does not seem to start Node"},
    {CAPTURE_OPTION_NO_NODE_OPTIONS, "no-node-options", ARGUMENT_NONE, NULL, "never add to NODE_OPTIONS"},
    {'d', "data", ARGUMENT_NONE, NULL, "record data addresses"},
    {'W', "weight", ARGUMENT_NONE, NULL, "record each sample's cost, for events such as mem-loads"},
    {'b', "branch-any", ARGUMENT_NONE, NULL, "record the last taken branches"},
    {'j', "branch-filter", ARGUMENT_REQUIRED, "KINDS", "the same, of some kinds, such as any_call,u"},
    {CAPTURE_OPTION_SWITCH_EVENTS, "switch-events", ARGUMENT_NONE, NULL, "record context switches"},
    {'k', "clockid", ARGUMENT_REQUIRED, "CLOCK", "the clock for timestamps (monotonic)"},
    {'m', "mmap-pages", ARGUMENT_REQUIRED, "SIZE", "each CPU's ring, in pages or as 512K or 8M"},
    {'D', "delay", ARGUMENT_REQUIRED, "MS",
     "start sampling after this many milliseconds, or\nwith -1 when --control says"},
    {'P', "period"},
    /* These ask perf for what ringside always does. */
    {CAPTURE_OPTION_IGNORED, "sample-cpu"},
    {CAPTURE_OPTION_IGNORED, "sample-identifier"},
    {'R', "raw-samples"},
    {'T', "timestamp"},
    {CAPTURE_OPTION_IGNORED, "timestamp-boundary"},
    {CAPTURE_OPTION_IGNORED, "no-bpf-event"},
    {'N', "no-buildid-cache"},
    {'B', "no-buildid"},
    {CAPTURE_OPTION_IGNORED, "buildid-mmap"},
    {0},
};

void capture_options_open(struct capture_options *options)
{
    *options = (struct capture_options){.sampling.clock = CLOCK_MONOTONIC};
    catalog_open(&options->catalog, &kernel_real);
}

void capture_options_close(struct capture_options *options)
{
    context_guard_close(&options->guard);
    selection_free(&options->chosen);
    target_free(&options->target);
    catalog_close(&options->catalog);
}

bool capture_options_add_events(struct capture_options *options, selection *list, const char *text,
                                struct error *err)
{
    if (list != &options->chosen)
        options->unrecorded = list;
    options->filtered = list;
    options->last_added = list->count;
    return selection_parse(list, &options->catalog, text, err);
}

bool capture_options_add_filter(struct capture_options *options, const char *filter, struct error *err)
{
    const selection *chosen = options->filtered ? options->filtered : &options->chosen;
    bool any = false;
    for (size_t i = options->last_added; i < chosen->count; i++) {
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

static bool parse_delay(const char *text, uint64_t *out, struct error *err)
{
    int64_t milliseconds;
    if (!text_to_signed(text, &milliseconds) || milliseconds < -1 || milliseconds > UINT32_MAX)
        return error_set(
            err, "-D needs a whole number of milliseconds, or -1 to wait for --control; not '%s'", text);
    *out = milliseconds < 0 ? CAPTURE_NO_START : (uint64_t)milliseconds * NS_PER_MS;
    return true;
}

static bool take_target_option(struct capture_options *options, int id, const char *value, struct error *err)
{
    struct target *target = &options->target;
    int_vector *tasks = id == 'p' ? &target->pids : &target->tids;
    switch (id) {
    case 'p':
    case 't':
    case 'C':
        return text_to_numbers(value, id == 'C' ? &target->cpus : tasks) ||
               error_set(err, "-%c needs a list of numbers, not '%s'", id, value);
    case 'a':
        target->whole_cpus = true;
        return true;
    case 'u':
        options->user = value;
        return true;
    case 'G':
        options->cgroups = value;
        return true;
    case 'i':
    case CAPTURE_OPTION_INHERIT:
        target->no_inherit = id == 'i';
        options->chose_inherit = true;
        return true;
    case CAPTURE_OPTION_READ_MEMORY:
        target->reads_all = true;
        return true;
    default:
        options->with_descendants |= id == CAPTURE_OPTION_DESCENDANTS;
        return true;
    }
}

static bool take_option(void *settings, int id, const char *value, struct error *err)
{
    struct capture_options *options = settings;
    struct sampling *sampling = &options->sampling;
    switch (id) {
    case CAPTURE_OPTION_INTERPRETER_FRAMES:
        options->sampling.interpreter_frames = true;
        return true;
    case CAPTURE_OPTION_NODE_OPTIONS:
    case CAPTURE_OPTION_NO_NODE_OPTIONS:
        options->node_naming = id == CAPTURE_OPTION_NODE_OPTIONS ? NODE_NAMING_ALWAYS : NODE_NAMING_NEVER;
        return true;
    case 'e':
        return capture_options_add_events(options, &options->chosen, value, err);
    case CAPTURE_OPTION_FILTER:
        return capture_options_add_filter(options, value, err);
    case 'm':
        return parse_ring_size(value, &options->ring_size, err);
    case 'D':
        return parse_delay(value, &options->delay, err);
    case 'P':
    case 'W':
        sampling->sample_type |= id == 'P' ? PERF_SAMPLE_PERIOD : ABI_SAMPLE_WEIGHT_STRUCT;
        return true;
    case 'F':
        if (!text_equal(value, "max"))
            return options_number("-F", value, 1, UINT32_MAX, &sampling->frequency, err);
        sampling->frequency =
            (uint64_t)kernel_setting(options->catalog.kernel, "perf_event_max_sample_rate", 100000);
        return true;
    case 'c':
        return options_number("-c", value, 1, INT64_MAX, &sampling->period, err);
    case CAPTURE_OPTION_CALL_GRAPH:
        return sampling_parse_call_graph(value, &sampling->call_graph, err);
    case 'g':
        options->wants_stacks = true;
        return true;
    case 'b':
    case 'j':
        return sampling_parse_branch_filter(id == 'b' ? "any" : value, &sampling->branch_filter, err);
    case 'k':
        options->chose_clock = true;
        return sampling_parse_clock(value, &sampling->clock, err);
    default:
        options->all_user |= id == CAPTURE_OPTION_ALL_USER;
        options->all_kernel |= id == CAPTURE_OPTION_ALL_KERNEL;
        sampling->data_addresses |= id == 'd';
        sampling->switch_events |= id == CAPTURE_OPTION_SWITCH_EVENTS;
        return take_target_option(options, id, value, err);
    }
}

struct option_group capture_options_group(struct capture_options *options)
{
    return (struct option_group){table, take_option, options};
}

/* One name is for all events. Several go to the events in order, and an empty one means no cgroup. */
static bool assign_cgroups(struct capture_options *options, struct error *err)
{
    AUTO_FREE char *list = memory_string(options->cgroups);
    char *rest = list;
    bool for_all = !strchr(list, ',');
    vector_each (choice, &options->chosen) {
        const char *name = for_all ? list : strsep(&rest, ",");
        if (name && *name)
            choice->cgroup = memory_string(name);
    }
    if (!*list)
        return error_set(err, "-G needs a cgroup's name");
    return for_all || !rest ||
           error_set(err, "-G names more cgroups than there are events; repeat the event with -e");
}

struct conflict {
    bool is_given;
    const char *option;
};

/* Fails on the first that is given. The message names it after `lead`. */
static bool refuse(const char *lead, const struct conflict *conflicts, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (conflicts[i].is_given)
            return error_set(err, "%s cannot be combined with %s", lead, conflicts[i].option);
    return true;
}

static bool check_bursts(const struct capture_options *options, struct error *err)
{
    const struct sampling *sampling = &options->sampling;
    struct call_graph graph = sampling->call_graph;
    const struct conflict conflicts[] = {
        {options->cgroups, "-G"},
        {options->target.whole_cpus, options->target.cpus.count ? "-C" : "-a"},
        {sampling->overwrite, "--overwrite (use --last)"},
        {graph.size || (graph.mode != CALL_GRAPH_NONE && graph.mode != CALL_GRAPH_UNWIND),
         "this --call-graph (use -g)"},
        {sampling->period, "-c"},
        {sampling->data_addresses, "-d"},
        {sampling->sample_type & ABI_SAMPLE_WEIGHT_STRUCT, "-W"},
        {options->all_kernel, "--all-kernel"},
        {sampling->switch_events, "--switch-events"},
    };
    return refuse("without a hardware branch record, --pgo", conflicts, countof(conflicts), err);
}

static bool resolve_training(struct capture_options *options, struct error *err)
{
    struct sampling *sampling = &options->sampling;
    const struct conflict conflicts[] = {
        {options->chosen.count, "-e"},
        {sampling->branch_filter, "-b or -j"},
        {sampling->call_graph.mode == CALL_GRAPH_BRANCHES, "--call-graph lbr"}};
    if (!refuse("--pgo chooses the event and its branches, so it", conflicts, countof(conflicts), err))
        return false;
    if (options->training == TRAINING_HARDWARE && sampling->burst_share)
        return error_set(err, "--pgo=hardware takes no bursts, so it cannot be combined with --burst-share");
    if (!training_choose(options->training, &options->catalog, &options->chosen, sampling, err))
        return false;
    return !sampling->burst_share || check_bursts(options, err);
}

static bool resolve_wall(struct capture_options *options, struct error *err)
{
    const struct conflict conflicts[] = {
        {options->training, "--pgo"},
        {options->cgroups, "-G"},
        {options->target.cpus.count, "-C"},
        {options->sampling.call_graph.mode == CALL_GRAPH_NONE, "--call-graph none"}};
    if (!refuse("--wall follows the stacks of threads on every CPU, so it", conflicts, countof(conflicts),
                err))
        return false;
    if (!options->chosen.count && !selection_parse(&options->chosen, &options->catalog, "cpu-clock", err))
        return false;
    struct choice *clock = options->chosen.items;
    clock->attr.exclude_idle |= options->target.whole_cpus;
    return (event_is_clock(&clock->attr) && !clock->reads_group) ||
           error_set(err,
                     "--wall measures running time with the first event, so that must be cpu-clock or "
                     "task-clock, not %s",
                     clock->name);
}

static bool find_relatives(struct capture_options *options, struct error *err)
{
    struct target *target = &options->target;
    const struct conflict conflicts[] = {
        {target_attaches(target), "-p or -t"}, {target->whole_cpus, "-a"}, {options->cgroups, "-G"}};
    if (options->user && !refuse("-u", conflicts, countof(conflicts), err))
        return false;
    if (options->with_descendants && !target->pids.count)
        return error_set(err, "--descendants needs -p; a command's children are recorded without it");
    size_t foreign = 0;
    if (options->user && !relatives_add_user(target, options->catalog.kernel, options->user, &foreign, err))
        return false;
    if (options->with_descendants &&
        !relatives_add_descendants(target, options->catalog.kernel, &foreign, err))
        return false;
    if (foreign)
        console_say("%zu of the processes may not be traced by this user, and %s left out", foreign,
                    foreign == 1 ? "is" : "are");
    return true;
}

/* As in perf, these overrule an event's own :u or :k, and leave its name alone. */
static void confine_to_mode(struct capture_options *options)
{
    vector_each (choice, &options->chosen) {
        choice->attr.exclude_kernel = options->all_user;
        choice->attr.exclude_user = options->all_kernel;
        choice->chose_modes = true;
    }
}

static bool define_probes(struct capture_options *options, char **command, struct error *err)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    bool are_defined =
        probes_define(&options->chosen, &options->catalog, &options->target, command, &warnings, err);
    if (are_defined && options->unrecorded)
        are_defined =
            probes_define(options->unrecorded, &options->catalog, &options->target, command, &warnings, err);
    if (!options->is_quiet)
        console_warnings(&warnings, false);
    return are_defined;
}

bool capture_options_resolve(struct capture_options *options, char **command, struct error *err)
{
    struct target *target = &options->target;
    struct sampling *sampling = &options->sampling;
    if (!find_relatives(options, err))
        return false;
    bool attaches = target_attaches(target);
    if (!options->chose_clock)
        sampling->clock = clocks_choose(options->catalog.kernel);
    /* As in perf, -g does not undo a --call-graph. */
    if (options->wants_stacks && sampling->call_graph.mode == CALL_GRAPH_DEFAULT)
        sampling->call_graph.mode = sampling_usual_call_graph(sampling);
    if (attaches && (target->whole_cpus || options->cgroups))
        return error_set(err, "-p and -t cannot be combined with -a or -G");
    if (sampling->frequency && sampling->period)
        return error_set(err, "-F and -c cannot be combined");
    if (options->all_user && options->all_kernel)
        return error_set(err, "--all-user and --all-kernel cannot be combined");
    target->whole_cpus |= !attaches && (options->cgroups || target->cpus.count);
    if (!attaches && !target->whole_cpus && !*command)
        return error_set(err, "nothing to record: give a command, -p PID or -a");
    /* As in perf, -t means those threads and no others. */
    if (target->tids.count && !target->pids.count && !options->chose_inherit)
        target->no_inherit = true;
    if (!options->training && sampling->burst_share)
        return error_set(err, "--burst-share needs --pgo");
    /* A refusal is explained when the events are opened. */
    bool is_allowed = rights_check_any(options->catalog.kernel, "", &(struct error){0});
    if (!is_allowed && options->training == TRAINING_HARDWARE)
        options->training = TRAINING_BEST;
    bool fell_back = is_allowed && !options->only_counts &&
                     selection_fall_back_to_clock(&options->chosen, &options->catalog);
    if (fell_back && !options->is_quiet)
        console_say("this machine cannot sample cycles, so cpu-clock takes their place");
    if (sampling->longest_wait && !resolve_wall(options, err))
        return false;
    if (options->training && !resolve_training(options, err))
        return false;
    if (!options->chosen.count && !selection_add_default(&options->chosen, &options->catalog, err))
        return false;
    if (options->all_user || options->all_kernel)
        confine_to_mode(options);
    if (!define_probes(options, command, err))
        return false;
    /* Each event takes a descriptor for each thread and CPU. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return !options->cgroups || assign_cgroups(options, err);
}

bool capture_options_guard_probes(struct capture_options *options, struct error *err)
{
    if (!options->catalog.probes.has_uprobes)
        return true;
    bool was_shallow = options->guard.is_shallow;
    if (!context_guard_open(&options->guard, options->catalog.kernel, &options->target, err))
        return false;
    if (options->guard.is_shallow && !was_shallow && !options->is_quiet)
        console_say("before Linux 6.12, a child of the target can lose its probes once a thread or child of "
                    "its own exits; -p of that process, or -a, sees every hit");
    return true;
}
