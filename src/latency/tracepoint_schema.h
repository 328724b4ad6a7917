/* What each event of a recording tells about intervals, and where its fields are. One thread at a time. */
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
    ROLE_BIRTH,  /* a new task wakes up */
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
    ROLE_PROBE,
    ROLE_CALL, /* these two are from `perf probe NAME` and `perf probe NAME%return` */
    ROLE_RETURN,
};

enum detail {
    DETAIL_FLAGS,
    DETAIL_PREEMPT_COUNT,
    DETAIL_CURRENT,

    /* The task that is woken, moved or switched to; then the one that is switched from. */
    DETAIL_ID,
    DETAIL_PRIORITY,
    DETAIL_NAME, /* also a handler's */
    DETAIL_PREVIOUS_ID,
    DETAIL_PREVIOUS_PRIORITY,
    DETAIL_PREVIOUS_NAME,
    DETAIL_STATE, /* also a CPU's */
    DETAIL_FROM_CPU,
    DETAIL_TO_CPU,

    DETAIL_NUMBER, /* of an interrupt */
    DETAIL_CALLER,
    DETAIL_PARENT,
    DETAIL_STEPS,
    DETAIL_STACK,
    DETAIL_STACK_TOP,
    DETAIL_GOROUTINE,
    DETAIL_COUNT
};

/* The bits of DETAIL_FLAGS. */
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
    bool undescribed; /* a tracepoint without its format, or without raw data */
    char *subject;    /* the function, or the interrupt vector; or NULL */
    struct tracepoint_field fields[DETAIL_COUNT];
};

/* All zeros but for `formats` is ready for use. */
struct tracepoint_schemas {
    const struct buffer
        *formats; /* perf's "tracing data". A pipe's need only come before its first sample. */
    struct tracepoints *tracepoints;
    VECTOR(struct tracepoint_schema *) by_event;
};

/* A tracepoint whose format is missing, or lacks a field that its role needs, has ROLE_OTHER. */
const struct tracepoint_schema *tracepoint_schemas_of(struct tracepoint_schemas *schemas,
                                                      const struct event *event);
void tracepoint_schemas_free(struct tracepoint_schemas *schemas);

/* A sample, and what it means. */
struct happening {
    const struct tracepoint_schema *schema;
    struct instant at;
    uint64_t ip;
    struct bytes raw;
};

static inline struct instant instant_of(const struct sample_identity *identity)
{
    return (struct instant){identity->time, identity->cpu, identity->pid, identity->tid};
}

static inline struct happening happening_of(struct tracepoint_schemas *schemas, const struct event *event,
                                            const struct sample *sample)
{
    return (struct happening){tracepoint_schemas_of(schemas, event), instant_of(&sample->identity),
                              sample->ip, sample->raw};
}

static inline int64_t happening_number(const struct happening *happening, enum detail field)
{
    return tracepoint_field_number(happening->schema->fields[field], happening->raw);
}

/* Reads the task that starts at DETAIL_ID or DETAIL_PREVIOUS_ID. */
struct scheduled happening_task(const struct happening *happening, enum detail first);

/* Whether the scheduler wakes, moves or switches to this task. */
bool happening_concerns(const struct happening *happening, int32_t task_id);
