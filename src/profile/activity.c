#include "profile/activity.h"

/* Leaves room on both sides, since samples come only roughly in order. */
static void refit(struct activity *activity)
{
    struct activity old = *activity;
    struct time_range times = activity->times;
    while ((times.last >> activity->shift) - (times.first >> activity->shift) >= ACTIVITY_BINS * 3 / 4)
        activity->shift++;
    uint64_t first = times.first >> activity->shift;
    activity->first_bin = first - MIN(first, ACTIVITY_BINS / 8);
    memset(activity->periods, 0, sizeof activity->periods);
    for (size_t i = 0; i < ACTIVITY_BINS; i++)
        if (old.periods[i])
            activity->periods[((old.first_bin + i) >> (activity->shift - old.shift)) - activity->first_bin] +=
                old.periods[i];
}

static inline void add(struct activity *activity, uint64_t time, uint64_t period)
{
    if (unlikely(time < activity->times.first || !activity->times.last))
        activity->times.first = time;
    activity->times.last = MAX(activity->times.last, time);
    if (unlikely((time >> activity->shift) - activity->first_bin >= ACTIVITY_BINS))
        refit(activity);
    activity->periods[(time >> activity->shift) - activity->first_bin] += period;
}

static struct time_range times_of_bin(const struct activity *activity, size_t index)
{
    uint64_t start = (activity->first_bin + index) << activity->shift;
    return (struct time_range){MAX(start, activity->times.first),
                               MIN(start + ((UINT64_C(1) << activity->shift) - 1), activity->times.last)};
}

static void merge(struct activity *sum, const struct activity *part, uint64_t delay)
{
    if (!part->times.last || part->times.last + delay < part->times.first + delay ||
        !(part->times.first + delay))
        return;
    sum->samples += part->samples;
    add(sum, part->times.first + delay, 0);
    add(sum, part->times.last + delay, 0);
    for (size_t i = 0; i < ACTIVITY_BINS; i++) {
        struct time_range bin = times_of_bin(part, i);
        if (part->periods[i])
            add(sum, bin.first + (bin.last - bin.first) / 2 + delay, part->periods[i]);
    }
}

double activity_between(const struct activity *activity, double start, double end)
{
    double sum = 0;
    for (size_t i = 0; i < ACTIVITY_BINS; i++) {
        struct time_range bin = times_of_bin(activity, i);
        double first = (double)(bin.first - activity->times.first),
               length = (double)(bin.last - bin.first) + 1;
        double overlap = MIN(end, first + length) - MAX(start, first);
        if (activity->periods[i] && overlap > 0)
            sum += (double)activity->periods[i] * overlap / length;
    }
    return sum;
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct activity_meter *meter = container_of(consumer, struct activity_meter, relay.consumer);
    struct activity *own = &meter->workers[worker->index];
    const struct sample *sample = resolved->sample;
    uint64_t time = sample->identity.time;
    if (!resolved->event->counted_as && time) {
        if (unlikely(resolved->event->index) && sample->period < time)
            add(own, time - sample->period, 0);
        own->samples += !resolved->wait.state;
        add(own, time, resolved->wait.state ? 0 : sample->period);
    }
    meter->relay.next->sample(meter->relay.next, worker, resolved);
}

void activity_meter_open(struct activity_meter *meter, struct consumer *next, unsigned jobs)
{
    *meter = (struct activity_meter){relay_to(next), memory_zeroed(jobs, sizeof *meter->workers), jobs};
    meter->relay.consumer.sample = take_sample;
}

void activity_meter_close(struct activity_meter *meter, struct activity *sum, uint64_t delay)
{
    for (unsigned i = 0; i < meter->jobs; i++)
        merge(sum, &meter->workers[i], delay);
    free(meter->workers);
}
