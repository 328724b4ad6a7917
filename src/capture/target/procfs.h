/* Reads what is running from /proc, and synthesizes the side-band for it. Any thread may call these. */
#pragma once

#include "base/memory.h"
#include "event/sideband.h"

/* False if /proc is that of another PID namespace. */
bool procfs_has_our_pids(void);

/* These append, and do nothing for a process that has gone. */
void procfs_processes(int_vector *pids);
void procfs_threads(int pid, int_vector *tids);
void procfs_add_descendants(int_vector *pids);

/* The process that a thread belongs to, or -1 if there is no such thread. */
int procfs_process_of(int tid);

/* A process's parent, and its real user; or likewise -1. */
int procfs_parent_of(int pid);
int64_t procfs_user_of(int pid);

/* A process's cgroup in the hierarchy that perf events use, to be freed; or NULL. */
char *procfs_cgroup_of(int pid);

/* Whether a thread has exited, and with `whole`, all the others of its process too. */
bool procfs_has_ended(int tid, bool whole);

struct procfs_maps {
    VECTOR(struct sideband_mmap) all;
    char *text; /* that their paths point into */
};

/* A process's mappings of code, or with `data` all of them. */
struct procfs_maps procfs_read_maps(int pid, bool data);
void procfs_maps_free(struct procfs_maps *maps);

/* A COMM for each thread, and an MMAP2 for each mapping that the stamp's event would report. It looks at the
 * memory only if it `may_read`. */
void procfs_synthesize_process(int pid, bool may_read, struct sideband_stamp stamp, struct buffer *out);

/* An MMAP2 for the kernel and for each module. */
void procfs_synthesize_kernel(struct sideband_stamp stamp, struct buffer *out);
