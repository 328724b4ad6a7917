/*
 * The records that describe tasks and mappings, decoded and encoded.
 *
 * Decoded strings point into the record. The decoders return false for a record that is too short.
 */
#pragma once

#include "base/buffer.h"
#include "event/sample.h"

#define SIDEBAND_BUILD_ID_SIZE 20

/* The types that the process model follows. */
#define SIDEBAND_TYPES                                                                             \
    (RECORD_BIT(PERF_RECORD_MMAP) | RECORD_BIT(PERF_RECORD_MMAP2) | RECORD_BIT(PERF_RECORD_COMM) | \
     RECORD_BIT(PERF_RECORD_FORK) | RECORD_BIT(PERF_RECORD_EXIT) | RECORD_BIT(PERF_RECORD_KSYMBOL))

#define SIDEBAND_TASK_TYPES \
    (RECORD_BIT(PERF_RECORD_COMM) | RECORD_BIT(PERF_RECORD_FORK) | RECORD_BIT(PERF_RECORD_EXIT))

/* MMAP or MMAP2. The file is known by its build ID or by its inode, or by neither in an MMAP. */
struct sideband_mmap {
    int32_t pid, tid;
    uint64_t start, size, offset;
    struct bytes build_id;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    const char *path;
    bool kernel;
};

#define SIDEBAND_MAX_ARGUMENTS (32 * KIB)
#define SIDEBAND_MAX_CGROUP (4 * KIB)

/* What ringside may add to a COMM after its name, where other readers do not look. */
struct sideband_arguments {
    struct bytes words; /* as in /proc/PID/cmdline; empty if the record has none */
    int32_t parent_pid; /* or 0 */
    bool is_cut;
    const char *cgroup; /* or NULL */
};

static inline bool sideband_has_arguments(const struct sideband_arguments *arguments)
{
    return arguments->words.size || arguments->cgroup;
}

struct sideband_comm {
    int32_t pid, tid;
    const char *name;
    bool exec;
    struct sideband_arguments arguments;
};

/* FORK or EXIT. */
struct sideband_task {
    int32_t pid, parent_pid, tid, parent_tid;
    uint64_t time;
};

/* Code that the kernel made at run time, such as a BPF program. */
struct sideband_ksymbol {
    uint64_t start;
    uint32_t size;
    bool removed;
    const char *name;
};

bool sideband_decode_mmap(const struct record *record, struct sideband_mmap *out);
bool sideband_decode_comm(const struct record *record, struct sideband_comm *out);
bool sideband_decode_task(const struct record *record, struct sideband_task *out);
bool sideband_decode_ksymbol(const struct record *record, struct sideband_ksymbol *out);

/* Takes any record, and returns whether it ends a thread's program. For an exec, only the pid and tid are
 * set. */
bool sideband_decode_exit_or_exec(const struct record *record, struct sideband_task *out);

/* Whether a record of one of SIDEBAND_TYPES would decode. */
bool sideband_is_valid(const struct record *record);

/* How many records a LOST or LOST_SAMPLES record stands for. */
uint64_t sideband_lost_count(const struct record *record);

/* Starts a record in `out`, and returns where. */
size_t sideband_begin(struct buffer *out, uint32_t type, uint16_t misc);

/* Sets the size of the record that began at `start`. Returns false if it is too large to have one. */
bool sideband_end(struct buffer *out, size_t start);

/* The sample_id fields that end a synthesized record, as if this event had written it. */
struct sideband_stamp {
    const struct perf_event_attr *attr;
    struct sample_identity identity;
};

void sideband_encode_mmap(struct buffer *out, const struct sideband_mmap *mmap,
                          const struct sideband_stamp *stamp);
void sideband_encode_comm(struct buffer *out, const struct sideband_comm *comm,
                          const struct sideband_stamp *stamp);
void sideband_encode_task(struct buffer *out, uint32_t type, uint16_t misc, const struct sideband_task *task,
                          const struct sideband_stamp *stamp);
void sideband_encode_ksymbol(struct buffer *out, const struct sideband_ksymbol *ksymbol,
                             const struct sideband_stamp *stamp);
void sideband_encode_lost(struct buffer *out, uint64_t count, const struct sideband_stamp *stamp);
void sideband_encode_lost_samples(struct buffer *out, uint64_t count, const struct sideband_stamp *stamp);

/* Changes the inode generation in an MMAP2 record, in place. */
void sideband_set_generation(uint8_t *record, uint64_t generation);

/* Replaces the inode in an MMAP2 record with a build ID, in place. */
void sideband_set_build_id(uint8_t *record, struct bytes build_id);
