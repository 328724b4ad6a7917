#include "unwind/machine.h"

#include "base/text.h"

#include <fnmatch.h>

#define NONE 0xff
#define SAMPLED_REGISTERS 24

static const struct architecture x86_64 = {
    .word_size = 8, .stack_pointer = 7, .frame_pointer = 6, .instruction_pointer = 16};
static const struct architecture x86_32 = {
    .word_size = 4, .stack_pointer = 4, .frame_pointer = 5, .instruction_pointer = 8};

/* DWARF's numbers in the kernel's order: ax bx cx dx si di bp sp ip, flags and six segments, r8 to r15. */
static const uint8_t numbers_64[SAMPLED_REGISTERS] = {
    0, 3, 2, 1, 4, 5, 6, 7, 16, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13, 14, 15};
static const uint8_t numbers_32[SAMPLED_REGISTERS] = {0,    3,    1,    2,    6,    7,    5,    4,
                                                      8,    NONE, NONE, NONE, NONE, NONE, NONE, NONE,
                                                      NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE};

uint64_t arch_registers_to_sample(void)
{
#ifdef __x86_64__
    return 0xff0fff; /* all but ds, es, fs and gs, which the kernel refuses */
#else
    return 0;
#endif
}

bool arch_can_unwind(const char *machine)
{
    return text_equal(machine, "x86_64") || fnmatch("i[3-6]86", machine, 0) == 0;
}

const struct architecture *arch_read_registers(const struct sample_registers *sampled, uint64_t mask,
                                               struct registers *out)
{
    bool wide = sampled->abi != PERF_SAMPLE_REGS_ABI_32;
    const uint8_t *numbers = wide ? numbers_64 : numbers_32;
    const struct architecture *architecture = wide ? &x86_64 : &x86_32;
    struct cursor in = cursor_over(sampled->values);
    *out = (struct registers){0};
    for (unsigned bit = 0; bit < SAMPLED_REGISTERS && cursor_left(&in); bit++) {
        if (!(mask >> bit & 1))
            continue;
        uint64_t value = cursor_u64(&in);
        if (numbers[bit] != NONE)
            registers_set(out, numbers[bit], wide ? value : (uint32_t)value);
    }
    uint32_t needed = 1U << architecture->stack_pointer | 1U << architecture->instruction_pointer;
    return (out->known & needed) == needed ? architecture : NULL;
}

struct sample_registers arch_frame_registers(uint64_t frame_pointer, uint64_t stack_pointer, uint64_t ip,
                                             uint64_t values[ARCH_FRAME_REGISTERS], __u64 *mask)
{
    values[0] = frame_pointer;
    values[1] = stack_pointer;
    values[2] = ip;
    size_t skipped = !frame_pointer;
    *mask = arch_registers_to_sample() & (skipped ? 0x180 : 0x1c0);
    return (struct sample_registers){
        PERF_SAMPLE_REGS_ABI_64,
        bytes_of(values + skipped, (ARCH_FRAME_REGISTERS - skipped) * sizeof *values)};
}

uint64_t arch_direct_call_target(const uint8_t code[ARCH_CALL_SIZE], uint64_t return_address)
{
    return code[0] == 0xe8 ? return_address + (uint64_t)(int64_t)(int32_t)load_u32(code + 1) : 0;
}
