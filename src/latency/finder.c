#include "latency/pairing.h"

#include "base/text.h"

#define MAX_CPUS 65536

/* Some kernels stamp a LOST record just after the sample that follows it in the ring. */
#define LATE_LOSS_NS 3000

#define ROLE_BIT(role) (UINT32_C(1) << (role))

static const struct {
    void (*take)(struct finder *finder, const struct hit *hit);
    void (*end)(struct finder *finder, const struct interval_cutoff *cutoff);
} pairings[INTERVAL_KINDS] = {
    [INTERVAL_SPAN] = {NULL, spans_end},
    [INTERVAL_FUNCTION] = {calls_take, calls_end},
    [INTERVAL_BETWEEN] = {between_take, pairs_end},
    [INTERVAL_SYSCALL] = {system_calls_take, pairs_end},
    [INTERVAL_WAKEUP] = {wakeups_take, wakeups_end},
    [INTERVAL_IRQSOFF] = {sections_take, sections_end},
    [INTERVAL_PREEMPTOFF] = {sections_take, sections_end},
    [INTERVAL_PREEMPTIRQSOFF] = {sections_take, sections_end},
    [INTERVAL_IRQ] = {handlers_take, handlers_end},
};

struct finder_cpu *finder_cpu(struct finder *finder, int32_t cpu)
{
    size_t index = cpu >= 0 && cpu < MAX_CPUS ? (size_t)cpu + 1 : 0;
    while (unlikely(finder->cpus.count <= index))
        vector_push(&finder->cpus, (struct finder_cpu){.current = {-1, INTERVAL_NO_PRIORITY}, .running = -1});
    return &finder->cpus.items[index];
}

bool finder_covers(const struct finder *finder, const struct interval *interval)
{
    const struct filter *filter = &finder->filter;
    if (!scope_has(&finder->scope, &interval->end) ||
        !filter_overlaps(filter, interval->start.time, interval->end.time))
        return false;
    return !filter->comms.count ||
           string_vector_has(&filter->comms, latency_stats_comm(&finder->stats, interval));
}

void finder_enter(struct finder *finder, const struct interval *interval, uint64_t lost_at)
{
    if (finder_covers(finder, interval))
        latency_stats_add(&finder->stats, interval, lost_at);
}

void finder_enter_open(struct finder *finder, const struct interval *interval, uint64_t lost_at)
{
    struct interval open = *interval;
    if (finder_reads_windows(finder)) {
        /* The ends of the others may lie between the windows. */
        if (!latency_stats_find_open(buffer_bytes(finder->windows), &open))
            return;
        open.end.time = MIN(open.end.time, latency_stats_deadline(&finder->stats));
    } else if (finder->stopped_gradually && !interval_is_of_thread(finder->stats.options.kind)) {
        uint64_t sampled_at = finder_cpu(finder, open.end.cpu)->sampled_at;
        if (open.end.time - sampled_at < STOPPING_NS)
            open.end.time = sampled_at;
    }
    if (open.end.time > open.start.time || interval_is_of_thread(finder->stats.options.kind))
        finder_enter(finder, &open, lost_at);
}

static void cut_off(struct finder *finder, struct interval_cutoff cutoff)
{
    enum interval_kind kind = finder->stats.options.kind;
    if (finder->has_ended)
        return;
    finder->has_ended = cutoff.ending == ENDING_WATCH;
    if (finder->has_ended || interval_is_of_thread(kind))
        pairings[kind].end(finder, &cutoff);
}

static void move_to(struct finder *finder, uint64_t time)
{
    uint64_t deadline = latency_stats_deadline(&finder->stats);
    finder->latest = MAX(finder->latest, time);
    if (unlikely(time > deadline) && finder->stats.origin)
        cut_off(finder, (struct interval_cutoff){ENDING_WATCH, deadline});
}

static void move_to_sample(struct finder *finder, uint64_t time)
{
    if (unlikely(!finder->stats.origin))
        finder->stats.origin = time;
    move_to(finder, time);
}

static void take_synthetic(struct finder *finder, const struct sample *sample, const struct synthetic *event)
{
    move_to_sample(finder, sample->identity.time);
    if (finder->stats.options.kind == INTERVAL_SPAN && !finder->has_ended)
        spans_take(finder, &(struct span_event){{.identity = sample->identity}, *event});
}

static void take_sample(struct finder *finder, const struct event *event, const struct sample *sample)
{
    struct hit hit = hit_of(&finder->schemas, event, sample);
    move_to_sample(finder, hit.at.time);
    struct finder_cpu *cpu = finder_cpu(finder, hit.at.cpu);
    finder->hits++;
    finder->simultaneous_hits += hit.at.time == cpu->sampled_at;
    cpu->sampled_before = cpu->sampled_at;
    cpu->sampled_at = hit.at.time;
    if (finder->has_ended)
        return;
    if (finder->callers.count && sample->callchain.size)
        calls_check_stack(finder, event, sample);
    enum interval_kind kind = finder->stats.options.kind;
    if ((hit.schema->role == ROLE_PROFILE && kind != INTERVAL_BETWEEN) || kind == INTERVAL_SPAN)
        return;
    pairings[kind].take(finder, &hit);
    latency_stats_advance(&finder->stats, hit.at.time);
}

/* The lost records came after the last that their ring took. Those of no CPU found no room in a history. */
static void take_loss(struct finder *finder, const struct sample_identity *identity)
{
    struct finder_cpu *cpu = finder_cpu(finder, identity->cpu);
    finder->lost_at = MAX(finder->lost_at, identity->time);
    uint64_t since = identity->time - cpu->sampled_at < LATE_LOSS_NS ? cpu->sampled_before : cpu->sampled_at;
    if (!since)
        since = identity->time - (identity->cpu < 0 ? MIN(identity->time, LATENCY_STATS_PATIENCE) : 0);
    latency_stats_note_loss(&finder->stats, since,
                            interval_is_of_cpu(finder->stats.options.kind) ? identity->cpu : -1);
    vector_each (other, &finder->cpus)
        if (other == cpu || identity->cpu < 0)
            other->lost_at = MAX(other->lost_at, identity->time);
}

static void take_sideband(struct finder *finder, const struct record *record, uint64_t time)
{
    struct sideband_task task;
    enum interval_ending ending = record->type == PERF_RECORD_EXIT ? ENDING_EXIT : ENDING_EXEC;
    move_to(finder, time);
    if (sideband_decode_exit_or_exec(record, &task) && task.tid > 0)
        cut_off(finder, (struct interval_cutoff){ending, finder->latest, task.pid, task.tid});
    scope_follow(&finder->scope, record);
}

static void take_other(struct finder *finder, const struct events *events, const struct record *record)
{
    struct sample_identity identity;
    if (record_is_in(record, SIDEBAND_TYPES)) {
        take_sideband(finder, record, events_other_time(events, record));
        return;
    }
    const struct event *event = events_find_for_other(events, record);
    if (!sample_decode_trailer(&event->attr, record, &identity) || !identity.time)
        return;
    finder->latest = MAX(finder->latest, identity.time);
    if (record->type == PERF_RECORD_LOST ||
        (record->type == PERF_RECORD_LOST_SAMPLES && event->attr.type == PERF_TYPE_TRACEPOINT)) {
        finder->lost_records += sideband_lost_count(record);
        take_loss(finder, &identity);
    }
}

void finder_take(struct finder *finder, const struct events *events, const struct record *record)
{
    if (record->type != PERF_RECORD_SAMPLE) {
        take_other(finder, events, record);
        return;
    }
    const struct event *event = events_find_for_sample(events, record);
    struct sample sample;
    struct synthetic synthetic;
    if (!event || !sample_decode(&event->attr, record, &sample))
        return;
    if (!event->synthetic)
        take_sample(finder, event, &sample);
    else if (synthetic_decode(sample.raw, &synthetic))
        take_synthetic(finder, &sample, &synthetic);
}

static void consume_sample(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved)
{
    (void)worker;
    take_sample(container_of(consumer, struct finder, consumer), resolved->event, resolved->sample);
}

static void consume_synthetic(struct consumer *consumer, struct worker *worker,
                              const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    (void)worker;
    take_synthetic(container_of(consumer, struct finder, consumer), resolved->sample, synthetic);
}

static void consume_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                           const struct record *record)
{
    (void)worker;
    take_other(container_of(consumer, struct finder, consumer), batch->events, record);
}

void finder_open(struct finder *finder, const struct finder_options *options, struct model *model,
                 const struct buffer *formats)
{
    *finder = (struct finder){
        .consumer = {.record_types = RECORD_BIT(PERF_RECORD_COMM) | RECORD_BIT(PERF_RECORD_FORK) |
                                     RECORD_BIT(PERF_RECORD_EXIT) | RECORD_BIT(PERF_RECORD_LOST) |
                                     RECORD_BIT(PERF_RECORD_LOST_SAMPLES) | RECORD_BIT(PERF_RECORD_SWITCH),
                     .sample = consume_sample,
                     .synthetic = consume_synthetic,
                     .record = consume_record},
        .schemas.formats = formats,
        .options = *options,
    };
    latency_stats_open(&finder->stats, &options->stats, model);
}

static void free_run(struct finder *finder)
{
    map_delete_all(&finder->open);
    map_delete_all(&finder->callers);
    map_free(&finder->depths);
    map_delete_all(&finder->pair_ends);
    system_calls_free(&finder->system_calls);
    open_spans_free(&finder->spans);
    table_free(&finder->begun);
    vector_free(&finder->cpus);
    tracepoint_schemas_free(&finder->schemas);
    scope_free(&finder->scope);
    filter_free(&finder->filter);
}

void finder_close(struct finder *finder)
{
    free_run(finder);
    latency_stats_close(&finder->stats);
}

void finder_continue(struct finder *finder, struct model *model, const struct buffer *formats,
                     const struct filter *filter)
{
    filter_free(&finder->filter);
    finder->filter = filter_copy(filter);
    tracepoint_schemas_free(&finder->schemas);
    map_delete_all(&finder->pair_ends);
    finder->schemas.formats = formats;
    finder->stats.model = model;
}

/* Side-band is the last to be turned off, so it says nothing of what the scheduler and the interrupts did. */
static uint64_t last_time(const struct finder *finder)
{
    if (interval_is_of_thread(finder->stats.options.kind))
        return finder->latest;
    uint64_t time = 0;
    vector_each (cpu, &finder->cpus)
        time = MAX(time, cpu->sampled_at);
    return time;
}

void finder_finish(struct finder *finder, uint64_t time)
{
    finder->stopped_gradually = !time;
    uint64_t end = time ? time : last_time(finder);
    cut_off(finder, (struct interval_cutoff){ENDING_WATCH, MIN(end, latency_stats_deadline(&finder->stats))});
    latency_stats_advance(&finder->stats, UINT64_MAX);
}

void finder_restart(struct finder *finder)
{
    free_run(finder);
    *finder = (struct finder){finder->consumer, finder->stats, .options = finder->options};
    finder->stats.origin = 0;
    finder->stats.run++;
}

bool finder_is_inside(const struct finder *finder, int32_t tid)
{
    const struct thread_spans *stack = open_spans_of(&finder->spans, tid);
    return (stack && stack->open.count) || calls_are_open(finder, tid) || pairs_are_open(finder, tid);
}

static bool has_roles(uint32_t roles, enum role one, enum role other)
{
    return (roles & ROLE_BIT(one)) && (roles & ROLE_BIT(other));
}

/* Returns the events that it lacks, or NULL. */
static const char *find_missing(enum interval_kind kind, uint32_t roles)
{
    if (kind == INTERVAL_FUNCTION && !(roles & ROLE_BIT(ROLE_PROBE)) &&
        !has_roles(roles, ROLE_CALL, ROLE_RETURN))
        return "probes on the function's entry and return";
    if (kind == INTERVAL_SYSCALL && !has_roles(roles, ROLE_SYSCALL_ENTRY, ROLE_SYSCALL_EXIT))
        return "raw_syscalls:sys_enter and sys_exit, or a call's own two tracepoints in syscalls";
    if (kind == INTERVAL_WAKEUP && !has_roles(roles, ROLE_SWITCH, ROLE_WAKING) &&
        !has_roles(roles, ROLE_SWITCH, ROLE_WAKEUP))
        return "sched:sched_switch, and sched:sched_waking or sched:sched_wakeup";
    if (kind == INTERVAL_IRQ && !has_roles(roles, ROLE_HARD_ENTRY, ROLE_HARD_EXIT) &&
        !has_roles(roles, ROLE_SOFT_ENTRY, ROLE_SOFT_EXIT))
        return "irq:irq_handler_entry and irq:irq_handler_exit, or irq:softirq_entry and irq:softirq_exit";
    bool both = kind == INTERVAL_PREEMPTIRQSOFF;
    if ((both || kind == INTERVAL_IRQSOFF) && !has_roles(roles, ROLE_IRQS_OFF, ROLE_IRQS_ON))
        return "preemptirq:irq_disable and preemptirq:irq_enable";
    if ((both || kind == INTERVAL_PREEMPTOFF) && !has_roles(roles, ROLE_PREEMPT_OFF, ROLE_PREEMPT_ON))
        return "preemptirq:preempt_disable and preemptirq:preempt_enable";
    return NULL;
}

bool finder_check_events(struct finder *finder, const struct events *events, struct error *err)
{
    const struct latency_stats_options *options = &finder->stats.options;
    uint32_t roles = 0, sampled_roles = 0;
    const struct event *lacks_format = NULL;
    vector_each (event, &events->all) {
        const struct tracepoint_schema *schema = tracepoint_schemas_of(&finder->schemas, *event);
        if (schema->lacks_format)
            lacks_format = *event;
        if (options->kind != INTERVAL_FUNCTION ||
            (schema->subject && text_equal(schema->subject, options->name)))
            *(has_every_hit(*event) ? &roles : &sampled_roles) |= ROLE_BIT(schema->role);
    }
    const char *missing = find_missing(options->kind, roles), *kind = interval_kind_name(options->kind);
    if (missing && !find_missing(options->kind, roles | sampled_roles))
        return error_set(err, "it has only samples of %s, and %s needs every hit; record with -c 1", missing,
                         kind);
    if (missing && lacks_format)
        return error_set(err, "%s needs %s; it has %s, but not its format or its fields", kind, missing,
                         lacks_format->name);
    if (missing)
        return error_set(err, "%s needs %s, which it lacks", kind, missing);
    if (options->kind == INTERVAL_BETWEEN && !between_check_events(finder, events, err))
        return false;
    uint64_t fields = events_sample_fields(events);
    if (!(fields & PERF_SAMPLE_TIME))
        return error_set(err, "its samples have no timestamps");
    bool needs_cpus = !interval_is_of_thread(options->kind) || finder->scope.cpus.count;
    if (needs_cpus && !(fields & PERF_SAMPLE_CPU))
        return error_set(err,
                         "its samples do not say which CPU they are from; record with -a or --sample-cpu");
    return true;
}
