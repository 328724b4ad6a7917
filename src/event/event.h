/*
 * The events of one recording, and which of them wrote a given record.
 *
 * One thread builds the list. After that any number may read it.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "event/wait.h"

struct event {
    struct perf_event_attr attr;
    char *name;      /* NULL until someone knows it */
    uint32_t index;  /* its place in the list */
    uint32_t leader; /* the index of its group's leader, or its own */
    u64_vector ids;  /* the kernel's, one for each descriptor that was opened */

    /* Byte offsets in a sample record, or 0 if the field is absent. */
    uint16_t id_offset, ip_offset, time_offset, cpu_offset;
    uint16_t fixed_size; /* of the record up to and including its period, after which fields vary in size */
    bool synthetic;      /* its samples are: see event/synthetic.h */

    /* In a recording of wall time the first event is a clock, and waits count as its samples. */
    bool wall;           /* this is that clock: weigh it by period, which is nanoseconds */
    uint32_t counted_as; /* for the event of the waits, the clock's index; otherwise its own */

    const char
        *weight; /* the field whose values a view has put in place of its periods, or NULL; not owned */

    /* If the attr gives no limit on callchains, and the recording was made here: this kernel's. Or 0. */
    uint32_t local_max_stack;

    /* What a hardware event of tasks counted in all, and for how long; or zeros. Known only at the end. */
    uint64_t count, time_running;
};

/* All zeros is an empty list. */
struct events {
    VECTOR(struct event *) all;
    struct map by_id;
};

struct event *events_add(struct events *events, const struct perf_event_attr *attr);
void events_add_id(struct events *events, struct event *event, uint64_t id);
void events_free(struct events *events);

void event_set_name(struct event *event, const char *name);

/* The length of its name without modifiers: that of "cycles" in "cycles:u". */
size_t event_bare_length(const struct event *event);

/* Whether that is its name, with or without the modifiers and the PMU. */
bool event_is_called(const struct event *event, const char *name);

/* "cycles:u" for "cpu_core/cycles/u". A name without a PMU stays as it is. The caller frees the result. */
char *event_name_without_pmu(const char *name);

/* Whether they are one event on two PMUs, such as those of two kinds of core. Their modifiers may differ. */
bool events_are_twins(const struct event *a, const struct event *b);

/* Whether records can be matched to their events: there is one event, or all keep an id in one place. */
bool events_are_distinct(const struct events *events);

static inline bool event_carries_waits(const struct event *event)
{
    return event->counted_as != event->index;
}

/* Whether they are those of `record --wall`. */
static inline bool events_tell_wall_time(const struct events *events)
{
    vector_each (event, &events->all)
        if ((*event)->wall)
            return true;
    return false;
}

/* The PERF_SAMPLE_* fields that at least one event records. */
uint64_t events_sample_fields(const struct events *events);

/* Whether every record carries a timestamp. */
bool events_are_timed(const struct events *events);

/* The event that wrote a sample, or NULL if its id is unknown. The list must not be empty. */
static inline const struct event *events_find_for_sample(const struct events *events,
                                                         const struct record *record)
{
    const struct event *first = events->all.items[0];
    if (events->all.count == 1 || !first->id_offset ||
        first->id_offset + sizeof(uint64_t) > record->bytes.size)
        return first;
    uint64_t id = load_u64(record->bytes.data + first->id_offset);
    return id ? map_get(&events->by_id, id) : first;
}

/* The same for a record of any type: NULL unless it is a sample. */
static inline const struct event *events_find_if_sample(const struct events *events,
                                                        const struct record *record)
{
    return record->type == PERF_RECORD_SAMPLE ? events_find_for_sample(events, record) : NULL;
}

/* The event that wrote any other record. Synthesized records belong to the first. */
const struct event *events_find_for_other(const struct events *events, const struct record *record);

/* A sample's timestamp, without decoding the rest. */
static inline uint64_t event_sample_time(const struct event *event, const struct record *record)
{
    bool present = event->time_offset && event->time_offset + sizeof(uint64_t) <= record->bytes.size;
    return present ? load_u64(record->bytes.data + event->time_offset) : 0;
}

/* The timestamp of any other kernel record, or 0. */
uint64_t events_other_time(const struct events *events, const struct record *record);

/* The timestamp of any record, or 0. */
uint64_t events_time(const struct events *events, const struct record *record);

/* Who wrote a sample or any other kernel record, and when. Returns false if it does not decode. */
bool events_identity(const struct events *events, const struct record *record, struct sample_identity *out);

/* For synthesizing side-band records: as from the event that carries the real ones, with only the id set. */
struct sideband_stamp events_sideband_stamp(const struct events *events);

/* Whether the event's periods are nanoseconds. */
bool event_is_clock(const struct perf_event_attr *attr);

/* Whether its samples add up to the CPU time used: a clock, or cycles at a frequency. */
bool event_tells_cpu_time(const struct perf_event_attr *attr);

/* Whether it counts the CPU's cycles, by the generic code or by a PMU's name for them. */
bool event_counts_cycles(const struct event *event);

/* Whether its samples have a call stack in any form. */
bool event_has_stacks(const struct perf_event_attr *attr);

/* Whether the event exists only to carry other records. */
bool event_is_dummy(const struct perf_event_attr *attr);

/* Whether samples hold registers and stack bytes to unwind. */
bool event_copies_stacks(const struct perf_event_attr *attr);

/* Whether each sample stands for the growth of the counters that were read with it. */
bool event_samples_counters(const struct perf_event_attr *attr);
