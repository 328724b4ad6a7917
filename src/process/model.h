/*
 * The process model: every thread's name and every process's mappings, versioned by time.
 *
 * One thread at a time feeds it side-band records, in any order, and then advances it to a watermark, up to
 * which no more can come. Any thread may look up times behind that, through its own locator.
 */
#pragma once

#include "binary/frame.h"
#include "event/synthetic.h"
#include "process/timeline.h"

/* A span's name within the spans around it. These last as long as the model, and equal ones are one pointer.
 */
struct span {
    const struct span *outer;
    const char *name; /* interned */
    size_t depth;
};

/* See process/gc.h. */
struct gc {
    bool keeps_names, keeps_sources, keeps_sampled;
    uint64_t kept_epoch;

    struct frames *old_frames;
    struct table old_comms;
    size_t frames_after, frames_marked, old_frames_marked;
    uint32_t objects_made; /* by the time of the last pass */
    bool holds_too_much;   /* of binaries that are not mapped */
    uint64_t next_urgent_at;
};

/*
 * A mapping's record may not say whose code it is: see process/moved_text.h and binary/elf/member.h. The
 * model then amends the mapping, with the help of this if the process is running. It has its lock during the
 * calls.
 */
struct amender {
    bool (*confirm_moved_text)(int pid, bool may_read, const struct mapping *text, bool is_permanent);
    void (*add_record)(struct amender *amender, int32_t pid, uint64_t time, const struct mapping *mapping);
};

struct model {
    struct warnings *warnings;
    struct objects *objects;
    struct frames *frames;
    struct runtimes *runtimes; /* see unwind/runtime/runtime.h; NULL unless processes may be read */

    /* The feeder's own. */
    struct amender *amender; /* or NULL */
    struct buffer queued_bytes;
    VECTOR(struct queued_record) queued;

    pthread_mutex_t lock;
    struct timelines threads, processes; /* the kernel's modules are those of process -1 */
    struct mapping kernel;               /* what lies under the modules */
    struct table comms;                  /* and the names of spans */
    struct timelines spans;              /* by thread; empty unless someone wants them */
    struct table span_paths;
    uint64_t serial;
    uint64_t horizon; /* of the last model_retire() */
    struct gc gc;

    /* Processes that ended between an exec and its first mapping: that is how the kernel drops its events. */
    uint64_t unmapped_execs;
    char unmapped_exec_name[16];
};

struct model *model_new(const struct object_search *search, struct warnings *warnings);
void model_free(struct model *model);

/*
 * A model for naming what `lender` has seen, with the files that it took hold of. Reading symbols through
 * this one holds up none of the lender's workers, and all that memory goes with it.
 */
struct model *model_new_borrowing(struct model *lender);

/* Forgets every task, so that time can begin again. Objects and frames stay. No worker may be running. */
void model_restart(struct model *model);

/* Copies a valid record of one of SIDEBAND_TYPES. */
void model_queue(struct model *model, const struct record *record, uint64_t time);

/* Applies a synthetic sample. Each thread's must come in order, and before the model advances past them. */
void model_apply_span(struct model *model, int32_t tid, uint64_t time, const struct synthetic *event);

/* Applies what is queued, in time order, up to and including `watermark`. */
void model_advance(struct model *model, uint64_t watermark);

/* For any thread. The program that a process ran at `time` has these arguments from then on. */
void model_set_cmdline(struct model *model, int32_t pid, uint64_t time,
                       const struct sideband_arguments *arguments);

/* From `time` on, a process has only the mappings that overlap these ranges, which are sorted by start. */
void model_unmap_others(struct model *model, int32_t pid, uint64_t time, const address_range_vector *mapped);

/* Frees the versions that no sample at or after `horizon` can need. */
void model_retire(struct model *model, uint64_t horizon);

/* A thread name that lasts as long as the model, and is equal to another only if the pointers are. */
const char *model_intern_comm(struct model *model, const char *name, size_t length);

/* A thread's interned name at a time, or ":TID". */
const char *model_find_comm(struct model *model, int32_t tid, uint64_t time);

/* A thread as it was during [from, until). */
struct task {
    int32_t pid, tid;
    uint64_t from, until, born, process_born;
    const char *comm;        /* interned; ":TID" if unknown */
    struct cmdline *cmdline; /* of its process, or NULL */
    int32_t parent_pid;      /* or 0 */
    struct space *user, *modules;
    struct mapping kernel;
    uint64_t user_serial, kernel_serial; /* equal serial numbers mean equal mappings */
};

struct task model_hold_task(struct model *model, int32_t pid, int32_t tid, uint64_t time);
void model_release_tasks(struct model *model, const struct task *tasks, size_t count);

/* The innermost span of a task at a time, or NULL. Narrows [*from, *until) to the times when that holds. */
const struct span *model_find_span(struct model *model, const struct task *task, uint64_t time,
                                   uint64_t *from, uint64_t *until);
