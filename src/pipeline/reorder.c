#include "pipeline/reorder.h"

#define LARGEST_ARRIVAL (64 * KIB)

/* Records that are in time order already. */
struct arrival {
    uint64_t first_time, last_time;
    size_t count, size, taken;
    uint8_t data[];
};

/* Takes the first arrival off `records`, which start with a whole one. */
static struct arrival *take_arrival(const struct events *events, struct bytes *records)
{
    struct arrival head = {0};
    struct bytes rest = *records;
    for (struct record record; head.size < LARGEST_ARRIVAL && record_take(&rest, &record);) {
        uint64_t time = events_time(events, &record);
        if (time < head.last_time)
            break;
        head.first_time = head.count++ ? head.first_time : time;
        head.last_time = time;
        head.size += record.bytes.size;
    }
    struct arrival *arrival = memory_allocate(sizeof head + head.size);
    *arrival = head;
    memcpy(arrival->data, records->data, head.size);
    *records = bytes_of(records->data + head.size, records->size - head.size);
    return arrival;
}

static void drop_oldest(struct reorder *reorder)
{
    size_t dropped = 0;
    /* Well below the limit, so that the rest is seldom moved. */
    while (reorder->arrived_size > reorder->limit / 4 * 3 && dropped + 1 < reorder->arrived.count) {
        struct arrival *arrival = reorder->arrived.items[dropped++];
        reorder->arrived_size -= sizeof *arrival + arrival->size;
        reorder->loss.records += arrival->count;
        reorder->loss.latest = MAX(reorder->loss.latest, arrival->last_time);
        free(arrival);
    }
    vector_drop_front(&reorder->arrived, dropped);
}

void reorder_add(struct reorder *reorder, struct bytes records)
{
    while (records.size) {
        struct arrival *arrival = take_arrival(reorder->events, &records);
        WITH_LOCK(&reorder->lock);
        vector_push(&reorder->arrived, arrival);
        reorder->arrived_size += sizeof *arrival + arrival->size;
        if (reorder->arrived_size > reorder->limit)
            drop_oldest(reorder);
    }
}

struct reorder_loss reorder_collect(struct reorder *reorder)
{
    WITH_LOCK(&reorder->lock);
    vector_each (arrival, &reorder->arrived)
        heap_push(&reorder->waiting, (struct heap_item){(*arrival)->first_time, reorder->serial++, *arrival});
    reorder->waiting_size += reorder->arrived_size;
    reorder->arrived.count = reorder->arrived_size = 0;
    struct reorder_loss loss = reorder->loss;
    reorder->loss = (struct reorder_loss){0};
    return loss;
}

bool reorder_take(struct reorder *reorder, uint64_t until, struct record *record, uint64_t *time)
{
    free(reorder->spent);
    reorder->spent = NULL;
    if (!reorder->waiting.count || heap_first_time(&reorder->waiting) > until)
        return false;
    struct heap_item *first = &reorder->waiting.items[0];
    struct arrival *arrival = first->value;
    struct bytes rest = bytes_of(arrival->data + arrival->taken, arrival->size - arrival->taken);
    *time = first->time;
    if (!record_take(&rest, record))
        return false;
    arrival->taken += record->bytes.size;
    struct record next;
    if (record_take(&rest, &next)) {
        first->time = events_time(reorder->events, &next);
        heap_sink_first(&reorder->waiting);
    } else {
        heap_pop(&reorder->waiting);
        reorder->waiting_size -= sizeof *arrival + arrival->size;
        reorder->spent = arrival;
    }
    return true;
}

void reorder_free(struct reorder *reorder)
{
    reorder_collect(reorder);
    vector_each (item, &reorder->waiting)
        free(item->value);
    vector_free(&reorder->waiting);
    vector_free(&reorder->arrived);
    free(reorder->spent);
}
