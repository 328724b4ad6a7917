/* From the ring, through the command's own decoder, to the public record. Nothing here allocates or locks. */
#include "lib/sampler/sampler.h"

#include "event/sample.h"

static uint64_t scale(uint64_t value, uint64_t enabled, uint64_t running)
{
    if (!running || running >= enabled)
        return running ? value : 0;
    double scaled = (double)value * (double)enabled / (double)running + 0.5;
    return scaled < 0x1p64 ? (uint64_t)scaled : UINT64_MAX;
}

size_t sampler_decode_counters(struct bytes values, struct ringside_counter *counters, size_t room)
{
    struct cursor in = cursor_over(values);
    uint64_t count = cursor_u64(&in), enabled = cursor_u64(&in), running = cursor_u64(&in);
    for (size_t i = 0; i < MIN(count, room); i++) {
        uint64_t value = cursor_u64(&in);
        counters[i] = (struct ringside_counter){value, scale(value, enabled, running), enabled, running};
    }
    return (size_t)count;
}

/* The ring keeps every field of words aligned. */
static struct ringside_words words_of(struct bytes bytes)
{
    return (struct ringside_words){(const uint64_t *)bytes.data, bytes.size / sizeof(uint64_t)};
}

static struct ringside_bytes public_bytes(struct bytes bytes)
{
    return (struct ringside_bytes){bytes.data, bytes.size};
}

static void split_callchain(struct ringside_words chain, struct ringside_record *out)
{
    struct ringside_words *part = NULL;
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t entry = chain.words[i];
        if (entry == ABI_CONTEXT_USER_DEFERRED && i + 1 < chain.count) {
            out->cookie = chain.words[++i];
        } else if (abi_is_context(entry)) {
            part = entry == (uint64_t)PERF_CONTEXT_KERNEL ? &out->kernel_chain : NULL;
            if (entry == (uint64_t)PERF_CONTEXT_USER)
                part = &out->user_chain;
            if (part)
                *part = (struct ringside_words){chain.words + i + 1, 0};
        } else if (part) {
            part->count++;
        }
    }
}

static void set_identity(struct ringside_record *out, const struct sample_identity *identity)
{
    out->pid = identity->pid;
    out->tid = identity->tid;
    out->cpu = identity->cpu;
    out->time = identity->time;
}

static void take_sample(struct ringside_sampler *sampler, const struct sample *sample)
{
    struct ringside_record *out = &sampler->record;
    out->kind = RINGSIDE_RECORD_SAMPLE;
    set_identity(out, &sample->identity);
    out->ip = sample->ip;
    out->period = sample->period;
    out->address = sample->address;
    out->physical_address = sample->physical_address;
    out->data_source = sample->data_source;
    out->weight = sample->weight;
    out->instruction_latency = sample->instruction_latency;
    out->transaction = sample->transaction;
    out->cgroup = sample->cgroup;
    out->data_page_size = sample->data_page_size;
    out->code_page_size = sample->code_page_size;
    split_callchain(words_of(sample->callchain), out);
    size_t counted = sampler_decode_counters(sample->counters, sampler->counters, countof(sampler->counters));
    out->counter_count = MIN(counted, countof(sampler->counters));
    out->counters = counted ? sampler->counters : NULL;
    out->branches = (const struct perf_branch_entry *)sample->branches.data;
    out->branch_count = sample_branch_count(sample);
    out->user_registers = words_of(sample->user_registers.values);
    out->user_registers_abi = sample->user_registers.abi;
    out->interrupt_registers = words_of(sample->interrupt_registers.values);
    out->interrupt_registers_abi = sample->interrupt_registers.abi;
    out->raw = public_bytes(sample->raw);
    out->user_stack = public_bytes(sample->user_stack);
    out->aux = public_bytes(sample->aux);
    sampler->totals.samples++;
}

static void take_switch(struct ringside_sampler *sampler)
{
    struct ringside_record *out = &sampler->record;
    bool leaves = out->misc & PERF_RECORD_MISC_SWITCH_OUT;
    out->kind = leaves ? RINGSIDE_RECORD_SWITCH_OUT : RINGSIDE_RECORD_SWITCH_IN;
    if (leaves)
        sampler->was_preempted = out->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    else if (sampler->left_at && out->time > sampler->left_at)
        out->away = out->time - sampler->left_at;
    out->preempted = (leaves || sampler->left_at) && sampler->was_preempted;
    *(out->preempted ? &sampler->totals.preempted : &sampler->totals.blocked) += out->away;
    sampler->left_at = leaves ? out->time : 0;
}

static void take_other(struct ringside_sampler *sampler, const struct record *record)
{
    struct ringside_record *out = &sampler->record;
    struct cursor in = record_body(record);
    switch (record->type) {
    case PERF_RECORD_SWITCH:
        take_switch(sampler);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        out->kind = RINGSIDE_RECORD_LOST;
        cursor_skip(&in, record->type == PERF_RECORD_LOST ? sizeof(uint64_t) : 0); /* the event's id */
        sampler->totals.lost += out->lost = cursor_u64(&in);
        /* The next switch in may not be the one that follows the last switch out. */
        sampler->left_at = 0;
        break;
    case PERF_RECORD_THROTTLE:
        out->kind = RINGSIDE_RECORD_THROTTLE;
        sampler->totals.throttles++;
        break;
    case PERF_RECORD_UNTHROTTLE:
        out->kind = RINGSIDE_RECORD_UNTHROTTLE;
        break;
    case ABI_RECORD_CALLCHAIN_DEFERRED:
        out->kind = RINGSIDE_RECORD_USER_CHAIN;
        out->cookie = cursor_u64(&in);
        out->user_chain = words_of(cursor_array(&in, cursor_u64(&in), sizeof(uint64_t)));
        break;
    default:
        break;
    }
}

static uint32_t find_event(const struct ringside_sampler *sampler, const struct record *record)
{
    if (record->bytes.size < RECORD_HEADER_SIZE + sizeof(uint64_t))
        return 0;
    size_t offset =
        record->type == PERF_RECORD_SAMPLE ? RECORD_HEADER_SIZE : record->bytes.size - sizeof(uint64_t);
    for (uint32_t i = 1; i < sampler->event_count; i++)
        if (sampler->events[i].id == load_u64(record->bytes.data + offset))
            return i;
    return 0;
}

const struct ringside_record *ringside_sampler_next(struct ringside_sampler *sampler)
{
    struct ring *ring = &sampler->ring;
    if (sampler->held.size)
        ring_release(ring, sampler->held);
    struct bytes rest = sampler->held = ring_acquire(ring, ring_head(ring), 1);
    struct record record;
    if (!record_take(&rest, &record))
        return NULL;

    struct ringside_record *out = &sampler->record;
    *out = (struct ringside_record){
        .event = find_event(sampler, &record), .misc = record.misc, .bytes = public_bytes(record.bytes)};
    const struct perf_event_attr *attr = &sampler->events[out->event].attr;
    struct sample sample;
    if (record.type == PERF_RECORD_SAMPLE) {
        if (sample_decode(attr, &record, &sample))
            take_sample(sampler, &sample);
    } else if (sample_decode_trailer(attr, &record, &sample.identity)) {
        set_identity(out, &sample.identity);
        take_other(sampler, &record);
    }
    return out;
}
