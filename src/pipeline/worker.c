/* The per-sample path: decode, find the thread and the frame, filter, unwind, and call the consumer. */
#include "pipeline/sample_run.h"
#include "pipeline/sample_tags.h"

enum {
    VERDICT_UNKNOWN,
    VERDICT_TAKEN,
    VERDICT_REFUSED
};

static bool takes_leaf(struct worker *worker, const struct stack_frame *leaf)
{
    struct buffer *verdicts = &worker->verdicts;
    if (leaf->frame_id >= verdicts->size)
        buffer_fill(verdicts, VERDICT_UNKNOWN, leaf->frame_id + 1 - verdicts->size);
    uint8_t *verdict = &verdicts->data[leaf->frame_id];
    if (*verdict == VERDICT_UNKNOWN)
        *verdict =
            filter_takes_frame(worker->pipeline->filter, leaf->frame) ? VERDICT_TAKEN : VERDICT_REFUSED;
    return *verdict == VERDICT_TAKEN;
}

static bool takes_tags(struct worker *worker, const struct resolved_sample *resolved)
{
    const struct pipeline *pipeline = worker->pipeline;
    return !pipeline->filter->tags.count ||
           filter_takes_tags(pipeline->filter, sample_tags(worker, resolved),
                             resolved->host ? resolved->host : pipeline->host);
}

static bool is_wanted_wait(const struct consumer *consumer, const struct event *event)
{
    return consumer->wants_waits && event_carries_waits(event);
}

static bool passes_filter(struct worker *worker, const struct resolved_sample *resolved)
{
    const struct filter *filter = worker->pipeline->filter;
    struct consumer *consumer = worker->pipeline->consumer;
    const struct sample_identity *identity = &resolved->sample->identity;
    if (!filter_covers(filter, identity))
        return false;
    if (filter_takes_task(filter, identity, resolved->comm) && filter_takes_span(filter, resolved->span) &&
        takes_tags(worker, resolved) && takes_leaf(worker, &resolved->leaf)) {
        worker->any_taken = true;
        return true;
    }
    if (consumer->filtered_out && !resolved->event->synthetic)
        consumer->filtered_out(consumer, worker, resolved);
    return false;
}

void worker_take_resolved_sample(struct worker *worker, const struct resolved_sample *resolved)
{
    struct consumer *consumer = worker->pipeline->consumer;
    if (!worker->pipeline->filter || passes_filter(worker, resolved))
        consumer->sample(consumer, worker, resolved);
}

/* A group's leader samples for all its members: each that has grown gets a sample of that weight. */
static void take_counters(struct worker *worker, const struct batch *batch,
                          const struct resolved_sample *leader)
{
    struct sample sample = *leader->sample;
    struct resolved_sample member = *leader;
    member.sample = &sample;
    struct sample_counter counter;
    for (size_t i = 0; sample_counter(&leader->event->attr, &sample, i, &counter); i++) {
        member.event = map_get(&batch->events->by_id, counter.id);
        sample.period = counter.value;
        if (member.event && counter.value)
            worker_take_resolved_sample(worker, &member);
    }
}

bool batch_fail(const struct batch *batch, const struct record *record, struct error *err)
{
    uint64_t offset =
        batch->file_offset + (batch->rewritten ? 0 : (uint64_t)(record->bytes.data - batch->records.data));
    (void)error_at(err, offset, "%sa sample of %zu bytes is too short for its fields",
                   batch->rewritten ? "in the data that starts here, " : "", record->bytes.size);
    return error_prefix(err, "%s", batch->file);
}

/* A wait without a stack says why, where its function's name would be. */
static struct stack_frame stand_in_for_stack(const struct locator *locator, enum wait_state state)
{
    static const struct symbol in_kernel = {.name = "[in the kernel]", .readable = true},
                               unseen = {.name = "[no stack]", .readable = true};
    struct frame_key key = {locator->model->objects->unknown,
                            .given = state == WAIT_RUNNING ? &in_kernel : &unseen};
    struct frame *frame = frames_intern(locator->frames, &key);
    return (struct stack_frame){0, frame, frame->id, ADDRESS_USER};
}

static void take_wait(struct worker *worker, struct resolved_sample *resolved, uint64_t time)
{
    const struct pipeline *pipeline = worker->pipeline;
    if (!worker->sample.ip)
        resolved->leaf = stand_in_for_stack(&worker->locator, resolved->wait.state);
    if (worker->wants_spans)
        resolved->span = locator_span(&worker->locator, time);
    if (pipeline->filter &&
        !(filter_cut_wait(pipeline->filter, &worker->sample.identity.time, &worker->sample.period) &&
          passes_filter(worker, resolved)))
        return;
    if (pipeline->consumer->wants_stacks)
        stack_build(&worker->stack, &worker->locator, resolved->event, resolved->sample, NULL);
    pipeline->consumer->sample(pipeline->consumer, worker, resolved);
}

/* The source has counted those that do not decode, and says so. */
static void take_synthetic(struct worker *worker, struct resolved_sample *resolved, uint64_t time)
{
    struct consumer *consumer = worker->pipeline->consumer;
    struct synthetic synthetic;
    if (!synthetic_decode(resolved->sample->raw, &synthetic))
        return;
    if (is_wanted_wait(consumer, resolved->event)) {
        if (wait_decode(&synthetic, &resolved->wait))
            take_wait(worker, resolved, time);
        return;
    }
    bool closes_spans = synthetic.kind == SYNTHETIC_END || synthetic.kind == SYNTHETIC_LOST;
    if (worker->wants_spans)
        resolved->span = locator_span(&worker->locator, time - closes_spans);
    worker->stack.count = 0;
    if (!worker->pipeline->filter || passes_filter(worker, resolved))
        consumer->synthetic(consumer, worker, resolved, &synthetic);
}

/* A leaf's frame is two cache misses away. This starts one of them for each of the next two samples. */
static inline void prefetch_leaves(const struct locator *locator, const struct event *event,
                                   struct bytes records)
{
    struct record next, after;
    if (!record_take(&records, &next) || !record_take(&records, &after) ||
        MIN(next.bytes.size, after.bytes.size) < event->ip_offset + sizeof(uint64_t))
        return;
    __builtin_prefetch(*locator_leaf_slot(locator, load_u64(next.bytes.data + event->ip_offset)));
    __builtin_prefetch(locator_leaf_slot(locator, load_u64(after.bytes.data + event->ip_offset)));
}

/* It may take some of the `rest` too. */
static inline bool take_sample(struct worker *worker, const struct batch *batch, const struct record *record,
                               struct bytes *rest, struct error *err)
{
    const struct pipeline *pipeline = worker->pipeline;
    const struct event *event = events_find_for_sample(batch->events, record);
    if (unlikely(!event))
        return true; /* the source has counted it, and says so */
    if (unlikely(event->synthetic) && !pipeline->consumer->synthetic &&
        !is_wanted_wait(pipeline->consumer, event))
        return true;
    struct sample *sample = &worker->sample;
    struct resolved_sample *resolved = &worker->resolved;
    if (unlikely(event != resolved->event)) {
        *sample = (struct sample){0};
        *resolved =
            (struct resolved_sample){.event = event, .sample = sample, .count = 1, .stack = &worker->stack};
    }
    if (unlikely(!sample_decode_next(&event->attr, record, sample)))
        return batch_fail(batch, record, err);

    struct locator *locator = &worker->locator;
    uint64_t time =
        batch_time_of(batch, record, event->time_offset ? sample->identity.time : batch->position);
    resolved->record = record;
    resolved->comm = locator_choose(locator, sample->identity.pid, sample->identity.tid, time)->comm;
    enum address_kind kind = locator_kind_of_mode(sample->misc);
    locator_find_leaf(locator, sample->ip, kind, &resolved->leaf);
    if (locator->granularity)
        prefetch_leaves(locator, event, *rest);

    if (unlikely(event->synthetic)) {
        take_synthetic(worker, resolved, time);
        return true;
    }
    if (unlikely(worker->wants_spans))
        resolved->span = locator_span(locator, time);

    bool for_group = (event->attr.sample_type & PERF_SAMPLE_READ) && batch->counter_steps &&
                     event_samples_counters(&event->attr);
    if (pipeline->filter && !for_group && !passes_filter(worker, resolved))
        return true;
    if (pipeline->consumer->wants_stacks)
        stack_build(&worker->stack, locator, event, sample, pipeline->arch);
    /* A runtime's frame takes the place of its interpreter's, or of its compiled code's. */
    if (unlikely(locator->model->runtimes) && worker->stack.count && kind == ADDRESS_USER &&
        language_of_address(worker->stack.frames[0].address))
        resolved->leaf = worker->stack.frames[0];
    if (unlikely(stack_is_late(&event->attr)) && !pipeline->consumer->stores_stacks)
        stack_rewind(&worker->stack, &resolved->leaf);
    if (for_group)
        take_counters(worker, batch, resolved);
    else
        pipeline->consumer->sample(pipeline->consumer, worker, resolved);
    if (sample_run_suits(pipeline, batch, event))
        sample_run_take(worker, record, rest);
    return true;
}

bool worker_finish_batch(struct worker *worker, const struct batch *batch, struct error *err)
{
    struct consumer *consumer = worker->pipeline->consumer;
    locator_forget_tasks(&worker->locator);
    return !consumer->batch_done || consumer->batch_done(consumer, worker, batch, err);
}

bool worker_take_batch(struct worker *worker, const struct batch *batch, struct error *err)
{
    struct consumer *consumer = worker->pipeline->consumer;
    struct bytes rest = batch->records;
    for (struct record record; record_take(&rest, &record);) {
        record_prefetch_after(&record);
        if (record.type == PERF_RECORD_SAMPLE) {
            if (!take_sample(worker, batch, &record, &rest, err))
                return false;
            continue;
        }
        if (record.type == PERF_RECORD_LOST)
            worker->lost += sideband_lost_count(&record);
        if (record_is_in(&record, consumer->record_types))
            consumer->record(consumer, worker, batch, &record);
    }
    return worker_finish_batch(worker, batch, err);
}
