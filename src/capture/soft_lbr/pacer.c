#include "capture/soft_lbr/pacer.h"

#include "arch/arch.h"
#include "capture/sideband/tracker.h"
#include "capture/soft_lbr/burst.h"

#include <errno.h>

#define CLOCK_RING (128 * KIB)
#define CLOCK_FIELDS \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

/*
 * The first bursts decode everything afresh. A guess at the cost of a few more keeps them from setting the
 * pace.
 */
#define GUESSED_BURSTS 16
#define GUESSED_COST 2000000

#define MAX_BURSTS_OWED 16

struct pacer {
    struct burst burst;
    struct pacer_tally tally;
    uint64_t credit;    /* CPU time that no burst has been paid from */
    uint64_t uncovered; /* CPU time since the last burst */
    bool has_candidate;
};

struct pacers {
    struct producer producer;
    struct perf_event_attr clock;
    VECTOR(struct pacer) by_worker; /* from worker 1 */
};

static bool pacers_open(struct producer *producer, struct error *err)
{
    struct pacers *pacers = container_of(producer, struct pacers, producer);
    struct capture *capture = producer->capture;
    struct perf_event_attr *attr = &capture->event_fds.events.all.items[0]->attr, *clock = &pacers->clock;
    attr->read_format = PERF_FORMAT_ID; /* ticks of the clock are no loss */
    if (event_copies_stacks(attr))
        attr->sample_stack_user = BURST_STACK_COPY;
    *clock = *attr;
    clock->sample_type = CLOCK_FIELDS;
    clock->branch_sample_type = clock->sample_regs_user = clock->sample_stack_user = 0;
    capture->event_fds.plans.items[0].stand_in = clock;
    if (!capture->wanted_ring_size)
        capture->wanted_ring_size = CLOCK_RING;
    const struct arch *host = arch_of_host();
    if (!host || !host->evaluator)
        return error_set(
            err, "cannot make branch records in software: only x86-64 and arm64 code can be followed");
    while (pacers->by_worker.count < capture->jobs - 1) {
        struct burst burst = {capture->catalog->kernel, attr, &capture->stopping, host->evaluator->open(err)};
        if (!burst.evaluator)
            return error_prefix(err, "cannot make branch records in software");
        vector_push(&pacers->by_worker, (struct pacer){burst});
    }
    return true;
}

static void pacers_close(struct producer *producer)
{
    struct pacers *pacers = container_of(producer, struct pacers, producer);
    vector_each (pacer, &pacers->by_worker) {
        pacer->burst.evaluator->ops->close(pacer->burst.evaluator);
        buffer_free(&pacer->burst.samples);
    }
    vector_free(&pacers->by_worker);
    free(pacers);
}

static void take_ticks(struct pacer *pacer, struct bytes records)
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
static uint64_t price_of_burst(const struct pacer *pacer, unsigned percent)
{
    uint64_t cost =
        (pacer->tally.cost + GUESSED_BURSTS * GUESSED_COST) / (pacer->tally.bursts + GUESSED_BURSTS);
    return cost * (100 - percent) / percent;
}

/* Returns its samples, which last until the next call. */
static struct bytes take_burst_if_due(struct pacer *pacer, unsigned percent)
{
    struct burst *burst = &pacer->burst;
    uint64_t price = price_of_burst(pacer, percent);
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

static bool read_samples(struct producer *producer, struct worker *worker, uint32_t index, struct error *err)
{
    struct capture *capture = producer->capture;
    struct pacer *pacer =
        &container_of(producer, struct pacers, producer)->by_worker.items[worker->index - 1];
    for (struct bytes ticks; (ticks = backlog_take(&capture->rings.samples.items[index])).size;)
        take_ticks(pacer, ticks);
    struct batch batch = {take_burst_if_due(pacer, capture->sampling->burst_share),
                          &capture->event_fds.events, .part = index, .file = "a burst"};
    if (!batch.records.size)
        return true;
    return tracker_catch_up(capture->tracker, worker, err) && worker_take_batch(worker, &batch, err);
}

static void pause_bursts(bool paused)
{
    (paused ? burst_pause_all : burst_resume_all)();
}

struct producer *pacers_new(void)
{
    struct pacers *pacers = memory_new(struct pacers);
    pacers->producer =
        (struct producer){pacers_open, pacers_close, .pause = pause_bursts, .read_samples = read_samples};
    return &pacers->producer;
}

struct pacer_tally pacers_tally(struct producer *producer)
{
    struct pacer_tally sum = {0};
    vector_each (pacer, &container_of(producer, struct pacers, producer)->by_worker) {
        const struct pacer_tally *part = &pacer->tally;
        sum.bursts += part->bursts;
        sum.branches += part->branches;
        sum.cpu_time += part->cpu_time;
        sum.cost += part->cost;
        sum.refusals += part->refusals;
        sum.refusal = part->refusal ? part->refusal : sum.refusal;
    }
    return sum;
}
