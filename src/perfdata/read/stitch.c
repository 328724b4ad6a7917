#include "perfdata/read/stitch.h"

#include "event/sideband.h"

/* The samples that a thread took during one stay in the kernel, and their common user callchain. */
struct deferral {
    struct buffer samples, chain;
    bool has_chain;
    uint64_t time; /* of the first waiting sample, or of the chain */
};

bool stitch_is_needed(const struct events *events)
{
    vector_each (event, &events->all)
        if (abi_has_flag(&(*event)->attr, ABI_FLAG_DEFER_CALLCHAIN) ||
            event_samples_counters(&(*event)->attr))
            return true;
    return false;
}

static struct deferral *find_deferral(struct stitcher *stitcher, const struct sample_identity *identity,
                                      uint64_t cookie)
{
    uint64_t key = cookie ^ hash_u64((uint32_t)identity->tid);
    struct deferral *deferral = map_get(&stitcher->deferrals, key);
    if (!deferral) {
        deferral = memory_new(struct deferral);
        deferral->time = identity->time;
        map_put(&stitcher->deferrals, key, deferral);
    }
    return deferral;
}

static void deferral_free(struct deferral *deferral)
{
    buffer_free(&deferral->samples);
    buffer_free(&deferral->chain);
    free(deferral);
}

/* Returns the sample's event, or NULL if it cannot be decoded. */
static const struct event *decode(const struct events *events, const struct record *record,
                                  struct sample *sample)
{
    const struct event *event = events_find_for_sample(events, record);
    return event && sample_decode(&event->attr, record, sample) ? event : NULL;
}

/* The callchain ends in the deferred mark and a cookie. Put the user mark and the chain in their place. */
static void add_completed(const struct record *record, const struct sample *sample, struct bytes chain,
                          struct buffer *out)
{
    const uint8_t *first = record->bytes.data, *after = sample->callchain.data + sample->callchain.size;
    size_t start = out->size,
           room = (ABI_LARGEST_RECORD - MIN(record->bytes.size, ABI_LARGEST_RECORD)) & ~(size_t)7;
    chain.size = MIN(chain.size, room);
    buffer_add(out, first, (size_t)(after - first) - 2 * sizeof(uint64_t));
    store_u64(out->data + start + (sample->callchain.data - first) - 8,
              sample_callchain_length(sample) - 1 + chain.size / 8);
    buffer_u64(out, (uint64_t)PERF_CONTEXT_USER);
    buffer_add_bytes(out, chain);
    buffer_add(out, after, record->bytes.size - (size_t)(after - first));
    sideband_end(out, start);
}

static void complete_samples(struct deferral *deferral, const struct events *events, struct buffer *out)
{
    struct bytes waiting = buffer_bytes(&deferral->samples);
    struct sample sample;
    for (struct record held; record_take(&waiting, &held);)
        if (decode(events, &held, &sample))
            add_completed(&held, &sample, buffer_bytes(&deferral->chain), out);
    buffer_free(&deferral->samples);
}

static void take_chain(struct stitcher *stitcher, const struct events *events, const struct record *record,
                       struct buffer *out)
{
    struct cursor in = record_body(record);
    uint64_t cookie = cursor_u64(&in);
    struct bytes chain = cursor_array(&in, cursor_u64(&in), sizeof(uint64_t));
    struct sample_identity identity;
    if (cursor_overran(&in) ||
        !sample_decode_trailer(&events_find_for_other(events, record)->attr, record, &identity))
        return;
    struct deferral *deferral = find_deferral(stitcher, &identity, cookie);
    /* Keep the chain: a sample from another CPU's ring may come after it. */
    deferral->chain.size = 0;
    buffer_add_bytes(&deferral->chain, chain);
    deferral->has_chain = true;
    deferral->time = identity.time;
    complete_samples(deferral, events, out);
}

static void turn_totals_into_deltas(struct stitcher *stitcher, const struct event *event,
                                    const struct sample *sample)
{
    if (!stitcher->totals.value_size)
        stitcher->totals = TABLE_OF(uint64_t);
    struct sample_counter counter;
    for (size_t i = 0; sample_counter(&event->attr, sample, i, &counter); i++) {
        /* An inherited counter has one id, but a total for each thread. */
        uint64_t key[] = {counter.id, event->attr.inherit ? (uint32_t)sample->identity.tid : 0};
        uint64_t *total = table_intern(&stitcher->totals, key, sizeof key, NULL);
        store_u64((uint8_t *)counter.value_at, counter.value - MIN(*total, counter.value));
        *total = MAX(*total, counter.value);
    }
}

void stitch_record(struct stitcher *stitcher, const struct events *events, const struct record *record,
                   struct buffer *out)
{
    if (record->type == ABI_RECORD_CALLCHAIN_DEFERRED)
        take_chain(stitcher, events, record, out);
    size_t start = out->size;
    buffer_add_bytes(out, record->bytes);
    struct record copy = {record->type, record->misc, bytes_of(out->data + start, record->bytes.size)};
    struct sample sample;
    const struct event *event = record->type == PERF_RECORD_SAMPLE ? decode(events, &copy, &sample) : NULL;
    if (!event)
        return;
    if (event_samples_counters(&event->attr))
        turn_totals_into_deltas(stitcher, event, &sample);

    size_t length = sample_callchain_length(&sample);
    if (length < 2 || sample_callchain_entry(&sample, length - 2) != ABI_CONTEXT_USER_DEFERRED)
        return;
    struct deferral *deferral =
        find_deferral(stitcher, &sample.identity, sample_callchain_entry(&sample, length - 1));
    buffer_add_bytes(&deferral->samples, copy.bytes);
    out->size = start;
    if (deferral->has_chain)
        complete_samples(deferral, events, out);
    else
        deferral->time = MIN(deferral->time, sample.identity.time);
}

uint64_t stitch_earliest_waiting(struct stitcher *stitcher, uint64_t flush_time)
{
    uint64_t earliest = UINT64_MAX;
    struct map kept = {0};
    map_each (slot, &stitcher->deferrals) {
        struct deferral *deferral = slot->value;
        if (!deferral->has_chain)
            earliest = MIN(earliest, deferral->time);
        if (deferral->has_chain && deferral->time < flush_time)
            deferral_free(deferral);
        else
            map_put(&kept, slot->key, deferral);
    }
    map_free(&stitcher->deferrals);
    stitcher->deferrals = kept;
    return earliest;
}

void stitch_finish(struct stitcher *stitcher, struct buffer *out)
{
    map_each (slot, &stitcher->deferrals) {
        struct deferral *deferral = slot->value;
        buffer_add_bytes(out, buffer_bytes(&deferral->samples));
        deferral_free(deferral);
    }
    map_free(&stitcher->deferrals);
    table_free(&stitcher->totals);
}
