#include "latency/pairing.h"

#include "base/text.h"

#define MOST_CPUS 65536

/* Some kernels stamp a LOST record just after the sample that follows it in the ring. */
#define LATE_LOSS_NS 3000

#define ROLE_BIT(role) (UINT32_C(1) << (role))

struct finder_cpu *finder_cpu(struct finder *finder, int32_t cpu)
{
    size_t index = cpu >= 0 && cpu < MOST_CPUS ? (size_t)cpu + 1 : 0;
    while (unlikely(finder->cpus.count <= index))
        vector_push(&finder->cpus, (struct finder_cpu){.current = {-1, INTERVAL_NO_PRIORITY}});
    return &finder->cpus.items[index];
}

void finder_enter(struct finder *finder, const struct interval *interval, uint64_t lost_at)
{
    if (scope_has(&finder->scope, &interval->end))
        census_add(&finder->census, interval, lost_at);
}

static void begin_at(struct finder *finder, uint64_t time)
{
    if (unlikely(!finder->census.origin))
        finder->census.origin = time;
}

/* An end says how long its span was. For each thread, `open` has the time of its trace's last loss. */
static void take_synthetic(struct finder *finder, const struct sample *sample, const struct synthetic *event)
{
    struct instant at = instant_of(&sample->identity);
    begin_at(finder, at.time);
    if (finder->census.options.kind != INTERVAL_SPAN)
        return;
    uint64_t *lost_at = map_get(&finder->open, (uint32_t)at.tid);
    if (event->kind == SYNTHETIC_LOST && event->depth != SYNTHETIC_DEEPEST) {
        if (!lost_at)
            map_put(&finder->open, (uint32_t)at.tid, lost_at = memory_new(uint64_t));
        *lost_at = at.time;
    }
    if (event->kind != SYNTHETIC_END)
        return;
    struct interval interval = {at, at, event->name};
    interval.start.time -= (uint64_t)event->value;
    interval.start.cpu = -1;
    if (event->value >= 0 && !(lost_at && *lost_at >= interval.start.time))
        finder_enter(finder, &interval, finder->lost_at);
    else if (lost_at && scope_has(&finder->scope, &at))
        finder->census.spanning_losses++;
}

static void take_sample(struct finder *finder, const struct event *event, const struct sample *sample)
{
    struct happening happening = happening_of(&finder->meanings, event, sample);
    begin_at(finder, happening.at.time);
    struct finder_cpu *cpu = finder_cpu(finder, happening.at.cpu);
    cpu->heard_before = cpu->heard_at;
    cpu->heard_at = happening.at.time;
    if (happening.meaning->role == ROLE_PROFILE)
        return;
    switch (finder->census.options.kind) {
    case INTERVAL_SPAN:
        return;
    case INTERVAL_FUNCTION:
        calls_take(finder, &happening);
        break;
    case INTERVAL_WAKEUP:
        wakeups_take(finder, &happening);
        break;
    case INTERVAL_IRQ:
        handlers_take(finder, &happening);
        break;
    default:
        critical_sections_take(finder, &happening);
    }
    census_advance(&finder->census, happening.at.time);
}

/* The lost records came after the last that their ring took. Those of no CPU found no room in a history. */
static void take_loss(struct finder *finder, const struct sample_identity *identity)
{
    struct finder_cpu *cpu = finder_cpu(finder, identity->cpu);
    finder->lost_at = MAX(finder->lost_at, identity->time);
    uint64_t since = identity->time - cpu->heard_at < LATE_LOSS_NS ? cpu->heard_before : cpu->heard_at;
    if (!since)
        since = identity->time - (identity->cpu < 0 ? MIN(identity->time, CENSUS_PATIENCE) : 0);
    census_note_loss(&finder->census, since,
                     interval_is_of_cpu(finder->census.options.kind) ? identity->cpu : -1);
    vector_each (other, &finder->cpus)
        if (other == cpu || identity->cpu < 0)
            other->lost_at = MAX(other->lost_at, identity->time);
}

static void end_thread(struct finder *finder, int32_t tid)
{
    if (finder->census.options.kind == INTERVAL_FUNCTION) {
        calls_end_thread(finder, tid);
    } else if (finder->census.options.kind == INTERVAL_SPAN) {
        free(map_get(&finder->open, (uint32_t)tid));
        map_remove(&finder->open, (uint32_t)tid);
    }
}

static void take_other(struct finder *finder, const struct events *events, const struct record *record)
{
    struct sideband_task task;
    struct sample_identity identity;
    if (record->type == PERF_RECORD_EXIT && sideband_decode_task(record, &task) && task.tid > 0)
        end_thread(finder, task.tid);
    if (record_is_in(record, SIDEBAND_TYPES)) {
        scope_follow(&finder->scope, record);
        return;
    }
    const struct event *event = events_find_for_other(events, record);
    if (!event || !sample_decode_trailer(&event->attr, record, &identity) || !identity.time)
        return;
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
                           const struct observation *observation)
{
    (void)worker;
    take_sample(container_of(consumer, struct finder, consumer), observation->event, observation->sample);
}

static void consume_synthetic(struct consumer *consumer, struct worker *worker,
                              const struct observation *observation, const struct synthetic *synthetic)
{
    (void)worker;
    take_synthetic(container_of(consumer, struct finder, consumer), observation->sample, synthetic);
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
                                     RECORD_BIT(PERF_RECORD_LOST_SAMPLES),
                     .sample = consume_sample,
                     .synthetic = consume_synthetic,
                     .record = consume_record},
        .meanings.formats = formats,
        .real_time_only = options->real_time_only,
    };
    census_open(&finder->census, &options->census, model);
}

void finder_close(struct finder *finder)
{
    map_each (slot, &finder->open)
        free(slot->value);
    map_free(&finder->open);
    map_free(&finder->depths);
    vector_free(&finder->cpus);
    meanings_free(&finder->meanings);
    scope_free(&finder->scope);
    census_close(&finder->census);
}

void finder_finish(struct finder *finder)
{
    if (finder->census.options.kind == INTERVAL_FUNCTION)
        calls_end_thread(finder, -1);
    census_advance(&finder->census, UINT64_MAX);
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

/* Two ends that were sampled now and then need not belong together. */
static bool has_every_hit(const struct event *event)
{
    return !event->attr.freq && event->attr.sample_period <= 1;
}

bool finder_check_events(struct finder *finder, const struct events *events, struct error *err)
{
    const struct census_options *options = &finder->census.options;
    uint32_t roles = 0, sampled_roles = 0;
    const struct event *undescribed = NULL;
    vector_each (event, &events->all) {
        const struct meaning *meaning = meanings_of(&finder->meanings, *event);
        if (meaning->undescribed)
            undescribed = *event;
        if (options->kind != INTERVAL_FUNCTION ||
            (meaning->subject && text_equal(meaning->subject, options->name)))
            *(has_every_hit(*event) ? &roles : &sampled_roles) |= ROLE_BIT(meaning->role);
    }
    const char *missing = find_missing(options->kind, roles), *kind = interval_kind_name(options->kind);
    if (missing && !find_missing(options->kind, roles | sampled_roles))
        return error_set(err, "it has only samples of %s, and %s needs every hit; record with -c 1", missing,
                         kind);
    if (missing && undescribed)
        return error_set(err, "%s needs %s; it has %s, but not its format or its fields", kind, missing,
                         undescribed->name);
    if (missing)
        return error_set(err, "%s needs %s, which it lacks", kind, missing);
    uint64_t fields = events_sample_fields(events);
    if (!(fields & PERF_SAMPLE_TIME))
        return error_set(err, "its samples have no timestamps");
    return interval_is_of_thread(options->kind) || (fields & PERF_SAMPLE_CPU) ||
           error_set(err, "its samples do not say which CPU they are from; record with -a or --sample-cpu");
}
