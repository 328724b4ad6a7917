/*
 * The evaluator against this CPU. It runs ahead of a child, which is then single-stepped over the same
 * instructions. Given a command as arguments, the test follows that instead of its own work.
 */
#include "support.h"

#include "arch/arm64/evaluator.h"

#include <stdio.h>

#ifdef __aarch64__

#include "arch/lockstep.h"

#include <elf.h>
#include <sys/uio.h>
#include <sys/user.h>

#define LEG 2000
#define RANDOM_INSTRUCTIONS 5000

extern const struct evaluator_ops arm64_evaluator_ops;
static const struct evaluator_ops *const ops = &arm64_evaluator_ops;
static struct evaluator *ours, *real;
static struct user_regs_struct stepped;
static struct sigaction on_undefined; /* the evaluator's, which cmocka replaces in each test */

/* Returns the signal that it stops with, or 0 once it has gone. */
static int resume_child(int child, int request)
{
    int status;
    if (ptrace(request, child, NULL, NULL) != 0 || waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status))
        return 0;
    ptrace(PTRACE_GETREGSET, child, (long)NT_PRSTATUS, &(struct iovec){&stepped, sizeof stepped});
    stepped.pstate &= 0xf0000000;
    return WSTOPSIG(status);
}

/* A system call may trap twice. Returns false once the child has gone. */
static bool step_child(int child, uint64_t from)
{
    do {
        if (!resume_child(child, PTRACE_SINGLESTEP))
            return false;
    } while (stepped.pc == from);
    return true;
}

static void compare_registers(const uint64_t *expected, uint64_t address)
{
    uint64_t found[ARM64_PSTATE + 1];
    uint32_t word = 0;
    memcpy(found, &stepped, sizeof found);
    shadow_read(&ours->memory, address, &word, sizeof word);
    for (unsigned i = 0; i <= ARM64_PSTATE; i++)
        if (found[i] != expected[i])
            fail_msg("after %08x, register %u is %#lx and not %#lx", word, i, found[i], expected[i]);
}

static void compare_the_rest(int child)
{
    assert_true(ops->load(real, child));
    const struct arm64_cpu *cpu = arm64_cpu_of(real);
    size_t size = cpu->sve_size ? 34 * cpu->sve_size : 32 * 16;
    assert_memory_equal(&arm64_cpu_of(ours)->vectors, &cpu->vectors,
                        offsetof(struct arm64_vectors, bytes) + size);
    compare_memory(&ours->memory, &real->memory);
}

static bool evaluate_one(void)
{
    return ops->run(ours, &(uint64_t){1}) < EVALUATED_NEEDS_THREAD;
}

static struct step_counts follow(void (*work)(void))
{
    static uint64_t expected[LEG][ARM64_PSTATE + 1];
    struct step_counts counts = {0};
    int child = start_child(work);
    for (bool alive = true; alive;) {
        unsigned count = 0;
        assert_true(ops->load(ours, child));
        uint64_t start = ours->ip;
        for (; count < LEG && evaluate_one(); count++)
            memcpy(expected[count], arm64_cpu_of(ours)->registers, sizeof *expected);
        for (unsigned i = 0; i < count; i++) {
            uint64_t address = i ? expected[i - 1][ARM64_PC] : start;
            assert_true(step_child(child, address));
            compare_registers(expected[i], address);
        }
        compare_the_rest(child);
        counts.evaluated += count;
        counts.left += count < LEG;
        alive = count == LEG || step_child(child, ours->ip);
    }
    print_message("%u instructions evaluated, and %u left to the thread\n", counts.evaluated, counts.left);
    return counts;
}

TEST(libc_is_evaluated_as_the_cpu_runs_it)
{
    struct step_counts counts = follow(use_libc);
    assert_true(counts.evaluated > 20000 && counts.left < 20);
}

TEST(libm_is_evaluated_as_the_cpu_runs_it)
{
    struct step_counts counts = follow(use_libm);
    assert_true(counts.evaluated > 20000 && counts.left < 20);
}

static void use_nothing(void)
{
}

static void use_odd_instructions(void)
{
    static _Alignas(4096) uint8_t pages[8192];
    __asm__ volatile(
        "mov x9, sp; and sp, x9, -64; mov x10, 32; sub sp, sp, x10; cmp sp, x9; str x9, [sp, -16]!\n"
        "ldr x30, [sp], 16; mov sp, x30; orr x10, %0, 0xff00000000000000; add x10, x10, 4090\n"
        "stp x9, x10, [x10], 8; ldur q1, [x10, -9]; ldr x10, [x10]; dc zva, %0\n"
        "mrs x9, fpcr; orr x10, x9, 0xc00000; msr fpcr, x10; fmov d1, 3.0; fsqrt d1, d1; msr fpcr, x9\n"
        "mrs x9, tpidr_el0; mrs x10, nzcv; msr nzcv, xzr; ldrsw x9, 1f; ldr q1, 1f; adr x30, 2f; blr x30\n"
        "1: .long -5, 6, 7, 8; 2: adr x9, 3f; ret x9; 3: dmb ish; yield; prfm pldl1keep, [x10]"
        :
        : "r"(pages)
        : "x9", "x10", "x30", "v1", "memory", "cc");
}

TEST(the_stack_pointer_tags_and_page_edges_are_evaluated_as_the_cpu_runs_them)
{
    assert_int_equal(follow(use_odd_instructions).left, follow(use_nothing).left);
}

static void use_exclusives(void)
{
    static _Alignas(16) uint64_t pair[2] = {5, 6};
    __asm__ volatile("stxr w12, %0, [%0]\n" /* fails, as does the last */
                     "1: ldaxr x9, [%0]; add x9, x9, 3; stlxr w11, x9, [%0]; cbnz w11, 1b\n"
                     "2: ldxrb w9, [%0]; add w9, w9, 255; stxrb w11, w9, [%0]; cbnz w11, 2b\n"
                     "3: ldxp x9, x10, [%0]; stxp w11, x10, x9, [%0]; cbnz w11, 3b\n"
                     "4: ldxp w9, w10, [%0]; stlxp w11, w10, w9, [%0]; cbnz w11, 4b\n"
                     "ldxr x13, [%0]; clrex; stxr w13, xzr, [%0]; brk 0"
                     :
                     : "r"(pair)
                     : "x9", "x10", "x11", "x12", "x13", "memory");
}

/* These cannot be stepped, so the child runs up to its brk. */
TEST(exclusive_stores_succeed_and_fail_as_on_the_cpu)
{
    int child = start_child(use_exclusives);
    assert_true(ops->load(ours, child));
    while (evaluate_one())
        continue;
    assert_int_equal(resume_child(child, PTRACE_CONT), SIGTRAP);
    compare_registers(arm64_cpu_of(ours)->registers, stepped.pc);
    compare_the_rest(child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static uint64_t random_word(uint64_t *seed)
{
    return random_below(seed, 1 << 16) << 16 | random_below(seed, 1 << 16);
}

/* Most are addresses near the edge of a page, or small enough to index by. */
static uint64_t random_value(uint64_t *seed, const uint8_t *edge)
{
    switch (random_below(seed, 8)) {
    case 0:
        return random_word(seed) << 32 | random_word(seed);
    case 1:
    case 2:
        return random_below(seed, 40) - 8;
    case 3:
    case 4:
        return (uintptr_t)edge - 16 * random_below(seed, 8);
    default:
        return (uintptr_t)edge + 32 - random_below(seed, 128);
    }
}

TEST(random_instructions_are_evaluated_as_the_cpu_runs_them)
{
    const size_t size = 256 * KIB;
    uint64_t seed = 1;
    uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)random_below(&seed, 256);
    sigaction(SIGILL, &on_undefined, NULL);
    int child = start_child(use_nothing);
    for (unsigned compared = 0; compared < RANDOM_INSTRUCTIONS;) {
        uint32_t word = (uint32_t)random_word(&seed), stub[ARM64_MAX_STUB];
        struct arm64_instruction instruction;
        arm64_translate(&instruction, word, arm64_cpu_of(ours)->sve_size, stub);
        bool may_be_unpredictable = instruction.size && (instruction.base == arm64_field(word, 0, 5) ||
                                                         instruction.base == arm64_field(word, 10, 5));
        if (instruction.action == ARM64_END || instruction.action == ARM64_STRIP || may_be_unpredictable)
            continue;
        struct user_regs_struct r = {.sp = (uintptr_t)data + size / 2 - 16, .pc = (uintptr_t)data};
        for (size_t i = 0; i < countof(r.regs); i++)
            r.regs[i] = random_value(&seed, data + size / 2);
        r.pstate = random_below(&seed, 16) << 28;
        assert_int_equal(ptrace(PTRACE_SETREGSET, child, (long)NT_PRSTATUS, &(struct iovec){&r, sizeof r}),
                         0);
        assert_int_equal(ptrace(PTRACE_POKETEXT, child, data, (long)word), 0);
        assert_true(ops->load(ours, child));
        if (!evaluate_one() || resume_child(child, PTRACE_SINGLESTEP) != SIGTRAP)
            continue;
        compare_registers(arm64_cpu_of(ours)->registers, r.pc);
        compare_the_rest(child);
        compared++;
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    munmap(data, size);
}

TEST(the_command_is_evaluated_as_the_cpu_runs_it)
{
    assert_true(follow(run_command).evaluated > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest given[] = {cmocka_unit_test(the_command_is_evaluated_as_the_cpu_runs_it)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stack_pointer_tags_and_page_edges_are_evaluated_as_the_cpu_runs_them),
        cmocka_unit_test(exclusive_stores_succeed_and_fail_as_on_the_cpu),
        cmocka_unit_test(random_instructions_are_evaluated_as_the_cpu_runs_them),
        cmocka_unit_test(libc_is_evaluated_as_the_cpu_runs_it),
        cmocka_unit_test(libm_is_evaluated_as_the_cpu_runs_it),
    };
    struct error err;
    command = argv + 1;
    ours = ops->open(&err);
    real = ops->open(&err);
    if (!ours || !real)
        return EXIT_FAILURE;
    sigaction(SIGILL, NULL, &on_undefined);
    int failures =
        argc > 1 ? cmocka_run_group_tests(given, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
    ops->close(ours);
    ops->close(real);
    return failures;
}

#else

int main(void)
{
    printf("skipped: needs arm64; make test-machines runs it in a guest\n");
    return EXIT_SKIPPED;
}

#endif
