#include "perfdata/read/scan.h"

#include "perfdata/format.h"

/* So many headers in a row hardly ever come about by chance. */
#define HEADERS_FOR_A_GUESS 3

static bool is_plain(uint32_t type)
{
    return type < FORMAT_FIRST_TOOL_RECORD ||
           !(format_is_compressed(type) || type == FORMAT_RECORD_AUXTRACE ||
             type == FORMAT_RECORD_TRACING_DATA);
}

static bool is_ordinary(const struct event *event)
{
    return event && !event->synthetic && !event_samples_counters(&event->attr);
}

/* Takes the leading samples of one event. Their id, if they need one, is that of the first. */
static void take_samples(struct record_scan *scan, const struct event *event, struct bytes *records,
                         struct time_range *range)
{
    const struct event *first = scan->events->all.items[0];
    size_t id_offset = scan->events->all.count > 1 ? first->id_offset : 0, time_offset = event->time_offset;
    size_t min_size = MAX(id_offset, time_offset) + sizeof(uint64_t);
    struct bytes rest = *records, next = rest;
    struct time_range times = *range;
    uint64_t id = id_offset ? load_u64(rest.data + id_offset) : 0;
    uint32_t count = 0;
    for (struct record record; record_take(&next, &record); rest = next, count++) {
        if (record.type != PERF_RECORD_SAMPLE || record.bytes.size < min_size ||
            (id_offset && load_u64(record.bytes.data + id_offset) != id))
            break;
        record_prefetch_after(&record);
        uint64_t time = time_offset ? load_u64(record.bytes.data + time_offset) : 0;
        times = (struct time_range){MIN(times.first, time), MAX(times.last, time)};
    }
    scan->samples.items[event->index] += count;
    *records = rest;
    *range = times;
}

static struct scan_step take_step(struct record_scan *scan, struct bytes *records)
{
    struct scan_step step = {.times.first = UINT64_MAX};
    const struct event *first = scan->events->all.items[0];
    struct record record;
    for (struct bytes next = *records; record_take(&next, &record) && is_plain(record.type);
         next = *records) {
        const struct event *event = events_find_if_sample(scan->events, &record);
        if (!is_ordinary(event) ||
            record.bytes.size < MAX(first->id_offset, event->time_offset) + sizeof(uint64_t)) {
            step.other_size = (uint32_t)record.bytes.size;
            *records = next;
            break;
        }
        take_samples(scan, event, records, &step.times);
        step.samples_size += (uint32_t)(records->data - record.bytes.data);
    }
    return step;
}

void scan_begin(struct record_scan *scan, const struct events *events, const uint8_t *start)
{
    scan->events = events;
    scan->records = bytes_of(start, 0);
    scan->steps.count = scan->samples.count = 0;
    scan->is_closed = false;
    while (scan->samples.count < events->all.count)
        vector_push(&scan->samples, 0);
}

size_t scan_records(struct record_scan *scan, struct bytes records)
{
    struct bytes rest = records;
    while (!scan->is_closed) {
        struct scan_step step = take_step(scan, &rest);
        if (step.samples_size || step.other_size)
            vector_push(&scan->steps, step);
        if (!step.other_size)
            break;
        scan->is_closed = load_u32(rest.data - step.other_size) == FORMAT_RECORD_ATTR;
    }
    scan->records.size += records.size - rest.size;
    return records.size - rest.size;
}

void scan_free(struct record_scan *scan)
{
    vector_free(&scan->steps);
    vector_free(&scan->samples);
}

static bool looks_like_records(struct bytes bytes)
{
    struct record record;
    for (int i = 0; i < HEADERS_FOR_A_GUESS; i++) {
        if (!record_take(&bytes, &record))
            return i && bytes.size < UINT16_MAX;
        if (!format_record_name(record.type) || record.bytes.size % 8)
            return false;
    }
    return true;
}

size_t scan_guess_start(struct bytes bytes)
{
    for (size_t start = 0; start < MIN(bytes.size, UINT16_MAX); start += 8)
        if (looks_like_records(bytes_of(bytes.data + start, bytes.size - start)))
            return start;
    return 0;
}
