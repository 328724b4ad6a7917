/* Running one instruction of another program on this CPU. */
#include "arch/arm64/evaluator.h"

#ifdef __aarch64__

typedef uint64_t stub_function(struct arm64_cpu *cpu, uint64_t base);

/* The instruction that this thread is running in a stub. A fault there clears it. */
static _Thread_local const uint32_t *volatile running;

bool arm64_recover_in_stub(mcontext_t *context)
{
    if (!running || context->pc != (uintptr_t)running)
        return false;
    context->pc += ARM64_INSTRUCTION_SIZE;
    running = NULL;
    return true;
}

/* Calls the stub with these vector registers, and stores them back. */
uint64_t arm64_call_within(struct arm64_cpu *cpu, uint64_t base, const uint32_t *stub,
                           struct arm64_vectors *vectors, uint64_t sve_size);

#define EACH_OF_16(text) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
#define EACH_OF_32(text) \
    EACH_OF_16(text) ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" text "\n.endr\n"

// clang-format off
#define MOVE_VECTORS(op) \
        "cbnz x20, 1f\n" \
        EACH_OF_32(op " q\\n, [x19, #16*\\n]") \
        "b 2f\n" \
        "1: add x9, x19, x20, lsl #5\n" \
        EACH_OF_32(op " z\\n, [x19, #\\n, mul vl]") \
        EACH_OF_16(op " p\\n, [x9, #\\n, mul vl]") \
        "2:\n"

/* Writing fpcr is slow, and it seldom changes. */
#define SET_FPCR(to, from) "cmp " to ", " from "; b.eq 3f; msr fpcr, " to "; 3:\n"

__asm__(".pushsection .text; .arch_extension sve; .p2align 4\n"
        ".globl arm64_call_within; .type arm64_call_within, %function; arm64_call_within:\n"
        "hint #34\n" /* bti c */
        "stp x29, x30, [sp, #-112]!; mov x29, sp; stp x19, x20, [sp, #16]; str x21, [sp, #32]\n"
        "stp d8, d9, [sp, #48]; stp d10, d11, [sp, #64]; stp d12, d13, [sp, #80]; stp d14, d15, [sp, #96]\n"
        "add x19, x3, #16; mov x20, x4; mrs x21, fpcr\n"
        "ldp x9, x10, [x3]; msr fpsr, x9\n"
        SET_FPCR("x10", "x21")
        MOVE_VECTORS("ldr")
        "blr x2\n"
        MOVE_VECTORS("str")
        "mrs x9, fpsr; mrs x10, fpcr; stp x9, x10, [x19, #-16]\n"
        SET_FPCR("x21", "x10")
        "ldp d8, d9, [sp, #48]; ldp d10, d11, [sp, #64]; ldp d12, d13, [sp, #80]; ldp d14, d15, [sp, #96]\n"
        "ldp x19, x20, [sp, #16]; ldr x21, [sp, #32]; ldp x29, x30, [sp], #112; ret\n"
        ".size arm64_call_within, . - arm64_call_within; .popsection");
// clang-format on

bool arm64_run_stub(struct arm64_cpu *cpu, const struct arm64_instruction *instruction, uint64_t *base)
{
    running = instruction->stub + instruction->word_in_stub;
    *base = instruction->uses_vectors
                ? arm64_call_within(cpu, *base, instruction->stub, &cpu->vectors, cpu->sve_size)
                : ((stub_function *)instruction->stub)(cpu, *base);
    return running != NULL;
}

uint64_t arm64_strip(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which does nothing where nothing is signed */
    return arm64_untagged(link);
}

size_t arm64_zero_block_size(void)
{
    uint64_t id;
    __asm__("mrs %0, dczid_el0" : "=r"(id));
    return (size_t)4 << (id & 15);
}

#endif
