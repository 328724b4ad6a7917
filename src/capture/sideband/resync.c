#include "capture/sideband/resync.h"

#include "capture/clocks.h"
#include "capture/target/procfs.h"

#include <stdio.h>
#include <sys/mman.h>

#define USER_SPACE_END (UINT64_C(1) << 63)

struct known_thread {
    int32_t pid, tid;
    bool has_ended, has_name, has_mappings;
};

typedef VECTOR(struct known_thread) thread_vector;

static bool has_mappings(const struct model *model, int32_t pid)
{
    const struct mapping *lowest = space_find(timelines_latest(&model->processes, pid).space, 0);
    return !lowest || lowest->object != model->objects->unknown || lowest->end != USER_SPACE_END;
}

/* Those that have ended too, since their ids may be in use again. */
static thread_vector known_threads(struct model *model)
{
    thread_vector threads = {0};
    WITH_LOCK(&model->lock);
    map_each (slot, &model->threads.by_id) {
        const struct timeline *timeline = slot->value;
        const struct version *latest = vector_last(&timeline->versions);
        if (latest->pid > 0)
            vector_push(&threads, (struct known_thread){latest->pid, (int32_t)slot->key, timeline->ended,
                                                        latest->comm && *latest->comm != ':',
                                                        has_mappings(model, latest->pid)});
    }
    return threads;
}

static struct sideband_stamp stamp_for(struct sideband_stamp stamp, int32_t pid, int32_t tid)
{
    stamp.identity.pid = pid;
    stamp.identity.tid = tid;
    return stamp;
}

static void retract_name(struct sideband_stamp stamp, struct buffer *out)
{
    char name[16];
    snprintf(name, sizeof name, ":%d", stamp.identity.tid);
    sideband_encode_comm(out, &(struct sideband_comm){stamp.identity.pid, stamp.identity.tid, name}, &stamp);
}

static void retract_range(struct sideband_stamp stamp, uint64_t start, uint64_t size, struct buffer *out)
{
    struct sideband_mmap mmap = {
        stamp.identity.pid,   stamp.identity.tid,         start, size, start, .protection = PROT_READ,
        .flags = MAP_PRIVATE, .path = OBJECT_UNKNOWN_PATH};
    sideband_encode_mmap(out, &mmap, &stamp);
}

void resync_retract_all(struct model *model, struct sideband_stamp stamp, struct buffer *out)
{
    AUTO_VECTOR thread_vector threads = known_threads(model);
    vector_each (thread, &threads) {
        if (thread->has_name)
            retract_name(stamp_for(stamp, thread->pid, thread->tid), out);
        /* perf finds a process's mappings through a thread, and its first may have exited. */
        if (thread->has_mappings)
            retract_range(stamp_for(stamp, thread->pid, thread->tid), 0, USER_SPACE_END, out);
    }
}

void resync_retract_records(const struct events *events, struct bytes records, struct time_range range,
                            struct sideband_stamp stamp, struct buffer *out)
{
    uint64_t from = stamp.identity.time;
    for (struct record record; record_take(&records, &record);) {
        uint64_t time = events_other_time(events, &record);
        if (time < range.first || time > range.last)
            continue;
        stamp.identity.time = from ? from : time + 1;
        struct sideband_mmap mmap;
        struct sideband_comm comm;
        if (record.type == PERF_RECORD_MMAP2 && sideband_decode_mmap(&record, &mmap))
            retract_range(stamp_for(stamp, mmap.pid, mmap.tid), mmap.start, mmap.size, out);
        else if (record.type == PERF_RECORD_COMM && sideband_decode_comm(&record, &comm))
            retract_name(stamp_for(stamp, comm.pid, comm.tid), out);
    }
}

static void add_exit(const struct known_thread *thread, struct sideband_stamp stamp, struct buffer *out)
{
    stamp = stamp_for(stamp, thread->pid, thread->tid);
    stamp.identity.time = clocks_now(stamp.attr->clockid);
    struct sideband_task task = {thread->pid, thread->pid, thread->tid, thread->tid, stamp.identity.time};
    sideband_encode_task(out, PERF_RECORD_EXIT, 0, &task, &stamp);
}

/* Without this, perf would go on using the mappings of the process that the id was in before. */
static void add_fork(struct sideband_stamp stamp, struct buffer *out)
{
    int32_t pid = stamp.identity.pid, tid = stamp.identity.tid, parent = tid == pid ? 0 : pid;
    struct sideband_task task = {pid, parent, tid, parent, stamp.identity.time};
    sideband_encode_task(out, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, &task, &stamp);
}

void resync_rescan(struct model *model, bool all_processes, struct sideband_stamp stamp, struct buffer *out)
{
    AUTO_VECTOR thread_vector threads = known_threads(model);
    AUTO_VECTOR int_vector pids = {0};
    AUTO_BUFFER struct buffer exits = {0};
    vector_each (thread, &threads) {
        int pid = procfs_has_ended(thread->tid, false) ? -1 : procfs_process_of(thread->tid);
        if (pid < 0 && !thread->has_ended)
            add_exit(thread, stamp, &exits);
        if (pid > 0 && pid != thread->pid)
            add_fork(stamp_for(stamp, pid, thread->tid), out);
        if (pid > 0 && !all_processes && !int_vector_has(&pids, pid))
            vector_push(&pids, pid);
    }
    if (all_processes)
        procfs_processes(&pids);
    else
        procfs_add_descendants(&pids);
    vector_each (pid, &pids)
        procfs_synthesize_process(*pid, model->objects->origin.may_read_memory, stamp, out);
    buffer_add_bytes(out, buffer_bytes(&exits));
}
