#include "latency/tracepoint_schema.h"

#include "base/text.h"

#include <fnmatch.h>

#define RETURN_SUFFIX "__return"

/* A tracepoint, and its names for our fields. */
struct known {
    const char *pattern;
    enum role role;
    const char *fields[DETAIL_COUNT];
};

#define TASK_FIELDS \
    [DETAIL_ID] = "pid", [DETAIL_PRIORITY] = "prio", [DETAIL_NAME] = "comm", [DETAIL_TO_CPU] = "?target_cpu"
#define CALLER_FIELDS [DETAIL_CALLER] = "?caller_offs", [DETAIL_PARENT] = "?parent_offs"

/* The first match counts. A role can do without a field that starts with a question mark. */
static const struct known known_tracepoints[] = {
    {"sched:sched_waking", ROLE_WAKING, {TASK_FIELDS}},
    {"sched:sched_wakeup", ROLE_WAKEUP, {TASK_FIELDS}},
    {"sched:sched_wakeup_new", ROLE_BIRTH, {TASK_FIELDS}},
    {"sched:sched_switch",
     ROLE_SWITCH,
     {[DETAIL_ID] = "next_pid",
      [DETAIL_PRIORITY] = "next_prio",
      [DETAIL_NAME] = "next_comm",
      [DETAIL_PREVIOUS_ID] = "prev_pid",
      [DETAIL_PREVIOUS_PRIORITY] = "prev_prio",
      [DETAIL_PREVIOUS_NAME] = "prev_comm",
      [DETAIL_STATE] = "prev_state"}},
    {"sched:sched_migrate_task",
     ROLE_MIGRATE,
     {[DETAIL_ID] = "pid", [DETAIL_FROM_CPU] = "orig_cpu", [DETAIL_TO_CPU] = "?dest_cpu"}},
    {"irq:irq_handler_entry", ROLE_HARD_ENTRY, {[DETAIL_NUMBER] = "irq", [DETAIL_NAME] = "?name"}},
    {"irq:irq_handler_exit", ROLE_HARD_EXIT, {[DETAIL_NUMBER] = "irq"}},
    {"irq_vectors:*_entry", ROLE_HARD_ENTRY, {[DETAIL_NUMBER] = "vector"}},
    {"irq_vectors:*_exit", ROLE_HARD_EXIT, {[DETAIL_NUMBER] = "vector"}},
    {"ipi:ipi_entry", ROLE_HARD_ENTRY},
    {"ipi:ipi_exit", ROLE_HARD_EXIT},
    {"irq:softirq_entry", ROLE_SOFT_ENTRY, {[DETAIL_NUMBER] = "vec"}},
    {"irq:softirq_exit", ROLE_SOFT_EXIT, {[DETAIL_NUMBER] = "vec"}},
    {"preemptirq:irq_disable", ROLE_IRQS_OFF, {CALLER_FIELDS}},
    {"preemptirq:irq_enable", ROLE_IRQS_ON, {CALLER_FIELDS}},
    {"preemptirq:preempt_disable", ROLE_PREEMPT_OFF, {CALLER_FIELDS}},
    {"preemptirq:preempt_enable", ROLE_PREEMPT_ON, {CALLER_FIELDS}},
    {"power:cpu_idle", ROLE_IDLE, {[DETAIL_STATE] = "state"}},
    {"ringside_*:function",
     ROLE_PROBE,
     {[DETAIL_STEPS] = "steps",
      [DETAIL_STACK] = "stack",
      [DETAIL_CALLER] = "caller",
      [DETAIL_GOROUTINE] = "goroutine",
      [DETAIL_STACK_TOP] = "top"}},
    {"probe*:*" RETURN_SUFFIX, ROLE_RETURN},
    {"probe*:*", ROLE_CALL},
};

static bool find_fields(struct tracepoints *tracepoints, uint64_t id, const struct known *known,
                        struct tracepoint_schema *schema)
{
    for (enum detail field = 0; field < DETAIL_COUNT; field++) {
        const char *name = known->fields[field];
        if (!name)
            continue;
        schema->fields[field] = tracepoints_field(tracepoints, id, name + (*name == '?'));
        if (!schema->fields[field].size && *name != '?')
            return false;
    }
    return true;
}

static char *find_subject(enum role role, const char *tracepoint, const struct event *event)
{
    const char *name = strchr(tracepoint, ':') + 1;
    if (role == ROLE_PROBE && event->name && text_starts_with(event->name, SCHEMA_PROBE_PREFIX))
        return memory_string(event->name + strlen(SCHEMA_PROBE_PREFIX));
    if (role == ROLE_PROBE || role == ROLE_CALL)
        return memory_string(name);
    if (role == ROLE_RETURN)
        return memory_format("%.*s", (int)(strlen(name) - strlen(RETURN_SUFFIX)), name);
    bool is_vector =
        (role == ROLE_HARD_ENTRY || role == ROLE_HARD_EXIT) && !text_starts_with(tracepoint, "irq:");
    return is_vector ? memory_format("%.*s", (int)(strrchr(name, '_') - name), name) : NULL;
}

static void read_tracepoint(struct tracepoint_schemas *schemas, const struct event *event,
                            struct tracepoint_schema *schema)
{
    schema->role = ROLE_OTHER;
    if (!schemas->tracepoints)
        schemas->tracepoints =
            tracepoints_parse(buffer_bytes(schemas->formats), NULL, NULL, &(struct error){0});
    struct tracepoints *tracepoints = schemas->tracepoints;
    uint64_t id = event->attr.config;
    AUTO_FREE char *name = tracepoints ? tracepoints_name(tracepoints, id) : NULL;
    schema->undescribed = !name || !(event->attr.sample_type & PERF_SAMPLE_RAW);
    if (schema->undescribed)
        return;
    schema->fields[DETAIL_FLAGS] = tracepoints_field(tracepoints, id, "common_flags");
    schema->fields[DETAIL_PREEMPT_COUNT] = tracepoints_field(tracepoints, id, "common_preempt_count");
    schema->fields[DETAIL_CURRENT] = tracepoints_field(tracepoints, id, "common_pid");
    for (const struct known *known = known_tracepoints;
         known < known_tracepoints + countof(known_tracepoints); known++) {
        if (fnmatch(known->pattern, name, 0) != 0)
            continue;
        if (find_fields(tracepoints, id, known, schema)) {
            schema->role = known->role;
            schema->subject = find_subject(known->role, name, event);
        }
        return;
    }
}

const struct tracepoint_schema *tracepoint_schemas_of(struct tracepoint_schemas *schemas,
                                                      const struct event *event)
{
    while (unlikely(schemas->by_event.count <= event->index))
        vector_push(&schemas->by_event, NULL);
    struct tracepoint_schema **schema = &schemas->by_event.items[event->index];
    if (unlikely(!*schema)) {
        *schema = memory_new(struct tracepoint_schema);
        if (event->attr.type == PERF_TYPE_TRACEPOINT)
            read_tracepoint(schemas, event, *schema);
    }
    return *schema;
}

void tracepoint_schemas_free(struct tracepoint_schemas *schemas)
{
    vector_each (schema, &schemas->by_event) {
        if (*schema)
            free((*schema)->subject);
        free(*schema);
    }
    vector_free(&schemas->by_event);
    tracepoints_free(schemas->tracepoints);
    schemas->tracepoints = NULL;
}

struct scheduled happening_task(const struct happening *happening, enum detail first)
{
    struct scheduled task = {(int32_t)happening_number(happening, first),
                             (int32_t)happening_number(happening, first + 1)};
    struct bytes comm = tracepoint_field_text(happening->schema->fields[first + 2], happening->raw);
    memcpy(task.comm, comm.data, MIN(comm.size, sizeof task.comm - 1));
    return task;
}

bool happening_concerns(const struct happening *happening, int32_t task_id)
{
    return happening->schema->fields[DETAIL_ID].size && happening_number(happening, DETAIL_ID) == task_id;
}
