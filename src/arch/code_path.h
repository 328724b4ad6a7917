/*
 * One path through a function's instructions, followed without running them.
 *
 * Each register, and each stack slot that the path has written, holds a value in terms of the registers at
 * the path's start. An architecture's follow() applies one instruction to a path.
 */
#pragma once

#include "arch/arch.h"

#define FRAME_VALUE_MAX_LOADS 2
#define CODE_PATH_MAX_SLOTS 32

/* Bases that are no register. */
enum {
    BASE_ZERO = ARCH_MAX_REGISTERS,
    BASE_UNKNOWN,
    BASE_FIRST_OPAQUE, /* each stands for one unknown address, such as a realigned stack pointer */
};

/* base + offsets[0]; and then, for each load, the word at that address plus the next offset. */
struct frame_value {
    uint16_t base, loads;
    int32_t offsets[FRAME_VALUE_MAX_LOADS + 1];
};

#define VALUE_UNKNOWN ((struct frame_value){BASE_UNKNOWN})

struct stack_slot {
    struct frame_value address, value;
};

struct code_path {
    const struct arch *arch;
    uint64_t at;
    uint16_t opaque_count, slot_count;
    struct frame_value registers[ARCH_MAX_REGISTERS];
    struct stack_slot slots[CODE_PATH_MAX_SLOTS];
};

static inline struct frame_value value_of_register(unsigned number)
{
    return (struct frame_value){(uint16_t)number};
}

static inline bool value_equals(struct frame_value a, struct frame_value b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* Whether a sample's registers and stack can tell it. */
static inline bool value_is_known(struct frame_value value)
{
    return value.base < ARCH_MAX_REGISTERS;
}

/* Whether the value is a constant, which is then its first offset. */
static inline bool value_is_constant(struct frame_value value)
{
    return value.base == BASE_ZERO;
}

struct frame_value value_of_constant(int64_t constant);
struct frame_value value_plus(struct frame_value value, int64_t amount);

/* What memory held at an address when the path started, and the reverse. */
struct frame_value value_at(struct frame_value address);
struct frame_value value_address(struct frame_value value);

/* Whether the two differ by a constant, which is then a - b. */
bool value_distance(struct frame_value a, struct frame_value b, int64_t *distance);

void code_path_start(struct code_path *path, const struct arch *arch, uint64_t at);

/* A new base, for a result that is unknown but through which the code may store and load. */
struct frame_value code_path_opaque(struct code_path *path);

void code_path_set(struct code_path *path, unsigned number, struct frame_value value);

/* These move whole words. `number` is the register that is loaded, or ARCH_NO_REGISTER. */
struct frame_value code_path_load(const struct code_path *path, struct frame_value address, unsigned number);
void code_path_store(struct code_path *path, struct frame_value address, struct frame_value value);
