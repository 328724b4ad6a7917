#include "view/text/fields.h"

#include "base/text.h"

#define PLACE_FIELDS (FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO)
#define COMMON_FIELDS (FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT)

/* In the order of the bits. */
static const struct {
    const char *name;
    uint64_t needs; /* any one of these PERF_SAMPLE_* bits */
} known[] = {
    {"comm"},
    {"pid", PERF_SAMPLE_TID},
    {"tid", PERF_SAMPLE_TID},
    {"cpu", PERF_SAMPLE_CPU},
    {"time", PERF_SAMPLE_TIME},
    {"period"},
    {"event"},
    {"trace"},
    {"addr", PERF_SAMPLE_ADDR},
    {"data_src", PERF_SAMPLE_DATA_SRC},
    {"weight", PERF_SAMPLE_WEIGHT | ABI_SAMPLE_WEIGHT_STRUCT},
    {"ip", PERF_SAMPLE_IP},
    {"sym"},
    {"symoff"},
    {"dso"},
    {"srcline"},
    {"brstack", PERF_SAMPLE_BRANCH_STACK},
    {"ins_lat", ABI_SAMPLE_WEIGHT_STRUCT},
    {"span"},
};

static bool find_field(const char *name, unsigned *bit, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < countof(known); i++) {
        *bit = 1U << i;
        if (text_equal(known[i].name, name))
            return true;
        buffer_format(&list, "%s%s", i ? ", " : "", known[i].name);
    }
    (void)error_set(err, "field '%s' is not supported", name);
    return error_hint(err, "these are: %s", buffer_terminate(&list));
}

bool fields_parse(struct field_choice *choice, const char *text, struct error *err)
{
    static const char *const prefixes[FIELD_CLASSES] = {"hw:", "sw:", "trace:", "raw:"};
    size_t first = 0, end = FIELD_CLASSES;
    for (size_t i = 0; i < FIELD_CLASSES && end - first > 1; i++) {
        if (text_starts_with(text, prefixes[i])) {
            text += strlen(prefixes[i]);
            first = i;
            end = i + 1;
        }
    }
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(text, ", ", &names);
    unsigned listed = 0, added = 0, removed = 0, bit;
    vector_each (name, &names) {
        char sign = **name;
        if (!find_field(*name + (sign == '+' || sign == '-'), &bit, err))
            return false;
        added |= sign == '+' ? bit : 0;
        removed |= sign == '-' ? bit : 0;
        listed |= sign != '+' && sign != '-' ? bit : 0;
    }
    if (listed ? added || removed : !names.count)
        return error_set(err, "-F takes either a list of fields, or changes such as +pid,-period");
    for (size_t i = first; i < end; i++) {
        choice->classes[i].replaced |= listed != 0;
        choice->classes[i].added = listed ? listed : (choice->classes[i].added | added) & ~removed;
        choice->classes[i].removed = listed ? 0 : (choice->classes[i].removed | removed) & ~added;
    }
    return true;
}

static enum field_class class_of(const struct perf_event_attr *attr)
{
    if (synthetic_is_carried_by(attr) && !(attr->sample_type & PERF_SAMPLE_PERIOD))
        return FIELDS_TRACEPOINT;
    switch (attr->type) {
    case PERF_TYPE_SOFTWARE:
        return FIELDS_SOFTWARE;
    case PERF_TYPE_TRACEPOINT:
        return FIELDS_TRACEPOINT;
    case PERF_TYPE_RAW:
        return FIELDS_RAW;
    default:
        return FIELDS_HARDWARE;
    }
}

static unsigned recorded_fields(const struct perf_event_attr *attr)
{
    unsigned fields = 0;
    for (size_t i = 0; i < countof(known); i++)
        fields |= (unsigned)(!known[i].needs || (attr->sample_type & known[i].needs)) << i;
    return fields;
}

/* Those of an event's fields that only describe another, which it lacks. */
static unsigned orphan_fields(unsigned fields)
{
    unsigned orphans = fields & FIELD_IP ? 0 : FIELD_SRCLINE;
    if (!(fields & (FIELD_IP | FIELD_ADDR)))
        orphans |= FIELD_SYM | FIELD_SYMOFF | (fields & FIELD_BRSTACK ? 0 : FIELD_DSO);
    return fields & FIELD_SYM ? orphans : orphans | FIELD_SYMOFF;
}

bool fields_check(const struct field_choice *choice, const struct events *events, struct warnings *warnings,
                  struct error *err)
{
    unsigned wanted = 0, recorded = 0, orphans = ~0U;
    vector_each (event, &events->all) {
        wanted |= (*event)->synthetic ? 0 : choice->classes[class_of(&(*event)->attr)].added;
        recorded |= recorded_fields(&(*event)->attr);
        orphans &= orphan_fields(fields_for(choice, *event, true));
    }
    if (wanted & ~recorded)
        return error_set(err, "cannot print the field '%s': its samples do not have it",
                         known[__builtin_ctz(wanted & ~recorded)].name);
    if (wanted & orphans)
        warnings_add(warnings, "cannot print the field '%s' without %s",
                     known[__builtin_ctz(wanted & orphans)].name,
                     (wanted & orphans) == FIELD_SYMOFF ? "'ip' and 'sym'" : "'ip'");
    return true;
}

unsigned fields_for(const struct field_choice *choice, const struct event *event, bool with_stacks)
{
    const struct perf_event_attr *attr = &event->attr;
    enum field_class class = class_of(attr);
    unsigned fields = COMMON_FIELDS | FIELD_PERIOD | FIELD_TRACE | PLACE_FIELDS;
    bool has_trace = class == FIELDS_TRACEPOINT || event_carries_waits(event);
    if (class == FIELDS_TRACEPOINT)
        fields = COMMON_FIELDS | FIELD_TRACE | (with_stacks && event_has_stacks(attr) ? PLACE_FIELDS : 0);
    else if (class == FIELDS_RAW)
        fields |= FIELD_ADDR | FIELD_DATA_SRC | FIELD_WEIGHT | FIELD_INS_LAT;
    if (choice->classes[class].replaced)
        fields = 0;
    fields =
        (fields | choice->classes[class].added) & ~choice->classes[class].removed & recorded_fields(attr);
    return has_trace ? fields : fields & ~(unsigned)FIELD_TRACE;
}
