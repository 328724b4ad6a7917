#include "pipeline/time_ranges.h"

#include "base/text.h"

#include <time.h>

#define SECONDS_PER_DAY 86400

/* A damaged recording may claim to last for centuries. */
#define MAX_DAYS 4000

enum time_form time_form_of(const char *text)
{
    if (strchr(text, '%'))
        return TIME_SHARES;
    if (strchr(text, ':'))
        return TIME_OF_DAY;
    return strpbrk(text, "smhd") ? TIME_ELAPSED : TIME_TIMESTAMPS;
}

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

/* Cuts "START-STOP" or "START,STOP" in two, and returns the second, or NULL. */
static char *cut_stop(char *text)
{
    strsep(&text, "-,");
    return text;
}

/* A number without a unit has the `other` end's, as in "2-3.5s". */
static bool parse_duration(const char *text, const char *other, uint64_t *nanoseconds)
{
    static const char digits[] = "0123456789.";
    AUTO_FREE char *whole =
        memory_format("%s%s", text, text[strspn(text, digits)] ? "" : other + strspn(other, digits));
    return text_to_duration(whole, nanoseconds);
}

static bool parse_elapsed(char *start, uint64_t origin, struct time_range *range)
{
    const char *stop = cut_stop(start);
    uint64_t from = 0, to = UINT64_MAX;
    if (!stop || (*start && !parse_duration(start, stop, &from)) ||
        (*stop && !parse_duration(stop, start, &to)))
        return false;
    /* A span or a mark may come before the first sample. */
    *range = (struct time_range){from ? saturating_add(origin, from) : 0, saturating_add(origin, to) - 1};
    return from < to;
}

/* "14:03", "14:03:10" or "14:03:10.25", as nanoseconds on the clock's face. */
static bool parse_clock(char *text, uint64_t *nanoseconds)
{
    const char *hour_text = strsep(&text, ":"), *minute_text = strsep(&text, ":");
    uint64_t hours, minutes, rest = 0;
    if (!minute_text || strlen(minute_text) != 2 || !text_to_unsigned(hour_text, &hours) ||
        !text_to_unsigned(minute_text, &minutes) || (text && !text_to_nanoseconds(text, strlen(text), &rest)))
        return false;
    *nanoseconds = (hours * 60 + minutes) * 60 * NS_PER_SECOND + rest;
    return hours < 24 && minutes < 60 && rest < 60 * NS_PER_SECOND;
}

/* The timestamp at which local clocks showed a time, so many days after the recording's first. */
static uint64_t timestamp_at(struct time_basis basis, int day, uint64_t clock)
{
    time_t start = (time_t)((basis.origin + basis.wall_shift) / NS_PER_SECOND);
    struct tm date;
    localtime_r(&start, &date);
    int seconds = (int)(clock / NS_PER_SECOND);
    time_t wall = mktime(&(struct tm){seconds % 60, seconds / 60 % 60, seconds / 3600, date.tm_mday + day,
                                      date.tm_mon, date.tm_year, .tm_isdst = -1});
    int64_t timestamp = (int64_t)((uint64_t)wall * NS_PER_SECOND + clock % NS_PER_SECOND - basis.wall_shift);
    return (uint64_t)MAX(timestamp, 1);
}

/* A range with one end runs from that time where it is nearest to the recording. */
static uint64_t nearest_timestamp(struct time_basis basis, uint64_t clock)
{
    uint64_t today = timestamp_at(basis, 0, clock), tomorrow = timestamp_at(basis, 1, clock);
    uint64_t yesterday = timestamp_at(basis, -1, clock);
    uint64_t before = today < basis.origin ? today : yesterday,
             after = today < basis.origin ? tomorrow : today;
    return after - MIN(after, basis.end) <= basis.origin - MIN(basis.origin, before) ? after : before;
}

/* It adds the range of every day of the recording. One that stops before it starts runs over midnight. */
static bool parse_time_of_day(char *start, struct time_basis basis, time_range_vector *ranges)
{
    char *stop = cut_stop(start);
    uint64_t from = 0, to = 0;
    if (!stop || (*start && !parse_clock(start, &from)) || (*stop && !parse_clock(stop, &to)))
        return false;
    if (!*start || !*stop) {
        vector_push(ranges, (struct time_range){*start ? nearest_timestamp(basis, from) : 0,
                                                *stop ? nearest_timestamp(basis, to) - 1 : UINT64_MAX});
        return true;
    }
    uint64_t days = MIN((basis.end - basis.origin) / NS_PER_SECOND / SECONDS_PER_DAY + 2, MAX_DAYS);
    for (int day = -1; day < (int)days; day++) {
        uint64_t first = timestamp_at(basis, day, from), after = timestamp_at(basis, day + (to < from), to);
        vector_push(ranges, (struct time_range){MIN(first, after - 1), after - 1});
    }
    /* A gap of more than half a day is more likely a slip than a wish for all but that gap. */
    return from < to || from - to > SECONDS_PER_DAY / 2 * NS_PER_SECOND;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct time_range *)left)->first, ((const struct time_range *)right)->first);
}

static void join_overlaps(time_range_vector *ranges)
{
    vector_sort(ranges, compare_ranges);
    size_t kept = 0;
    vector_each (range, ranges) {
        if (kept && range->first <= ranges->items[kept - 1].last)
            ranges->items[kept - 1].last = MAX(ranges->items[kept - 1].last, range->last);
        else
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

static bool parse_piece(time_range_vector *ranges, enum time_form form, const char *piece,
                        struct time_range recorded, struct time_basis basis)
{
    AUTO_FREE char *copy = memory_string(piece);
    if (form == TIME_OF_DAY)
        return parse_time_of_day(copy, basis, ranges);
    struct time_range range = {0};
    bool parsed;
    if (form == TIME_ELAPSED)
        parsed = parse_elapsed(copy, basis.origin, &range);
    else if (form == TIME_SHARES)
        parsed = parse_percentages(piece, recorded, &range);
    else
        parsed = parse_seconds(piece, &range);
    vector_push(ranges, range);
    return parsed && range.first <= range.last;
}

bool time_ranges_parse(time_range_vector *ranges, const char *text, struct time_range recorded,
                       struct time_basis basis, struct error *err)
{
    enum time_form form = time_form_of(text);
    if (form == TIME_SHARES && !recorded.last)
        return error_set(err, "--time %s: the input does not say when it starts and ends, so give seconds",
                         text);
    CLEANUP(string_vector_free) string_vector pieces = {0};
    text_split(text, form == TIME_SHARES ? ", " : " ", &pieces);
    vector_each (piece, &pieces) {
        if (parse_piece(ranges, form, *piece, recorded, basis))
            continue;
        (void)error_set(
            err, "--time %s: expected START,STOP in seconds, or a share such as 10%%-30%% or 10%%/2", *piece);
        return error_hint(err, "2s-3.5s counts from the start, and 14:03:10-14:03:12 is the time of day; the "
                               "earlier end comes first");
    }
    join_overlaps(ranges);
    return true;
}
