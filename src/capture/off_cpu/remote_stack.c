#include "capture/off_cpu/remote_stack.h"

#include "base/file.h"
#include "base/remote_memory.h"
#include "base/text.h"
#include "capture/clocks.h"
#include "unwind/runtime/runtime.h"
#include "unwind/unwinder.h"

#include <unistd.h>

#define WORD sizeof(uint64_t)
#define LINE_SIZE 256
#define MAX_GUESSES 64
#define MAX_FUNCTION_SIZE (16 * KIB)
#define MAX_PLT_ENTRY 24

/* The kernel gives no more of a blocked thread's registers than these two. */
struct stopped {
    int32_t tid;
    const struct arch *arch;
    uint64_t stack_pointer, ip;
    struct bytes copy;
    struct locator *locator;
    struct stack *stack;
    uint64_t link; /* a guess, or 0 */
    struct extra_memory *extra;
};

/* `frame_pointer` is 0 if it is not known. */
static void unwind(const struct stopped *stopped, uint64_t frame_pointer)
{
    const struct arch *arch = stopped->arch;
    struct registers registers = {0};
    registers_set(&registers, arch->stack_pointer, stopped->stack_pointer);
    registers_set(&registers, arch->instruction_pointer, stopped->ip);
    if (frame_pointer)
        registers_set(&registers, arch->frame_pointer, frame_pointer);
    if (stopped->link)
        registers_set(&registers, arch->link_register, stopped->link);
    stopped->stack->count = 0;
    unwinder_run(stopped->stack, stopped->locator, arch, &registers, stopped->copy, stopped->extra);
}

enum call_match {
    CALL_ELSEWHERE,
    CALL_INDIRECT,
    CALL_MATCHES
};

/* Where the direct call before a return address goes, or 0. */
static uint64_t call_before(const struct stopped *stopped, uint64_t return_address)
{
    uint8_t code[ARCH_MAX_INSTRUCTION];
    size_t size = stopped->arch->call_size;
    if (remote_memory_read(stopped->tid, return_address - size, code, size) != size)
        return 0;
    return stopped->arch->call_target(code, return_address - size);
}

/* Whether a call goes to a function, or to its PLT entry. */
static enum call_match match_call(const struct stopped *stopped, uint64_t target, const struct symbol *callee)
{
    const struct located *located = target ? locator_find(stopped->locator, target, ADDRESS_USER) : NULL;
    if (!located || !located->executable || !callee)
        return CALL_INDIRECT;
    const struct symbol *called = frame_symbol(located->frame);
    return called == callee || (called && text_starts_with(called->name, callee->name) &&
                                called->name[strlen(callee->name)] == '@')
               ? CALL_MATCHES
               : CALL_ELSEWHERE;
}

/* The word at this place in the copy, or 0 if it does not point to code. */
static uint64_t return_address_at(const struct stopped *stopped, size_t at)
{
    uint64_t address =
        load_u64(stopped->copy.data + at) & unwinder_address_mask(stopped->arch, stopped->locator);
    const struct mapping *mapping = locator_mapping(stopped->locator, address, ADDRESS_USER);
    return mapping && mapping->executable ? address : 0;
}

/*
 * The walk has stopped in a function that finds its caller by the frame pointer, and nothing below has saved
 * that. Its frame starts with a saved frame pointer and a return address. Such pairs also linger from earlier
 * calls, so take one only if the call leads here, or could, and the rest of the stack is then whole.
 */
static uint64_t guess_frame_pointer(const struct stopped *stopped)
{
    struct stack *stack = stopped->stack;
    size_t known = stack->count, guesses = 0;
    const struct symbol *stuck_in = frame_symbol(stack->frames[known - 1].frame);
    uint64_t plausible = 0;
    for (size_t at = 0; at + 2 * WORD <= stopped->copy.size && guesses < MAX_GUESSES; at += WORD) {
        uint64_t place = stopped->stack_pointer + at, address = return_address_at(stopped, at + WORD);
        if (!address)
            continue;
        guesses++;
        enum call_match match = match_call(stopped, call_before(stopped, address), stuck_in);
        if (match == CALL_ELSEWHERE || (match == CALL_INDIRECT && plausible))
            continue;
        unwind(stopped, place);
        if (stack->extent != STACK_WHOLE || stack->count <= known)
            continue;
        if (match == CALL_MATCHES)
            return place;
        plausible = place;
    }
    return plausible;
}

static uint64_t beyond_plt(const struct stopped *stopped, uint64_t target)
{
    uint8_t entry[MAX_PLT_ENTRY];
    struct bytes code = bytes_of(entry, remote_memory_read(stopped->tid, target, entry, sizeof entry));
    uint64_t slot = stopped->arch->plt_slot(stopped->arch, code, target, 0), function;
    return slot && remote_memory_read(stopped->tid, slot, &function, WORD) == WORD ? function : target;
}

/* Tries each call of the leaf in a function, whose return address would be at this place in the copy. */
static bool try_calls_in(struct stopped *stopped, uint64_t function, size_t slot, const struct symbol *leaf)
{
    const struct arch *arch = stopped->arch;
    const struct stack *stack = stopped->stack;
    const struct symbol *symbol = frame_symbol(locator_find(stopped->locator, function, ADDRESS_USER)->frame);
    uint8_t code[MAX_FUNCTION_SIZE];
    size_t size = symbol ? MIN(symbol->end - symbol->start, sizeof code) : 0;
    size = remote_memory_read(stopped->tid, function, code, size);
    for (size_t at = 0; at + arch->call_size <= size; at += arch->call_size) {
        if (match_call(stopped, arch->call_target(code + at, function + at), leaf) != CALL_MATCHES)
            continue;
        stopped->link = function + at + arch->call_size;
        unwind(stopped, stopped->stack_pointer + slot - WORD);
        if (stack->extent == STACK_WHOLE && stack->count > 2 &&
            stack->frames[2].address == return_address_at(stopped, slot))
            return true;
    }
    stopped->link = 0;
    return false;
}

/*
 * A leaf's caller is only in the link register. But that caller's own return address is on the stack, and the
 * call before it names the function. Leaves the stack whole if that function calls the leaf.
 */
static bool guess_link(struct stopped *stopped)
{
    const struct symbol *leaf = frame_symbol(stopped->stack->frames[0].frame);
    for (size_t at = 0, guesses = 0; at + WORD <= stopped->copy.size && guesses < MAX_GUESSES; at += WORD) {
        uint64_t address = return_address_at(stopped, at),
                 target = address ? call_before(stopped, address) : 0;
        guesses += address != 0;
        if (target && try_calls_in(stopped, beyond_plt(stopped, target), at, leaf))
            return true;
    }
    return false;
}

static bool read_no_word(struct extra_memory *memory, uint64_t address, unsigned word_size, uint64_t *value)
{
    (void)memory;
    (void)address;
    (void)word_size;
    *value = 0;
    return false;
}

static void unwind_blocked(struct stopped *stopped)
{
    unwind(stopped, 0);
    if (stopped->stack->extent == STACK_WHOLE)
        return;
    const struct frame_rule *rule = frame_rule(stopped->stack->frames[0].frame);
    if (!rule || !rule->returns_by_link)
        unwind(stopped, guess_frame_pointer(stopped));
    else if (!guess_link(stopped))
        unwind(stopped, 0);
}

/* "NUMBER ARGUMENT... SP PC" */
static bool parse_registers(char *line, struct stopped *stopped)
{
    char *last = strrchr(line, ' '), *before = last ? memrchr(line, ' ', (size_t)(last - line)) : NULL;
    if (!before)
        return false;
    stopped->stack_pointer = strtoull(before, NULL, 16);
    stopped->ip = strtoull(last, NULL, 16);
    return stopped->ip != 0;
}

static enum remote_stack_result read_state(struct remote_stack *remote_stack, int32_t pid, int32_t tid)
{
    AUTO_FREE char *line = file_read_line(AT_FDCWD, "/proc/%d/task/%d/stat", pid, tid);
    remote_stack->ended = clocks_now(remote_stack->clock);
    const char *state = line ? strrchr(line, ')') : NULL;
    if (!state || !state[1] || strchr("ZX", state[2]))
        return REMOTE_STACK_GONE;
    return state[2] == 'R' ? REMOTE_STACK_AWAKE : REMOTE_STACK_BLOCKED;
}

enum remote_stack_result remote_stack_read(struct remote_stack *remote_stack, int32_t pid, int32_t tid,
                                           struct locator *locator, struct stack *stack)
{
    AUTO_FREE char *path = memory_format("/proc/%d/task/%d/syscall", pid, tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char line[LINE_SIZE] = "", again[LINE_SIZE] = "";
    stack->count = 0;
    remote_stack->began = clocks_now(remote_stack->clock);
    bool readable = fd >= 0 && pread(fd, line, sizeof line - 1, 0) > 0;
    remote_stack->ended = clocks_now(remote_stack->clock);
    if (text_starts_with(line, "running"))
        return REMOTE_STACK_AWAKE;
    struct stopped stopped = {tid, arch_of_host(), .locator = locator, .stack = stack};
    /* A zombie and a kernel thread have no registers to show. */
    if (!parse_registers(line, &stopped)) {
        enum remote_stack_result result = read_state(remote_stack, pid, tid);
        return result == REMOTE_STACK_BLOCKED && !readable ? REMOTE_STACK_FORBIDDEN : result;
    }
    stopped.copy =
        bytes_of(remote_stack->copy, remote_memory_read(tid, stopped.stack_pointer, remote_stack->copy,
                                                        sizeof remote_stack->copy));
    locator_choose(locator, pid, tid, remote_stack->ended);
    remote_stack->extra.read = read_no_word;
    struct stack_copy copy = {stopped.stack_pointer, stopped.copy};
    if (runtimes_read_frames(locator, &copy, &remote_stack->extra.frames)) {
        stopped.extra = &remote_stack->extra;
        /* So the switch records tell whether it woke while they were read. */
        remote_stack->ended = clocks_now(remote_stack->clock);
    }
    /* A runtime that has only just been found can vouch for nothing earlier. */
    locator_choose(locator, pid, tid, clocks_now(remote_stack->clock));
    if (pread(fd, again, sizeof again - 1, 0) <= 0 || !text_equal(line, again))
        return REMOTE_STACK_BLOCKED;
    if (stopped.arch) {
        unwind_blocked(&stopped);
    } else {
        stack_push(stack, locator_find(locator, stopped.ip, ADDRESS_USER), ADDRESS_USER);
        stack_truncate(stack, CUT_NO_RULE);
    }
    return REMOTE_STACK_BLOCKED;
}
