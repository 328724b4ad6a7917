#include "latency/tracepoint_schema.h"

#include "base/text.h"

#include <fnmatch.h>

#define RETURN_SUFFIX "__return"
#define ENTRY_PREFIX "sys_enter_"

/* A tracepoint, and its names for our fields. */
struct known {
    const char *pattern;
    enum role role;
    const char *fields[HIT_FIELDS];
};

#define TASK_FIELDS \
    [HIT_ID] = "pid", [HIT_PRIORITY] = "prio", [HIT_NAME] = "comm", [HIT_TO_CPU] = "?target_cpu"
#define CALLER_FIELDS [HIT_CALLER] = "?caller_offs", [HIT_PARENT] = "?parent_offs"

/* The first match counts. A role can do without a field that starts with a question mark. */
static const struct known known_tracepoints[] = {
    {"sched:sched_waking", ROLE_WAKING, {TASK_FIELDS}},
    {"sched:sched_wakeup", ROLE_WAKEUP, {TASK_FIELDS}},
    {"sched:sched_wakeup_new", ROLE_WAKEUP_NEW, {TASK_FIELDS}},
    {"sched:sched_switch",
     ROLE_SWITCH,
     {[HIT_ID] = "next_pid",
      [HIT_PRIORITY] = "next_prio",
      [HIT_NAME] = "next_comm",
      [HIT_PREVIOUS_ID] = "prev_pid",
      [HIT_PREVIOUS_PRIORITY] = "prev_prio",
      [HIT_PREVIOUS_NAME] = "prev_comm",
      [HIT_STATE] = "prev_state"}},
    {"sched:sched_migrate_task",
     ROLE_MIGRATE,
     {[HIT_ID] = "pid", [HIT_FROM_CPU] = "orig_cpu", [HIT_TO_CPU] = "?dest_cpu"}},
    {"irq:irq_handler_entry", ROLE_HARD_ENTRY, {[HIT_NUMBER] = "irq", [HIT_NAME] = "?name"}},
    {"irq:irq_handler_exit", ROLE_HARD_EXIT, {[HIT_NUMBER] = "irq"}},
    {"irq_vectors:*_entry", ROLE_HARD_ENTRY, {[HIT_NUMBER] = "vector"}},
    {"irq_vectors:*_exit", ROLE_HARD_EXIT, {[HIT_NUMBER] = "vector"}},
    {"ipi:ipi_entry", ROLE_HARD_ENTRY},
    {"ipi:ipi_exit", ROLE_HARD_EXIT},
    {"irq:softirq_entry", ROLE_SOFT_ENTRY, {[HIT_NUMBER] = "vec"}},
    {"irq:softirq_exit", ROLE_SOFT_EXIT, {[HIT_NUMBER] = "vec"}},
    {"preemptirq:irq_disable", ROLE_IRQS_OFF, {CALLER_FIELDS}},
    {"preemptirq:irq_enable", ROLE_IRQS_ON, {CALLER_FIELDS}},
    {"preemptirq:preempt_disable", ROLE_PREEMPT_OFF, {CALLER_FIELDS}},
    {"preemptirq:preempt_enable", ROLE_PREEMPT_ON, {CALLER_FIELDS}},
    {"power:cpu_idle", ROLE_IDLE, {[HIT_STATE] = "state"}},
    {"raw_syscalls:sys_enter", ROLE_SYSCALL_ENTRY, {[HIT_NUMBER] = "id"}},
    {"raw_syscalls:sys_exit", ROLE_SYSCALL_EXIT, {[HIT_NUMBER] = "id"}},
    {"syscalls:" ENTRY_PREFIX "*", ROLE_SYSCALL_ENTRY, {[HIT_NUMBER] = "__syscall_nr"}},
    {"syscalls:sys_exit_*", ROLE_SYSCALL_EXIT, {[HIT_NUMBER] = "__syscall_nr"}},
    {"ringside_*:function",
     ROLE_PROBE,
     {[HIT_STEPS] = "steps",
      [HIT_STACK] = "stack",
      [HIT_CALLER] = "caller",
      [HIT_GOROUTINE] = "goroutine",
      [HIT_STACK_TOP] = "top"}},
    {"probe*:*" RETURN_SUFFIX, ROLE_RETURN},
    {"probe*:*", ROLE_CALL},
};

static bool find_fields(struct tracepoints *tracepoints, uint64_t id, const struct known *known,
                        struct tracepoint_schema *schema)
{
    for (enum hit_field field = 0; field < HIT_FIELDS; field++) {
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
    if (role == ROLE_SYSCALL_ENTRY && text_starts_with(name, ENTRY_PREFIX))
        return memory_string(name + strlen(ENTRY_PREFIX));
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
    schema->lacks_format = !name || !(event->attr.sample_type & PERF_SAMPLE_RAW);
    if (schema->lacks_format)
        return;
    schema->fields[HIT_FLAGS] = tracepoints_field(tracepoints, id, "common_flags");
    schema->fields[HIT_PREEMPT_COUNT] = tracepoints_field(tracepoints, id, "common_preempt_count");
    schema->fields[HIT_CURRENT] = tracepoints_field(tracepoints, id, "common_pid");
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

struct sched_task hit_task(const struct hit *hit, enum hit_field first)
{
    struct sched_task task = {(int32_t)hit_number(hit, first), (int32_t)hit_number(hit, first + 1)};
    struct bytes comm = tracepoint_field_text(hit->schema->fields[first + 2], hit->raw);
    memcpy(task.comm, comm.data, MIN(comm.size, sizeof task.comm - 1));
    return task;
}

bool hit_concerns(const struct hit *hit, int32_t task_id)
{
    return hit_has(hit, HIT_ID) && hit_number(hit, HIT_ID) == task_id;
}
