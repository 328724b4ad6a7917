/* The events that a live run of each kind records. */
#include "cli/commands/latency/latency.h"

#include "base/text.h"
#include "capture/probes/sites.h"
#include "capture/target/libraries.h"
#include "catalog/tracefs.h"
#include "cli/console.h"

#include <errno.h>

#define DEFAULT_FREQUENCY 10000

/* Enough for the few frames that say where a thread blocked. A switch is too frequent for more. */
#define SWITCH_STACK "unwind,4096"

/* Samples share their rings with the probes, and a call is left out if one overflows. */
#define FUNCTION_STACK "unwind,16384"

static bool unwinds_by_default(const struct capture_options *options)
{
    return options->sampling.call_graph.mode == CALL_GRAPH_DEFAULT &&
           sampling_best_call_graph() == CALL_GRAPH_UNWIND;
}

/* `call_graph` may be NULL, to do as --call-graph says. */
static void add_tracepoint(struct capture_options *options, const char *name, const char *call_graph)
{
    int64_t id = tracefs_id(options->catalog.tracefs, name);
    vector_each (choice, &options->chosen)
        if (choice->tracepoint && text_equal(choice->tracepoint, name))
            return;
    if (id >= 0)
        vector_push(&options->chosen,
                    (struct choice){
                        .attr = {.type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id, .sample_period = 1},
                        .name = memory_string(name),
                        .tracepoint = memory_string(name),
                        .call_graph = call_graph ? memory_string(call_graph) : NULL,
                        .leader = options->chosen.count});
}

static void add_scheduler(struct latency *latency)
{
    struct capture_options *options = &latency->capture_options;
    enum interval_kind kind = latency->finding.stats.kind;
    const char *stack = unwinds_by_default(options) && !options->target.whole_cpus ? SWITCH_STACK : NULL;
    add_tracepoint(options, "sched:sched_switch", interval_is_of_thread(kind) ? stack : "none");
    add_tracepoint(options, "sched:sched_waking", NULL);
    if (kind == INTERVAL_WAKEUP) {
        add_tracepoint(options, "sched:sched_wakeup_new", NULL);
        add_tracepoint(options, "sched:sched_migrate_task", "none");
    }
}

static void add_interrupts(struct capture_options *options)
{
    /* irq_work is missing because perf itself uses it, and refuses to sample its exit. */
    static const char *const handlers[] = {"irq:irq_handler",
                                           "irq:softirq",
                                           "irq_vectors:local_timer",
                                           "irq_vectors:reschedule",
                                           "irq_vectors:call_function",
                                           "irq_vectors:call_function_single",
                                           "ipi:ipi"};
    for (size_t i = 0; i < 2 * countof(handlers); i++) {
        AUTO_FREE char *name = memory_format("%s_%s", handlers[i / 2], i % 2 ? "exit" : "entry");
        add_tracepoint(options, name, "none");
    }
}

static bool add_toggles(struct capture_options *options, const char *what, const char *option,
                        struct error *err)
{
    AUTO_FREE char *off = memory_format("preemptirq:%s_disable", what);
    AUTO_FREE char *on = memory_format("preemptirq:%s_enable", what);
    bool exists = tracefs_id(options->catalog.tracefs, off) >= 0;
    add_tracepoint(options, off, "none");
    add_tracepoint(options, on, NULL);
    if (exists)
        return true;
    (void)error_set(err, "this kernel lacks the tracepoint %s: it was built without %s", off, option);
    return error_hint(err,
                      "`ringside latency irq` works on any kernel, and -i reads a recording from another");
}

static bool add_critical_sections(struct capture_options *options, enum interval_kind kind, struct error *err)
{
    const char *irqs = "CONFIG_TRACE_IRQFLAGS (set CONFIG_IRQSOFF_TRACER)",
               *preemption = "CONFIG_TRACE_PREEMPT_TOGGLE (set CONFIG_PREEMPT_TRACER)";
    int tracefs = options->catalog.tracefs;
    AUTO_FREE char *both = memory_format("%s and %s", irqs, preemption);
    if (kind == INTERVAL_PREEMPTIRQSOFF && tracefs_id(tracefs, "preemptirq:preempt_disable") < 0)
        irqs = both;
    add_tracepoint(options, "power:cpu_idle", "none");
    if (kind != INTERVAL_PREEMPTOFF && !add_toggles(options, "irq", irqs, err))
        return false;
    return kind == INTERVAL_IRQSOFF || add_toggles(options, "preempt", preemption, err);
}

static bool gather_program(const struct latency *latency, struct program *program, struct error *err)
{
    vector_each (path, &latency->binaries) {
        struct image *image = image_open(*path);
        if (!image)
            return errno == ENOEXEC || errno == EINVAL ? error_set(err, "-x %s: it is not an ELF file", *path)
                                                       : error_system(err, errno, "-x %s", *path);
        program_add(program, image);
    }
    if (!libraries_add_target(program, &latency->capture_options.target, latency->command, err))
        return false;
    bool follows_command = capture_options_follows_command(&latency->capture_options);
    if (program->files.count)
        return true;
    const char *name = latency->finding.stats.name;
    if (follows_command && *latency->command)
        (void)error_set(err, "cannot look for %s in %s: it is missing, or is no ELF executable", name,
                        *latency->command);
    else
        (void)error_set(err, "there is no program in which to look for %s", name);
    return error_hint(err, "name the program or the library with -x FILE");
}

static void add_site(probe_site_vector *sites, const struct boundary *boundary, const char *name)
{
    probe_sites_add_boundary(sites, boundary->steps & BOUNDARY_ENTER ? SITE_ENTRY : SITE_PLAIN, boundary,
                             name);
    /* Go keeps the goroutine in a register, and the top of its stack in the goroutine's second word. */
    const struct arch *arch = boundary->file->image->arch;
    AUTO_FREE char *top = memory_format("+8(%s)", arch->uprobe_goroutine);
    buffer_format(&vector_last(sites)->fields,
                  " steps=\\%u:u8 stack=%%sp:x64 caller=%s:x64 goroutine=%s:x64 top=%s:x64", boundary->steps,
                  arch->uprobe_return_address, boundary->is_go ? arch->uprobe_goroutine : "\\0",
                  boundary->is_go ? top : "\\0");
}

static bool add_arguments(probe_site_vector *sites, const probe_argument_vector *arguments, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    if (!arguments->count)
        probe_sites_add_parameters(sites, &names);
    vector_each (argument, arguments)
        if (!probe_sites_add_field(sites, argument, err))
            return false;
    return true;
}

static bool add_function(struct latency *latency, struct error *err)
{
    struct capture_options *options = &latency->capture_options;
    struct catalog *catalog = &options->catalog;
    const char *name = latency->finding.stats.name;
    CLEANUP(program_close) struct program program;
    program_open(&program, &latency->inputs.warnings);
    AUTO_VECTOR boundary_vector boundaries = {0};
    AUTO_FREE char *tracepoint = dynamic_events_name(&catalog->probes, catalog->tracefs, "function", err);
    if (!tracepoint || !gather_program(latency, &program, err) ||
        !boundaries_find(&program, name, &boundaries, err))
        return false;
    CLEANUP(probe_sites_free) probe_site_vector sites = {0};
    vector_each (boundary, &boundaries)
        add_site(&sites, boundary, name);
    if (!add_arguments(&sites, &latency->function.arguments, err) ||
        !probe_sites_define(&sites, catalog, tracepoint, false, err))
        return false;
    console_say("probing %s in %s, at %zu instructions", name,
                boundaries.items[0].file->object->identity.path, boundaries.count);
    add_tracepoint(options, tracepoint, "none");
    struct choice *choice = vector_last(&options->chosen);
    free(choice->name);
    choice->name = memory_format(SCHEMA_PROBE_PREFIX "%s", name);
    return true;
}

static const char *arguments_of(const struct choice *choice)
{
    return choice->probe ? choice->probe + probe_place_length(choice->probe) : "";
}

static bool add_end(struct capture_options *options, const char *text, struct error *err)
{
    selection *chosen = &options->chosen;
    size_t before = chosen->count;
    if (!selection_parse(chosen, &options->catalog, text, err))
        return false;
    if (chosen->count != before + 1)
        return error_set(err, "%s is %zu events, and an interval begins and ends at one", text,
                         chosen->count - before);
    struct choice *end = vector_last(chosen);
    if (event_is_clock(&end->attr))
        return error_set(err, "%s is a clock, and an interval begins and ends at an event", text);
    end->attr.freq = 0;
    end->attr.sample_period = 1;
    for (size_t i = 0; i < before; i++) {
        const struct choice *start = &chosen->items[i];
        if (!text_equal(start->name, end->name) && !probe_is_named(start->name, end->name))
            continue;
        if (*arguments_of(end) && !text_equal(arguments_of(end), arguments_of(start)))
            return error_set(err, "START and END are both %s, so give all its arguments with START",
                             end->name);
        selection_remove(chosen, before);
        break;
    }
    return true;
}

/* A call's own tracepoints name its arguments, and cost other calls less. */
static bool add_system_calls(struct capture_options *options, const char *name, struct error *err)
{
    AUTO_FREE char *entry = memory_format("syscalls:sys_enter_%s", name ? name : "");
    AUTO_FREE char *exit = memory_format("syscalls:sys_exit_%s", name ? name : "");
    bool has_its_own = tracefs_id(options->catalog.tracefs, entry) >= 0;
    size_t before = options->chosen.count;
    add_tracepoint(options, has_its_own ? entry : "raw_syscalls:sys_enter", NULL);
    add_tracepoint(options, has_its_own ? exit : "raw_syscalls:sys_exit", "none");
    if (options->chosen.count != before + 2)
        return error_set(err, "this kernel lacks the tracepoints raw_syscalls:sys_enter and sys_exit");
    /* On recent kernels this has the file's name. There are too many calls to do so for all. */
    if (!name)
        add_tracepoint(options, "syscalls:sys_enter_openat", NULL);
    return has_its_own || !name || system_calls_check_name(arch_of_host(), name, err);
}

static bool add_ends(struct latency *latency, struct error *err)
{
    struct capture_options *options = &latency->capture_options;
    const struct latency_stats_options *stats = &latency->finding.stats;
    switch (stats->kind) {
    case INTERVAL_FUNCTION:
        return add_function(latency, err);
    case INTERVAL_BETWEEN:
        return add_end(options, stats->start_event, err) && add_end(options, stats->end_event, err);
    case INTERVAL_SYSCALL:
        return add_system_calls(options, stats->name, err);
    case INTERVAL_IRQSOFF:
    case INTERVAL_PREEMPTOFF:
    case INTERVAL_PREEMPTIRQSOFF:
        return add_critical_sections(options, stats->kind, err);
    default:
        return true;
    }
}

/* Spans need no tracepoint, so they go without the ones that this user may not have. */
static bool may_trace(struct capture_options *options)
{
    int tracefs = catalog_tracefs(&options->catalog, &(struct error){0});
    int64_t id = tracefs < 0 ? -1 : tracefs_id(tracefs, "sched:sched_switch");
    return id >= 0 &&
           catalog_can_count(&options->catalog, &(struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                                                          .config = (uint64_t)id,
                                                                          .sample_period = 1,
                                                                          .sample_type = PERF_SAMPLE_RAW});
}

/* The user's events give way to ours: a second copy would count twice, and a filter would drop ends. */
static bool add_extras(struct latency *latency, struct error *err)
{
    struct capture_options *options = &latency->capture_options;
    size_t ours = options->chosen.count;
    options->last_added = ours;
    vector_each (extra, &latency->extra_events)
        if (!(extra->is_filter ? capture_options_add_filter(options, extra->text, err)
                               : capture_options_group(options).take(options, 'e', extra->text, err)))
            return false;
    selection *chosen = &options->chosen;
    for (size_t i = chosen->count; i-- > ours;) {
        struct choice *extra = &chosen->items[i];
        bool is_known = false;
        for (const struct choice *known = chosen->items; known < extra; known++)
            is_known |=
                text_equal(known->name, extra->name) ||
                (known->tracepoint && extra->tracepoint && text_equal(known->tracepoint, extra->tracepoint));
        if (!is_known)
            continue;
        if (extra->filter || extra->leader != i || (i + 1 < chosen->count && extra[1].leader == i))
            return error_set(err, "%s is recorded already, so it cannot be filtered or put in a group",
                             extra->name);
        selection_remove(chosen, i);
    }
    return true;
}

bool latency_choose_events(struct latency *latency, struct error *err)
{
    struct capture_options *options = &latency->capture_options;
    enum interval_kind kind = latency->finding.stats.kind;
    if (interval_is_of_thread(kind) || latency->frequency) {
        if (!selection_parse(&options->chosen, &options->catalog, "cpu-clock", err))
            return false;
        options->chosen.items[0].attr.freq = 1;
        options->chosen.items[0].attr.sample_freq =
            latency->frequency ? latency->frequency : DEFAULT_FREQUENCY;
    }
    if (interval_is_of_thread(kind) && kind != INTERVAL_SPAN && unwinds_by_default(options))
        options->chosen.items[0].call_graph = memory_string(FUNCTION_STACK);
    options->sampling.switch_events = interval_is_of_thread(kind);
    if (kind == INTERVAL_SPAN && !may_trace(options))
        return add_extras(latency, err);
    if (catalog_tracefs(&options->catalog, err) < 0)
        return error_prefix(err, "cannot measure %s", interval_kind_name(kind));
    if (!add_ends(latency, err))
        return false;
    add_scheduler(latency);
    add_interrupts(options);
    return add_extras(latency, err);
}
