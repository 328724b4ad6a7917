/* Evaluating x86 instructions against a copy of a thread's registers and memory. */
#include "arch/x86/evaluator.h"

#include "arch/stubs.h"
#include "arch/tracing.h"

#ifdef __x86_64__

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <linux/perf_event.h>

#define XSAVE_XMM_OFFSET 160
#define XSAVE_XMM_SIZE 256
#define XSAVE_PRESENT_OFFSET 512

/* The thread is quicker at a longer block move than we are at fetching its pages. */
#define LONGEST_BLOCK (32 * KIB)

/* An address that has been evaluated, in any process. Its bytes say whether the instruction still holds. */
struct decoded_site {
    struct x86_instruction instruction;
    uint64_t address, code_version;
    uint32_t load_count, hits; /* how often it has been reached since that load */
    uint16_t followed_by[2];   /* last time, on going on and on branching: a guess that saves a lookup */
};

struct x86_evaluator {
    struct evaluator base;
    struct x86_cpu cpu;
    struct stubs stubs;
    struct decoded_site *sites; /* each has the stub of the same index */
    uint16_t *guess;            /* at the next site */
    struct map by_address;

    /* Since the latest load. */
    uint32_t load_count;
    uint64_t passed_already; /* the address that it began at, if a breakpoint there will not fire at once */
    uint64_t returns_to;     /* from the latest call, or 0 if there has been a return since */
};

extern const struct evaluator_ops x86_evaluator_ops;

#define OWN(evaluator) container_of(evaluator, struct x86_evaluator, base)

static void close_evaluator(struct evaluator *base)
{
    struct x86_evaluator *evaluator = OWN(base);
    stubs_close(&evaluator->stubs);
    shadow_free(&base->memory);
    map_free(&evaluator->by_address);
    free(evaluator->sites);
    free(evaluator);
}

static struct evaluator *open_evaluator(struct error *err)
{
    if (!__builtin_cpu_supports("avx")) {
        (void)error_set(err, "this CPU has no AVX");
        return NULL;
    }
    struct x86_evaluator *evaluator = memory_aligned(1, sizeof *evaluator);
    evaluator->base.ops = &x86_evaluator_ops;
    evaluator->sites = memory_zeroed(X86_MAX_STUBS, sizeof *evaluator->sites);
    evaluator->guess = evaluator->sites->followed_by;
    if (stubs_open(&evaluator->stubs, (size_t)X86_MAX_STUBS * X86_STUB_SIZE, x86_recover_in_stub, err))
        return &evaluator->base;
    close_evaluator(&evaluator->base);
    return NULL;
}

static bool load_thread(struct evaluator *base, int tid)
{
    struct x86_evaluator *evaluator = OWN(base);
    struct x86_cpu *cpu = &evaluator->cpu;
    struct user_regs_struct r;
    struct iovec saved = {cpu->saved, sizeof cpu->saved};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 ||
        ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &saved) != 0)
        return false;
    const uint64_t registers[X86_REGISTERS] = {r.rax, r.rcx, r.rdx, r.rbx,     r.rsp,    r.rbp, r.rsi,
                                               r.rdi, r.r8,  r.r9,  r.r10,     r.r11,    r.r12, r.r13,
                                               r.r14, r.r15, 0,     r.fs_base, r.gs_base};
    memcpy(cpu->registers, registers, sizeof registers);
    cpu->flags = r.eflags;
    base->ip = cpu->ip = r.rip;
    cpu->wide = r.cs == X86_CODE_SEGMENT_64;
    cpu->saved[XSAVE_PRESENT_OFFSET] &= X86_STATE_X87 | X86_STATE_VECTORS;
    if (!(cpu->saved[XSAVE_PRESENT_OFFSET] & X86_STATE_SSE))
        memset(cpu->saved + XSAVE_XMM_OFFSET, 0, XSAVE_XMM_SIZE);
    memset(cpu->saved + XSAVE_PRESENT_OFFSET + 1, 0, 63);

    shadow_reset(&evaluator->base.memory, tid);
    evaluator->load_count++;
    evaluator->passed_already = r.eflags & X86_RESUME ? r.rip : 0;
    evaluator->returns_to = 0;
    return (cpu->wide || r.cs == X86_CODE_SEGMENT_32) && !(r.eflags & X86_TRAP);
}

static size_t stub_offset(const struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    return (size_t)(container_of(instruction, struct decoded_site, instruction) - evaluator->sites) *
           X86_STUB_SIZE;
}

static struct decoded_site *find_site(struct x86_evaluator *evaluator, uint64_t address)
{
    struct decoded_site *site = map_get(&evaluator->by_address, address);
    if (site)
        return site;
    if (evaluator->by_address.count == X86_MAX_STUBS) {
        map_free(&evaluator->by_address);
        memset(evaluator->sites, 0, X86_MAX_STUBS * sizeof *evaluator->sites);
    }
    site = &evaluator->sites[evaluator->by_address.count];
    *site = (struct decoded_site){.address = address};
    map_put(&evaluator->by_address, address, site);
    return site;
}

static void check_code(struct x86_evaluator *evaluator, struct decoded_site *site)
{
    struct x86_instruction *instruction = &site->instruction;
    uint8_t bytes[ARCH_MAX_INSTRUCTION];
    size_t size = shadow_fetch(&evaluator->base.memory, site->address, bytes, sizeof bytes);
    if (!instruction->length || instruction->length > size || instruction->wide != evaluator->cpu.wide ||
        memcmp(instruction->bytes, bytes, instruction->length) != 0)
        x86_translate(instruction, bytes, size, site->address, evaluator->cpu.wide,
                      evaluator->stubs.writable + stub_offset(evaluator, instruction));
    site->code_version = evaluator->base.memory.code_version;
}

static inline struct decoded_site *site_at(struct x86_evaluator *evaluator, uint64_t address, uint16_t *guess)
{
    struct decoded_site *site = &evaluator->sites[*guess];
    if (unlikely(site->address != address)) {
        site = find_site(evaluator, address);
        *guess = (uint16_t)(site - evaluator->sites);
    }
    if (unlikely(site->code_version != evaluator->base.memory.code_version))
        check_code(evaluator, site);
    return site;
}

static enum evaluated break_at(struct x86_evaluator *evaluator, uint64_t address, bool skips_branches)
{
    const struct decoded_site *there = map_get(&evaluator->by_address, address);
    uint64_t earlier = there && there->load_count == evaluator->load_count ? there->hits : 0;
    if (earlier && address == evaluator->passed_already)
        earlier--;
    evaluator->base.breakpoint = (struct breakpoint){address, earlier + 1, skips_branches};
    return EVALUATED_NEEDS_THREAD;
}

static enum evaluated leave_to_thread(struct x86_evaluator *evaluator,
                                      const struct x86_instruction *instruction)
{
    return break_at(evaluator, evaluator->cpu.ip + instruction->length, false);
}

/* The vDSO's clock is memory that only its own process can read, many times a call. Skip the whole call. */
static enum evaluated lack_memory(struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    return evaluator->returns_to && evaluator->base.memory.count < SHADOW_MAX_PAGES
               ? break_at(evaluator, evaluator->returns_to, true)
               : leave_to_thread(evaluator, instruction);
}

static inline uint64_t sum_of(const struct x86_cpu *cpu, const struct x86_operand *operand)
{
    const uint64_t *registers = cpu->registers;
    uint64_t offset =
        operand->constant + registers[operand->base] + registers[operand->index] * operand->scale;
    uint64_t sum = (offset & operand->mask) + registers[operand->segment];
    return cpu->wide ? sum : (uint32_t)sum;
}

static inline bool load(struct x86_evaluator *evaluator, uint64_t address, size_t size, uint64_t *value)
{
    const uint8_t *copy = shadow_at(&evaluator->base.memory, address, false);
    if (likely(copy && size <= sizeof *value && address % SHADOW_PAGE <= SHADOW_PAGE - sizeof *value)) {
        *value = load_u64(copy) & UINT64_MAX >> (64 - 8 * size);
        return true;
    }
    *value = 0;
    return size <= sizeof *value && shadow_read(&evaluator->base.memory, address, value, size) == size;
}

static inline bool store(struct x86_evaluator *evaluator, uint64_t address, size_t size, uint64_t value)
{
    uint8_t *copy = shadow_at(&evaluator->base.memory, address, true);
    if (likely(copy && address % SHADOW_PAGE <= SHADOW_PAGE - sizeof value)) {
        uint64_t mask = UINT64_MAX >> (64 - 8 * size);
        store_u64(copy, (load_u64(copy) & ~mask) | (value & mask));
        return true;
    }
    return shadow_write(&evaluator->base.memory, address, &value, size) == size;
}

static inline bool value_of(struct x86_evaluator *evaluator, const struct x86_operand *operand,
                            uint64_t *value)
{
    *value = sum_of(&evaluator->cpu, operand);
    return !operand->size || load(evaluator, *value, operand->size, value);
}

static bool push(struct x86_evaluator *evaluator, uint64_t value, size_t size)
{
    return store(evaluator, evaluator->cpu.registers[X86_SP] -= size, size, value);
}

static bool pop(struct x86_evaluator *evaluator, size_t size, uint64_t *value)
{
    return load(evaluator, (evaluator->cpu.registers[X86_SP] += size) - size, size, value);
}

static bool run_on(struct x86_evaluator *evaluator, const struct x86_instruction *instruction,
                   uint8_t *operand)
{
    uint64_t *registers = evaluator->cpu.registers;
    uint64_t lent_for_pointer = registers[instruction->pointer],
             lent_for_stack = registers[instruction->stack];
    registers[instruction->pointer] = (uintptr_t)operand;
    registers[instruction->stack] = registers[X86_SP];
    bool ran =
        x86_run_stub(&evaluator->cpu, evaluator->stubs.executable + stub_offset(evaluator, instruction),
                     instruction->state);
    uint64_t stack_pointer = registers[instruction->stack];
    registers[instruction->stack] = lent_for_stack;
    registers[X86_SP] = stack_pointer;
    registers[instruction->pointer] = lent_for_pointer;
    return ran;
}

static enum evaluated run_stub(struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    const struct x86_operand *operand = &instruction->operand;
    uint64_t address = sum_of(&evaluator->cpu, operand);
    uint8_t *copy = operand->size ? shadow_at(&evaluator->base.memory, address, operand->written) : NULL;
    if (operand->size && !copy)
        return lack_memory(evaluator, instruction);
    if (likely(address % SHADOW_PAGE + operand->size <= SHADOW_PAGE))
        return run_on(evaluator, instruction, copy) ? EVALUATED_NO_BRANCH : EVALUATED_END;

    /* The copies of neighbouring pages are not neighbours. */
    _Alignas(X86_WIDEST_OPERAND) uint8_t joined[X86_WIDEST_OPERAND];
    if (shadow_read(&evaluator->base.memory, address, joined, operand->size) != operand->size)
        return leave_to_thread(evaluator, instruction);
    if (!run_on(evaluator, instruction, joined))
        return EVALUATED_END;
    if (operand->written)
        shadow_write(&evaluator->base.memory, address, joined, operand->size);
    return EVALUATED_NO_BRANCH;
}

static bool move_block(struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    uint64_t *registers = evaluator->cpu.registers, width = instruction->width;
    uint64_t count = instruction->repeats ? registers[X86_CX] : 1, value = registers[X86_AX];
    bool copies = instruction->action == X86_COPY;
    if ((evaluator->cpu.flags & X86_DIRECTION) || count > LONGEST_BLOCK / width)
        return false;
    for (uint64_t at = 0; at < count * width; at += width)
        if ((copies && !load(evaluator, registers[X86_SI] + at, width, &value)) ||
            shadow_write(&evaluator->base.memory, registers[X86_DI] + at, &value, width) != width)
            return false;
    registers[X86_DI] += count * width;
    registers[X86_SI] += copies ? count * width : 0;
    registers[X86_CX] -= instruction->repeats ? count : 0;
    return true;
}

static bool holds(unsigned condition, uint64_t flags)
{
    /* The last two compare the sign with the overflow, which this keeps in a bit that is otherwise unused. */
    enum {
        LESS = 1 << 3
    };
    static const uint16_t tested[] = {X86_OVERFLOW, X86_CARRY,  X86_ZERO_FLAG, X86_CARRY | X86_ZERO_FLAG,
                                      X86_SIGN,     X86_PARITY, LESS,          LESS | X86_ZERO_FLAG};
    flags |= !(flags & X86_SIGN) != !(flags & X86_OVERFLOW) ? LESS : 0;
    return ((flags & tested[condition / 2]) != 0) != condition % 2;
}

static enum evaluated go_to(struct x86_cpu *cpu, uint64_t address, enum evaluated how)
{
    cpu->ip = address;
    return how;
}

static enum evaluated branch(struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    struct x86_cpu *cpu = &evaluator->cpu;
    uint64_t value, address;
    if (!value_of(evaluator, &instruction->operand, &value))
        return EVALUATED_END;
    switch (instruction->action) {
    case X86_BRANCH_IF:
        return holds(instruction->condition, cpu->flags) ? go_to(cpu, value, EVALUATED_JUMP)
                                                         : EVALUATED_NO_BRANCH;
    case X86_BRANCH_IF_NO_COUNT:
        return cpu->registers[X86_CX] << (64 - 8 * instruction->width) ? EVALUATED_NO_BRANCH
                                                                       : go_to(cpu, value, EVALUATED_JUMP);
    case X86_CALL:
        evaluator->returns_to = cpu->ip + instruction->length;
        return push(evaluator, evaluator->returns_to, instruction->width) ? go_to(cpu, value, EVALUATED_CALL)
                                                                          : EVALUATED_END;
    case X86_RETURN:
        evaluator->returns_to = 0;
        if (!pop(evaluator, instruction->width, &address))
            return EVALUATED_END;
        cpu->registers[X86_SP] += value;
        return go_to(cpu, address, EVALUATED_JUMP);
    default:
        return go_to(cpu, value, EVALUATED_CALL);
    }
}

static enum evaluated evaluate(struct x86_evaluator *evaluator, const struct x86_instruction *instruction)
{
    uint64_t *registers = evaluator->cpu.registers, value;
    bool done = true;
    switch (instruction->action) {
    case X86_RUN_STUB:
        return run_stub(evaluator, instruction);
    case X86_NOTHING:
        break;
    case X86_MOVE:
        if (!value_of(evaluator, &instruction->operand, &value))
            return lack_memory(evaluator, instruction);
        registers[instruction->target] = instruction->width == 8 ? value : (uint32_t)value;
        break;
    case X86_STORE:
        value = registers[instruction->target];
        if (!store(evaluator, sum_of(&evaluator->cpu, &instruction->operand), instruction->width, value))
            return lack_memory(evaluator, instruction);
        break;
    case X86_PUSH:
        done =
            value_of(evaluator, &instruction->operand, &value) && push(evaluator, value, instruction->width);
        break;
    case X86_POP:
        done = pop(evaluator, instruction->width, &registers[instruction->target]);
        break;
    case X86_LEAVE:
        registers[X86_SP] = registers[X86_BP];
        done = pop(evaluator, instruction->width, &registers[X86_BP]);
        break;
    case X86_COPY:
    case X86_FILL:
        done = move_block(evaluator, instruction);
        break;
    case X86_SYSTEM_CALL:
        return tracing_spares_call((uint32_t)registers[X86_AX], registers[X86_DX])
                   ? leave_to_thread(evaluator, instruction)
                   : EVALUATED_END;
    case X86_LEAVE_TO_THREAD:
        done = false;
        break;
    case X86_END:
        return EVALUATED_END;
    default:
        return branch(evaluator, instruction);
    }
    return done ? EVALUATED_NO_BRANCH : leave_to_thread(evaluator, instruction);
}

static enum evaluated run(struct evaluator *base, uint64_t *budget)
{
    struct x86_evaluator *evaluator = OWN(base);
    enum evaluated outcome = EVALUATED_NO_BRANCH;
    for (; outcome == EVALUATED_NO_BRANCH && *budget; --*budget) {
        base->from = evaluator->cpu.ip;
        struct decoded_site *site = site_at(evaluator, base->from, evaluator->guess);
        site->hits = site->load_count == evaluator->load_count ? site->hits + 1 : 1;
        site->load_count = evaluator->load_count;
        outcome = evaluate(evaluator, &site->instruction);
        if (outcome == EVALUATED_NO_BRANCH)
            evaluator->cpu.ip += site->instruction.length;
        evaluator->guess = &site->followed_by[outcome != EVALUATED_NO_BRANCH];
    }
    base->ip = evaluator->cpu.ip;
    return outcome;
}

const struct x86_cpu *x86_cpu_of(const struct evaluator *evaluator)
{
    return &OWN(evaluator)->cpu;
}

static uint64_t save_registers(const struct evaluator *evaluator, struct evaluator_registers *out)
{
    const struct x86_cpu *cpu = x86_cpu_of(evaluator);
    const uint64_t *r = cpu->registers;
    *out = (struct evaluator_registers){cpu->wide ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32,
                                        {r[X86_AX], r[X86_BX], r[X86_CX], r[X86_DX], r[X86_SI],
                                         r[X86_DI], r[X86_BP], r[X86_SP], cpu->ip,   cpu->flags,
                                         0,         0,         r[8],      r[9],      r[10],
                                         r[11],     r[12],     r[13],     r[14],     r[15]}};
    return r[X86_SP];
}

static bool is_in_epilogue(struct evaluator *base)
{
    struct x86_evaluator *evaluator = OWN(base);
    struct decoded_site *site = site_at(evaluator, evaluator->cpu.ip, evaluator->guess);
    if (site->instruction.action != X86_RETURN)
        site = site_at(evaluator, site->address + site->instruction.length, site->followed_by);
    return site->instruction.action == X86_RETURN;
}

const struct evaluator_ops x86_evaluator_ops = {open_evaluator,
                                                close_evaluator,
                                                load_thread,
                                                run,
                                                save_registers,
                                                is_in_epilogue,
                                                x86_restart_interrupted_call,
                                                x86_repeat_privileged_exec};

#endif
