/* The kernel's perf interface, and the parts of it that are newer than the headers of Linux 5.4. */
#pragma once

#include "base/cursor.h"

#include <linux/perf_event.h>

#define ABI_RECORD_CALLCHAIN_DEFERRED 22
#define ABI_CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define ABI_FORMAT_LOST (UINT64_C(1) << 4)
#define ABI_SAMPLE_AUX (UINT64_C(1) << 20)
#define ABI_SAMPLE_CGROUP (UINT64_C(1) << 21)
#define ABI_SAMPLE_DATA_PAGE_SIZE (UINT64_C(1) << 22)
#define ABI_SAMPLE_CODE_PAGE_SIZE (UINT64_C(1) << 23)
#define ABI_SAMPLE_WEIGHT_STRUCT (UINT64_C(1) << 24)
#define ABI_BRANCH_HW_INDEX (UINT64_C(1) << 17)
#define ABI_BRANCH_COUNTERS (UINT64_C(1) << 19)
#define ABI_MISC_MMAP_BUILD_ID (1 << 14)

/* In a sample's data source, what blocked the access. */
#define ABI_MEM_BLK_SHIFT 40
#define ABI_MEM_BLK_NA 1
#define ABI_MEM_BLK_DATA 2
#define ABI_MEM_BLK_ADDR 4

/* On a hybrid CPU, the top of a generic event's config names the core type's PMU. */
#define ABI_PMU_TYPE_SHIFT 32

/* kernel.perf_event_max_stack, unless someone has changed it. */
#define ABI_DEFAULT_MAX_STACK 127

/* A record's size field has 16 bits, and the kernel keeps it a multiple of 8. */
#define ABI_LARGEST_RECORD 65528

/* The attr's one-bit flags follow read_format as a single word. */
#define ABI_FLAGS_OFFSET (offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t))
#define ABI_FLAG_BUILD_ID 34
#define ABI_FLAG_DEFER_CALLCHAIN 38

static inline bool abi_has_flag(const struct perf_event_attr *attr, unsigned bit)
{
    return load_u64((const char *)attr + ABI_FLAGS_OFFSET) >> bit & 1;
}

static inline void abi_set_flag(struct perf_event_attr *attr, unsigned bit, bool value)
{
    char *word = (char *)attr + ABI_FLAGS_OFFSET;
    uint64_t flags = (load_u64(word) & ~(UINT64_C(1) << bit)) | (uint64_t)value << bit;
    memcpy(word, &flags, sizeof flags);
}

/* The size of the earliest version of the structure that has every field which is set. */
static inline uint32_t abi_attr_size(const struct perf_event_attr *attr)
{
    uint32_t size = sizeof *attr;
    while (size > PERF_ATTR_SIZE_VER0 && !load_u64((const char *)attr + size - sizeof(uint64_t)))
        size -= (uint32_t)sizeof(uint64_t);
    /* Only this version added more than one word. */
    return size > PERF_ATTR_SIZE_VER2 ? MAX(size, PERF_ATTR_SIZE_VER3) : size;
}

/* Whether a generic event's config names a PMU, which the kernel calls an extended type. */
static inline bool abi_has_extended_type(const struct perf_event_attr *attr)
{
    return (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE) &&
           attr->config >> ABI_PMU_TYPE_SHIFT;
}

/* Whether a callchain entry marks a change of context, and is not an address. */
static inline bool abi_is_context(uint64_t entry)
{
    return entry >= (uint64_t)PERF_CONTEXT_MAX;
}
