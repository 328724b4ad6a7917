#include "capture/tracker.h"

#include "binary/elf/running.h"
#include "capture/procfs.h"
#include "capture/resync.h"
#include "lib/trace/ticks.h"
#include "process/classify.h"

#include <limits.h>
#include <sys/mman.h>

/* An MMAP2 with the longest path, and the LOST record that may have to come before it. */
#define MAX_SIDEBAND_SIZE (PATH_MAX + 256)

/* Reading /proc again may take one part in this many of the time. */
#define RESCAN_COST_SHARE 5

#define MAX_FILE_MARKS 4096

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

void tracker_open(struct tracker *tracker, struct model *model, struct event_fds *event_fds,
                  struct rings *rings, struct listener *listener)
{
    *tracker = (struct tracker){model,
                                event_fds,
                                &rings->sideband,
                                listener,
                                (uint32_t)rings->samples.count,
                                .lost_by_ring = memory_zeroed(rings->sideband.count, sizeof(uint64_t)),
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
    free(tracker->lost_by_ring);
    sweep_free(&tracker->sweep);
    table_free(&tracker->file_marks);
}

static uint64_t time_now(const struct tracker *tracker)
{
    return ticks_of_kernel_clock(event_fds_sideband_event(tracker->event_fds)->attr.clockid);
}

static void copy_records(struct ring *ring, struct buffer *out)
{
    uint64_t head = ring_head(ring);
    for (struct bytes records; (records = ring_acquire(ring, head, SIZE_MAX)).size;
         ring_release(ring, records))
        buffer_add_bytes(out, records);
}

/*
 * Before Linux 6.0 the kernel keeps no count, and a ring that was nearly full must be taken to have lost
 * some.
 */
static bool confirm_loss(struct tracker *tracker, uint32_t ring)
{
    if (!(event_fds_sideband_event(tracker->event_fds)->attr.read_format & ABI_FORMAT_LOST))
        return true;
    uint64_t before = tracker->lost_by_ring[ring];
    tracker->lost_by_ring[ring] = event_fds_lost_sideband(tracker->event_fds, ring);
    return tracker->lost_by_ring[ring] != before;
}

/*
 * Returns the time after which the ring may have lost records, or 0. A LOST record comes only with the ring's
 * next record, if ever, so this goes by how full the ring has been.
 */
static uint64_t drain_ring(struct tracker *tracker, uint32_t index)
{
    struct ring *ring = &tracker->rings->items[index].ring;
    size_t start = tracker->records.size, room = ring->size - MAX_SIDEBAND_SIZE;
    uint64_t tail = ring->tail;
    copy_records(ring, &tracker->records);
    /* It may have filled up while we copied. */
    if (ring_head(ring) - tail <= room || !confirm_loss(tracker, index))
        return 0;
    copy_records(ring, &tracker->records);
    struct bytes rest = bytes_of(tracker->records.data + start, tracker->records.size - start);
    struct record record = {0};
    for (size_t used = 0; used <= room && record_take(&rest, &record);)
        used += record.bytes.size;
    return events_other_time(&tracker->event_fds->events, &record);
}

/* After a loss it goes round again, so that it has every record that is dated within the gap. */
static void drain_rings(struct tracker *tracker)
{
    for (bool has_lost = true; has_lost;) {
        has_lost = false;
        for (uint32_t index = 0; index < tracker->rings->count; index++) {
            uint64_t since = drain_ring(tracker, index);
            if (!since)
                continue;
            has_lost = true;
            tracker->gap.first = tracker->gap.last ? MIN(tracker->gap.first, since) : since;
            tracker->gap.last = time_now(tracker);
        }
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
    const struct event *event = event_fds_sideband_event(tracker->event_fds);
    return (struct sideband_stamp){&event->attr, {.time = time, .id = event->ids.items[0]}};
}

static void scan_processes(struct tracker *tracker)
{
    int_vector pids = {0};
    vector_each (pid, &tracker->roots)
        vector_push(&pids, *pid);
    if (tracker->event_fds->target->whole_cpus)
        procfs_processes(&pids);
    struct sideband_stamp stamp = stamp_at(tracker, 0);
    vector_each (pid, &pids)
        procfs_describe_process(*pid, stamp.attr->mmap_data, stamp, &tracker->records);
    vector_free(&pids);
}

void tracker_describe_start(struct tracker *tracker)
{
    const struct target *target = tracker->event_fds->target;
    struct buffer drained = tracker->records;
    tracker->records = (struct buffer){0};
    bool samples_kernel = false;
    vector_each (event, &tracker->event_fds->events.all)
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
        scan_processes(tracker);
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
    if (table_count(&tracker->file_marks) == MAX_FILE_MARKS)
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
    if (!mmap.kernel)
        sweep_note_mapping(&tracker->sweep, &mmap);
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
        uint64_t time = events_other_time(&tracker->event_fds->events, &record);
        tracker->latest = MAX(tracker->latest, time);
        if (record.type == PERF_RECORD_LOST)
            tracker->told_lost += sideband_lost_count(&record);
        if (!record_is_in(&record, SIDEBAND_TYPES) || !sideband_is_valid(&record))
            continue;
        if (record.type == PERF_RECORD_MMAP2)
            capture_mapping(tracker, records->data + tracker->queued, &record);
        model_queue(tracker->model, &record, time);
    }
}

static void add_records(struct tracker *tracker, const struct buffer *records)
{
    buffer_add_bytes(&tracker->records, buffer_bytes(records));
    queue_new_records(tracker);
}

/* What other rings said during the gap may have been undone by a record that was lost. */
static void retract_gap(struct tracker *tracker)
{
    AUTO_BUFFER struct buffer retractions = {0};
    model_advance(tracker->model, tracker->gap.first);
    resync_retract_all(tracker->model, stamp_at(tracker, tracker->gap.first + 1), &retractions);
    resync_retract_records(&tracker->event_fds->events, buffer_bytes(&tracker->records), tracker->gap,
                           stamp_at(tracker, 0), &retractions);
    add_records(tracker, &retractions);
    model_advance(tracker->model, tracker->gap.last);
    tracker->gap = (struct time_range){0};
    tracker->needs_rescan = true;
}

/* Queues what the rings hold. Returns false if they had lost some. */
static bool take_records(struct tracker *tracker)
{
    drain_rings(tracker);
    queue_new_records(tracker);
    if (!tracker->gap.last)
        return true;
    retract_gap(tracker);
    return false;
}

/* The scan is dated when it began, so whatever changed while it ran is unknown until the kernel's record. */
static void rescan(struct tracker *tracker)
{
    uint64_t started = thread_now(), time = time_now(tracker);
    AUTO_BUFFER struct buffer scan = {0};
    resync_describe(tracker->model, tracker->event_fds->target->whole_cpus, stamp_at(tracker, time), &scan);
    struct time_range during = {time, time_now(tracker)};
    tracker->rescan_after = started + (thread_now() - started) * RESCAN_COST_SHARE;
    if (!take_records(tracker))
        return;
    resync_retract_records(&tracker->event_fds->events, buffer_bytes(&tracker->records), during,
                           stamp_at(tracker, time + 1), &scan);
    add_records(tracker, &scan);
    tracker->needs_rescan = false;
}

static bool pass_on_records(struct tracker *tracker, struct worker *worker, struct error *err)
{
    struct batch batch = {.records = buffer_bytes(&tracker->records),
                          .events = &tracker->event_fds->events,
                          .lane = tracker->lane,
                          .file = "the side-band ring"};
    tracker->records.size = tracker->queued = 0;
    return !batch.records.size || worker_take_batch(worker, &batch, err);
}

bool tracker_catch_up(struct tracker *tracker, struct worker *worker, struct error *err)
{
    uint64_t asked_at = thread_now();
    WITH_LOCK(&tracker->lock);
    if (tracker->began_at > asked_at)
        return true;
    tracker->began_at = thread_now();
    bool has_data = event_fds_sideband_event(tracker->event_fds)->attr.mmap_data;
    if (sweep_survey(&tracker->sweep, tracker->model, has_data))
        tracker->latest = MAX(tracker->latest, time_now(tracker));
    take_records(tracker);
    if (tracker->needs_rescan && tracker->began_at >= tracker->rescan_after)
        rescan(tracker);
    /* A record in one ring can depend on one that reached another ring after we had passed it. */
    uint64_t watermark = tracker->latest;
    take_records(tracker);
    if (tracker->model->queued.count)
        model_advance(tracker->model, watermark);
    sweep_finish(&tracker->sweep, tracker->model, watermark);
    return pass_on_records(tracker, worker, err);
}

bool tracker_tell_last_loss(struct tracker *tracker, struct worker *worker, struct error *err)
{
    WITH_LOCK(&tracker->lock);
    uint64_t lost = 0;
    for (size_t i = 0; i < tracker->rings->count; i++)
        lost += tracker->lost_by_ring[i];
    if (lost <= tracker->told_lost)
        return true;
    struct sideband_stamp stamp = stamp_at(tracker, time_now(tracker));
    sideband_encode_lost(&tracker->records, lost - tracker->told_lost, &stamp);
    return pass_on_records(tracker, worker, err);
}
