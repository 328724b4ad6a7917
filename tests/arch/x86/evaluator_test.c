/*
 * The evaluator against this CPU. It runs ahead of a child, which is then single-stepped over the same
 * instructions. Given a command as arguments, the test follows that instead of its own work.
 */
#include "support.h"

#include "arch/x86/evaluator.h"
#include "base/cursor.h"

#include <stdio.h>

#ifdef __x86_64__

#include "arch/lockstep.h"

#define LEG 2000
#define COMPARED_FLAGS 0xcd5

static void use_odd_instructions(void)
{
    static _Alignas(4096) uint8_t pages[8192];
    __asm__ volatile(
        "sub $256, %%rsp; mov %%rsp, %%rax; cmp %%rax, %%rsp; test $15, %%spl; movzwl %%sp, %%edx\n"
        "xchg %%rax, %%rsp; push %%rsp; push 8(%%rsp); pop %%rax; pop %%rsp; push $-2; pop %%rdx\n"
        "mov %%ah, 7(%0); add 7(%0), %%dh; mov %%rdx, 4093(%0); rcl $3, %%rdx; adc %%rdx, 4092(%0)\n"
        "movdqu 4090(%0), %%xmm1; lock cmpxchg %%rdx, 8(%0); lock xadd %%eax, (%0)\n"
        "mov $77, %%ecx; bts %%rcx, (%0); lea -1(%%ecx, %%edx, 4), %%rax; mov %%fs:0, %%rax\n"
        "mov %0, %%rsi; lea 3(%0), %%rdi; rep movsb; jrcxz 1f; ud2; 1: stosw; movsq\n"
        "std; movsb; cld; rdtsc; push $0; call 2f; jmp 3f; 2: ret $8; 3: add $256, %%rsp"
        :
        : "b"(pages)
        : "rax", "rcx", "rdx", "rsi", "rdi", "xmm1", "memory", "cc");
}

static void rewrite_code(void)
{
    uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (uint8_t i = 0; code != MAP_FAILED && i < 5; i++) {
        memcpy(code + 16, (uint8_t[]){0xb8, i, 0, 0, 0, 0xc3}, 6); /* mov $i, %eax; ret */
        sink = ((int (*)(void))(code + 16))();
    }
}

/* A repeated instruction traps once for each element. Returns false once the child has gone. */
static bool step_child(int child, struct evaluator *real)
{
    for (uint64_t before = real->ip; real->ip == before;) {
        int status;
        if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) != 0 || waitpid(child, &status, 0) < 0 ||
            !WIFSTOPPED(status))
            return false;
        real->ops->load(real, child);
    }
    return true;
}

struct state {
    uint64_t ip, flags, registers[16];
};

static struct state state_of(const struct evaluator *evaluator)
{
    const struct x86_cpu *cpu = x86_cpu_of(evaluator);
    struct state state = {cpu->ip, cpu->flags & COMPARED_FLAGS};
    for (size_t i = 0; i < (cpu->wide ? 16 : 8); i++)
        state.registers[i] = cpu->wide ? cpu->registers[i] : (uint32_t)cpu->registers[i];
    return state;
}

static void compare_vectors(const struct x86_cpu *ours, const struct x86_cpu *real)
{
    /* A component that is marked absent holds zeros, whatever its bytes say. */
    static const struct {
        unsigned bit, offset, size;
    } parts[] = {{1, 32, 128}, {2, 160, 256}, {4, 576, 256}};
    for (size_t i = 0; i < countof(parts); i++)
        for (unsigned at = parts[i].offset; at < parts[i].offset + parts[i].size; at++)
            assert_int_equal(ours->saved[512] & parts[i].bit ? ours->saved[at] : 0,
                             real->saved[512] & parts[i].bit ? real->saved[at] : 0);
    assert_int_equal(load_u32(ours->saved + 24), load_u32(real->saved + 24)); /* MXCSR */
}

static struct step_counts follow(void (*work)(void))
{
    static struct state expected[LEG];
    struct error err;
    const struct evaluator_ops *ops = arch_of_host()->evaluator;
    struct evaluator *ours = ops->open(&err), *real = ops->open(&err);
    assert_true(ours && real);
    struct step_counts counts = {0};
    int child = start_child(work);
    for (bool alive = real->ops->load(real, child); alive;) {
        unsigned count = 0;
        for (ours->ops->load(ours, child);
             count < LEG && ours->ops->run(ours, &(uint64_t){1}) < EVALUATED_NEEDS_THREAD;)
            expected[count++] = state_of(ours);
        for (unsigned i = 0; i < count; i++) {
            uint64_t address = real->ip;
            assert_true(step_child(child, real));
            struct state found = state_of(real);
            if (memcmp(&found, &expected[i], sizeof found) != 0)
                print_error("after the instruction at %#llx:\n", (unsigned long long)address);
            assert_memory_equal(&found, &expected[i], sizeof found);
        }
        compare_vectors(x86_cpu_of(ours), x86_cpu_of(real));
        compare_memory(&ours->memory, &real->memory);
        counts.evaluated += count;
        counts.left += count < LEG;
        alive = count == LEG || step_child(child, real);
    }
    ours->ops->close(ours);
    real->ops->close(real);
    print_message("%u instructions evaluated, and %u left to the thread\n", counts.evaluated, counts.left);
    return counts;
}

TEST(libc_is_evaluated_as_the_cpu_runs_it)
{
    struct step_counts counts = follow(use_libc);
    assert_true(counts.evaluated > 20000 && counts.left < counts.evaluated / 200);
}

TEST(libm_is_evaluated_as_the_cpu_runs_it)
{
    struct step_counts counts = follow(use_libm);
    assert_true(counts.evaluated > 20000 && counts.left < counts.evaluated / 200);
}

TEST(the_stack_pointer_high_bytes_and_page_edges_are_evaluated_as_the_cpu_runs_them)
{
    assert_true(follow(use_odd_instructions).evaluated > 30);
}

TEST(code_that_is_rewritten_is_decoded_again)
{
    assert_true(follow(rewrite_code).evaluated > 30);
}

TEST(the_command_is_evaluated_as_the_cpu_runs_it)
{
    assert_true(follow(run_command).evaluated > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest given[] = {cmocka_unit_test(the_command_is_evaluated_as_the_cpu_runs_it)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libc_is_evaluated_as_the_cpu_runs_it),
        cmocka_unit_test(libm_is_evaluated_as_the_cpu_runs_it),
        cmocka_unit_test(the_stack_pointer_high_bytes_and_page_edges_are_evaluated_as_the_cpu_runs_them),
        cmocka_unit_test(code_that_is_rewritten_is_decoded_again),
    };
    command = argv + 1;
    return argc > 1 ? cmocka_run_group_tests(given, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    printf("skipped: there is an evaluator only for x86-64\n");
    return EXIT_SKIPPED;
}

#endif
