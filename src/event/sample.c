#include "event/sample.h"

#define TRAILER_FIELDS                                                                               \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
     PERF_SAMPLE_IDENTIFIER)

#define RARE_FIELDS (~(uint64_t)(PERF_SAMPLE_BRANCH_STACK - 1) & ~(uint64_t)PERF_SAMPLE_IDENTIFIER)

static size_t words_for(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits) * sizeof(uint64_t);
}

static inline uint64_t optional_word(struct cursor *in, uint64_t present)
{
    return present ? cursor_u64(in) : 0;
}

static inline void read_task_and_time(struct cursor *in, uint64_t type, struct sample_identity *out)
{
    out->pid = type & PERF_SAMPLE_TID ? (int32_t)cursor_u32(in) : -1;
    out->tid = type & PERF_SAMPLE_TID ? (int32_t)cursor_u32(in) : -1;
    out->time = optional_word(in, type & PERF_SAMPLE_TIME);
}

static inline void read_id_and_cpu(struct cursor *in, uint64_t type, struct sample_identity *out)
{
    if (type & PERF_SAMPLE_ID)
        out->id = cursor_u64(in);
    optional_word(in, type & PERF_SAMPLE_STREAM_ID);
    out->cpu = -1;
    if (type & PERF_SAMPLE_CPU) {
        out->cpu = (int32_t)cursor_u32(in);
        cursor_u32(in);
    }
}

static size_t counter_times_size(uint64_t format)
{
    return words_for(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static size_t counter_size(uint64_t format)
{
    return sizeof(uint64_t) + words_for(format & (PERF_FORMAT_ID | ABI_FORMAT_LOST));
}

static inline struct bytes read_counters(struct cursor *in, uint64_t format)
{
    const uint8_t *start = in->at;
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(in) : 1;
    cursor_skip(in, counter_times_size(format));
    cursor_array(in, count, counter_size(format));
    return bytes_of(start, (size_t)(in->at - start));
}

static inline struct bytes read_branches(struct cursor *in, uint64_t branch_type)
{
    uint64_t count = cursor_u64(in);
    optional_word(in, branch_type & ABI_BRANCH_HW_INDEX);
    struct bytes branches = cursor_array(in, count, sizeof(struct perf_branch_entry));
    if (branch_type & ABI_BRANCH_COUNTERS)
        cursor_array(in, count, sizeof(uint64_t));
    return branches;
}

static inline struct sample_registers read_registers(struct cursor *in, uint64_t mask)
{
    struct sample_registers registers = {.abi = cursor_u64(in)};
    if (registers.abi != PERF_SAMPLE_REGS_ABI_NONE)
        registers.values = cursor_bytes(in, words_for(mask));
    return registers;
}

static inline struct bytes read_user_stack(struct cursor *in)
{
    struct bytes stack = cursor_bytes(in, cursor_u64(in));
    uint64_t copied = optional_word(in, stack.size);
    if (copied > stack.size)
        cursor_fail(in);
    return bytes_of(stack.data, MIN(copied, stack.size));
}

static void read_rare_fields(struct cursor *in, const struct perf_event_attr *attr, struct sample *out)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_BRANCH_STACK)
        out->branches = read_branches(in, attr->branch_sample_type);
    const uint8_t *user_start = in->at;
    if (type & PERF_SAMPLE_REGS_USER)
        out->user_registers = read_registers(in, attr->sample_regs_user);
    if (type & PERF_SAMPLE_STACK_USER)
        out->user_stack = read_user_stack(in);
    out->user_fields = bytes_of(user_start, (size_t)(in->at - user_start));

    out->weight = optional_word(in, type & (PERF_SAMPLE_WEIGHT | ABI_SAMPLE_WEIGHT_STRUCT));
    if (type & ABI_SAMPLE_WEIGHT_STRUCT) {
        out->instruction_latency = (uint16_t)(out->weight >> 32);
        out->weight &= UINT32_MAX;
    }
    out->data_source = optional_word(in, type & PERF_SAMPLE_DATA_SRC);
    out->transaction = optional_word(in, type & PERF_SAMPLE_TRANSACTION);
    if (type & PERF_SAMPLE_REGS_INTR)
        out->interrupt_registers = read_registers(in, attr->sample_regs_intr);
    out->physical_address = optional_word(in, type & PERF_SAMPLE_PHYS_ADDR);
    out->cgroup = optional_word(in, type & ABI_SAMPLE_CGROUP);
    out->data_page_size = optional_word(in, type & ABI_SAMPLE_DATA_PAGE_SIZE);
    out->code_page_size = optional_word(in, type & ABI_SAMPLE_CODE_PAGE_SIZE);
    out->aux = cursor_bytes(in, optional_word(in, type & ABI_SAMPLE_AUX));
}

bool sample_decode_next(const struct perf_event_attr *attr, const struct record *record, struct sample *out)
{
    struct cursor in = record_body(record);
    uint64_t type = attr->sample_type;
    out->misc = record->misc;
    out->identity.id = optional_word(&in, type & PERF_SAMPLE_IDENTIFIER);
    out->ip = optional_word(&in, type & PERF_SAMPLE_IP);
    read_task_and_time(&in, type, &out->identity);
    out->address = optional_word(&in, type & PERF_SAMPLE_ADDR);
    read_id_and_cpu(&in, type, &out->identity);
    out->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(&in) : attr->sample_period;
    if (unlikely(type & PERF_SAMPLE_READ))
        out->counters = read_counters(&in, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        out->callchain = cursor_array(&in, cursor_u64(&in), sizeof(uint64_t));
    if (type & PERF_SAMPLE_RAW)
        out->raw = cursor_bytes(&in, cursor_u32(&in));
    if (likely(!(type & RARE_FIELDS)))
        return !cursor_overran(&in);
    /* On a copy, so that the cursor above can stay in registers. */
    struct cursor rest = in;
    read_rare_fields(&rest, attr, out);
    return !cursor_overran(&rest);
}

bool sample_decode(const struct perf_event_attr *attr, const struct record *record, struct sample *out)
{
    *out = (struct sample){0};
    return sample_decode_next(attr, record, out);
}

bool sample_decode_trailer(const struct perf_event_attr *attr, const struct record *record,
                           struct sample_identity *out)
{
    size_t size = attr->sample_id_all ? words_for(attr->sample_type & TRAILER_FIELDS) : 0;
    if (size > record->bytes.size - RECORD_HEADER_SIZE)
        return false;
    struct cursor in = cursor_over(bytes_of(record->bytes.data + record->bytes.size - size, size));
    uint64_t type = size ? attr->sample_type : 0;
    out->id = 0;
    read_task_and_time(&in, type, out);
    read_id_and_cpu(&in, type, out);
    if (type & PERF_SAMPLE_IDENTIFIER)
        out->id = cursor_u64(&in);
    return true;
}

struct sample_branch sample_branch(const struct sample *sample, size_t index)
{
    struct perf_branch_entry entry;
    memcpy(&entry, sample->branches.data + index * sizeof entry, sizeof entry);
    return (struct sample_branch){entry.from,  entry.to,    entry.mispred, entry.predicted,
                                  entry.in_tx, entry.abort, entry.cycles,  entry.type};
}

bool sample_counter(const struct perf_event_attr *attr, const struct sample *sample, size_t index,
                    struct sample_counter *out)
{
    uint64_t format = attr->read_format;
    bool group = format & PERF_FORMAT_GROUP;
    struct cursor in = cursor_over(sample->counters);
    if (index >= (group ? cursor_u64(&in) : 1))
        return false;
    /* A group's times come before its counters; a lone counter's come between its value and its id. */
    if (group)
        cursor_skip(&in, counter_times_size(format) + index * counter_size(format));
    out->value_at = in.at;
    out->value = cursor_u64(&in);
    if (!group)
        cursor_skip(&in, counter_times_size(format));
    out->id = optional_word(&in, format & PERF_FORMAT_ID);
    return !cursor_overran(&in);
}
