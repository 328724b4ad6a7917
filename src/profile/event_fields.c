#include "profile/event_fields.h"

#include "base/text.h"

#include <inttypes.h>

#define KEY_PREFIX "field:"

const char *event_fields_name(const char *key)
{
    return text_starts_with(key, KEY_PREFIX) && key[strlen(KEY_PREFIX)] ? key + strlen(KEY_PREFIX) : NULL;
}

static bool refuse_name(struct tracepoints *formats, const struct events *events, const char *name,
                        struct error *err)
{
    CLEANUP(string_vector_free) string_vector all = {0}, listed = {0};
    vector_each (event, &events->all)
        if ((*event)->attr.type == PERF_TYPE_TRACEPOINT)
            tracepoints_field_names(formats, (*event)->attr.config, &all);
    AUTO_BUFFER struct buffer list = {0};
    vector_each (other, &all) {
        if (string_vector_has(&listed, *other))
            continue;
        vector_push(&listed, memory_string(*other));
        buffer_format(&list, "%s%s", list.size ? ", " : "", *other);
    }
    (void)error_set(err, "none of its events has a field '%s'", name);
    return list.size && error_hint(err, "these are: %s", buffer_terminate(&list));
}

/* Gives the field of each event, to be freed. An event that lacks it has one of size 0. */
static struct tracepoint_field *find_in_all(struct tracepoints *formats, const struct events *events,
                                            const char *name, struct error *err)
{
    struct tracepoint_field *found = memory_zeroed(events->all.count, sizeof *found);
    bool any = false;
    vector_each (item, &events->all) {
        const struct event *event = *item;
        if (event->attr.type != PERF_TYPE_TRACEPOINT || !(event->attr.sample_type & PERF_SAMPLE_RAW))
            continue;
        found[event->index] = tracepoints_field(formats, event->attr.config, name);
        any |= found[event->index].size;
    }
    if (any)
        return found;
    free(found);
    (void)refuse_name(formats, events, name, err);
    return NULL;
}

static bool find_label(struct event_fields *fields, struct tracepoints *formats, const struct events *events,
                       size_t index, const char *name, struct error *err)
{
    AUTO_FREE struct tracepoint_field *found = find_in_all(formats, events, name, err);
    for (size_t i = 0; found && i < events->all.count; i++) {
        if (found[i].is_array)
            return error_set(err, "cannot sort by %s: in %s it is an array", name,
                             events->all.items[i]->name);
        fields->by_event.items[i].labels[index] = found[i];
    }
    return found;
}

static bool find_weight(struct event_fields *fields, struct tracepoints *formats, struct events *events,
                        const char *name, struct error *err)
{
    AUTO_FREE struct tracepoint_field *found = find_in_all(formats, events, name, err);
    for (size_t i = 0; found && i < events->all.count; i++) {
        struct event *event = events->all.items[i];
        if (found[i].is_array || found[i].is_text)
            return error_set(err, "cannot weigh by %s: in %s it is not a number", name, event->name);
        fields->by_event.items[i].weight = found[i];
        event->weight = found[i].size ? name : NULL;
    }
    return found;
}

bool event_fields_find(struct event_fields *fields, const struct field_names *names, struct events *events,
                       struct bytes tracing_data, struct error *err)
{
    if (!tracing_data.size)
        return error_set(err, "it has no tracepoint or probe, and so no field '%s'",
                         names->weight ? names->weight : names->labels[0]);
    struct tracepoints *formats = tracepoints_parse(tracing_data, NULL, NULL, err);
    fields->has_labels = names->labels[0];
    fields->has_weight = names->weight;
    while (fields->by_event.count < events->all.count)
        vector_push(&fields->by_event, (struct fields_of_event){0});
    bool found = formats && (!names->weight || find_weight(fields, formats, events, names->weight, err));
    for (size_t i = 0; found && i < LABEL_FIELDS && names->labels[i]; i++)
        found = find_label(fields, formats, events, i, names->labels[i], err);
    tracepoints_free(formats);
    return found;
}

void event_fields_free(struct event_fields *fields)
{
    vector_free(&fields->by_event);
}

/* A member of a group that its leader samples for has the leader's raw data, which is not in its format. */
static const struct fields_of_event *fields_of(const struct event_fields *fields,
                                               const struct resolved_sample *resolved)
{
    static const struct fields_of_event none;
    struct bytes raw = resolved->sample->raw;
    bool is_own = raw.size >= sizeof(uint16_t) && load_u16(raw.data) == resolved->event->attr.config;
    return is_own && resolved->event->index < fields->by_event.count
               ? &fields->by_event.items[resolved->event->index]
               : &none;
}

static uint64_t weigh(struct event_fields *fields, struct tracepoint_field field,
                      const struct resolved_sample *resolved)
{
    int64_t value = tracepoint_field_number(field, resolved->sample->raw);
    if (field.is_signed && value < 0) {
        fields->any_negative = true;
        value = 0;
    }
    /* With a fixed period that its samples also store, the kernel records every hit of a tracepoint. */
    const struct perf_event_attr *attr = &resolved->event->attr;
    bool has_every_hit = !attr->freq && (attr->sample_type & PERF_SAMPLE_PERIOD);
    uint64_t weight;
    return __builtin_mul_overflow((uint64_t)value, has_every_hit ? 1 : resolved->sample->period, &weight)
               ? UINT64_MAX
               : weight;
}

bool event_fields_take(struct event_fields *fields, const struct resolved_sample *resolved, uint64_t *period)
{
    const struct fields_of_event *own = fields_of(fields, resolved);
    bool has_label = false;
    for (size_t i = 0; i < LABEL_FIELDS; i++)
        has_label |= own->labels[i].size;
    if ((fields->has_labels && !has_label) || (fields->has_weight && !own->weight.size))
        return false;
    if (fields->has_weight)
        *period = weigh(fields, own->weight, resolved);
    return true;
}

void event_fields_add_label(struct buffer *out, const struct event_fields *fields, size_t index,
                            const struct resolved_sample *resolved)
{
    struct tracepoint_field field = fields_of(fields, resolved)->labels[index];
    if (!field.size)
        return;
    if (field.is_text) {
        buffer_char(out, FIELD_IS_TEXT);
        buffer_add_bytes(out, tracepoint_field_text(field, resolved->sample->raw));
        return;
    }
    int64_t value = tracepoint_field_number(field, resolved->sample->raw);
    bool is_negative = field.is_signed && value < 0;
    buffer_char(out, is_negative ? FIELD_IS_NEGATIVE : FIELD_IS_NUMBER);
    if (field.is_hex && !is_negative) {
        buffer_text(out, "0x");
        buffer_hex(out, (uint64_t)value, 0);
    } else if (value >= 0 || is_negative) {
        buffer_decimal(out, value, 0, ' ');
    } else {
        buffer_format(out, "%" PRIu64, (uint64_t)value);
    }
}

static int rank_of(const char *label)
{
    static const char kinds[] = {FIELD_IS_NEGATIVE, FIELD_IS_NUMBER, FIELD_IS_TEXT, '\0'};
    return (int)(strchr(kinds, label ? *label : '\0') - kinds);
}

int event_fields_compare_labels(const char *a, const char *b)
{
    if (!a || !b || *a != *b)
        return COMPARE(rank_of(a), rank_of(b));
    int order = *a == FIELD_IS_TEXT ? 0 : COMPARE(strlen(a), strlen(b));
    if (!order)
        order = strcmp(a, b);
    return *a == FIELD_IS_NEGATIVE ? -order : order;
}
