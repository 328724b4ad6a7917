/* usage: jitter KIND [dump]. Copies a routine to anonymous memory and runs it there, as a JIT would. */
#include "spin.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DURATION 300

/* Each routine takes a count. The last moves its stack pointer by an amount that only its .eh_frame tells. */
extern const uint8_t bare[], bare_end[], pushing[], pushing_end[], opaque[], opaque_end[], opaque_cfi_end[];
__asm__(".section .rodata\n"
        "bare:\n"
        "1: dec %rdi; jnz 1b; ret\n"
        "bare_end:\n"
        "pushing:\n"
        "   push %rbp; push %rbx; sub $40, %rsp; mov %rdi, %rbp\n"
        "1: dec %rbp; jnz 1b\n"
        "   add $40, %rsp; pop %rbx; pop %rbp; ret\n"
        "pushing_end:\n"
        ".balign 16\n"
        "opaque:\n"
        "   mov $3, %eax; shl $4, %eax; sub %rax, %rsp\n"
        "1: dec %rdi; jnz 1b\n"
        "   add %rax, %rsp\n"
        "2: ret\n"
        "opaque_end:\n"
        ".balign 8\n"
        "3: .long 4f - 3b - 4, 0; .byte 1; .asciz \"zR\"; .byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1\n"
        ".balign 4, 0\n"
        "4: .long 5f - 4b - 4, . - 3b, opaque - ., opaque_end - opaque\n"
        "   .byte 0, 0x40 + 1b - opaque, 0x0e, 56, 0x40 + 2b - 1b, 0x0e, 8\n"
        ".balign 4, 0\n"
        "5: .long 0\n"
        "opaque_cfi_end:\n"
        ".text\n");

static void write_entry(FILE *dump, uint32_t kind, const void *fields, size_t size, size_t more)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t head[] = {kind | (16 + size + more) << 32, now.tv_sec * UINT64_C(1000000000) + now.tv_nsec};
    fwrite(head, sizeof head, 1, dump);
    fwrite(fields, size, 1, dump);
}

static void write_dump(const uint8_t *code, size_t size, int has_cfi)
{
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    uint32_t header[10] = {0x4A695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    fwrite(header, sizeof header, 1, dump);
    if (has_cfi) {
        const uint8_t *cfi = opaque + (size + 7) / 8 * 8, empty_table[12] = {1, 0xff, 0xff, 0xff};
        uint64_t cfi_size = (uint64_t)(opaque_cfi_end - cfi), whole = cfi_size + sizeof empty_table;
        write_entry(dump, 4, (uint64_t[]){whole, sizeof empty_table, 0}, 24, whole);
        fwrite(cfi, cfi_size, 1, dump);
        fwrite(empty_table, sizeof empty_table, 1, dump);
    }
    uint64_t load[] = {(uint64_t)getpid() << 32 | (uint64_t)getpid(), (uintptr_t)code, (uintptr_t)code, size,
                       1};
    write_entry(dump, 0, load, sizeof load, sizeof "jitted" + size);
    fwrite("jitted", sizeof "jitted", 1, dump);
    fwrite(code, size, 1, dump);
    fflush(dump);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        _exit(1);
}

KEPT static void caller(void (*routine)(long))
{
    routine(1000000);
    __asm__ volatile("");
}

KEPT static void outer(void (*routine)(long))
{
    for (double end = cpu_milliseconds() + DURATION; cpu_milliseconds() < end;)
        caller(routine);
}

int main(int argc, char **argv)
{
    const uint8_t *start = bare, *end = bare_end;
    if (strcmp(argv[1], "pushing") == 0)
        start = pushing, end = pushing_end;
    if (strcmp(argv[1], "opaque") == 0)
        start = opaque, end = opaque_end;
    uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, start, (size_t)(end - start));
    if (argc > 2)
        write_dump(code, (size_t)(end - start), start == opaque);
    /* A function that is called through a pointer gives no sign that it has been skipped. */
    void (*volatile start_outer)(void (*)(long)) = outer;
    start_outer((void (*)(long))(void *)code);
    return 0;
}
