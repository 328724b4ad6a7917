#include "pipeline/filter.h"

#include "base/tags.h"
#include "base/text.h"

bool filter_parse_times(struct filter *filter, const char *text, struct time_range recorded,
                        struct error *err)
{
    filter->keeps_last_instant = time_form_is_relative(time_form_of(text));
    return time_ranges_parse(&filter->times, text, recorded, filter->basis, err);
}

static string_vector copy_names(const string_vector *names)
{
    string_vector copy = {0};
    vector_each (name, names)
        vector_push(&copy, memory_string(*name));
    return copy;
}

static int_vector copy_numbers(const int_vector *numbers)
{
    int_vector copy = {0};
    vector_each (number, numbers)
        vector_push(&copy, *number);
    return copy;
}

struct filter filter_copy(const struct filter *filter)
{
    struct filter copy = {copy_names(&filter->comms),   copy_names(&filter->objects),
                          copy_names(&filter->symbols), copy_names(&filter->spans),
                          copy_numbers(&filter->pids),  copy_numbers(&filter->tids),
                          copy_numbers(&filter->cpus),  copy_names(&filter->tags)};
    vector_each (range, &filter->times)
        vector_push(&copy.times, *range);
    copy.keeps_last_instant = filter->keeps_last_instant;
    for (size_t kind = 0; kind < PATTERN_KINDS; kind++)
        copy.patterns[kind] = copy_names(&filter->patterns[kind]);
    copy.states = filter->states;
    copy.without_inlines = filter->without_inlines;
    copy.hides_unresolved = filter->hides_unresolved;
    copy.limit = filter->limit;
    return copy;
}

void filter_free(struct filter *filter)
{
    string_vector_free(&filter->comms);
    string_vector_free(&filter->objects);
    string_vector_free(&filter->symbols);
    string_vector_free(&filter->spans);
    string_vector_free(&filter->tags);
    vector_free(&filter->pids);
    vector_free(&filter->tids);
    vector_free(&filter->cpus);
    vector_free(&filter->times);
    for (size_t kind = 0; kind < PATTERN_KINDS; kind++)
        string_vector_free(&filter->patterns[kind]);
}

static bool takes_number(const int_vector *list, int number)
{
    return !list->count || int_vector_has(list, number);
}

bool filter_overlaps(const struct filter *filter, uint64_t first, uint64_t last)
{
    vector_each (range, &filter->times)
        if (range->first <= last && range->last >= first)
            return true;
    return !filter->times.count;
}

bool filter_covers(const struct filter *filter, const struct sample_identity *identity)
{
    return filter_overlaps(filter, identity->time, identity->time) &&
           takes_number(&filter->cpus, identity->cpu);
}

/* The part of a wait that lies in a range, as its start and its end. */
static struct time_range cut_to(const struct filter *filter, struct time_range range, uint64_t start,
                                uint64_t end)
{
    uint64_t to = MIN(end, saturating_add(range.last, filter->keeps_last_instant));
    return (struct time_range){MIN(MAX(start, range.first), to), to};
}

uint64_t filter_time_within(const struct filter *filter, uint64_t start, uint64_t end)
{
    uint64_t inside = 0;
    vector_each (range, &filter->times) {
        struct time_range part = cut_to(filter, *range, start, end);
        inside += part.last - part.first;
    }
    return filter->times.count ? inside : end - start;
}

bool filter_cut_wait(const struct filter *filter, uint64_t *end, uint64_t *duration)
{
    if (!filter->times.count || !*duration)
        return true;
    uint64_t whole_end = *end, start = whole_end - MIN(whole_end, *duration);
    vector_each (range, &filter->times) {
        struct time_range part = cut_to(filter, *range, start, whole_end);
        if (part.first < part.last)
            *end = MIN(part.last, range->last);
    }
    *duration = filter_time_within(filter, start, whole_end);
    return *duration;
}

bool filter_takes_task(const struct filter *filter, const struct sample_identity *identity, const char *comm)
{
    return takes_number(&filter->pids, identity->pid) && takes_number(&filter->tids, identity->tid) &&
           (!filter->comms.count || (comm && string_vector_has(&filter->comms, comm)));
}

bool filter_takes_span(const struct filter *filter, const struct span *innermost)
{
    for (const struct span *span = innermost; span; span = span->outer)
        if (string_vector_has(&filter->spans, span->name))
            return true;
    return !filter->spans.count;
}

static bool takes_value(const string_vector *wanted, const char *key, struct bytes value)
{
    for (size_t i = 0; i < wanted->count; i += 2)
        if (text_equal(wanted->items[i], key) && strlen(wanted->items[i + 1]) == value.size &&
            memcmp(wanted->items[i + 1], value.data, value.size) == 0)
            return true;
    return false;
}

/* Each key must have one of the values that were given for it. */
bool filter_takes_tags(const struct filter *filter, const char *tags, const char *host)
{
    for (size_t i = 0; i < filter->tags.count; i += 2) {
        const char *key = filter->tags.items[i];
        bool is_host = host && text_equal(key, TAG_HOST);
        if (!takes_value(&filter->tags, key, is_host ? bytes_of(host, strlen(host)) : tags_find(tags, key)))
            return false;
    }
    return true;
}

static bool takes_object(const struct filter *filter, struct frame *frame)
{
    const struct object *object = frame->key.object;
    if (string_vector_has(&filter->objects, object->name) ||
        string_vector_has(&filter->objects, object->identity.path))
        return true;
    if (object->identity.kind != OBJECT_JIT ||
        !string_vector_has(&filter->objects, language_object_path(LANGUAGE_JAVASCRIPT)))
        return false;
    const struct symbol *symbol = frame_symbol(frame);
    return symbol && symbol->definition;
}

bool filter_takes_frame(const struct filter *filter, struct frame *frame)
{
    if (filter->objects.count && !takes_object(filter, frame))
        return false;
    if (!filter->symbols.count)
        return true;
    const struct symbol *symbol = frame_symbol(frame);
    return symbol && string_vector_has(&filter->symbols, symbol->name);
}
