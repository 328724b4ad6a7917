#include "flight/backward.h"

#include "unwind/stack.h"

#include <sys/ioctl.h>

#define SCAN_INTERVAL (500 * NS_PER_MS)

/* Generous, for all of a sample but its stacks; and for a tracepoint's fields or a branch record. */
#define FIXED_FIELDS 512
#define LONG_FIELD (2 * KIB)

/* The records that one scan found. The block has entries for them, and none of their bytes. */
struct ring_scan {
    uint64_t newest; /* the position of the record at offset 0 */
    size_t size;
    struct block *block;
};

struct backward_ring {
    const struct cpu_ring *owner;
    uint64_t indexed, saved;        /* positions */
    VECTOR(struct ring_scan) scans; /* the oldest first */
};

static size_t largest_record(const struct perf_event_attr *attr, size_t deepest)
{
    size_t frames = attr->sample_max_stack ? attr->sample_max_stack : deepest;
    return FIXED_FIELDS + attr->sample_stack_user +
           (attr->sample_type & PERF_SAMPLE_CALLCHAIN ? frames * sizeof(uint64_t) : 0) +
           (attr->sample_type & (PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK) ? LONG_FIELD : 0);
}

void backward_open(struct backward *backward, struct capture *capture)
{
    *backward = (struct backward){capture};
    size_t deepest =
        (size_t)kernel_setting(capture->event_fds.kernel, "perf_event_max_stack", ABI_DEFAULT_MAX_STACK);
    vector_each (owner, &capture->rings.samples)
        vector_push(&backward->rings, (struct backward_ring){owner});
    vector_each (event, &capture->event_fds.events.all) {
        if (!(*event)->attr.write_backward)
            continue;
        backward->margin = MAX(backward->margin, largest_record(&(*event)->attr, deepest));
        backward->copies_stacks |= event_copies_stacks(&(*event)->attr);
    }
    backward->margin = MIN(backward->margin, capture->rings.sample_size / 2);
    capture->keep_from = 0;
}

static void drop_scans(struct backward_ring *ring, uint64_t position)
{
    size_t dropped = 0;
    while (dropped < ring->scans.count && ring->scans.items[dropped].newest <= position)
        block_release(ring->scans.items[dropped++].block);
    vector_drop_front(&ring->scans, dropped);
}

void backward_close(struct backward *backward)
{
    vector_each (ring, &backward->rings) {
        drop_scans(ring, UINT64_MAX);
        vector_free(&ring->scans);
    }
    vector_free(&backward->rings);
}

/* The head counts down from 0. */
static uint64_t position_of(const struct backward_ring *ring)
{
    return -ring_head(&ring->owner->ring);
}

uint64_t backward_intake(const struct backward *backward)
{
    uint64_t bytes = 0;
    vector_each (ring, &backward->rings)
        bytes += position_of(ring);
    return bytes;
}

/*
 * The kernel may write meanwhile, even to a paused ring if it had begun. It spoils the oldest bytes first, so
 * where its head stands afterwards tells how much of the copy is good.
 */
static struct ring_copy copy_ring(const struct backward *backward, const struct backward_ring *ring,
                                  uint64_t since)
{
    const struct ring *source = &ring->owner->ring;
    struct ring_copy copy = {position_of(ring)};
    size_t size = MIN(copy.newest - since, source->size), start = -copy.newest & (source->size - 1),
           before_end = MIN(size, source->size - start);
    buffer_room(&copy.records, size);
    buffer_add(&copy.records, source->data + start, before_end);
    buffer_add(&copy.records, source->data, size - before_end);

    ring_fence();
    uint64_t spoilt = position_of(ring) - copy.newest + (backward->capture->stopping ? 0 : backward->margin);
    struct bytes rest = bytes_of(copy.records.data, MIN(size, source->size - MIN(spoilt, source->size)));
    struct record oldest = {0};
    for (copy.records.size = 0; record_take(&rest, &oldest);)
        copy.records.size += oldest.bytes.size;
    id_aliases_apply(&ring->owner->aliases, copy.records.data, copy.records.size);
    copy.start = copy.records.size ? events_time(&backward->capture->event_fds.events, &oldest) : UINT64_MAX;
    copy.overrun = copy.records.size < copy.newest - since;
    return copy;
}

/* Makes a frame of each address in some samples, so that its name outlasts its binary: see process/gc.h. */
static void locate_samples(const struct capture *capture, struct bytes records)
{
    struct locator locator;
    locator_open(&locator, capture->model);
    AUTO_FREE struct stack *stack = memory_new(struct stack);
    for (struct record record; record_take(&records, &record);) {
        const struct event *event = events_find_if_sample(&capture->event_fds.events, &record);
        struct sample sample;
        if (!event || !sample_decode(&event->attr, &record, &sample))
            continue;
        locator_choose(&locator, sample.identity.pid, sample.identity.tid, sample.identity.time);
        locator_find(&locator, sample.ip, locator_kind_of_mode(sample.misc));
        stack_build(stack, &locator, event, &sample,
                    event_copies_stacks(&event->attr) ? NULL : arch_of_host());
    }
    locator_close(&locator);
}

/* Indexes the copy's records that are new, but for the newest if the model may not know their threads yet. */
static void index_records(struct capture *capture, struct backward_ring *ring, const struct ring_copy *copy,
                          uint64_t until)
{
    struct ring_scan scan = {.block = block_new(capture->model)};
    struct bytes rest = bytes_of(copy->records.data, MIN(copy->records.size, copy->newest - ring->indexed));
    uint64_t position = copy->newest;
    for (struct record record; record_take(&rest, &record); position -= record.bytes.size) {
        struct sample_identity identity;
        if (!events_identity(&capture->event_fds.events, &record, &identity) ||
            (!scan.size && identity.time > until))
            continue;
        scan.newest = MAX(scan.newest, position);
        block_index(scan.block, &identity, scan.newest - position, capture->watermark);
        scan.size = scan.newest - position + record.bytes.size;
    }
    if (!scan.size) {
        block_release(scan.block);
        return;
    }
    if (capture->model->gc.keeps_names)
        locate_samples(capture, bytes_of(copy->records.data + (copy->newest - scan.newest), scan.size));
    block_seal(scan.block);
    ring->indexed = scan.newest;
    vector_push(&ring->scans, scan);
}

void backward_scan(struct backward *backward)
{
    struct capture *capture = backward->capture;
    if (capture->watermark - backward->scanned_at < SCAN_INTERVAL)
        return;
    vector_each (ring, &backward->rings) {
        struct ring_copy copy = copy_ring(backward, ring, ring->indexed);
        index_records(capture, ring, &copy, capture->watermark);
        drop_scans(ring, copy.newest - MIN(copy.newest, ring->owner->ring.size));
        buffer_free(&copy.records);
    }
    capture->keep_from = backward->scanned_at = capture->watermark;
}

uint64_t backward_oldest(const struct backward *backward)
{
    uint64_t oldest = backward->scanned_at;
    bool overrun = false;
    vector_each (ring, &backward->rings) {
        overrun |= position_of(ring) - ring->saved > ring->owner->ring.size;
        if (ring->scans.count)
            oldest = MIN(oldest, vector_last(&ring->scans.items[0].block->entries)->time);
    }
    return overrun ? oldest : 0;
}

ring_copy_vector backward_save(struct backward *backward)
{
    ring_copy_vector copies = {0};
    vector_each (ring, &backward->rings) {
        /* A paused ring drops new records, so one that has room to spare is left running. */
        bool pauses = position_of(ring) - ring->saved > ring->owner->ring.size / 8 * 7;
        if (pauses)
            ioctl(ring->owner->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
        vector_push(&copies, copy_ring(backward, ring, ring->saved));
        if (pauses)
            ioctl(ring->owner->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
        ring->saved = vector_last(&copies)->newest;
    }
    return copies;
}

/* Gives a scan's block its bytes, and keeps the entries of those that had not been overwritten. */
static void fill_block(const struct ring_scan *scan, const struct ring_copy *copy)
{
    struct block *block = scan->block;
    size_t start = MIN(copy->newest - scan->newest, copy->records.size), kept = 0;
    buffer_add(&block->records, copy->records.data + start, MIN(scan->size, copy->records.size - start));
    for (size_t i = 0; i < block->entries.count; i++)
        if (block->entries.items[i].offset < block->records.size)
            block->entries.items[kept++] = block->entries.items[i];
    block->entries.count = kept;
    reorder_sort(&block->entries);
}

void backward_cut(struct backward *backward, const ring_copy_vector *copies, uint64_t since,
                  struct clip *clip)
{
    for (size_t i = 0; i < copies->count; i++) {
        struct backward_ring *ring = &backward->rings.items[i];
        const struct ring_copy *copy = &copies->items[i];
        index_records(backward->capture, ring, copy, UINT64_MAX);
        vector_each (scan, &ring->scans) {
            struct block *block = scan->block;
            fill_block(scan, copy);
            clip_add_slice(clip, block, block_count_before(block, since), block->entries.count);
        }
        drop_scans(ring, UINT64_MAX);
        ring->indexed = copy->newest;
    }
}

void ring_copies_free(ring_copy_vector *copies)
{
    vector_each (copy, copies)
        buffer_free(&copy->records);
    vector_free(copies);
}
