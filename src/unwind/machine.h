/* A stopped thread as the unwinder sees it: its registers, and a copy of the top of its stack. */
#pragma once

#include "binary/dwarf/cfi.h"
#include "event/sample.h"

/* Register numbers are DWARF's. */
struct architecture {
    unsigned word_size;
    unsigned stack_pointer, frame_pointer, instruction_pointer;
};

struct registers {
    uint64_t values[CFI_REGISTERS];
    uint32_t known; /* a bit for each */
};

struct stack_copy {
    uint64_t start; /* the address of the first byte */
    struct bytes bytes;
    unsigned word_size;
};

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= CFI_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *value)
{
    if (!range_within(address - copy->start, copy->word_size, copy->bytes.size))
        return false;
    const uint8_t *at = copy->bytes.data + (address - copy->start);
    *value = copy->word_size == 8 ? load_u64(at) : load_u32(at);
    return true;
}

/* The attr's sample_regs_user that unwinding needs on this machine, or 0 if it cannot unwind here. */
uint64_t arch_registers_to_sample(void);

/* Whether stacks from a machine with this name, as uname gives it, can be unwound. */
bool arch_can_unwind(const char *machine);

/* Reads a sample's registers. Returns NULL if the ones that unwinding starts from are missing. */
const struct architecture *arch_read_registers(const struct sample_registers *sampled, uint64_t mask,
                                               struct registers *out);

#define ARCH_FRAME_REGISTERS 3

/*
 * These registers as this machine's samples hold them, in `values`, with their mask. A frame pointer of 0 is
 * left out.
 */
struct sample_registers arch_frame_registers(uint64_t frame_pointer, uint64_t stack_pointer, uint64_t ip,
                                             uint64_t values[ARCH_FRAME_REGISTERS], __u64 *mask);

#define ARCH_CALL_SIZE 5

/* Where the bytes before a return address call, or 0 if they are no direct call. */
uint64_t arch_direct_call_target(const uint8_t code[ARCH_CALL_SIZE], uint64_t return_address);
