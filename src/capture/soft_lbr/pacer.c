#include "capture/soft_lbr/pacer.h"

#include <errno.h>

#define CLOCK_FIELDS \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

/*
 * The first bursts decode everything afresh. A guess at the cost of a few more keeps them from setting the
 * pace.
 */
#define GUESSED_BURSTS 16
#define GUESSED_COST 1000000

#define MAX_BURSTS_OWED 16

struct perf_event_attr pacer_clock_attr(struct perf_event_attr attr)
{
    attr.sample_type = CLOCK_FIELDS;
    attr.branch_sample_type = attr.sample_regs_user = attr.sample_stack_user = 0;
    return attr;
}

bool pacer_open(struct pacer *pacer, const struct kernel *kernel, const struct event *event, unsigned percent,
                const atomic_bool *stopping, struct error *err)
{
    *pacer = (struct pacer){{kernel, &event->attr, stopping, arch_evaluator_new(err)}, .percent = percent};
    return pacer->burst.evaluator || error_prefix(err, "cannot make branch records in software");
}

void pacer_close(struct pacer *pacer)
{
    arch_evaluator_free(pacer->burst.evaluator);
    buffer_free(&pacer->burst.samples);
}

void pacer_note(struct pacer *pacer, struct bytes records)
{
    static const struct perf_event_attr clock = {.sample_type = CLOCK_FIELDS};
    struct sample sample;
    for (struct record record; record_take(&records, &record);) {
        if (record.type != PERF_RECORD_SAMPLE || !sample_decode(&clock, &record, &sample))
            continue;
        pacer->burst.identity = sample.identity;
        pacer->has_candidate = true;
        pacer->tally.cpu_time += sample.period;
        pacer->credit += sample.period;
        pacer->uncovered += sample.period;
    }
}

/* From the mean cost. By each burst's own, code that is slow to follow would get too few. */
static uint64_t price_of_burst(const struct pacer *pacer)
{
    uint64_t cost =
        (pacer->tally.cost + GUESSED_BURSTS * GUESSED_COST) / (pacer->tally.bursts + GUESSED_BURSTS);
    return cost * (100 - pacer->percent) / pacer->percent;
}

struct bytes pacer_take_burst(struct pacer *pacer)
{
    struct burst *burst = &pacer->burst;
    uint64_t price = price_of_burst(pacer);
    /* The first is free, so that a short program gets one. */
    bool due = pacer->has_candidate && (pacer->credit >= price || !pacer->tally.bursts) && !*burst->stopping;
    pacer->has_candidate = false;
    if (!due)
        return bytes_of(NULL, 0);
    burst->period = pacer->uncovered;
    burst_take(burst);
    if (burst->refusal && burst->refusal != ESRCH) {
        pacer->tally.refusals++;
        pacer->tally.refusal = burst->refusal;
    }
    pacer->credit = MIN(pacer->credit - MIN(pacer->credit, price), MAX_BURSTS_OWED * price);
    pacer->tally.cost += burst->cost;
    if (burst->branches) {
        pacer->tally.bursts++;
        pacer->tally.branches += burst->branches;
        pacer->uncovered = 0;
    }
    return buffer_bytes(&burst->samples);
}

void pacer_add_tally(struct pacer_tally *sum, const struct pacer *pacer)
{
    const struct pacer_tally *part = &pacer->tally;
    sum->bursts += part->bursts;
    sum->branches += part->branches;
    sum->cpu_time += part->cpu_time;
    sum->cost += part->cost;
    sum->refusals += part->refusals;
    sum->refusal = part->refusal ? part->refusal : sum->refusal;
}
