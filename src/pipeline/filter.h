/* Which samples a view takes, as with perf's --comms, --dsos, --time and the like. Read-only once built. */
#pragma once

#include "pipeline/time_ranges.h"
#include "process/model.h"

enum pattern_kind {
    PATTERN_FOCUS,
    PATTERN_IGNORE,
    PATTERN_HIDE,
    PATTERN_KINDS
};

/* --max-stack. Inlined calls do not count. */
struct stack_limit {
    bool is_set;
    bool keeps_outermost; /* of a callchain, as perf does when its trees start there */
    size_t frames;
};

/* An empty list lets everything through, so all zeros is no filter. */
struct filter {
    string_vector comms, objects, symbols, spans;
    int_vector pids, tids, cpus;
    string_vector tags; /* each key, and then a value */
    time_range_vector times;
    struct time_basis basis; /* for the owner to set before it parses times */
    bool keeps_last_instant; /* a wait is cut at the end of a range's last nanosecond, and not at its start */

    /* These are applied by pipeline/stack_filter.h, and not by the workers. */
    string_vector patterns[PATTERN_KINDS];
    unsigned states; /* a bit for each enum wait_state */
    bool without_inlines;
    bool hides_unresolved; /* frames without a symbol, and the samples that fell in them */
    struct stack_limit limit;
};

/* Reads the syntax of --time. Percentages need the times of the first and last samples, or else 0. */
bool filter_parse_times(struct filter *filter, const char *text, struct time_range recorded,
                        struct error *err);
struct filter filter_copy(const struct filter *filter);
void filter_free(struct filter *filter);

/* Whether any of the chosen times lies in [first, last]. */
bool filter_overlaps(const struct filter *filter, uint64_t first, uint64_t last);

/* Whether the sample is from the CPUs and times in view. As in perf, others count for nothing. */
bool filter_covers(const struct filter *filter, const struct sample_identity *identity);

/* How many of the nanoseconds from `start` until `end` lie in the chosen times. */
uint64_t filter_time_within(const struct filter *filter, uint64_t start, uint64_t end);

/* Cuts a wait down to what lies in the chosen times, and returns false if none of it does. */
bool filter_cut_wait(const struct filter *filter, uint64_t *end, uint64_t *duration);

/* Samples that fail these still count towards the total that shares are taken of. */
bool filter_takes_task(const struct filter *filter, const struct sample_identity *identity, const char *comm);
bool filter_takes_span(const struct filter *filter, const struct span *innermost);
bool filter_takes_tags(const struct filter *filter, const char *tags, const char *host);
bool filter_takes_frame(const struct filter *filter, struct frame *frame);

static inline bool filter_has_patterns(const struct filter *filter)
{
    return filter->patterns[PATTERN_FOCUS].count || filter->patterns[PATTERN_IGNORE].count ||
           filter->patterns[PATTERN_HIDE].count;
}

/* Whether the workers have nothing to apply. */
static inline bool filter_is_empty(const struct filter *filter)
{
    return !(filter->comms.count || filter->objects.count || filter->symbols.count || filter->pids.count ||
             filter->tids.count || filter->cpus.count || filter->times.count || filter->spans.count ||
             filter->tags.count);
}
