#include "pipeline/sample_run.h"

#define SAMPLES_AT_A_TIME 32
#define WORD sizeof(uint64_t)

/* What the samples of a run have in common. A word that they lack is stood in for by the thread's. */
struct run_pattern {
    size_t ip_at, thread_at, time_at, id_at, cpu_at, period_at;
    uint64_t thread, id, cpu, fixed_period;
    uint64_t from, duration;
    size_t min_size; /* up to and including the length of any callchain */
    bool has_callchain;
    size_t depth_limit; /* at which a stack may have been cut; 0 if stacks are not wanted */
};

static struct run_pattern pattern_of(const struct worker *worker, const uint8_t *first)
{
    const struct event *event = worker->resolved.event;
    const struct task *task = worker->locator.task;
    struct run_pattern run = {.time_at = event->time_offset,
                              .thread_at = event->time_offset - WORD,
                              .ip_at = event->ip_offset,
                              .fixed_period = event->attr.sample_period,
                              .from = task->from,
                              .duration = task->until - task->from,
                              .has_callchain = event->attr.sample_type & PERF_SAMPLE_CALLCHAIN};
    run.id_at = event->id_offset ? event->id_offset : run.thread_at;
    run.cpu_at = event->cpu_offset ? event->cpu_offset : run.thread_at;
    run.period_at = event->attr.sample_type & PERF_SAMPLE_PERIOD ? event->fixed_size - WORD : 0;
    run.thread = load_u64(first + run.thread_at);
    run.id = load_u64(first + run.id_at);
    run.cpu = load_u64(first + run.cpu_at);
    run.min_size = event->fixed_size + run.has_callchain * WORD;
    if (run.has_callchain && worker->pipeline->consumer->wants_stacks)
        run.depth_limit = stack_lowest_limit(event);
    return run;
}

static uint64_t callchain_length(const struct run_pattern *run, const uint8_t *sample)
{
    return load_u64(sample + run->min_size - WORD);
}

/* It is the user's mark, the sample's own address, and return addresses, and no mark says that it was cut. */
static bool has_plain_callchain(const struct run_pattern *run, const struct record *record)
{
    const uint8_t *data = record->bytes.data, *chain = data + run->min_size;
    uint64_t length = callchain_length(run, data);
    return record_cpu_mode(record) == PERF_RECORD_MISC_USER && length >= 2 && length <= run->depth_limit &&
           load_u64(chain) == (uint64_t)PERF_CONTEXT_USER &&
           load_u64(chain + WORD) == load_u64(data + run->ip_at) && !abi_is_context(load_u64(chain + WORD)) &&
           !abi_is_context(load_u64(chain + (length - 1) * WORD));
}

static inline bool matches(const struct run_pattern *run, const struct record *record)
{
    const uint8_t *data = record->bytes.data;
    if (record->type != PERF_RECORD_SAMPLE || record->bytes.size < run->min_size)
        return false;
    uint64_t differences = (load_u64(data + run->thread_at) ^ run->thread) |
                           (load_u64(data + run->id_at) ^ run->id) |
                           (load_u64(data + run->cpu_at) ^ run->cpu);
    if (differences || load_u64(data + run->time_at) - run->from >= run->duration)
        return false;
    if (run->has_callchain && callchain_length(run, data) > (record->bytes.size - run->min_size) / WORD)
        return false;
    return !run->depth_limit || has_plain_callchain(run, record);
}

/* Lists where the matching records start, and then their end. It starts to fetch what their leaves will need.
 */
static size_t gather(const struct locator *locator, const struct run_pattern *run, struct bytes records,
                     const uint8_t **starts)
{
    size_t count = 0;
    starts[0] = records.data;
    for (struct record record;
         count < SAMPLES_AT_A_TIME && record_take(&records, &record) && matches(run, &record);) {
        record_prefetch_after(&record);
        __builtin_prefetch(locator_leaf_slot(locator, load_u64(record.bytes.data + run->ip_at)));
        starts[++count] = records.data;
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(*locator_leaf_slot(locator, load_u64(starts[i] + run->ip_at)));
    return count;
}

/* Returns false if there is a mark among them. */
static inline bool find_callers(struct locator *locator, const uint8_t *addresses, size_t count,
                                uint32_t *out)
{
    struct located *cache = locator->recent_frames;
    uint64_t tag = locator_tag(locator, ADDRESS_USER_RETURN);
    for (size_t i = 0; i < count; i++) {
        uint64_t address = load_u64(addresses + i * WORD);
        if (unlikely(abi_is_context(address)))
            return false;
        out[i] = locator_find_tagged(locator, cache, address, tag)->frame_id;
    }
    return true;
}

static inline bool resolve(struct locator *locator, const struct run_pattern *run, const uint8_t *sample,
                           struct run_sample *out)
{
    struct stack_frame leaf;
    locator->time = load_u64(sample + run->time_at);
    locator_find_leaf(locator, load_u64(sample + run->ip_at), locator_kind_of_mode(record_at(sample).misc),
                      &leaf);
    out->period = run->period_at ? load_u64(sample + run->period_at) : run->fixed_period;
    out->frames[0] = leaf.frame_id;
    out->depth = run->depth_limit ? (uint32_t)callchain_length(run, sample) - 1 : 0;
    return !out->depth ||
           find_callers(locator, sample + run->min_size + 2 * WORD, out->depth - 1, out->frames + 1);
}

void sample_run_take(struct worker *worker, const struct record *first, struct bytes *records)
{
    struct consumer *consumer = worker->pipeline->consumer;
    const struct run_pattern run = pattern_of(worker, first->bytes.data);
    const uint8_t *starts[SAMPLES_AT_A_TIME + 1];
    struct run_sample samples[SAMPLES_AT_A_TIME];
    uint32_t frames[SAMPLES_AT_A_TIME * ABI_DEFAULT_MAX_STACK];
    for (size_t count = SAMPLES_AT_A_TIME; count == SAMPLES_AT_A_TIME;) {
        size_t gathered = gather(&worker->locator, &run, *records, starts);
        uint32_t *room = frames;
        for (count = 0; count < gathered; room += MAX(samples[count].depth, 1), count++) {
            samples[count].frames = room;
            if (!resolve(&worker->locator, &run, starts[count], &samples[count]))
                break;
        }
        consumer->run(consumer, worker, samples, count);
        *records = bytes_of(starts[count], records->size - (size_t)(starts[count] - starts[0]));
    }
}
