#include "latency/scope.h"

/* EXIT_DEAD and EXIT_ZOMBIE, as sched_switch gives them. */
#define DEAD_STATES 0x30

static void add_member(struct scope *scope, int32_t pid, int32_t tid)
{
    if (pid == tid)
        map_put(&scope->processes, (uint32_t)pid, scope);
    map_put(&scope->threads, (uint32_t)tid, &scope->processes);
}

static bool has(const struct map *set, int32_t id)
{
    return map_get(set, (uint32_t)id) != NULL;
}

void scope_choose(struct scope *scope, const int_vector *pids, const int_vector *tids, const int_vector *cpus)
{
    vector_each (tid, tids)
        map_put(&scope->threads, (uint32_t)*tid, scope);
    vector_each (pid, pids)
        add_member(scope, *pid, *pid);
    vector_each (cpu, cpus)
        vector_push(&scope->cpus, *cpu);
    scope->has_tasks = pids->count || tids->count;
}

void scope_await_command(struct scope *scope, int32_t pid)
{
    scope->command = pid;
    scope->has_tasks |= pid != 0;
}

void scope_free(struct scope *scope)
{
    vector_free(&scope->cpus);
    map_free(&scope->processes);
    map_free(&scope->threads);
    map_free(&scope->local_ids);
}

static void follow_comm(struct scope *scope, const struct sideband_comm *comm)
{
    bool is_command = comm->exec && comm->pid == scope->command;
    if (is_command)
        scope->command = 0;
    if (is_command || has(&scope->processes, comm->pid))
        add_member(scope, comm->pid, comm->tid);
}

static void follow_fork(struct scope *scope, const struct sideband_task *task, bool is_real)
{
    bool has_parent = has(&scope->processes, task->parent_pid) ||
                      map_get(&scope->threads, (uint32_t)task->parent_tid) == &scope->processes;
    if (has_parent && (is_real || task->pid == task->parent_pid))
        add_member(scope, task->pid, task->tid);
}

void scope_follow(struct scope *scope, const struct record *record)
{
    struct sideband_comm comm;
    struct sideband_task task;
    if (!scope->has_tasks)
        return;
    if (record->type == PERF_RECORD_COMM && sideband_decode_comm(record, &comm))
        follow_comm(scope, &comm);
    /* perf synthesizes forks for what was running already, with no time. */
    if (record->type == PERF_RECORD_FORK && sideband_decode_task(record, &task))
        follow_fork(scope, &task, task.time && !(record->misc & PERF_RECORD_MISC_FORK_EXEC));
    if (record->type == PERF_RECORD_EXIT && sideband_decode_task(record, &task)) {
        map_remove(&scope->threads, (uint32_t)task.tid);
        map_remove(&scope->processes, (uint32_t)task.tid);
    }
}

void scope_learn(struct scope *scope, const struct hit *hit)
{
    int32_t id = (int32_t)hit_number(hit, HIT_CURRENT), tid = hit->at.tid;
    /* A task outside the namespace has tid 0, and one that has all but gone has -1. */
    if (likely(id == tid && !scope->in_namespace) || !id)
        return;
    scope->in_namespace |= tid >= 0;
    bool dies = hit->schema->role == ROLE_SWITCH && (hit_number(hit, HIT_STATE) & DEAD_STATES);
    if (dies)
        map_remove(&scope->local_ids, (uint32_t)id);
    else if (tid > 0)
        map_put(&scope->local_ids, (uint32_t)id, (void *)(intptr_t)tid);
}

int32_t scope_local_id(const struct scope *scope, int32_t id)
{
    if (!scope->in_namespace)
        return id;
    int32_t tid = (int32_t)(intptr_t)map_get(&scope->local_ids, (uint32_t)id);
    return tid ? tid : -1;
}

bool scope_has(const struct scope *scope, const struct instant *instant)
{
    return (!scope->cpus.count || int_vector_has(&scope->cpus, instant->cpu)) &&
           (!scope->has_tasks || has(&scope->threads, instant->tid) || has(&scope->processes, instant->pid));
}
