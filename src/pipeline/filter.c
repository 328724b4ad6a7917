#include "pipeline/filter.h"

#include "base/text.h"

static bool take_percent(const char **text, double *fraction)
{
    char *end;
    *fraction = strtod(*text, &end) / 100;
    bool valid = end != *text && *end == '%' && *fraction >= 0 && *fraction <= 1;
    *text = end + valid;
    return valid;
}

/* "10%/2" is the second tenth, "10%-30%" is a range, and "10%" is the first tenth. */
static bool parse_percentages(const char *text, struct time_range recorded, struct time_range *range)
{
    double from = 0, to;
    uint64_t slice;
    if (!take_percent(&text, &to))
        return false;
    if (*text == '-') {
        text++;
        from = to;
        if (!take_percent(&text, &to) || *text)
            return false;
    } else if (*text) {
        if (*text != '/' || !text_to_unsigned(text + 1, &slice) || !slice)
            return false;
        from = to * (double)(slice - 1);
        to *= (double)slice;
    }
    double length = (double)(recorded.last - recorded.first);
    if (to > 1.000001)
        return false;
    range->first = recorded.first + (uint64_t)(from * length + 0.5);
    range->last = to >= 1 ? recorded.last : recorded.first + (uint64_t)(to * length + 0.5) - 1;
    return true;
}

/* "START,STOP" in seconds, where either may be left out. */
static bool parse_seconds(const char *text, struct time_range *range)
{
    const char *comma = strchrnul(text, ',');
    *range = (struct time_range){0, UINT64_MAX};
    if (comma != text && !text_to_nanoseconds(text, (size_t)(comma - text), &range->first))
        return false;
    return !*comma || !comma[1] || text_to_nanoseconds(comma + 1, strlen(comma + 1), &range->last);
}

bool filter_parse_times(struct filter *filter, const char *text, struct time_range recorded,
                        struct error *err)
{
    bool percentages = strchr(text, '%');
    if (percentages && !recorded.last)
        return error_set(err, "--time %s: the input does not say when it starts and ends, so give seconds",
                         text);
    CLEANUP(string_vector_free) string_vector pieces = {0};
    text_split(text, percentages ? ", " : " ", &pieces);
    vector_each (piece, &pieces) {
        struct time_range range;
        bool parsed =
            percentages ? parse_percentages(*piece, recorded, &range) : parse_seconds(*piece, &range);
        if (!parsed || range.first > range.last)
            return error_set(
                err, "--time %s: expected START,STOP in seconds, or a share such as 10%%-30%% or 10%%/2",
                *piece);
        vector_push(&filter->times, range);
    }
    return true;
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
                          copy_numbers(&filter->cpus)};
    vector_each (range, &filter->times)
        vector_push(&copy.times, *range);
    return copy;
}

void filter_free(struct filter *filter)
{
    string_vector_free(&filter->comms);
    string_vector_free(&filter->objects);
    string_vector_free(&filter->symbols);
    string_vector_free(&filter->spans);
    vector_free(&filter->pids);
    vector_free(&filter->tids);
    vector_free(&filter->cpus);
    vector_free(&filter->times);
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

uint64_t filter_time_within(const struct filter *filter, uint64_t start, uint64_t end)
{
    uint64_t inside = 0;
    vector_each (range, &filter->times) {
        uint64_t from = MAX(start, range->first), to = MIN(end, range->last);
        inside += to - MIN(from, to);
    }
    return filter->times.count ? MIN(inside, end - start) : end - start;
}

void filter_cut_wait(const struct filter *filter, uint64_t *end, uint64_t *duration)
{
    uint64_t start = *end - MIN(*end, *duration), inside = 0, last = 0;
    vector_each (range, &filter->times) {
        uint64_t from = MAX(start, range->first), to = MIN(*end, range->last);
        if (from < to) {
            inside += to - from;
            last = MAX(last, to);
        }
    }
    if (inside) {
        *end = last;
        *duration = MIN(*duration, inside);
    }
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
