/* A stopped thread as the unwinder sees it: its registers, and a copy of the top of its stack. */
#pragma once

#include "binary/rules/frame_rule.h"

/* By DWARF number. */
struct registers {
    uint64_t known; /* a bit for each */
    uint64_t values[ARCH_MAX_REGISTERS];
};

/* A frame that a runtime keeps off the stack. */
struct heap_frame {
    uint64_t address; /* see binary/runtime_functions.h; or 0 for one that is not shown */
    uint64_t anchor;  /* an address in the native frame that runs it */
};

typedef VECTOR(struct heap_frame) heap_frames;

/* Words of the thread's memory that are not in the copy, as they were at its sample. */
struct extra_memory {
    bool (*read)(struct extra_memory *memory, uint64_t address, unsigned word_size, uint64_t *value);
    heap_frames frames; /* the innermost first */
};

struct stack_copy {
    uint64_t start; /* the address of the first byte */
    struct bytes bytes;
    unsigned word_size;
    struct extra_memory *extra; /* or NULL */
};

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= ARCH_MAX_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->known &= ~(UINT64_C(1) << number);
}

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *value)
{
    if (unlikely(!range_within(address - copy->start, copy->word_size, copy->bytes.size)))
        return copy->extra && copy->extra->read(copy->extra, address, copy->word_size, value);
    const uint8_t *at = copy->bytes.data + (address - copy->start);
    *value = copy->word_size == 8 ? load_u64(at) : load_u32(at);
    return true;
}
