#include "capture/rings/backlog.h"

#include "capture/rings/rings.h"
#include "event/sideband.h"

/* A backlog holds this many times its ring, which makes seconds of a default ring's 120 ms. */
#define RINGS_IN_BACKLOG 32
#define MAX_BACKLOG (128 * MIB)

#define WORD sizeof(uint64_t)

struct backlog_batch {
    struct buffer records;
    uint64_t end; /* in the ring */
};

size_t backlog_limit(size_t ring_size, size_t count)
{
    return MIN(MIN(RINGS_IN_BACKLOG * ring_size, MAX_BACKLOG), rings_allowance(count));
}

static void add_span(struct buffer *out, const uint8_t *from, const uint8_t *to)
{
    buffer_add(out, from, (size_t)(to - from));
}

/* The kernel sets aside room for the largest copy, and fills it only as far as the top of the stack. */
static void add_trimmed(struct buffer *out, const struct record *record, const struct sample *sample)
{
    const uint8_t *copy = sample->user_stack.data,
                  *after = sample->user_fields.data + sample->user_fields.size;
    /* With no room at all, the size that was used would be left out too. */
    size_t start = out->size, kept = MAX(align_up(sample->user_stack.size, WORD), WORD);
    add_span(out, record->bytes.data, copy - WORD);
    buffer_u64(out, kept);
    buffer_add(out, copy, kept);
    add_span(out, after - WORD, record->bytes.data + record->bytes.size);
    sideband_end(out, start);
}

static bool has_stack_copy(const struct backlog *backlog, const struct record *record, struct sample *sample)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return false;
    const struct event *event =
        backlog->events ? events_find_for_sample(backlog->events, record) : backlog->only_event;
    if (!event || !event_copies_stacks(&event->attr) || !sample_decode(&event->attr, record, sample))
        return false;
    return load_u64(sample->user_stack.data - WORD) != 0; /* a kernel thread gets no room */
}

static void add_records(struct cpu_ring *owner, struct bytes records, struct buffer *out)
{
    struct backlog *backlog = &owner->backlog;
    if (!backlog->events && !backlog->only_event) {
        buffer_add_bytes(out, records);
        return;
    }
    uint64_t position = owner->ring.tail;
    for (struct record record; record_take(&records, &record); position += record.bytes.size) {
        struct sample sample;
        backlog->newest = position;
        if (has_stack_copy(backlog, &record, &sample))
            add_trimmed(out, &record, &sample);
        else
            buffer_add_bytes(out, record.bytes);
    }
}

/* Fills an empty buffer with a batch of the records before `head`, and hands their space back. */
static void move_batch(struct cpu_ring *owner, uint64_t head, struct buffer *out)
{
    struct ring *ring = &owner->ring;
    while (out->size < BACKLOG_BATCH_SIZE) {
        struct bytes records = ring_acquire(ring, head, BACKLOG_BATCH_SIZE - out->size);
        if (!records.size)
            break;
        uint64_t tail = ring->tail;
        add_records(owner, records, out);
        ring_release(ring, records);
        uint64_t written = ring_head(ring);
        if (written - tail + ABI_LARGEST_RECORD > ring->size)
            owner->backlog.full_at = written;
    }
    id_aliases_apply(&owner->aliases, out->data, out->size);
}

bool backlog_is_needed(const struct ring *ring)
{
    return ring_head(ring) - ring->tail >= ring->size / 4;
}

bool backlog_begin(struct cpu_ring *owner)
{
    struct backlog *backlog = &owner->backlog;
    WITH_LOCK(&backlog->lock);
    backlog->due = ring_head(&owner->ring);
    return backlog->taken != backlog->due;
}

struct bytes backlog_take(struct cpu_ring *owner)
{
    struct backlog *backlog = &owner->backlog;
    WITH_LOCK(&backlog->lock);
    backlog->current.size = 0;
    if (backlog->taken == backlog->due)
        return bytes_of(NULL, 0);
    if (backlog->batches.count) {
        struct backlog_batch oldest = backlog->batches.items[0];
        vector_remove(&backlog->batches, 0);
        backlog->size -= oldest.records.size;
        buffer_free(&backlog->current);
        backlog->current = oldest.records;
        backlog->taken = oldest.end;
    } else {
        move_batch(owner, backlog->due, &backlog->current);
        backlog->taken = owner->ring.tail;
    }
    return buffer_bytes(&backlog->current);
}

void backlog_relieve(struct cpu_ring *owner, size_t limit)
{
    struct backlog *backlog = &owner->backlog;
    struct ring *ring = &owner->ring;
    WITH_LOCK(&backlog->lock);
    uint64_t head = ring_head(ring);
    if (!backlog_is_needed(ring))
        return;
    while (ring->tail != head && backlog->size < limit) {
        /* No batch mixes records that are due with later ones, whose side-band the model may lack. */
        struct buffer records = {0};
        move_batch(owner, ring->tail < backlog->due ? backlog->due : head, &records);
        if (!records.size)
            return;
        backlog->size += records.size;
        vector_push(&backlog->batches, (struct backlog_batch){records, ring->tail});
    }
}

bool backlog_ended_full(struct cpu_ring *owner)
{
    WITH_LOCK(&owner->backlog.lock);
    return owner->ring.tail && owner->backlog.full_at == owner->ring.tail;
}

void backlog_free(struct backlog *backlog)
{
    vector_each (batch, &backlog->batches)
        buffer_free(&batch->records);
    vector_free(&backlog->batches);
    buffer_free(&backlog->current);
}
