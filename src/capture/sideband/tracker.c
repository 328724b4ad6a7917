#include "capture/sideband/tracker.h"

#include "base/text.h"
#include "binary/elf/running.h"
#include "binary/elf/vdso.h"
#include "capture/sideband/bpf_programs.h"
#include "capture/sideband/resync.h"
#include "capture/sideband/text_copies.h"
#include "capture/sideband/unmaps.h"
#include "capture/target/procfs.h"
#include "lib/trace/layout.h"
#include "process/classify.h"
#include "process/synthesize.h"

#include <limits.h>
#include <sys/mman.h>

/* An MMAP2 with the longest path, and the LOST record that may have to come before it. */
#define MAX_SIDEBAND_SIZE (PATH_MAX + 256)

/* Reading /proc again may take one part in this many of the time. */
#define RESCAN_COST_SHARE 5

#define MAX_FILE_MARKS 4096

/* A file can be rewritten in place, so its inode alone does not prove that it is the same. */
struct file_version {
    uint64_t major, minor, inode, generation;
    struct timespec changed;
};

/* A file's build ID, or else its stamp. Both are 0 if it could not be opened. */
struct file_mark {
    struct build_id id;
    uint32_t stamp;
};

struct tracker {
    struct capture *capture;
    struct model *model;
    const struct events *events;

    /* This lock is held only to copy memory, and may be taken under the other. */
    pthread_mutex_t rings_lock;
    struct buffer backlog; /* drained, and not yet among the records */
    struct time_range gap; /* in which records were lost meanwhile; or zeros */

    pthread_mutex_t lock;
    struct buffer records; /* drained, and not yet delivered */
    size_t queued;         /* how much of that the model has */
    uint64_t latest;       /* the latest timestamp seen */
    uint64_t began_at;     /* when the last catch-up began */

    uint64_t reported_lost; /* by LOST records */
    bool needs_rescan;      /* see capture/sideband/resync.h */
    uint64_t rescan_after;

    struct amender amender;
    struct buffer amendments; /* which the model has already */

    object_vector announced; /* whose files are to be opened once the lock is released */
    struct unmaps unmaps;
    struct table file_marks; /* of files that the kernel gave no build ID for */
    struct build_id vdso;
};

static void add_amendment(struct amender *amender, int32_t pid, uint64_t time, const struct mapping *mapping)
{
    struct tracker *tracker = container_of(amender, struct tracker, amender);
    struct sideband_stamp stamp = capture_stamp(tracker->capture, time);
    struct sideband_mmap mmap = synthesize_mmap(mapping);
    mmap.pid = mmap.tid = stamp.identity.pid = stamp.identity.tid = pid;
    sideband_encode_mmap(&tracker->amendments, &mmap, &stamp);
}

struct tracker *tracker_open(struct capture *capture)
{
    struct tracker *tracker = memory_new(struct tracker);
    *tracker = (struct tracker){capture, capture->model, &capture->event_fds.events,
                                .amender = {text_copies_confirm, add_amendment},
                                .file_marks = TABLE_OF(struct file_mark)};
    tracker->model->amender = &tracker->amender;
    struct image *vdso = vdso_open();
    if (vdso)
        tracker->vdso = vdso->build_id;
    image_close(vdso);
    return tracker;
}

void tracker_close(struct tracker *tracker)
{
    if (!tracker)
        return;
    tracker->model->amender = NULL;
    buffer_free(&tracker->amendments);
    buffer_free(&tracker->backlog);
    buffer_free(&tracker->records);
    vector_free(&tracker->announced);
    unmaps_free(&tracker->unmaps);
    table_free(&tracker->file_marks);
    free(tracker);
}

static void copy_records(struct cpu_ring *owner, struct buffer *out)
{
    struct ring *ring = &owner->ring;
    uint64_t head = ring_head(ring);
    for (struct bytes records; (records = ring_acquire(ring, head, SIZE_MAX)).size;
         ring_release(ring, records)) {
        buffer_add_bytes(out, records);
        id_aliases_apply(&owner->aliases, out->data + out->size - records.size, records.size);
    }
}

/* Before Linux 6.0 the kernel keeps no count, and a ring that was nearly full may have lost records. */
static bool confirm_loss(struct event_fds *event_fds, struct cpu_ring *owner)
{
    if (!(event_fds_sideband_event(event_fds)->attr.read_format & ABI_FORMAT_LOST))
        return true;
    uint64_t before = owner->lost;
    owner->lost = event_fds_lost(event_fds, owner);
    return owner->lost != before;
}

/*
 * Returns the time after which the ring may have lost records, or 0. A LOST record comes only with the ring's
 * next record, if ever, so this goes by how full the ring has been.
 */
static uint64_t drain_ring(struct tracker *tracker, struct cpu_ring *owner)
{
    struct ring *ring = &owner->ring;
    size_t start = tracker->backlog.size, room = ring->size - MAX_SIDEBAND_SIZE;
    uint64_t tail = ring->tail;
    copy_records(owner, &tracker->backlog);
    /* It may have filled up while we copied. */
    if (ring_head(ring) - tail <= room || !confirm_loss(&tracker->capture->event_fds, owner))
        return 0;
    copy_records(owner, &tracker->backlog);
    struct bytes rest = bytes_of(tracker->backlog.data + start, tracker->backlog.size - start);
    struct record record = {0};
    for (size_t used = 0; used <= room && record_take(&rest, &record);)
        used += record.bytes.size;
    return events_other_time(tracker->events, &record);
}

static void widen_gap(struct tracker *tracker, uint64_t since)
{
    tracker->gap.first = tracker->gap.last ? MIN(tracker->gap.first, since) : since;
    tracker->gap.last = capture_now(tracker->capture);
}

/* After a loss it goes round again, so that it has every record that is dated within the gap. */
static void fill_backlog(struct tracker *tracker)
{
    for (bool has_lost = true; has_lost;) {
        has_lost = false;
        vector_each (owner, &tracker->capture->rings.sideband) {
            uint64_t since = drain_ring(tracker, owner);
            if (!since)
                continue;
            has_lost = true;
            widen_gap(tracker, since);
        }
    }
}

void tracker_relieve(struct tracker *tracker)
{
    const ring_vector *rings = &tracker->capture->rings.sideband;
    size_t limit = backlog_limit(rings->items[0].ring.size * rings->count, 1);
    WITH_LOCK(&tracker->rings_lock);
    vector_each (owner, rings)
        if (tracker->backlog.size < limit && backlog_is_needed(&owner->ring))
            fill_backlog(tracker);
}

/* Appends all that has been written to the records. Returns when some were lost, or zeros. */
static struct time_range drain_rings(struct tracker *tracker)
{
    WITH_LOCK(&tracker->rings_lock);
    fill_backlog(tracker);
    buffer_add_bytes(&tracker->records, buffer_bytes(&tracker->backlog));
    buffer_free(&tracker->backlog);
    struct time_range gap = tracker->gap;
    tracker->gap = (struct time_range){0};
    return gap;
}

void tracker_add_forked(struct tracker *tracker, struct map *tids)
{
    fill_backlog(tracker);
    struct bytes rest = buffer_bytes(&tracker->backlog);
    struct sideband_task task;
    for (struct record record; record_take(&rest, &record);)
        if (record.type == PERF_RECORD_FORK && sideband_decode_task(&record, &task))
            map_put(tids, (uint32_t)task.tid, tids);
}

void tracker_synthesize_start(struct tracker *tracker)
{
    const struct target *target = tracker->capture->target;
    struct buffer *out = &tracker->records;
    bool samples_kernel = false;
    vector_each (event, &tracker->events->all)
        samples_kernel |= !(*event)->attr.exclude_kernel;
    struct sideband_stamp stamp = capture_stamp(tracker->capture, 0);
    if (samples_kernel) {
        procfs_synthesize_kernel(stamp, out);
        bpf_programs_synthesize(&stamp, out);
    }
    if (target_is_command(target)) {
        int32_t pid = stamp.identity.pid = stamp.identity.tid = target->command_pid;
        sideband_encode_comm(out, &(struct sideband_comm){pid, pid, target->command_name}, &stamp);
    } else {
        AUTO_VECTOR int_vector all = {0};
        if (target->whole_cpus)
            procfs_processes(&all);
        vector_each (pid, target->whole_cpus ? &all : &tracker->capture->pids)
            procfs_synthesize_process(*pid, target_may_be_read(target), stamp, out);
    }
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

/* Gives the record a build ID if it lacks one, and its object the file or the way to it. */
static void open_mapped_file(struct tracker *tracker, uint8_t *bytes, struct record *record)
{
    struct objects *objects = tracker->model->objects;
    struct sideband_mmap mmap;
    sideband_decode_mmap(record, &mmap);
    enum object_kind kind = classify_kind(&mmap);
    if (mmap.kernel)
        return;
    unmaps_note_mapping(&tracker->unmaps, &mmap);
    if (!(mmap.protection & PROT_EXEC))
        return;
    vector_each (producer, &tracker->capture->producers)
        if ((*producer)->see_mapping)
            (*producer)->see_mapping(*producer, &mmap);
    /* libringside maps this as code only so as to be seen. */
    if (text_equal(mmap.path, LAYOUT_PATH))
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
        record->misc |= ABI_MISC_MMAP_BUILD_ID;
    } else if (mark.stamp) {
        sideband_set_generation(bytes, (uint64_t)mark.stamp << 32 | (uint32_t)mmap.generation);
    }
    sideband_decode_mmap(record, &mmap);
    if (kind != OBJECT_FILE)
        return;
    struct object *object = classify_mapping(objects, &mmap).object;
    struct running_mapping mapping = running_mapping_of(&mmap);
    if (image)
        running_capture(object, image, mmap.pid);
    else if (running_announce(object, &mapping))
        vector_push(&tracker->announced, object);
}

static void show_task(const struct capture *capture, const struct record *record, uint64_t time)
{
    vector_each (producer, &capture->producers)
        if ((*producer)->see_task)
            (*producer)->see_task(*producer, record, time);
}

static void queue_new_records(struct tracker *tracker)
{
    struct buffer *records = &tracker->records;
    if (tracker->queued == records->size)
        return;
    struct bytes rest = bytes_of(records->data + tracker->queued, records->size - tracker->queued);
    for (struct record record; record_take(&rest, &record); tracker->queued += record.bytes.size) {
        uint64_t time = events_other_time(tracker->events, &record);
        tracker->latest = MAX(tracker->latest, time);
        if (record.type == PERF_RECORD_LOST)
            tracker->reported_lost += sideband_lost_count(&record);
        if (!record_is_in(&record, SIDEBAND_TYPES) || !sideband_is_valid(&record))
            continue;
        if (record.type == PERF_RECORD_MMAP2)
            open_mapped_file(tracker, records->data + tracker->queued, &record);
        if (record_is_in(&record, SIDEBAND_TASK_TYPES))
            show_task(tracker->capture, &record, time);
        model_queue(tracker->model, &record, time);
    }
}

static void add_records(struct tracker *tracker, const struct buffer *records)
{
    buffer_add_bytes(&tracker->records, buffer_bytes(records));
    queue_new_records(tracker);
}

/* What other rings said during the gap may have been undone by a record that was lost. */
static void retract_gap(struct tracker *tracker, struct time_range gap)
{
    AUTO_BUFFER struct buffer retractions = {0};
    model_advance(tracker->model, gap.first);
    resync_retract_all(tracker->model, capture_stamp(tracker->capture, gap.first + 1), &retractions);
    resync_retract_records(tracker->events, buffer_bytes(&tracker->records), gap,
                           capture_stamp(tracker->capture, 0), &retractions);
    add_records(tracker, &retractions);
    model_advance(tracker->model, gap.last);
    tracker->needs_rescan = true;
}

/* Queues what the rings hold. Returns false if they had lost some. */
static bool take_records(struct tracker *tracker)
{
    struct time_range gap = drain_rings(tracker);
    queue_new_records(tracker);
    if (!gap.last)
        return true;
    retract_gap(tracker, gap);
    return false;
}

/* The scan is dated when it began, so whatever changed while it ran is unknown until the kernel's record. */
static void rescan(struct tracker *tracker)
{
    uint64_t started = thread_now(), time = capture_now(tracker->capture);
    AUTO_BUFFER struct buffer scan = {0};
    resync_rescan(tracker->model, tracker->capture->target->whole_cpus, capture_stamp(tracker->capture, time),
                  &scan);
    struct time_range during = {time, capture_now(tracker->capture)};
    tracker->rescan_after = started + (thread_now() - started) * RESCAN_COST_SHARE;
    if (!take_records(tracker))
        return;
    resync_retract_records(tracker->events, buffer_bytes(&tracker->records), during,
                           capture_stamp(tracker->capture, time + 1), &scan);
    add_records(tracker, &scan);
    tracker->needs_rescan = false;
}

static bool deliver(struct tracker *tracker, struct worker *worker, struct error *err)
{
    buffer_add_bytes(&tracker->records, buffer_bytes(&tracker->amendments));
    tracker->amendments.size = tracker->queued = 0;
    return capture_deliver(tracker->capture, worker, &tracker->records, "the side-band ring", err);
}

/* Fills an empty list with the objects whose files the caller is to open. */
static bool update_model(struct tracker *tracker, struct worker *worker, object_vector *announced,
                         struct error *err)
{
    uint64_t asked_at = thread_now();
    WITH_LOCK(&tracker->lock);
    if (tracker->began_at > asked_at)
        return true;
    tracker->began_at = thread_now();
    if (unmaps_scan(&tracker->unmaps, tracker->model, tracker->capture->sampling->data_addresses))
        tracker->latest = MAX(tracker->latest, capture_now(tracker->capture));
    take_records(tracker);
    if (tracker->needs_rescan && tracker->began_at >= tracker->rescan_after)
        rescan(tracker);
    /* A record in one ring can depend on one that reached another ring after we had passed it. */
    uint64_t watermark = tracker->latest;
    take_records(tracker);
    if (tracker->model->queued.count)
        model_advance(tracker->model, watermark);
    unmaps_apply(&tracker->unmaps, tracker->model, watermark);
    *announced = tracker->announced;
    tracker->announced = (object_vector){0};
    return deliver(tracker, worker, err);
}

/* No object is freed meanwhile, since that takes a round, and a round takes every worker. */
bool tracker_catch_up(struct tracker *tracker, struct worker *worker, struct error *err)
{
    AUTO_VECTOR object_vector announced = {0};
    if (!update_model(tracker, worker, &announced, err))
        return false;
    vector_each (object, &announced) {
        WITH_LOCK(&(*object)->lock);
        running_open_announced(*object);
    }
    return true;
}

/* Whoever pairs tracepoints must know that some ends are missing. How many is unknown. */
static void add_tracepoint_loss(struct tracker *tracker, int cpu)
{
    vector_each (event, &tracker->events->all) {
        if ((*event)->attr.type != PERF_TYPE_TRACEPOINT || !(*event)->ids.count)
            continue;
        struct sideband_stamp stamp = {
            &(*event)->attr,
            {.cpu = cpu, .id = (*event)->ids.items[0], .time = capture_now(tracker->capture)}};
        sideband_encode_lost_samples(&tracker->backlog, 0, &stamp);
        return;
    }
}

void tracker_note_absence(struct tracker *tracker, int cpu, bool came, uint64_t since)
{
    WITH_LOCK(&tracker->rings_lock);
    add_tracepoint_loss(tracker, cpu);
    if (came)
        widen_gap(tracker, since);
}

void tracker_resync(struct tracker *tracker)
{
    WITH_LOCK(&tracker->lock);
    take_records(tracker);
    if (tracker->needs_rescan)
        rescan(tracker);
}

static uint64_t count_lost(struct tracker *tracker)
{
    WITH_LOCK(&tracker->rings_lock);
    uint64_t lost = 0;
    vector_each (owner, &tracker->capture->rings.sideband)
        lost += owner->lost;
    return lost;
}

bool tracker_report_last_loss(struct tracker *tracker, struct worker *worker, struct error *err)
{
    WITH_LOCK(&tracker->lock);
    uint64_t lost = count_lost(tracker);
    if (lost <= tracker->reported_lost)
        return true;
    struct sideband_stamp stamp = capture_stamp(tracker->capture, capture_now(tracker->capture));
    sideband_encode_lost(&tracker->records, lost - tracker->reported_lost, &stamp);
    return deliver(tracker, worker, err);
}
