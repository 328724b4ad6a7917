#include "pipeline/relay.h"

static struct consumer *next_of(struct consumer *consumer)
{
    return container_of(consumer, struct relay, consumer)->next;
}

static void pass_filtered_out(struct consumer *consumer, struct worker *worker,
                              const struct resolved_sample *resolved)
{
    next_of(consumer)->filtered_out(next_of(consumer), worker, resolved);
}

static void pass_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    next_of(consumer)->synthetic(next_of(consumer), worker, resolved, synthetic);
}

static void pass_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    next_of(consumer)->record(next_of(consumer), worker, batch, record);
}

static bool pass_batch_done(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                            struct error *err)
{
    return next_of(consumer)->batch_done(next_of(consumer), worker, batch, err);
}

static void pass_worker_done(struct consumer *consumer, struct worker *worker)
{
    next_of(consumer)->worker_done(next_of(consumer), worker);
}

struct relay relay_to(struct consumer *next)
{
    struct relay relay = {*next, next};
    relay.consumer.run = NULL;
    relay.consumer.filtered_out = next->filtered_out ? pass_filtered_out : NULL;
    relay.consumer.synthetic = next->synthetic ? pass_synthetic : NULL;
    relay.consumer.record = next->record ? pass_record : NULL;
    relay.consumer.batch_done = next->batch_done ? pass_batch_done : NULL;
    relay.consumer.worker_done = next->worker_done ? pass_worker_done : NULL;
    return relay;
}
