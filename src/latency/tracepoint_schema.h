/* The tracepoints that intervals are made of, and where their fields are in a recording's raw data. */
#pragma once

#include "catalog/tracepoints.h"
#include "event/event.h"
#include "latency/interval.h"

/* Our probes on a function are one tracepoint. It has the function's name after this. */
#define SCHEMA_PROBE_PREFIX "function:"

enum role {
    ROLE_PROFILE, /* no tracepoint: a sample of the clock or of a counter */
    ROLE_OTHER,
    ROLE_WAKING,
    ROLE_WAKEUP, /* later than the waking, and often on the woken task's CPU */
    ROLE_WAKEUP_NEW,
    ROLE_SWITCH,
    ROLE_MIGRATE,
    ROLE_HARD_ENTRY,
    ROLE_HARD_EXIT,
    ROLE_SOFT_ENTRY,
    ROLE_SOFT_EXIT,
    ROLE_IRQS_OFF,
    ROLE_IRQS_ON,
    ROLE_PREEMPT_OFF,
    ROLE_PREEMPT_ON,
    ROLE_IDLE,
    ROLE_SYSCALL_ENTRY,
    ROLE_SYSCALL_EXIT,
    ROLE_PROBE,
    ROLE_CALL, /* these two are from `perf probe NAME` and `perf probe NAME%return` */
    ROLE_RETURN,
};

static inline bool role_is_probe(enum role role)
{
    return role >= ROLE_PROBE;
}

enum hit_field {
    HIT_FLAGS,
    HIT_PREEMPT_COUNT,
    HIT_CURRENT,

    /* The task that is woken, moved or switched to; then the one that is switched from. */
    HIT_ID,
    HIT_PRIORITY,
    HIT_NAME, /* also a handler's */
    HIT_PREVIOUS_ID,
    HIT_PREVIOUS_PRIORITY,
    HIT_PREVIOUS_NAME,
    HIT_STATE, /* also a CPU's */
    HIT_FROM_CPU,
    HIT_TO_CPU,

    HIT_NUMBER, /* of an interrupt or a system call */
    HIT_CALLER,
    HIT_PARENT,
    HIT_STEPS,
    HIT_STACK,
    HIT_STACK_TOP,
    HIT_GOROUTINE,
    HIT_FIELDS
};

/* The bits of HIT_FLAGS. */
enum {
    FLAG_IRQS_OFF = 0x01,
    FLAG_LAZY_RESCHED = 0x02,
    FLAG_NEED_RESCHED = 0x04,
    FLAG_HARD_IRQ = 0x08,
    FLAG_SOFT_IRQ = 0x10,
    FLAG_PREEMPT_RESCHED = 0x20,
    FLAG_NMI = 0x40,
    FLAG_SOFT_IRQS_OFF = 0x80,
};

struct tracepoint_schema {
    enum role role;
    bool lacks_format; /* a tracepoint without its format, or without raw data */
    char *subject;     /* the function, the system call or the interrupt vector; or NULL */
    struct tracepoint_field fields[HIT_FIELDS];
};

/* All zeros but for `formats` is ready for use. One thread at a time. */
struct tracepoint_schemas {
    const struct buffer *formats; /* perf's "tracing data", which a pipe may add to until its first sample */
    struct tracepoints *tracepoints;
    VECTOR(struct tracepoint_schema *) by_event;
};

/* A tracepoint whose format is missing, or lacks a field that its role needs, has ROLE_OTHER. */
const struct tracepoint_schema *tracepoint_schemas_of(struct tracepoint_schemas *schemas,
                                                      const struct event *event);
void tracepoint_schemas_free(struct tracepoint_schemas *schemas);

/* A hit of a tracepoint, or any other sample. */
struct hit {
    const struct tracepoint_schema *schema;
    const struct event *event;
    struct instant at;
    uint64_t ip;
    struct bytes raw;
};

static inline struct instant instant_of(const struct sample_identity *identity)
{
    return (struct instant){identity->time, identity->cpu, identity->pid, identity->tid};
}

static inline struct hit hit_of(struct tracepoint_schemas *schemas, const struct event *event,
                                const struct sample *sample)
{
    return (struct hit){tracepoint_schemas_of(schemas, event), event, instant_of(&sample->identity),
                        sample->ip, sample->raw};
}

static inline bool hit_has(const struct hit *hit, enum hit_field field)
{
    return hit->schema->fields[field].size;
}

static inline int64_t hit_number(const struct hit *hit, enum hit_field field)
{
    return tracepoint_field_number(hit->schema->fields[field], hit->raw);
}

static inline struct hit_data hit_data_of(const struct hit *hit)
{
    bool is_tracepoint = hit->event->attr.type == PERF_TYPE_TRACEPOINT;
    return is_tracepoint ? (struct hit_data){hit->event->attr.config, hit->raw} : (struct hit_data){0};
}

/* Reads the task that starts at HIT_ID or HIT_PREVIOUS_ID. */
struct sched_task hit_task(const struct hit *hit, enum hit_field first);

/* Whether the scheduler wakes, moves or switches to this task. */
bool hit_concerns(const struct hit *hit, int32_t task_id);
