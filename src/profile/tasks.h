/*
 * The tree of a recording's processes: what each ran, when, and for how much CPU time.
 *
 * A consumer notes forks, execs, exits and samples in any order, and they are put in order at the end.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "profile/profile.h"

struct process {
    int32_t pid, parent_pid;
    uint32_t parent, depth; /* an index, or NO_ID */
    const char *name;
    struct sideband_arguments arguments; /* of its last program */

    /* In nanoseconds from the start of the recording. Where an end was not seen, it is the furthest sign of
     * life. */
    int64_t start, end;
    bool has_start, has_end;

    struct counts self, total; /* the second includes its descendants. The periods are CPU time */
};

struct task_tree {
    struct consumer consumer;

    /* From task_tree_finish() on. */
    VECTOR(struct process) processes; /* each before its children, which are in order of start */
    bool lacks_cpu_time;              /* so only the numbers of samples mean anything */
    bool has_arguments;

    struct task_log *workers;
    unsigned jobs;
    VECTOR(struct task_note) events;
};

void task_tree_open(struct task_tree *tree, unsigned jobs);
void task_tree_close(struct task_tree *tree);

/* Call this after each recording. Those of one `run` share their processes, and have one `origin`. */
void task_tree_take(struct task_tree *tree, const struct events *events, uint32_t run, uint64_t origin);

/* It keeps the processes that have samples, with their ancestors; and those that came or went, if asked. */
void task_tree_finish(struct task_tree *tree, bool keeps_unsampled);
