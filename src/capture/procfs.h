/* What is running already, from /proc, as the side-band records that would have announced it. */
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

/* Whether a thread has exited, and with `whole`, all the others of its process too. */
bool procfs_has_ended(int tid, bool whole);

/* An MMAP2 for each mapping of code, or with `data` for all. */
void procfs_describe_mappings(int pid, bool data, struct sideband_stamp stamp, struct buffer *out);

/* A COMM for each thread, and then the same. */
void procfs_describe_process(int pid, bool data, struct sideband_stamp stamp, struct buffer *out);

/* An MMAP2 for the kernel and for each module. */
void procfs_describe_kernel(struct sideband_stamp stamp, struct buffer *out);
