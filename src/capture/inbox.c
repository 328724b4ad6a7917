#include "capture/inbox.h"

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

static void drop_oldest(struct inbox *inbox)
{
    size_t dropped = 0;
    /* Well below the limit, so that the rest is seldom moved. */
    while (inbox->arrived_size > inbox->limit / 4 * 3 && dropped + 1 < inbox->arrived.count) {
        struct arrival *arrival = inbox->arrived.items[dropped++];
        inbox->arrived_size -= sizeof *arrival + arrival->size;
        inbox->loss.records += arrival->count;
        inbox->loss.latest = MAX(inbox->loss.latest, arrival->last_time);
        free(arrival);
    }
    vector_drop_front(&inbox->arrived, dropped);
}

void inbox_add(struct inbox *inbox, struct bytes records)
{
    while (records.size) {
        struct arrival *arrival = take_arrival(inbox->events, &records);
        WITH_LOCK(&inbox->lock);
        vector_push(&inbox->arrived, arrival);
        inbox->arrived_size += sizeof *arrival + arrival->size;
        if (inbox->arrived_size > inbox->limit)
            drop_oldest(inbox);
    }
}

struct inbox_loss inbox_collect(struct inbox *inbox)
{
    WITH_LOCK(&inbox->lock);
    vector_each (arrival, &inbox->arrived)
        heap_push(&inbox->waiting, (struct heap_item){(*arrival)->first_time, inbox->serial++, *arrival});
    inbox->waiting_size += inbox->arrived_size;
    inbox->arrived.count = inbox->arrived_size = 0;
    struct inbox_loss loss = inbox->loss;
    inbox->loss = (struct inbox_loss){0};
    return loss;
}

bool inbox_take(struct inbox *inbox, uint64_t until, struct record *record, uint64_t *time)
{
    free(inbox->spent);
    inbox->spent = NULL;
    if (!inbox->waiting.count || heap_first_time(&inbox->waiting) > until)
        return false;
    struct heap_item *first = &inbox->waiting.items[0];
    struct arrival *arrival = first->value;
    struct bytes rest = bytes_of(arrival->data + arrival->taken, arrival->size - arrival->taken);
    *time = first->time;
    if (!record_take(&rest, record))
        return false;
    arrival->taken += record->bytes.size;
    struct record next;
    if (record_take(&rest, &next)) {
        first->time = events_time(inbox->events, &next);
        heap_sink_first(&inbox->waiting);
    } else {
        heap_pop(&inbox->waiting);
        inbox->waiting_size -= sizeof *arrival + arrival->size;
        inbox->spent = arrival;
    }
    return true;
}

void inbox_free(struct inbox *inbox)
{
    inbox_collect(inbox);
    vector_each (item, &inbox->waiting)
        free(item->value);
    vector_free(&inbox->waiting);
    vector_free(&inbox->arrived);
    free(inbox->spent);
}
