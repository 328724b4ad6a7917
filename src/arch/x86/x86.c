/* x86-64 and i386: their registers, direct calls and PLTs. */
#include "arch/x86/instructions.h"

#include "arch/probe_abi.h"

#include <elf.h>

#define NONE ARCH_NO_REGISTER
#define OPCODE_CALL 0xe8
#define CALL_SIZE 5
#define PREFIX_BND 0xf2
#define LAZY_ENTRY_SIZE 16

/* perf's order is ax bx cx dx si di bp sp ip, the flags and six segments, and r8 to r15. */
static const uint8_t numbers_32[] = {0, 3, 1, 2, 6, 7, 5, 4, 8};
static const uint8_t numbers_64[] = {0,    3,    2,    1,    4, 5, 6,  7,  16, NONE, NONE, NONE,
                                     NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13,   14,   15};

static size_t find_call(struct bytes code, uint64_t address)
{
    (void)address;
    const uint8_t *found = memchr(code.data, OPCODE_CALL, code.size);
    return found ? (size_t)(found - code.data) : code.size;
}

static uint64_t call_target(const uint8_t *call, uint64_t address)
{
    return *call == OPCODE_CALL ? address + CALL_SIZE + (uint64_t)(int32_t)load_u32(call + 1) : 0;
}

/* The opcode, a ModRM byte, perhaps a SIB byte, and a displacement. Prefixes do not matter. */
static size_t indirect_call_size(const uint8_t *call, size_t room)
{
    if (call[0] != 0xff || (call[1] >> 3 & 7) != 2)
        return 0;
    static const uint8_t displacements[] = {0, 1, 4, 0};
    unsigned mod = call[1] >> 6, base = call[1] & 7;
    bool has_sib = mod != 3 && base == 4;
    if (has_sib && room > 2)
        base = call[2] & 7;
    return 2U + has_sib + (mod == 0 && base == 5 ? 4 : displacements[mod]);
}

static bool ends_in_indirect_call(struct bytes code)
{
    for (size_t size = 2; size <= MIN(code.size, 7); size++)
        if (indirect_call_size(code.data + code.size - size, size) == size)
            return true;
    return false;
}

static bool has_at(struct bytes code, uint64_t at, const char *pattern, size_t size)
{
    return range_within(at, size, code.size) && memcmp(code.data + at, pattern, size) == 0;
}

/* mov $15, %rax; syscall. */
static bool is_sigreturn_64(struct bytes code, uint64_t at)
{
    static const char trampoline[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
    size_t size = sizeof trampoline - 1;
    return has_at(code, at, trampoline, size) || has_at(code, at - size + 2, trampoline, size);
}

/* In a ucontext_t, r8 to r15 come first, and then di si bp bx dx ax cx sp ip. */
static uint32_t sigcontext_offset_64(unsigned number)
{
    static const uint8_t places[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
    return 40 + 8U * places[number];
}

static bool starts_with_endbr(struct bytes code)
{
    return bytes_start_with(code, "\xf3\x0f\x1e", 3);
}

static size_t plt_entry_size(struct bytes rest, uint64_t sh_entsize)
{
    if (sh_entsize == 8 || sh_entsize == LAZY_ENTRY_SIZE)
        return sh_entsize;
    /* An entry that is only a jump, padded with a two-byte no-op. */
    return rest.size >= 8 && !starts_with_endbr(rest) && load_u16(rest.data + 6) == 0x9066 ? 8
                                                                                           : LAZY_ENTRY_SIZE;
}

static uint64_t plt_slot(const struct arch *arch, struct bytes entry, uint64_t address, uint64_t got)
{
    struct cursor in = cursor_over(entry);
    cursor_skip(&in, starts_with_endbr(entry) ? 4 : 0);
    uint8_t opcode = cursor_u8(&in);
    if (opcode == PREFIX_BND)
        opcode = cursor_u8(&in);
    uint8_t operand = cursor_u8(&in);
    uint64_t displacement = (uint64_t)(int32_t)cursor_u32(&in);
    if (opcode != 0xff || cursor_overran(&in))
        return 0;
    if (operand == 0x25) /* jmp *slot(%rip), or jmp *slot */
        return arch->word_size == 8 ? address + cursor_offset(&in) + displacement : (uint32_t)displacement;
    return operand == 0xa3 && got ? got + displacement : 0; /* jmp *slot(%ebx) */
}

/* A lazy entry pushes its number and jumps to the PLT's first entry, which pushes once more. */
static uint32_t plt_frame_size(const struct arch *arch, struct bytes plt, uint64_t into)
{
    bool is_lazy = bytes_start_with(plt, "\xff\x35", 2) || bytes_start_with(plt, "\xff\xb3", 2);
    if (!is_lazy || into >= plt.size)
        return arch->word_size;
    if (into < LAZY_ENTRY_SIZE)
        return arch->word_size * (into < 6 ? 2U : 3U);
    size_t start = into - into % LAZY_ENTRY_SIZE;
    size_t after_push = starts_with_endbr(bytes_of(plt.data + start, plt.size - start)) ? 9 : 11;
    return arch->word_size * (into - start < after_push ? 1U : 2U);
}

static bool takes_uprobe(struct bytes code)
{
    static const uint8_t harmless_prefixes[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    /* The other segments (one of which is notrack), the lock, and VEX and EVEX. */
    static const uint8_t refused_prefixes[] = {0x26, 0x2e, 0x36, 0x3e, X86_LOCK_PREFIX, 0xc4, 0xc5, 0x62};
    size_t at = 0;
    while (at < code.size && memchr(harmless_prefixes, code.data[at], sizeof harmless_prefixes))
        at++;
    return at < code.size && !memchr(refused_prefixes, code.data[at], sizeof refused_prefixes);
}

#ifdef WITHOUT_ZYDIS
#define DECODER .decode = NULL
#else
#define DECODER .decode = x86_decode, .follow = x86_follow, .disassemble = x86_disassemble
#endif

#define IN_BOTH_MODES                                                                                  \
    .link_register = NONE, .call_size = CALL_SIZE, .find_call = find_call, .call_target = call_target, \
    .ends_in_indirect_call = ends_in_indirect_call, DECODER, .takes_uprobe = takes_uprobe,             \
    .uprobe_return_address = "+0(%sp)", .uprobe_goroutine = "%r14", .plt_entry_size = plt_entry_size,  \
    .plt_slot = plt_slot, .plt_frame_size = plt_frame_size

static const uint8_t vdso_printer_32[] = {
    0x8d, 0x74, 0x24, 0x10,       /*    lea 16(%esp), %esi: the auxiliary vector */
    0xad, 0x92, 0xad,             /* 1: lods; xchg %eax, %edx; lods */
    0x85, 0xd2, 0x74, 0x16,       /*    test %edx, %edx; jz 2f */
    0x83, 0xfa, 0x21, 0x75, 0xf4, /*    cmp $AT_SYSINFO_EHDR, %edx; jne 1b */
    0x91, 0x0f, 0xb7, 0x51, 0x30, /*    xchg %eax, %ecx; movzwl e_shnum(%ecx), %edx */
    0x6b, 0xd2, 0x28,             /*    imul $sizeof(Elf32_Shdr), %edx */
    0x03, 0x51, 0x20, 0x43,       /*    add e_shoff(%ecx), %edx; inc %ebx */
    0x6a, 0x04, 0x58, 0xcd, 0x80, /*    the write call */
    0x6a, 0x01, 0x58, 0xcd, 0x80, /* 2: the exit call */
};

static const struct arch arch_i386 = {
    .elf_machine = EM_386,
    .word_size = 4,
    .vdso_printer = {vdso_printer_32, sizeof vdso_printer_32},
    .register_count = 9,
    .stack_pointer = 4,
    .frame_pointer = 5,
    .instruction_pointer = 8,
    .preserved_registers = 0xe8, /* bx, bp, si and di */
    .exit_call = 1,
    .perf_register_count = countof(numbers_32),
    .dwarf_of_perf = numbers_32,
    IN_BOTH_MODES,
};

extern const struct evaluator_ops x86_evaluator_ops;

const struct arch arch_x86_64 = {
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .compat = &arch_i386,
    .register_count = 17,
    .stack_pointer = 7,
    .frame_pointer = 6,
    .instruction_pointer = 16,
    .preserved_registers = 0xf048, /* bx, bp, and r12 to r15 */
    .exit_call = 60,
    .probe_abi = &probe_abi_x86_64,
    .is_sigreturn = is_sigreturn_64,
    .sigcontext_offset = sigcontext_offset_64,
    .perf_register_count = countof(numbers_64),
    .dwarf_of_perf = numbers_64,
    .sample_regs_user = 0xff0fff, /* all but ds, es, fs and gs, which the kernel refuses */
    IN_BOTH_MODES,
#ifdef __x86_64__
    .evaluator = &x86_evaluator_ops,
#endif
};
