#include "capture/tracker.h"

#include "binary/running.h"
#include "capture/procfs.h"
#include "process/classify.h"

#include <sys/mman.h>

#define RESCAN_INTERVAL NS_PER_SECOND
#define MOST_FILE_MARKS 4096

/* A file can be rewritten in place, so its inode alone does not tell that it is the same. */
struct file_version {
    uint64_t major, minor, inode, generation;
    struct timespec changed;
};

/* What tells a file from others: its build ID, or else its stamp. Both are 0 if it could not be opened. */
struct file_mark {
    struct build_id id;
    uint32_t stamp;
};

void tracker_open(struct tracker *tracker, struct model *model, struct probes *probes, struct rings *rings,
                  struct listener *listener)
{
    *tracker = (struct tracker){model,
                                probes,
                                &rings->sideband,
                                listener,
                                (uint32_t)rings->samples.count,
                                .file_marks = TABLE_OF(struct file_mark)};
    struct image *vdso = image_of_vdso();
    if (vdso)
        tracker->vdso = vdso->build_id;
    image_close(vdso);
}

void tracker_close(struct tracker *tracker)
{
    vector_free(&tracker->roots);
    buffer_free(&tracker->records);
    table_free(&tracker->file_marks);
}

static void drain_rings(struct tracker *tracker)
{
    vector_each (owner, tracker->rings) {
        uint64_t head = ring_head(&owner->ring);
        for (struct bytes records; (records = ring_acquire(&owner->ring, head, SIZE_MAX)).size;
             ring_release(&owner->ring, records))
            buffer_add_bytes(&tracker->records, records);
    }
}

void tracker_new_threads(struct tracker *tracker, int_vector *tids)
{
    drain_rings(tracker);
    struct bytes rest = buffer_bytes(&tracker->records);
    struct sideband_task task;
    for (struct record record; record_take(&rest, &record);)
        if (record.type == PERF_RECORD_FORK && sideband_decode_task(&record, &task))
            vector_push(tids, task.tid);
}

static struct sideband_stamp stamp_at(const struct tracker *tracker, uint64_t time)
{
    const struct event *event = probes_sideband_event(tracker->probes);
    return (struct sideband_stamp){&event->attr, {.time = time, .id = event->ids.items[0]}};
}

static void scan_processes(struct tracker *tracker, bool with_descendants, uint64_t time)
{
    int_vector pids = {0};
    vector_each (pid, &tracker->roots)
        vector_push(&pids, *pid);
    if (tracker->probes->target->whole_cpus)
        procfs_processes(&pids);
    else if (with_descendants)
        procfs_add_descendants(&pids);
    struct sideband_stamp stamp = stamp_at(tracker, time);
    vector_each (pid, &pids)
        procfs_describe_process(*pid, stamp.attr->mmap_data, stamp, &tracker->records);
    vector_free(&pids);
}

void tracker_describe_start(struct tracker *tracker)
{
    const struct target *target = tracker->probes->target;
    struct buffer drained = tracker->records;
    tracker->records = (struct buffer){0};
    bool samples_kernel = false;
    vector_each (event, &tracker->probes->events.all)
        samples_kernel |= !(*event)->attr.exclude_kernel;
    struct sideband_stamp stamp = stamp_at(tracker, 0);
    if (samples_kernel)
        procfs_describe_kernel(stamp, &tracker->records);
    if (target->command_pid && !target->whole_cpus) {
        stamp.identity.pid = stamp.identity.tid = target->command_pid;
        sideband_encode_comm(
            &tracker->records,
            &(struct sideband_comm){target->command_pid, target->command_pid, target->command_name, false},
            &stamp);
        vector_push(&tracker->roots, target->command_pid);
    } else {
        scan_processes(tracker, false, 0);
    }
    buffer_add_bytes(&tracker->records, buffer_bytes(&drained));
    buffer_free(&drained);
}

static struct running_mapping running_mapping_of(const struct sideband_mmap *mmap)
{
    return (struct running_mapping){mmap->pid,    mmap->start, mmap->start + mmap->size,
                                    mmap->offset, mmap->path,  build_id_from(mmap->build_id),
                                    mmap->inode};
}

/* The kernel gives a build ID only if the file's first page happens to be in memory. */
static struct file_mark read_mark(struct tracker *tracker, const struct sideband_mmap *mmap,
                                  struct image **opened)
{
    struct file_version version = {mmap->major, mmap->minor, mmap->inode, mmap->generation};
    struct stat status;
    if (stat(mmap->path, &status) == 0 && status.st_ino == mmap->inode)
        version.changed = status.st_ctim;
    if (table_count(&tracker->file_marks) == MOST_FILE_MARKS)
        table_free(&tracker->file_marks);
    bool added;
    struct file_mark *mark = table_intern(&tracker->file_marks, &version, sizeof version, &added);
    struct running_mapping mapping = running_mapping_of(mmap);
    if (added && (*opened = running_open(&mapping)))
        *mark = (struct file_mark){(*opened)->build_id, image_stamp(*opened)};
    return *mark;
}

/* Gives the record a build ID if it lacks one, and its object the file. */
static void capture_mapping(struct tracker *tracker, uint8_t *bytes, struct record *record)
{
    struct objects *objects = tracker->model->objects;
    struct sideband_mmap mmap;
    sideband_decode_mmap(record, &mmap);
    enum object_kind kind = classify_kind(&mmap);
    if (mmap.kernel || !(mmap.protection & PROT_EXEC) || listener_look_at_mapping(tracker->listener, &mmap))
        return;
    if (kind == OBJECT_JIT || classify_is_jit_dump(&mmap)) {
        running_capture_jit(objects_jit(objects, mmap.pid), mmap.pid);
        return;
    }
    struct image *image = NULL;
    struct file_mark mark = {0};
    if (kind == OBJECT_VDSO && mmap.start > UINT32_MAX)
        mark.id = tracker->vdso;
    else if (kind == OBJECT_FILE && !mmap.build_id.size)
        mark = read_mark(tracker, &mmap, &image);
    if (mark.id.size) {
        sideband_set_build_id(bytes, build_id_bytes(&mark.id));
        record->misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    } else if (mark.stamp) {
        sideband_set_generation(bytes, (uint64_t)mark.stamp << 32 | (uint32_t)mmap.generation);
    }
    sideband_decode_mmap(record, &mmap);
    if (kind != OBJECT_FILE)
        return;
    struct object *object = classify_mapping(objects, &mmap).object;
    struct running_mapping mapping = running_mapping_of(&mmap);
    if (image || running_is_wanted(object))
        running_capture(object, image ? image : running_open(&mapping), mmap.pid);
}

static void queue_new_records(struct tracker *tracker)
{
    struct buffer *records = &tracker->records;
    if (tracker->queued == records->size)
        return;
    struct bytes rest = bytes_of(records->data + tracker->queued, records->size - tracker->queued);
    for (struct record record; record_take(&rest, &record); tracker->queued += record.bytes.size) {
        uint64_t time = events_other_time(&tracker->probes->events, &record);
        tracker->latest = MAX(tracker->latest, time);
        tracker->needs_rescan |= record.type == PERF_RECORD_LOST;
        if (!record_is_in(&record, SIDEBAND_TYPES) || !sideband_is_valid(&record))
            continue;
        if (record.type == PERF_RECORD_MMAP2)
            capture_mapping(tracker, records->data + tracker->queued, &record);
        model_queue(tracker->model, &record, time);
    }
}

static void rescan_if_needed(struct tracker *tracker)
{
    if (!tracker->needs_rescan || tracker->began_at - tracker->rescanned_at < RESCAN_INTERVAL)
        return;
    notes_add(
        tracker->model->notes,
        "some mmap and task records were lost, so /proc was read again; short-lived code may lack names");
    tracker->needs_rescan = false;
    tracker->rescanned_at = tracker->began_at;
    scan_processes(tracker, true, tracker->latest);
}

bool tracker_catch_up(struct tracker *tracker, struct worker *worker, struct error *err)
{
    uint64_t asked_at = thread_now();
    WITH_LOCK(&tracker->lock);
    if (tracker->began_at > asked_at)
        return true;
    tracker->began_at = thread_now();
    drain_rings(tracker);
    queue_new_records(tracker);
    rescan_if_needed(tracker);
    /* A record in one ring can depend on one that reached another ring after we had passed it. */
    uint64_t watermark = tracker->latest;
    drain_rings(tracker);
    queue_new_records(tracker);
    if (tracker->model->queued.count)
        model_advance(tracker->model, watermark);

    struct batch batch = {.records = buffer_bytes(&tracker->records),
                          .events = &tracker->probes->events,
                          .lane = tracker->lane,
                          .file = "the side-band ring"};
    tracker->records.size = tracker->queued = 0;
    return !batch.records.size || worker_take_batch(worker, &batch, err);
}
