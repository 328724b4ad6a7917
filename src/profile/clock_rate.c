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

struct stretch {
    uint64_t cycles, nanoseconds;
};

struct tally_key {
    const char *host;
    uint64_t event;
};

struct cycle_tally {
    bool is_cycles;
    uint64_t frequency; /* of sampling, or 0 */
    uint64_t samples, cycles;
    uint64_t given_time;
    struct stretch steady[OCTAVES];
};

/* One thread on one CPU. */
struct thread_run {
    uint64_t time;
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

static void measure(struct clock_meter *meter, struct cycle_tally *tally, const struct sample *sample)
{
    const struct sample_identity *identity = &sample->identity;
    const int64_t key[] = {table_index(tally), identity->tid, identity->cpu};
    if (!table_count(&meter->threads))
        meter->threads = TABLE_OF(struct thread_run);
    struct thread_run *run = table_intern(&meter->threads, key, sizeof key, NULL), last = *run;
    *run = (struct thread_run){identity->time};
    if (!last.time || identity->time < saturating_add(last.time, MIN_INTERVAL_NS) || !sample->period)
        return;
    struct stretch interval = {sample->period, identity->time - last.time};
    run->rate = (double)interval.cycles / (double)interval.nanoseconds;
    run->agreeing = fabs(run->rate - last.rate) <= STEADY_WITHIN * run->rate ? last.agreeing + 1 : 1;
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
        *tally =
            (struct cycle_tally){event_counts_cycles(event), event->attr.freq ? event->attr.sample_freq : 0};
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
        tally->frequency = more->frequency;
        tally->samples += more->samples;
        tally->cycles = saturating_add(tally->cycles, more->cycles);
        tally->given_time = saturating_add(tally->given_time, more->given_time);
        for (size_t octave = 0; octave < OCTAVES; octave++)
            stretch_add(&tally->steady[octave], more->steady[octave]);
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

/* Without a steady stretch, each sample is taken for one interval of the frequency, which is the most it is.
 */
static double time_of(const struct cycle_tally *tally)
{
    if (tally->given_time)
        return (double)tally->given_time;
    double bound =
        tally->frequency ? (double)tally->samples * (double)NS_PER_SECOND / (double)tally->frequency : 0;
    struct stretch steady = steady_running(tally);
    if (!steady.cycles)
        return bound;
    return (double)tally->cycles * (double)steady.nanoseconds / (double)steady.cycles;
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
