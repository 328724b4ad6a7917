#include "view/web/page_samples.h"

/* A thread has a lane for each state, and one more for its time in the kernel that is told as waits. */
#define LANES_OF_THREAD (WAIT_STATES + 1)

struct page_lane page_lane_of(const struct page_threads *threads, uint32_t lane)
{
    uint32_t count = (uint32_t)threads->all.count, place = lane / LANES_OF_THREAD;
    return (struct page_lane){place / count, place % count, lane % LANES_OF_THREAD != 0};
}

static uint32_t first_lane(const struct profile *profile, const struct page_threads *threads, uint32_t id)
{
    const struct labels *labels = profile_labels(profile, id);
    uint32_t group = labels->run * SIDES + labels->side;
    return (group * (uint32_t)threads->all.count + threads->of_labels[id]) * LANES_OF_THREAD;
}

static int compare_samples(const void *left, const void *right)
{
    const struct page_sample *a = left, *b = right;
    if (a->lane != b->lane)
        return COMPARE(a->lane, b->lane);
    if (a->stack != b->stack)
        return COMPARE(a->stack, b->stack);
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->counts.period, b->counts.period);
}

static page_sample_vector list_sums(const struct profile *profile, const struct page_stacks *stacks,
                                    const struct page_threads *threads)
{
    page_sample_vector samples = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = profile->samples.items[i];
        vector_push(&samples, (struct page_sample){0, sample->counts, stacks->of_sample[i],
                                                   first_lane(profile, threads, sample->labels)});
    }
    vector_sort(&samples, compare_samples);
    size_t kept = 0;
    vector_each (sample, &samples) {
        if (kept && samples.items[kept - 1].lane == sample->lane &&
            samples.items[kept - 1].stack == sample->stack)
            counts_add(&samples.items[kept - 1].counts, sample->counts);
        else
            samples.items[kept++] = *sample;
    }
    samples.count = kept;
    return samples;
}

struct placed_series {
    uint32_t stack, first_lane;
    uint8_t state;
    bool is_kept; /* by the choice of event, and by whatever rewrote the profile */
};

static page_sample_vector list_moments(const struct profile *profile, const struct moments *moments,
                                       const struct page_stacks *stacks, const struct page_threads *threads)
{
    AUTO_FREE struct placed_series *all_series =
        memory_zeroed((size_t)moments->series_count + 1, sizeof *all_series);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = profile->samples.items[i];
        all_series[sample->series] =
            (struct placed_series){stacks->of_sample[i], first_lane(profile, threads, sample->labels),
                                   (uint8_t)profile_labels(profile, sample->labels)->state, true};
    }
    page_sample_vector samples = {0};
    vector_each (part, &moments->parts) {
        vector_each (moment, &(*part)->samples) {
            const struct placed_series *series = &all_series[moment->series];
            uint32_t lane = series->first_lane + (moment->is_wait ? 1U + series->state : 0);
            if (series->is_kept && moment->period)
                vector_push(&samples,
                            (struct page_sample){moment->time, {1, moment->period}, series->stack, lane});
        }
    }
    vector_sort(&samples, compare_samples);
    return samples;
}

page_sample_vector page_samples_list(const struct profile *profile, const struct moments *moments,
                                     const struct page_stacks *stacks, const struct page_threads *threads)
{
    return moments ? list_moments(profile, moments, stacks, threads) : list_sums(profile, stacks, threads);
}

/* From 0 up to 1. A fixed step would keep time with a program's own rhythm. */
static double scatter(size_t index)
{
    return (double)(table_hash(&index, sizeof index) >> 11) / 0x1p53;
}

static int compare_times(const void *left, const void *right)
{
    const struct page_sample *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : compare_samples(a, b);
}

static void thin_lane(page_sample_vector *kept, const struct page_sample *samples, size_t count,
                      double factor)
{
    AUTO_FREE struct page_sample *lane = memory_allocate(count * sizeof *lane);
    memcpy(lane, samples, count * sizeof *lane);
    qsort(lane, count, sizeof *lane, compare_times);
    double step = 0;
    for (size_t i = 0; i < count; i++)
        step += factor * (double)lane[i].counts.period / (double)count;
    struct page_sample run = {0};
    for (size_t i = 0; i < count; i++) {
        if ((double)lane[i].counts.period >= step) {
            vector_push(kept, lane[i]);
            continue;
        }
        struct counts counts = run.counts;
        counts_add(&counts, lane[i].counts);
        if (scatter(i) * (double)counts.period < (double)lane[i].counts.period)
            run = lane[i];
        run.counts = counts;
        if ((double)counts.period >= step) {
            vector_push(kept, run);
            run = (struct page_sample){0};
        }
    }
    if (run.counts.period)
        vector_push(kept, run);
}

page_sample_vector page_samples_thin(const page_sample_vector *samples, double factor)
{
    page_sample_vector kept = {0};
    for (size_t first = 0, end = 0; first < samples->count; first = end) {
        while (end < samples->count && samples->items[end].lane == samples->items[first].lane)
            end++;
        thin_lane(&kept, samples->items + first, end - first, factor);
    }
    vector_sort(&kept, compare_samples);
    return kept;
}
