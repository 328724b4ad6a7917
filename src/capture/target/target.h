/* What to record: a command, running processes or threads, or whole CPUs. */
#pragma once

#include "base/buffer.h"
#include "event/kernel.h"

struct target {
    int_vector pids, tids;
    int_vector cpus; /* empty for all */
    bool whole_cpus; /* every task on them, or every task of each event's cgroup */
    bool no_inherit; /* leave out threads and children that start later */
    bool reads_all;  /* with whole CPUs or -u: --read-memory lets us read the memory of every process */
    int command_pid; /* a child that waits to exec, or 0 */
    const char *command_name;
    const char *user; /* whose processes the pids are, or NULL */
    bool is_searched; /* pids were found by capture/target/relatives.h, so some may have gone since */
};

void target_free(struct target *target);

/* Whether it names running processes or threads. A command then only says for how long. */
static inline bool target_attaches(const struct target *target)
{
    return target->pids.count || target->tids.count;
}

static inline bool target_is_command(const struct target *target)
{
    return target->command_pid && !target->whole_cpus;
}

static inline bool target_may_be_read(const struct target *target)
{
    return !(target->whole_cpus || target->user) || target->reads_all;
}

/* Whether every child of its processes belongs to it, even one that starts before they are attached. */
static inline bool target_takes_newcomers(const struct target *target)
{
    return target->is_searched && !target->tids.count && !target->no_inherit;
}

static inline bool target_inherits(const struct target *target)
{
    return !target->whole_cpus && !target->no_inherit;
}

/* Whether it names the whole of a process. */
bool target_has_process(const struct target *target, int pid);

/* Appends the online CPUs, and fails if the target has another. `verb` is for the message. */
bool target_check_cpus(const struct target *target, const struct kernel *kernel, const char *verb,
                       int_vector *online, struct error *err);

/* For EACCES on a thread that is not our child. */
bool target_explain_foreign_thread(int tid, struct error *err);

/* Appends the processes that the target names. Fails if one does not exist. */
bool target_processes(const struct target *target, int_vector *pids, struct error *err);

/* Whether all the processes and threads that it names have exited. */
bool target_has_ended(const struct target *target);

/* "process 1234", "CPUs 0,1". `cgroups` is the list that the user gave, or NULL. */
void target_describe(struct buffer *out, const struct target *target, const char *cgroups);

/* Opens a cgroup by its path below the hierarchy that perf events use. Returns -1 on failure. */
int target_open_cgroup(const char *name, struct error *err);
