#include "event/event.h"

#include "base/text.h"

#define MODIFIER_LETTERS "ukhIGHpPSDWeb"

static uint16_t offset_after(uint64_t type, uint64_t earlier_fields)
{
    return (uint16_t)(RECORD_HEADER_SIZE + 8 * __builtin_popcountll(type & earlier_fields));
}

struct event *events_add(struct events *events, const struct perf_event_attr *attr)
{
    const uint64_t before_time = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    uint64_t type = attr->sample_type;
    struct event *event = memory_new(struct event);
    event->attr = *attr;
    event->synthetic = synthetic_is_carried_by(attr);
    event->index = event->leader = event->counted_as = (uint32_t)events->all.count;
    if (event->synthetic && (type & WAIT_FIELDS) == WAIT_FIELDS && event->index &&
        event_is_clock(&events->all.items[0]->attr)) {
        events->all.items[0]->wall = true;
        event->counted_as = 0;
    }
    if (type & PERF_SAMPLE_IP)
        event->ip_offset = offset_after(type, PERF_SAMPLE_IDENTIFIER);
    if (type & PERF_SAMPLE_TIME)
        event->time_offset = offset_after(type, before_time);
    if (type & PERF_SAMPLE_IDENTIFIER)
        event->id_offset = RECORD_HEADER_SIZE;
    else if (type & PERF_SAMPLE_ID)
        event->id_offset = offset_after(type, before_time | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    const uint64_t before_cpu =
        before_time | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
    if (type & PERF_SAMPLE_CPU)
        event->cpu_offset = offset_after(type, before_cpu);
    event->fixed_size = offset_after(type, before_cpu | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD);
    vector_push(&events->all, event);
    return event;
}

void events_add_id(struct events *events, struct event *event, uint64_t id)
{
    vector_push(&event->ids, id);
    map_put(&events->by_id, id, event);
}

void events_free(struct events *events)
{
    vector_each (event, &events->all) {
        free((*event)->name);
        vector_free(&(*event)->ids);
        free(*event);
    }
    vector_free(&events->all);
    map_free(&events->by_id);
}

void event_set_name(struct event *event, const char *name)
{
    free(event->name);
    event->name = memory_string(name);
}

static bool are_modifiers(const char *text)
{
    return !text[strspn(text, MODIFIER_LETTERS)];
}

size_t event_bare_length(const struct event *event)
{
    const char *colon = strrchr(event->name, ':'), *slash = strrchr(event->name, '/');
    if (slash && slash != strchr(event->name, '/') && are_modifiers(slash + 1))
        return (size_t)(slash + 1 - event->name);
    bool modified = colon && are_modifiers(colon + 1) &&
                    (event->attr.type != PERF_TYPE_TRACEPOINT || colon != strchr(event->name, ':'));
    return modified ? (size_t)(colon - event->name) : strlen(event->name);
}

/* Absent parts are empty. */
struct name_parts {
    struct bytes pmu, event, terms, modifiers;
};

static struct bytes take_until(const char **text, const char *stops)
{
    struct bytes taken = bytes_of(*text, strcspn(*text, stops));
    *text += taken.size;
    return taken;
}

static bool are_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* "EVENT[:MODIFIERS]", or "PMU/EVENT[,TERMS]/[MODIFIERS]", or as perf 6.1 has it "PMU/EVENT:MODIFIERS/". */
static struct name_parts split_name(const char *name)
{
    struct name_parts parts = {0};
    const char *at = name, *slash = strchr(name, '/'), *closing = slash ? strchr(slash + 1, '/') : NULL;
    if (!closing || slash[1 + strcspn(slash + 1, "=,:/")] == '=' || closing == slash + 1) {
        const char *colon = strrchr(name, ':');
        if (!colon || !are_modifiers(colon + 1))
            return (struct name_parts){.event = take_until(&at, "")};
        return (struct name_parts){.event = bytes_of(name, (size_t)(colon - name)),
                                   .modifiers = bytes_of(colon + 1, strlen(colon + 1))};
    }
    parts.pmu = take_until(&at, "/");
    at++;
    parts.event = take_until(&at, ",:/");
    parts.terms = take_until(&at, ":/");
    at += strspn(at, "/:");
    parts.modifiers = take_until(&at, "/");
    return parts;
}

bool event_is_called(const struct event *event, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(event->name, name, length) == 0 &&
        (!event->name[length] || length == event_bare_length(event)))
        return true;
    if (!strchr(event->name, '/'))
        return false;
    struct name_parts own = split_name(event->name), asked = split_name(name);
    return own.pmu.size && are_equal(asked.event, own.event) &&
           (!asked.pmu.size || are_equal(asked.pmu, own.pmu)) &&
           (!asked.terms.size || are_equal(asked.terms, own.terms)) &&
           (!asked.modifiers.size || are_equal(asked.modifiers, own.modifiers));
}

char *event_name_without_pmu(const char *name)
{
    struct name_parts parts = split_name(name);
    if (!parts.pmu.size)
        return memory_string(name);
    return memory_format("%.*s%s%.*s", (int)parts.event.size, (const char *)parts.event.data,
                         parts.modifiers.size ? ":" : "", (int)parts.modifiers.size,
                         (const char *)parts.modifiers.data);
}

bool events_are_twins(const struct event *a, const struct event *b)
{
    const struct perf_event_attr *one = &a->attr, *other = &b->attr;
    if (abi_has_extended_type(one) && one->type == other->type)
        return one->config != other->config && (uint32_t)one->config == (uint32_t)other->config;
    /* A name term gives each the same name. */
    if (text_equal(a->name, b->name))
        return one->type != other->type && MIN(one->type, other->type) >= PERF_TYPE_RAW;
    struct name_parts first = split_name(a->name), second = split_name(b->name);
    return !are_equal(first.pmu, second.pmu) && are_equal(first.event, second.event) &&
           are_equal(first.terms, second.terms);
}

bool events_are_distinct(const struct events *events)
{
    vector_each (event, &events->all) {
        const struct event *first = events->all.items[0];
        if ((*event)->id_offset != first->id_offset)
            return false;
        /* Without ids, all samples go to the first event, so they must at least decode alike. */
        if (!first->id_offset && (*event)->attr.sample_type != first->attr.sample_type)
            return false;
    }
    return true;
}

uint64_t events_sample_fields(const struct events *events)
{
    uint64_t fields = 0;
    vector_each (event, &events->all)
        fields |= (*event)->attr.sample_type;
    return fields;
}

bool events_are_timed(const struct events *events)
{
    bool any = false;
    vector_each (event, &events->all) {
        if (!(*event)->attr.sample_id_all)
            return false;
        any |= (*event)->time_offset != 0;
    }
    return any;
}

const struct event *events_find_for_other(const struct events *events, const struct record *record)
{
    const struct event *first = events->all.items[0], *found = NULL;
    if (events->all.count == 1 || !first->attr.sample_id_all)
        return first;
    struct sample_identity identity;
    if (first->attr.sample_type & PERF_SAMPLE_IDENTIFIER)
        found = map_get(&events->by_id, load_u64(record->bytes.data + record->bytes.size - sizeof(uint64_t)));
    else if (sample_decode_trailer(&first->attr, record, &identity))
        found = map_get(&events->by_id, identity.id);
    return found ? found : first;
}

uint64_t events_other_time(const struct events *events, const struct record *record)
{
    struct sample_identity identity;
    if (!sample_decode_trailer(&events_find_for_other(events, record)->attr, record, &identity))
        return 0;
    return identity.time == UINT64_MAX ? 0 : identity.time;
}

uint64_t events_time(const struct events *events, const struct record *record)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return events_other_time(events, record);
    const struct event *event = events_find_for_sample(events, record);
    return event ? event_sample_time(event, record) : 0;
}

bool events_identity(const struct events *events, const struct record *record, struct sample_identity *out)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return sample_decode_trailer(&events_find_for_other(events, record)->attr, record, out);
    const struct event *event = events_find_for_sample(events, record);
    struct sample sample;
    if (!event || !sample_decode(&event->attr, record, &sample))
        return false;
    *out = sample.identity;
    return true;
}

struct sideband_stamp events_sideband_stamp(const struct events *events)
{
    const struct event *found = events->all.items[0];
    vector_each (event, &events->all)
        if ((*event)->attr.comm)
            found = *event;
    return (struct sideband_stamp){&found->attr, {.id = found->ids.count ? found->ids.items[0] : 0}};
}

bool event_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static bool is_generic_cycles(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

bool event_tells_cpu_time(const struct perf_event_attr *attr)
{
    return event_is_clock(attr) || (is_generic_cycles(attr) && attr->freq && attr->sample_freq);
}

bool event_counts_cycles(const struct event *event)
{
    return is_generic_cycles(&event->attr) || event_is_called(event, "cycles") ||
           event_is_called(event, "cpu-cycles") || event_is_called(event, "cpu_cycles");
}

bool event_has_stacks(const struct perf_event_attr *attr)
{
    return (attr->sample_type & PERF_SAMPLE_CALLCHAIN) || event_copies_stacks(attr) ||
           (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

bool event_is_dummy(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

bool event_copies_stacks(const struct perf_event_attr *attr)
{
    const uint64_t both = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    return (attr->sample_type & both) == both;
}

bool event_samples_counters(const struct perf_event_attr *attr)
{
    return (attr->sample_type & PERF_SAMPLE_READ) && (attr->read_format & PERF_FORMAT_ID);
}
