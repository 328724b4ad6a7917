#include "profile/clock_rate.h"

#include "pipeline/pipeline.h"

#include <math.h>

/* Sleeps give a rate that changes from one interval to the next. This many in a row must agree this well. */
#define STEADY_INTERVALS 3
#define STEADY_WITHIN 0.02

/* In a shorter interval, the interrupt's own time would matter. */
#define MIN_INTERVAL_NS 20000

/* Rates are tallied by their power of two, up to 16 GHz. */
#define OCTAVES 16
#define LOWEST_EXPONENT (-12)

/* A CPU's clock varies over no more than these. Slower rates come from threads that sleep to a timer. */
#define CLOCK_OCTAVES 3

/* No interval is faster than the clock, so the fastest show it if they agree. The first few may be flukes. */
#define FASTEST_INTERVALS 8
#define FLUKES 2

/* Chance makes a few steady stretches, but not one part in this many of all the cycles. */
#define STEADY_SHARE 20

struct stretch {
    uint64_t cycles, nanoseconds;
};

struct tally_key {
    const char *host;
    uint64_t event;
};

struct cycle_tally {
    const struct event *event;
    bool is_cycles;
    uint64_t samples, cycles;
    uint64_t given_time;
    struct stretch steady[OCTAVES];
    double fastest[FASTEST_INTERVALS]; /* rates, the highest first */
};

/* One thread on one CPU. */
struct thread_run {
    uint64_t time, period;
    double rate;
    unsigned agreeing;
};

double clock_rates_cycle_time(const clock_rate_vector *rates, const char *host, uint32_t event)
{
    double cycles = 0, nanoseconds = 0;
    vector_each (rate, rates) {
        if (rate->host == host && rate->event == event && rate->nanoseconds > 0) {
            cycles += rate->cycles;
            nanoseconds += rate->nanoseconds;
        }
    }
    return cycles > 0 ? nanoseconds / cycles : 0;
}

static void stretch_add(struct stretch *sum, struct stretch more)
{
    sum->cycles = saturating_add(sum->cycles, more.cycles);
    sum->nanoseconds = saturating_add(sum->nanoseconds, more.nanoseconds);
}

static struct cycle_tally *tally_of(struct clock_meter *meter, const struct tally_key *key, bool *added)
{
    if (!table_count(&meter->tallies))
        meter->tallies = TABLE_OF(struct cycle_tally);
    return table_intern(&meter->tallies, key, sizeof *key, added);
}

static void keep_if_fast(struct cycle_tally *tally, double rate)
{
    for (size_t i = 0; i < FASTEST_INTERVALS; i++) {
        double slower = MIN(rate, tally->fastest[i]);
        tally->fastest[i] = MAX(rate, tally->fastest[i]);
        rate = slower;
    }
}

static void measure(struct clock_meter *meter, struct cycle_tally *tally, const struct sample *sample)
{
    const struct sample_identity *identity = &sample->identity;
    const int64_t key[] = {table_index(tally), identity->tid, identity->cpu};
    if (!table_count(&meter->threads))
        meter->threads = TABLE_OF(struct thread_run);
    struct thread_run *run = table_intern(&meter->threads, key, sizeof key, NULL), last = *run;
    *run = (struct thread_run){identity->time, sample->period};
    if (!last.time || identity->time < saturating_add(last.time, MIN_INTERVAL_NS) || !sample->period)
        return;
    struct stretch interval = {sample->period, identity->time - last.time};
    run->rate = (double)interval.cycles / (double)interval.nanoseconds;
    run->agreeing = fabs(run->rate - last.rate) <= STEADY_WITHIN * run->rate ? last.agreeing + 1 : 1;
    /* Some kernels give the period that is about to begin. */
    keep_if_fast(tally, (double)MIN(sample->period, last.period) / (double)interval.nanoseconds);
    int octave = MAX(ilogb(run->rate) - LOWEST_EXPONENT, 0);
    if (run->agreeing >= STEADY_INTERVALS && octave < OCTAVES)
        stretch_add(&tally->steady[octave], interval);
}

void clock_meter_add(struct clock_meter *meter, const char *host, const struct resolved_sample *resolved)
{
    const struct event *event = resolved->event;
    if (event->attr.type == PERF_TYPE_SOFTWARE)
        return;
    bool added;
    struct cycle_tally *tally = tally_of(meter, &(struct tally_key){host, event->index}, &added);
    if (added)
        *tally = (struct cycle_tally){event, event_counts_cycles(event)};
    tally->is_cycles |= resolved->cpu_time != 0;
    if (!tally->is_cycles)
        return;
    tally->samples += resolved->count;
    tally->cycles = saturating_add(tally->cycles, resolved->sample->period);
    tally->given_time = saturating_add(tally->given_time, resolved->cpu_time);
    measure(meter, tally, resolved->sample);
}

void clock_meter_forget_threads(struct clock_meter *meter)
{
    table_free(&meter->threads);
}

static void free_meter(struct clock_meter *meter)
{
    table_free(&meter->tallies);
    table_free(&meter->threads);
}

void clock_meter_merge(struct clock_meter *sum, struct clock_meter *part)
{
    table_each (struct cycle_tally, more, &part->tallies) {
        struct cycle_tally *tally = tally_of(sum, table_key(&part->tallies, more), NULL);
        tally->event = more->event;
        tally->samples += more->samples;
        tally->cycles = saturating_add(tally->cycles, more->cycles);
        tally->given_time = saturating_add(tally->given_time, more->given_time);
        for (size_t octave = 0; octave < OCTAVES; octave++)
            stretch_add(&tally->steady[octave], more->steady[octave]);
        for (size_t i = 0; i < FASTEST_INTERVALS; i++)
            keep_if_fast(tally, more->fastest[i]);
    }
    free_meter(part);
}

static struct stretch steady_running(const struct cycle_tally *tally)
{
    struct stretch sum = {0};
    for (size_t octave = OCTAVES, taken = 0; octave-- && taken < CLOCK_OCTAVES;) {
        stretch_add(&sum, tally->steady[octave]);
        taken += sum.cycles != 0;
    }
    return sum;
}

/* In cycles a nanosecond, or 0 if the samples do not show it. */
static double sampled_rate(const struct cycle_tally *tally)
{
    struct stretch steady = steady_running(tally);
    double rate = steady.cycles ? (double)steady.cycles / (double)steady.nanoseconds : 0;
    double ceiling = tally->fastest[FLUKES];
    bool has_ceiling = ceiling > 0 && tally->fastest[FASTEST_INTERVALS - 1] >= ceiling * (1 - STEADY_WITHIN);
    return has_ceiling && steady.cycles < tally->cycles / STEADY_SHARE ? ceiling : rate;
}

static double time_of(const struct cycle_tally *tally)
{
    const struct event *event = tally->event;
    if (tally->given_time)
        return (double)tally->given_time;
    double rate = event->time_running ? (double)event->count / (double)event->time_running : 0;
    /* A counter's time includes that in the modes which it does not count. */
    if (rate == 0 || event->attr.exclude_kernel || event->attr.exclude_user)
        rate = fmax(rate, sampled_rate(tally));
    if (rate > 0)
        return (double)tally->cycles / rate;
    uint64_t frequency = event->attr.freq ? event->attr.sample_freq : 0;
    return frequency ? (double)tally->samples * (double)NS_PER_SECOND / (double)frequency : 0;
}

void clock_meter_finish(struct clock_meter *meter, clock_rate_vector *rates)
{
    table_each (struct cycle_tally, tally, &meter->tallies) {
        const struct tally_key *key = table_key(&meter->tallies, tally);
        if (tally->cycles)
            vector_push(rates, (struct clock_rate){key->host, (uint32_t)key->event, (double)tally->cycles,
                                                   time_of(tally)});
    }
    free_meter(meter);
}
