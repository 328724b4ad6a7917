/*
 * The one decoder for sample records, and for the identity that trails other records.
 *
 * A decoded sample points into its record. Nothing here allocates or locks.
 */
#pragma once

#include "event/record.h"

/* Who, when and where. A field that the event does not record is -1, or 0 for `time` and `id`. */
struct sample_identity {
    int32_t pid, tid, cpu;
    uint64_t time, id;
};

struct sample_registers {
    uint64_t abi;        /* PERF_SAMPLE_REGS_ABI_* */
    struct bytes values; /* a word for each bit of the attr's mask */
};

struct sample {
    struct sample_identity identity;
    uint16_t misc;
    uint64_t ip, address, period;
    struct bytes counters;  /* laid out by the attr's read_format: see sample_counter() */
    struct bytes callchain; /* words, the innermost first */
    struct bytes raw;
    struct bytes branches; /* see sample_branch() */
    struct sample_registers user_registers, interrupt_registers;
    struct bytes user_stack;  /* only the part that the kernel could copy */
    struct bytes user_fields; /* the whole of the user register and stack fields */
    uint16_t instruction_latency;
    uint64_t weight, data_source, transaction, physical_address, cgroup, data_page_size, code_page_size;
    struct bytes aux;
};

struct sample_branch {
    uint64_t from, to;
    bool mispredicted, predicted, in_transaction, aborted;
    unsigned cycles, type;
};

struct sample_counter {
    uint64_t id, value;
    const uint8_t *value_at;
};

/* Returns false if the record is too short for the fields that `attr` asks for. */
bool sample_decode(const struct perf_event_attr *attr, const struct record *record, struct sample *out);

/* The same but quicker, where `out` holds an earlier sample with the same attr. */
bool sample_decode_next(const struct perf_event_attr *attr, const struct record *record, struct sample *out);

/* Reads the sample_id fields at the end of any other record. */
bool sample_decode_trailer(const struct perf_event_attr *attr, const struct record *record,
                           struct sample_identity *out);

static inline size_t sample_callchain_length(const struct sample *sample)
{
    return sample->callchain.size / sizeof(uint64_t);
}

static inline uint64_t sample_callchain_entry(const struct sample *sample, size_t index)
{
    return load_u64(sample->callchain.data + index * sizeof(uint64_t));
}

static inline size_t sample_branch_count(const struct sample *sample)
{
    return sample->branches.size / sizeof(struct perf_branch_entry);
}

/* Branch 0 is the latest. */
struct sample_branch sample_branch(const struct sample *sample, size_t index);

/* Gets one of the counters that were read with the sample. Returns false past the last. */
bool sample_counter(const struct perf_event_attr *attr, const struct sample *sample, size_t index,
                    struct sample_counter *out);
