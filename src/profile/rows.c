#include "profile/rows.h"

#include "base/thread.h"

#define FETCH_AHEAD 8

/* Groups are summed one after another, so an array finds a site's row, and nothing is hashed. */
struct row_sums {
    row_vector rows;
    uint32_t *places; /* by site: one more than the index of its latest row */
    uint32_t group;
    uint32_t rows_before; /* those of earlier groups */
};

struct summing {
    const struct profile *profile;
    struct grouping grouping;
    row_vector *parts; /* by job */
};

uint32_t rows_group_by_labels(const void *groups, const struct profile_sample *sample)
{
    return ((const uint32_t *)groups)[sample->labels];
}

static void begin_group(struct row_sums *sums, uint32_t group)
{
    sums->group = group;
    sums->rows_before = (uint32_t)sums->rows.count;
}

static __attribute__((noinline)) void add_row(struct row_sums *sums, uint32_t site)
{
    vector_push(&sums->rows, (struct row){sums->group, site});
    sums->places[site] = (uint32_t)sums->rows.count;
}

static inline struct row *find_row(struct row_sums *sums, uint32_t site)
{
    if (unlikely(sums->places[site] <= sums->rows_before))
        add_row(sums, site);
    return &sums->rows.items[sums->places[site] - 1];
}

/* `number` is the sample's index plus one. */
static inline void add_to_total(struct row *row, size_t number, struct counts counts, bool listed)
{
    if (unlikely(row->last_counted == number))
        return;
    if (listed) {
        buffer_varint(&row->samples, number - row->last_listed);
        row->last_listed = (uint32_t)number;
    }
    row->last_counted = (uint32_t)number;
    counts_add(&row->total, counts);
}

/* It is inlined for each value of `listed`, so that the usual loop has no call in it. */
static inline __attribute__((always_inline)) void add_stack(struct row_sums *sums,
                                                            const struct projection *sites,
                                                            const struct profile_sample *sample,
                                                            size_t number, bool listed)
{
    const uint32_t *first = sites->first, *ids = sites->ids.items;
    struct counts counts = sample->counts;
    for (const uint32_t *at = sample->stack, *end = at + sample->depth; at < end; at++)
        for (const uint32_t *site = ids + first[*at], *last = ids + first[*at + 1]; site < last; site++)
            add_to_total(find_row(sums, *site), number, counts, listed);
}

static void add_sample(struct row_sums *sums, const struct grouping *grouping,
                       const struct profile_sample *sample, size_t index)
{
    uint32_t leaf = grouping->sites->of_leaf[sample->leaf];
    if (leaf != NO_ID) {
        struct row *row = find_row(sums, leaf);
        counts_add(&row->self, sample->counts);
        add_to_total(row, index + 1, sample->counts, grouping->listed != ROWS_LIST_NOTHING);
    }
    if (grouping->listed == ROWS_LIST_TOTAL)
        add_stack(sums, grouping->sites, sample, index + 1, true);
    else
        add_stack(sums, grouping->sites, sample, index + 1, false);
}

/* Adds the samples in a range of indices, group by group. */
static void add_groups(struct row_sums *sums, const struct summing *summing, size_t start, size_t count)
{
    const struct grouping *grouping = &summing->grouping;
    struct profile_sample *const *samples = summing->profile->samples.items;
    AUTO_FREE uint32_t *groups = memory_zeroed(count, sizeof *groups);
    AUTO_FREE size_t *ends = memory_zeroed(grouping->group_count + 1, sizeof *ends);
    for (size_t i = 0; i < count; i++) {
        groups[i] = grouping->group_of(grouping->context, samples[start + i]);
        if (groups[i] != NO_ID)
            ends[groups[i] + 1]++;
    }
    for (size_t group = 1; group < grouping->group_count; group++)
        ends[group] += ends[group - 1];
    AUTO_FREE uint32_t *order = memory_zeroed(count + FETCH_AHEAD, sizeof *order);
    for (size_t i = 0; i < count; i++)
        if (groups[i] != NO_ID)
            order[ends[groups[i]]++] = (uint32_t)(start + i);
    for (size_t group = 0, i = 0; group < grouping->group_count; group++) {
        for (begin_group(sums, (uint32_t)group); i < ends[group]; i++) {
            __builtin_prefetch(samples[order[i + FETCH_AHEAD]]);
            add_sample(sums, grouping, samples[order[i]], order[i]);
        }
    }
}

static void sum_part(void *context, size_t job)
{
    const struct summing *summing = context;
    const struct profile *profile = summing->profile;
    const struct grouping *grouping = &summing->grouping;
    size_t start = profile->samples.count * job / profile->jobs,
           end = profile->samples.count * (job + 1) / profile->jobs;
    AUTO_FREE uint32_t *places = memory_zeroed(grouping->sites->count, sizeof *places);
    struct row_sums sums = {.places = places};
    if (grouping->group_count > 1)
        add_groups(&sums, summing, start, end - start);
    for (size_t i = start; grouping->group_count == 1 && i < end; i++) {
        __builtin_prefetch(profile->samples.items[MIN(i + FETCH_AHEAD, end - 1)]);
        if (grouping->group_of(grouping->context, profile->samples.items[i]) != NO_ID)
            add_sample(&sums, grouping, profile->samples.items[i], i);
    }
    summing->parts[job] = sums.rows;
}

static void add_part(struct row *row, struct row *part)
{
    counts_add(&row->self, part->self);
    counts_add(&row->total, part->total);
    if (part->samples.size)
        buffer_varint(&row->samples, 0);
    buffer_add_bytes(&row->samples, buffer_bytes(&part->samples));
    buffer_free(&part->samples);
}

row_vector rows_sum(const struct profile *profile, struct grouping grouping)
{
    unsigned jobs = profile->jobs;
    AUTO_FREE row_vector *parts = memory_zeroed(jobs, sizeof *parts);
    thread_for_each(jobs, jobs, sum_part, &(struct summing){profile, grouping, parts});
    if (jobs == 1)
        return parts[0];
    AUTO_FREE uint32_t *places = memory_zeroed(grouping.sites->count, sizeof *places);
    AUTO_FREE size_t *taken = memory_zeroed(jobs, sizeof *taken);
    struct row_sums sums = {.places = places};
    for (uint32_t group = 0; group < grouping.group_count; group++) {
        begin_group(&sums, group);
        for (unsigned job = 0; job < jobs; job++) {
            while (taken[job] < parts[job].count && parts[job].items[taken[job]].group == group) {
                struct row *part = &parts[job].items[taken[job]++];
                add_part(find_row(&sums, part->site), part);
            }
        }
    }
    for (unsigned job = 0; job < jobs; job++)
        vector_free(&parts[job]);
    return sums.rows;
}

void rows_free(row_vector *rows)
{
    vector_each (row, rows)
        buffer_free(&row->samples);
    vector_free(rows);
}
