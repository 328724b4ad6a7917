/* The framing that all perf records share. Nothing here allocates or locks. */
#pragma once

#include "event/abi.h"

#define RECORD_HEADER_SIZE 8

struct record {
    uint32_t type;
    uint16_t misc;
    struct bytes bytes; /* the whole record, with its header */
};

/* The size that the record at `header` claims. Below RECORD_HEADER_SIZE, it is damaged. */
static inline size_t record_size(const uint8_t *header)
{
    return load_u16(header + 6);
}

/* The record at `header`, which the caller knows to be whole. */
static inline struct record record_at(const uint8_t *header)
{
    return (struct record){load_u32(header), load_u16(header + 4), {header, record_size(header)}};
}

/* Takes the first record off `records`. Returns false if they do not start with a whole one. */
static inline bool record_take(struct bytes *records, struct record *record)
{
    if (records->size < RECORD_HEADER_SIZE)
        return false;
    size_t size = record_size(records->data);
    if (size < RECORD_HEADER_SIZE || size > records->size)
        return false;
    *record = record_at(records->data);
    records->data += size;
    records->size -= size;
    return true;
}

/* Walking records is a chain of dependent loads. This prefetches ahead of it. */
static inline void record_prefetch_after(const struct record *record)
{
    const uint8_t *ahead = record->bytes.data + 2 * KIB;
    for (size_t line = 0; line < 4; line++)
        __builtin_prefetch(ahead + line * CACHE_LINE);
}

static inline struct cursor record_body(const struct record *record)
{
    struct cursor in = cursor_over(record->bytes);
    in.at += RECORD_HEADER_SIZE;
    return in;
}

static inline unsigned record_cpu_mode(const struct record *record)
{
    return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* A set of the kernel's record types is a mask of these. */
#define RECORD_BIT(type) (UINT64_C(1) << (type))

static inline bool record_is_in(const struct record *record, uint64_t types)
{
    return record->type < 64 && (types >> record->type & 1);
}
