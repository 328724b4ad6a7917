/* Evaluating arm64 instructions against a copy of a thread's registers and memory. */
#include "arch/arm64/evaluator.h"

#include "arch/stubs.h"
#include "arch/tracing.h"
#include "base/file.h"

#ifdef __aarch64__

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <linux/perf_event.h>

#define MAX_TRANSLATIONS 65536
#define STUBS_SIZE (sizeof(uint32_t) * ARM64_MAX_STUB * MAX_TRANSLATIONS)

/* The vDSO's code is no larger, and its data lies no farther below it. */
#define VDSO_REACH (512 * KIB)

struct arm64_evaluator {
    struct evaluator base;
    struct arm64_cpu cpu;
    struct arm64_instruction *translations;
    struct map by_word;
    struct stubs stubs;
    size_t stubs_used; /* in instructions */
    int pipe[2];       /* to read our own memory without a fault */

    /* Since the latest load. */
    uint64_t vdso;     /* the thread's, or 0 until it is needed */
    bool is_exclusive; /* the monitor, which any stop clears */
};

extern const struct evaluator_ops arm64_evaluator_ops;

#define OWN(evaluator) container_of(evaluator, struct arm64_evaluator, base)

static void close_evaluator(struct evaluator *base)
{
    struct arm64_evaluator *evaluator = OWN(base);
    stubs_close(&evaluator->stubs);
    shadow_free(&base->memory);
    map_free(&evaluator->by_word);
    file_close(&evaluator->pipe[0]);
    file_close(&evaluator->pipe[1]);
    free(evaluator->translations);
    free(evaluator);
}

static struct evaluator *open_evaluator(struct error *err)
{
    struct arm64_evaluator *evaluator = memory_new(struct arm64_evaluator);
    evaluator->base.ops = &arm64_evaluator_ops;
    evaluator->translations = memory_zeroed(MAX_TRANSLATIONS, sizeof *evaluator->translations);
    evaluator->pipe[0] = evaluator->pipe[1] = -1;
    if (stubs_open(&evaluator->stubs, STUBS_SIZE, arm64_recover_in_stub, err)) {
        if (pipe2(evaluator->pipe, O_CLOEXEC | O_NONBLOCK) == 0)
            return &evaluator->base;
        (void)error_system(err, errno, "cannot make a pipe");
    }
    close_evaluator(&evaluator->base);
    return NULL;
}

static void forget_translations(struct arm64_evaluator *evaluator)
{
    map_free(&evaluator->by_word);
    evaluator->stubs_used = 0;
}

static bool load_thread(struct evaluator *base, int tid)
{
    struct arm64_evaluator *evaluator = OWN(base);
    unsigned sve_size = evaluator->cpu.sve_size;
    if (!arm64_read_thread(&evaluator->cpu, tid))
        return false;
    if (evaluator->cpu.sve_size != sve_size)
        forget_translations(evaluator);
    shadow_reset(&base->memory, tid);
    base->ip = evaluator->cpu.registers[ARM64_PC];
    evaluator->vdso = 0;
    evaluator->is_exclusive = false;
    return true;
}

static const struct arm64_instruction *translate(struct arm64_evaluator *evaluator, uint32_t word)
{
    if (evaluator->by_word.count == MAX_TRANSLATIONS)
        forget_translations(evaluator);
    struct arm64_instruction *instruction = &evaluator->translations[evaluator->by_word.count];
    uint32_t *stub = (uint32_t *)evaluator->stubs.executable + evaluator->stubs_used;
    arm64_translate(instruction, word, evaluator->cpu.sve_size,
                    (uint32_t *)evaluator->stubs.writable + evaluator->stubs_used);
    __builtin___clear_cache((char *)stub, (char *)(stub + instruction->stub_size));
    instruction->stub = stub;
    evaluator->stubs_used += instruction->stub_size;
    map_put(&evaluator->by_word, word, instruction);
    return instruction;
}

/* Each is fetched every time, so code that is rewritten needs no care. What cannot be fetched is udf. */
static inline const struct arm64_instruction *instruction_at(struct arm64_evaluator *evaluator,
                                                             uint64_t address)
{
    const uint8_t *code = shadow_at(&evaluator->base.memory, address, false);
    uint32_t word = code && address % ARM64_INSTRUCTION_SIZE == 0 ? load_u32(code) : 0;
    const struct arm64_instruction *known = map_get(&evaluator->by_word, word);
    return likely(known) ? known : translate(evaluator, word);
}

static inline uint64_t address_of(const struct arm64_cpu *cpu, const struct arm64_instruction *instruction)
{
    uint64_t index = cpu->registers[instruction->index];
    if (instruction->extend % 2 == 0) /* uxtw or sxtw */
        index = instruction->extend & 4 ? (uint64_t)(int32_t)index : (uint32_t)index;
    return cpu->registers[instruction->base] + (uint64_t)instruction->offset + (index << instruction->shift);
}

static uint64_t vdso_of(int tid)
{
    AUTO_FREE char *path = memory_format("/proc/%d/auxv", tid);
    AUTO_BUFFER struct buffer auxv = {0};
    file_read(AT_FDCWD, path, &auxv);
    for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= auxv.size; at += sizeof(Elf64_auxv_t))
        if (load_u64(auxv.data + at) == AT_SYSINFO_EHDR)
            return load_u64(auxv.data + at + sizeof(uint64_t));
    return 0;
}

/* Only its own process can read the data of a vDSO, such as the clock. But ours has the same. */
static bool read_vdso_data(struct arm64_evaluator *evaluator, uint64_t address, void *out, size_t size)
{
    if (!evaluator->vdso)
        evaluator->vdso = vdso_of(evaluator->base.memory.tid);
    uint64_t below = evaluator->vdso - address;
    if (below > VDSO_REACH || evaluator->cpu.registers[ARM64_PC] - evaluator->vdso > VDSO_REACH)
        return false;
    const void *own = (const void *)(getauxval(AT_SYSINFO_EHDR) - below);
    return write(evaluator->pipe[1], own, size) > 0 && read(evaluator->pipe[0], out, size) == (ssize_t)size;
}

/* `displacement` takes the operand's address to that of its copy. */
static inline bool run_displaced(struct arm64_cpu *cpu, const struct arm64_instruction *instruction,
                                 uint64_t displacement)
{
    uint64_t before = cpu->registers[instruction->base] + displacement;
    if (instruction->base == ARM64_PC) /* a literal, whose offset the stub has no room for */
        before += (uint64_t)instruction->offset;
    uint64_t after = before;
    bool ran = arm64_run_stub(cpu, instruction, &after);
    cpu->registers[instruction->base] += after - before;
    return ran;
}

/* The copies of neighbouring pages are not neighbours. */
static bool run_on_joined_copy(struct arm64_evaluator *evaluator, const struct arm64_instruction *instruction,
                               uint64_t tagged)
{
    _Alignas(16) uint8_t joined[ARM64_WIDEST_OPERAND];
    uint64_t address = arm64_untagged(tagged);
    size_t size = instruction->size;
    if (shadow_read(&evaluator->base.memory, address, joined, size) != size &&
        !read_vdso_data(evaluator, address, joined, size))
        return false;
    if (!run_displaced(&evaluator->cpu, instruction, (uintptr_t)joined - tagged))
        return false;
    return !instruction->written || shadow_write(&evaluator->base.memory, address, joined, size) == size;
}

static inline bool access_memory(struct arm64_evaluator *evaluator,
                                 const struct arm64_instruction *instruction)
{
    uint64_t tagged = address_of(&evaluator->cpu, instruction);
    if (instruction->must_be_aligned && tagged % instruction->size)
        return false;
    uint8_t *copy = shadow_at(&evaluator->base.memory, arm64_untagged(tagged), instruction->written);
    if (likely(copy && tagged % SHADOW_PAGE + instruction->size <= SHADOW_PAGE))
        return run_displaced(&evaluator->cpu, instruction, (uintptr_t)copy - tagged);
    return run_on_joined_copy(evaluator, instruction, tagged);
}

static void set_target(struct arm64_cpu *cpu, const struct arm64_instruction *instruction, uint64_t value)
{
    if (instruction->target != ARM64_ZERO)
        cpu->registers[instruction->target] = value;
}

static bool store_exclusive(struct arm64_evaluator *evaluator, const struct arm64_instruction *instruction)
{
    if (evaluator->is_exclusive && !access_memory(evaluator, instruction))
        return false;
    set_target(&evaluator->cpu, instruction, !evaluator->is_exclusive);
    evaluator->is_exclusive = false;
    return true;
}

static bool zero_block(struct arm64_evaluator *evaluator, uint64_t address)
{
    size_t size = arm64_zero_block_size();
    uint8_t *copy = shadow_at(&evaluator->base.memory, arm64_untagged(address) & -size, true);
    if (copy)
        memset(copy, 0, size);
    return copy != NULL;
}

static bool holds(unsigned condition, uint64_t pstate)
{
    /* For eq, cs, mi, vs, hi, ge, gt and al: a bit for each value of NZCV. */
    static const uint16_t truth[] = {0xf0f0, 0xcccc, 0xff00, 0xaaaa, 0x0c0c, 0xaa55, 0x0a05, 0xffff};
    bool is_negated = condition % 2 && condition != 15;
    return (truth[condition / 2] >> (pstate >> 28) & 1) != is_negated;
}

static enum evaluated branch(struct arm64_cpu *cpu, const struct arm64_instruction *instruction,
                             enum evaluated how)
{
    uint64_t *registers = cpu->registers, destination = arm64_strip(address_of(cpu, instruction));
    if (instruction->action == ARM64_CALL)
        registers[ARM64_LR] = registers[ARM64_PC] + ARM64_INSTRUCTION_SIZE;
    registers[ARM64_PC] = destination;
    return how;
}

static enum evaluated leave_system_call(struct arm64_evaluator *evaluator)
{
    const uint64_t *registers = evaluator->cpu.registers;
    evaluator->base.breakpoint =
        (struct breakpoint){registers[ARM64_PC] + ARM64_INSTRUCTION_SIZE, .is_system_call_exit = true};
    return tracing_spares_call((uint32_t)registers[8], registers[2]) ? EVALUATED_NEEDS_THREAD : EVALUATED_END;
}

static inline enum evaluated evaluate(struct arm64_evaluator *evaluator,
                                      const struct arm64_instruction *instruction)
{
    struct arm64_cpu *cpu = &evaluator->cpu;
    bool done = true;
    switch (instruction->action) {
    case ARM64_NOTHING:
        break;
    case ARM64_COMPUTE:
        done = arm64_run_stub(cpu, instruction, &cpu->registers[ARM64_SP]);
        break;
    case ARM64_LOAD_EXCLUSIVE:
        evaluator->is_exclusive = true;
        /* fall through */
    case ARM64_ACCESS:
        done = access_memory(evaluator, instruction);
        break;
    case ARM64_STORE_EXCLUSIVE:
        done = store_exclusive(evaluator, instruction);
        break;
    case ARM64_CLEAR_EXCLUSIVE:
        evaluator->is_exclusive = false;
        break;
    case ARM64_ZERO_BLOCK:
        done = zero_block(evaluator, cpu->registers[instruction->target]);
        break;
    case ARM64_LOAD_ADDRESS:
        set_target(cpu, instruction, address_of(cpu, instruction));
        break;
    case ARM64_LOAD_PAGE:
        set_target(cpu, instruction, address_of(cpu, instruction) & -UINT64_C(4096));
        break;
    case ARM64_READ_TPIDR:
        set_target(cpu, instruction, cpu->tpidr);
        break;
    case ARM64_STRIP:
        set_target(cpu, instruction, arm64_strip(cpu->registers[instruction->target]));
        break;
    case ARM64_SYSTEM_CALL:
        return leave_system_call(evaluator);
    case ARM64_BRANCH_IF:
        if (holds(instruction->condition, cpu->registers[ARM64_PSTATE]))
            return branch(cpu, instruction, EVALUATED_JUMP);
        break;
    case ARM64_BRANCH_IF_ZERO:
        if (((cpu->registers[instruction->target] & instruction->tested_bits) != 0) == instruction->condition)
            return branch(cpu, instruction, EVALUATED_JUMP);
        break;
    case ARM64_JUMP:
    case ARM64_CALL:
        return branch(cpu, instruction, EVALUATED_CALL);
    case ARM64_RETURN:
        return branch(cpu, instruction, EVALUATED_JUMP);
    default:
        return EVALUATED_END;
    }
    return done ? EVALUATED_NO_BRANCH : EVALUATED_END;
}

static enum evaluated run(struct evaluator *base, uint64_t *budget)
{
    struct arm64_evaluator *evaluator = OWN(base);
    uint64_t *pc = &evaluator->cpu.registers[ARM64_PC];
    enum evaluated outcome = EVALUATED_NO_BRANCH;
    for (; outcome == EVALUATED_NO_BRANCH && *budget; --*budget) {
        base->from = *pc;
        outcome = evaluate(evaluator, instruction_at(evaluator, *pc));
        if (outcome == EVALUATED_NO_BRANCH)
            *pc += ARM64_INSTRUCTION_SIZE;
    }
    base->ip = *pc;
    return outcome;
}

const struct arm64_cpu *arm64_cpu_of(const struct evaluator *evaluator)
{
    return &OWN(evaluator)->cpu;
}

static uint64_t save_registers(const struct evaluator *evaluator, struct evaluator_registers *out)
{
    const uint64_t *registers = arm64_cpu_of(evaluator)->registers;
    out->abi = PERF_SAMPLE_REGS_ABI_64;
    memcpy(out->values, registers, ARM64_REGISTERS * sizeof *registers);
    return registers[ARM64_SP];
}

static bool is_in_epilogue(struct evaluator *base)
{
    return instruction_at(OWN(base), base->ip)->action == ARM64_RETURN ||
           instruction_at(OWN(base), base->ip + ARM64_INSTRUCTION_SIZE)->action == ARM64_RETURN;
}

const struct evaluator_ops arm64_evaluator_ops = {open_evaluator,
                                                  close_evaluator,
                                                  load_thread,
                                                  run,
                                                  save_registers,
                                                  is_in_epilogue,
                                                  arm64_restart_interrupted_call,
                                                  arm64_repeat_privileged_exec};

#endif
