/* Running one instruction of another program on this CPU. */
#include "arch/x86/evaluator.h"

#ifdef __x86_64__

#define ARITHMETIC_FLAGS UINT64_C(0x8d5)

/* The stub that this thread is in. A fault there clears it. */
static _Thread_local const uint8_t *volatile running;

bool x86_recover_in_stub(mcontext_t *context)
{
    greg_t *ip = &context->gregs[REG_RIP];
    if (!running || *ip != (greg_t)running)
        return false;
    *ip += X86_STUB_SIZE - 1; /* every stub ends in a return */
    running = NULL;
    return true;
}

/* Calls the stub with these registers and flags, stores the registers back, and returns the flags. */
uint64_t x86_call_with(uint64_t *registers, uint64_t flags, const uint8_t *stub);

/* The same, inside the XSAVE components `state` of `saved`. */
uint64_t x86_call_within(uint64_t *registers, uint64_t flags, const uint8_t *stub, uint8_t *saved,
                         uint64_t state);

/* The same for X86_STATE_SSE alone, which plain moves load several times faster than xrstor. */
uint64_t x86_call_within_sse(uint64_t *registers, uint64_t flags, const uint8_t *stub, uint8_t *saved);

#define EACH_XMM(text) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; " text "; .endr\n"
#define BEGIN(name) ".pushsection .text; .p2align 4; .globl " name "; .type " name ", @function; " name ":\n"
#define END(name) "\n.size " name ", . - " name "; .popsection"

// clang-format off
__asm__(BEGIN("x86_call_with")
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "push %rdi; push %rdx\n"
        /* sahf loads all but the overflow flag, which the addition sets. popf would be far slower. */
        "mov %esi, %eax; shr $11, %eax; and $1, %eax; shl $8, %esi; or %esi, %eax\n"
        "add $0x7f, %al; sahf\n"
        "mov 0(%rdi), %rax; mov 8(%rdi), %rcx; mov 16(%rdi), %rdx; mov 24(%rdi), %rbx\n"
        "mov 40(%rdi), %rbp; mov 48(%rdi), %rsi\n"
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15; mov 8*\\n(%rdi), %r\\n; .endr\n"
        "mov 56(%rdi), %rdi\n"
        "call *(%rsp)\n"
        "mov %rdi, (%rsp); mov 8(%rsp), %rdi\n"
        "mov %rax, 0(%rdi); mov %rcx, 8(%rdi); mov %rdx, 16(%rdi); mov %rbx, 24(%rdi)\n"
        "mov %rbp, 40(%rdi); mov %rsi, 48(%rdi)\n"
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15; mov %r\\n, 8*\\n(%rdi); .endr\n"
        "pop %rax; mov %rax, 56(%rdi); pop %rdi\n"
        "lahf; seto %cl; movzbl %ah, %eax; movzbl %cl, %ecx; shl $11, %ecx; or %ecx, %eax\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret"
        END("x86_call_with"));

__asm__(BEGIN("x86_call_within")
        "push %rcx; push %r8; push %rax; stmxcsr (%rsp)\n"
        "mov %rdx, %r9; mov %r8d, %eax; xor %edx, %edx; xrstor64 (%rcx); mov %r9, %rdx\n"
        "call x86_call_with\n"
        "mov %rax, %r9; mov 8(%rsp), %eax; mov 16(%rsp), %rcx; xor %edx, %edx; xsave64 (%rcx)\n"
        /* Leave the unit as C code expects it. */
        "test $1, %al; jz 1f; fninit\n"
        "1: test $4, %al; jz 2f; vzeroupper\n"
        "2: ldmxcsr (%rsp); mov %r9, %rax; add $24, %rsp; ret"
        END("x86_call_within"));

__asm__(BEGIN("x86_call_within_sse")
        "push %rcx; push %rax; push %rax; stmxcsr (%rsp); ldmxcsr 24(%rcx)\n"
        EACH_XMM("movaps 160+16*\\n(%rcx), %xmm\\n")
        "call x86_call_with\n"
        "mov 16(%rsp), %rcx; stmxcsr 24(%rcx); orb $2, 512(%rcx)\n" /* now present, for a later xrstor */
        EACH_XMM("movaps %xmm\\n, 160+16*\\n(%rcx)")
        "ldmxcsr (%rsp); add $24, %rsp; ret"
        END("x86_call_within_sse"));
// clang-format on

bool x86_run_stub(struct x86_cpu *cpu, const uint8_t *stub, unsigned state)
{
    uint64_t flags = cpu->flags & ARITHMETIC_FLAGS;
    running = stub;
    if (!state)
        flags = x86_call_with(cpu->registers, flags, stub);
    else if (state == X86_STATE_SSE)
        flags = x86_call_within_sse(cpu->registers, flags, stub, cpu->saved);
    else
        flags = x86_call_within(cpu->registers, flags, stub, cpu->saved, state);
    cpu->flags = (cpu->flags & ~ARITHMETIC_FLAGS) | (flags & ARITHMETIC_FLAGS);
    return running != NULL;
}

#endif
