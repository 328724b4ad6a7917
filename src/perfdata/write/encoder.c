#include "perfdata/write/encoder.h"

#include "perfdata/names.h"
#include "pipeline/cuts.h"

/* In the samples of our events, the address follows the header and the identifier. */
#define IP_OFFSET 16

struct encoder_worker {
    _Alignas(CACHE_LINE) struct encoder_tally tally;
    struct cut_tally cuts;
    struct buffer records;
    struct writer_scratch scratch;
};

struct perf_event_attr encoder_unwound_attr(struct perf_event_attr attr)
{
    attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
    attr.sample_regs_user = 0;
    attr.sample_stack_user = 0;
    attr.sample_max_stack = STACK_MAX_FRAMES;
    return attr;
}

static bool is_unwound_in_file(const struct encoder *encoder, const struct event *event)
{
    return event_copies_stacks(&event->attr) &&
           !event_copies_stacks(&encoder->stored->all.items[event->index]->attr);
}

static void add_span(struct buffer *out, const uint8_t *from, const uint8_t *to)
{
    buffer_add(out, from, (size_t)(to - from));
}

static void add_unwound(struct buffer *out, const struct resolved_sample *resolved)
{
    const struct sample *sample = resolved->sample;
    struct bytes whole = resolved->record->bytes, chain = sample->callchain, user = sample->user_fields;
    size_t start = out->size, kept = whole.size - user.size - chain.size - sizeof(uint64_t);
    add_span(out, whole.data, chain.data - sizeof(uint64_t));
    if (resolved->leaf.address != sample->ip)
        store_u64(out->data + start + IP_OFFSET, resolved->leaf.address);
    stack_encode(resolved->stack, ABI_LARGEST_RECORD - kept, out);
    add_span(out, chain.data + chain.size, user.data);
    add_span(out, user.data + user.size, whole.data + whole.size);
    sideband_end(out, start);
}

/* Looking an address up makes it a frame, and every frame's name is stored at the end. */
static void touch_other_addresses(struct locator *locator, const struct sample *sample)
{
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct sample_branch branch = sample_branch(sample, i);
        locator_find(locator, branch.from, locator_guess_kind(locator, branch.from));
        locator_find(locator, branch.to, locator_guess_kind(locator, branch.to));
    }
    const struct mapping *data =
        sample->address ? locator_mapping(locator, sample->address, ADDRESS_USER) : NULL;
    if (data && data->object->identity.kind == OBJECT_FILE)
        locator_find(locator, sample->address, ADDRESS_USER);
}

static bool is_in_retracted_code(const struct locator *locator, const struct stack_frame *leaf)
{
    return leaf->frame->key.object == locator->model->objects->unknown &&
           locator_mapping(locator, leaf->address, leaf->kind);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct encoder *encoder = container_of(consumer, struct encoder, consumer);
    struct encoder_worker *own = &encoder->workers[worker->index];
    struct encoder_tally *tally = &own->tally;
    const struct sample *sample = resolved->sample;
    const struct perf_event_attr *attr = &resolved->event->attr;
    bool is_wait = event_carries_waits(resolved->event);
    tally->waits += is_wait;
    tally->samples += !is_wait;
    tally->unnamed += !is_wait && is_in_retracted_code(&worker->locator, &resolved->leaf);
    tally->times.first = MIN(tally->times.first, sample->identity.time);
    tally->times.last = MAX(tally->times.last, sample->identity.time);
    if (event_copies_stacks(attr)) {
        tally->unwound++;
        tally->whole += resolved->stack->extent == STACK_WHOLE;
        cut_tally_add(&own->cuts, resolved->stack, 1);
    }
    if (event_tells_cpu_time(attr))
        tally->cpu_time += event_is_clock(attr) ? sample->period : NS_PER_SECOND / attr->sample_freq;
    if (sample->branches.size || sample->address)
        touch_other_addresses(&worker->locator, sample);

    if (!encoder->rewrites)
        return;
    if (is_unwound_in_file(encoder, resolved->event))
        add_unwound(&own->records, resolved);
    else
        buffer_add_bytes(&own->records, resolved->record->bytes);
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    struct encoder *encoder = container_of(consumer, struct encoder, consumer);
    struct encoder_worker *own = &encoder->workers[worker->index];
    if (synthetic->kind == SYNTHETIC_LOST)
        own->tally.lost_synthetic += (uint64_t)synthetic->value;
    else
        own->tally.synthetic++;
    if (encoder->rewrites)
        buffer_add_bytes(&own->records, resolved->record->bytes);
}

static void take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    struct encoder *encoder = container_of(consumer, struct encoder, consumer);
    struct encoder_worker *own = &encoder->workers[worker->index];
    if (record->type == PERF_RECORD_LOST && events_find_for_other(batch->events, record)->attr.mmap)
        own->tally.lost_sideband += sideband_lost_count(record);
    if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
        own->tally.lost += sideband_lost_count(record);
    if (record->type == PERF_RECORD_LOST_SAMPLES)
        own->tally.missed += sideband_lost_count(record);
    own->tally.throttled += record->type == PERF_RECORD_THROTTLE;
    own->tally.forks += record->type == PERF_RECORD_FORK && !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    if (encoder->rewrites)
        buffer_add_bytes(&own->records, record->bytes);
}

static bool write_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        struct error *err)
{
    struct encoder *encoder = container_of(consumer, struct encoder, consumer);
    struct encoder_worker *own = &encoder->workers[worker->index];
    /* Records that need no change go to the file straight from the ring. */
    struct bytes records = encoder->rewrites ? buffer_bytes(&own->records) : batch->records;
    own->records.size = 0;
    if (encoder->sink)
        return encoder->sink->append(encoder->sink, batch->part, records, &own->scratch, err);
    return !encoder->writer || writer_append(encoder->writer, batch->part, records, &own->scratch, err);
}

void encoder_open(struct encoder *encoder, const struct events *live, const struct events *stored,
                  struct writer *writer, unsigned jobs)
{
    *encoder = (struct encoder){
        .consumer = {.record_types = ~RECORD_BIT(PERF_RECORD_SAMPLE),
                     .stores_stacks = true,
                     .wants_waits = true,
                     .sample = take_sample,
                     .synthetic = take_synthetic,
                     .record = take_record,
                     .batch_done = write_batch},
        .writer = writer,
        .stored = stored,
        .workers = memory_aligned(jobs, sizeof *encoder->workers),
        .jobs = jobs,
    };
    for (unsigned i = 0; i < jobs; i++)
        encoder->workers[i].tally.times.first = UINT64_MAX;
    vector_each (event, &live->all) {
        encoder->consumer.wants_stacks |= event_has_stacks(&(*event)->attr);
        encoder->rewrites |= stored && is_unwound_in_file(encoder, *event);
    }
}

void encoder_close(struct encoder *encoder)
{
    for (unsigned i = 0; i < encoder->jobs; i++) {
        cut_tally_free(&encoder->workers[i].cuts);
        buffer_free(&encoder->workers[i].records);
        writer_scratch_free(&encoder->workers[i].scratch);
    }
    free(encoder->workers);
}

struct encoder_tally encoder_tally(const struct encoder *encoder)
{
    struct encoder_tally sum = {.times.first = UINT64_MAX};
    for (unsigned i = 0; i < encoder->jobs; i++) {
        const struct encoder_tally *part = &encoder->workers[i].tally;
        sum.samples += part->samples;
        sum.lost += part->lost;
        sum.lost_sideband += part->lost_sideband;
        sum.missed += part->missed;
        sum.unnamed += part->unnamed;
        sum.throttled += part->throttled;
        sum.forks += part->forks;
        sum.synthetic += part->synthetic;
        sum.waits += part->waits;
        sum.lost_synthetic += part->lost_synthetic;
        sum.unwound += part->unwound;
        sum.whole += part->whole;
        sum.cpu_time += part->cpu_time;
        sum.times = (struct time_range){MIN(sum.times.first, part->times.first),
                                        MAX(sum.times.last, part->times.last)};
    }
    sum.times.first = MIN(sum.times.first, sum.times.last);
    return sum;
}

char *encoder_describe_cuts(const struct encoder *encoder, const struct frames *frames)
{
    CLEANUP(cut_tally_free) struct cut_tally sum = {0};
    for (unsigned i = 0; i < encoder->jobs; i++)
        cut_tally_merge(&sum, &encoder->workers[i].cuts);
    return cut_tally_describe(&sum, frames);
}

void encoder_conclude(const struct encoder *encoder, const struct model *model, bool with_sources,
                      struct features *features, struct buffer *names)
{
    struct time_range times = encoder_tally(encoder).times;
    model->objects->first_time = times.first;
    model->objects->last_time = times.last;
    features_set_sample_times(features, times);
    features_list_build_ids(features, model->frames);
    names_encode(model->frames, with_sources, names);
}
