#include "pipeline/branches.h"

#define BRANCH_KIND_FILTERS                                                                      \
    (PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN | PERF_SAMPLE_BRANCH_IND_CALL | \
     PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_IND_JUMP |     \
     PERF_SAMPLE_BRANCH_CALL)

struct branch_scratch {
    _Alignas(CACHE_LINE) struct branch_sample sample;
};

struct code_place place_find_slowly(struct place_finder *finder, uint64_t address)
{
    struct mapping found = finder->recent[1];
    if (address - found.start >= found.end - found.start) {
        const struct mapping *mapping = space_find(finder->first, address);
        if (!mapping)
            mapping = space_find(finder->second, address);
        if (!mapping)
            return (struct code_place){NULL, address};
        found = *mapping;
    }
    finder->recent[1] = finder->recent[0];
    finder->recent[0] = found;
    return (struct code_place){found.object, address - found.start + found.offset};
}

void branch_sample_free(struct branch_sample *sample)
{
    vector_free(&sample->frames);
    vector_free(&sample->branches);
}

/* A record of only some kinds of branch does not say what ran between two of them. */
static bool records_every_branch(const struct perf_event_attr *attr)
{
    return (attr->branch_sample_type & PERF_SAMPLE_BRANCH_ANY) ||
           !(attr->branch_sample_type & BRANCH_KIND_FILTERS);
}

static bool may_measure_time(const struct perf_event_attr *attr)
{
    if (attr->type == PERF_TYPE_SOFTWARE)
        return attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK;
    return attr->type != PERF_TYPE_TRACEPOINT && attr->type != PERF_TYPE_BREAKPOINT;
}

static bool is_timing(const struct branch_adapter *adapter, const struct event *event)
{
    const struct event *timing = adapter->timing;
    return timing && ((event->attr.type == timing->attr.type && event->attr.config == timing->attr.config) ||
                      events_are_twins(timing, event));
}

static struct code_place place_of_frame(const struct stack_frame *frame)
{
    return (struct code_place){frame->frame->key.object, frame->frame->key.offset};
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct branch_adapter *adapter = container_of(consumer, struct branch_adapter, consumer);
    const struct perf_event_attr *attr = &resolved->event->attr;
    struct branch_sample *out = &adapter->scratch[worker->index].sample;
    size_t branch_count = records_every_branch(attr) ? sample_branch_count(resolved->sample) : 0;
    out->count = resolved->count;
    out->moment = worker->locator.time;
    out->other_event = !branch_count && !is_timing(adapter, resolved->event);
    out->has_stack = consumer->wants_stacks && event_has_stacks(attr);
    out->ip = place_of_frame(&resolved->leaf);
    out->frames.count = out->branches.count = 0;
    for (size_t i = 0; branch_count && out->has_stack && i < resolved->stack->count; i++)
        vector_push(&out->frames, place_of_frame(&resolved->stack->frames[i]));

    struct place_finder finder = {.first = worker->locator.task->user};
    for (size_t i = 0; i < branch_count; i++) {
        struct sample_branch branch = sample_branch(resolved->sample, i);
        vector_push(&out->branches,
                    (struct taken_branch){place_find(&finder, branch.from), place_find(&finder, branch.to),
                                          branch.mispredicted});
    }
    adapter->target->take(adapter->target, worker->index, out);
}

static void take_refused(struct consumer *consumer, struct worker *worker,
                         const struct resolved_sample *resolved)
{
    struct branch_consumer *target = container_of(consumer, struct branch_adapter, consumer)->target;
    target->take(target, worker->index,
                 &(struct branch_sample){.count = resolved->count, .other_process = true});
}

void branch_adapter_open(struct branch_adapter *adapter, struct branch_consumer *target,
                         const struct events *events, unsigned jobs)
{
    *adapter = (struct branch_adapter){.consumer = {.sample = take_sample, .filtered_out = take_refused},
                                       .target = target,
                                       .scratch = memory_aligned(jobs, sizeof *adapter->scratch),
                                       .jobs = jobs};
    vector_each (event, &events->all) {
        const struct perf_event_attr *attr = &(*event)->attr;
        if (!adapter->timing && may_measure_time(attr))
            adapter->timing = *event;
        adapter->consumer.wants_stacks |=
            target->wants_stacks && (attr->sample_type & PERF_SAMPLE_BRANCH_STACK);
    }
}

void branch_adapter_close(struct branch_adapter *adapter)
{
    for (unsigned i = 0; i < adapter->jobs; i++)
        branch_sample_free(&adapter->scratch[i].sample);
    free(adapter->scratch);
}
