#include "arch/control_flow.h"

#define MAX_CALLEE_STEPS 4096 /* for all the callees of one question */
#define MAX_STEPS_EACH 512
#define MAX_CALLEE_DEPTH 3
#define MAX_REACH_STEPS 65536

bool flow_follows_call(const struct code_window *code, uint64_t address, uint64_t *target)
{
    const struct arch *arch = code->arch;
    uint64_t into = address - code->start, direct = 0;
    *target = 0;
    if (into > code->bytes.size)
        return false;
    if (into >= arch->call_size)
        direct = arch->call_target(code->bytes.data + into - arch->call_size, address - arch->call_size);
    if (direct && code_window_at(code, direct).size)
        *target = direct;
    return *target || (direct && code->is_partial) ||
           arch->ends_in_indirect_call(bytes_of(code->bytes.data, into));
}

struct branch {
    uint64_t at;
    bool is_doubtful; /* it lies behind a call that may not return */
};

struct flow_walk {
    const struct code_window *code;
    struct map seen;
    VECTOR(struct branch) pending;
    struct branch now;
    bool is_open; /* some branch went where it could not be followed */
};

static void flow_walk_free(struct flow_walk *walk)
{
    map_free(&walk->seen);
    vector_free(&walk->pending);
}

static void end_branch(struct flow_walk *walk)
{
    walk->now.at = UINT64_MAX;
}

/* Gives each instruction that can be reached, once. */
static bool walk_on(struct flow_walk *walk, uint64_t *address, struct instruction *out)
{
    while (walk->now.at == UINT64_MAX || map_get(&walk->seen, walk->now.at)) {
        if (!walk->pending.count)
            return false;
        walk->now = walk->pending.items[--walk->pending.count];
    }
    const struct arch *arch = walk->code->arch;
    *address = walk->now.at;
    *out = arch->decode(arch, code_window_at(walk->code, *address), *address);
    map_put(&walk->seen, *address, walk);
    walk->now.at += out->size;
    walk->is_open |= !out->size || out->kind == INSTRUCTION_INDIRECT_JUMP;
    if (out->kind == INSTRUCTION_CONDITIONAL || out->kind == INSTRUCTION_JUMP)
        vector_push(&walk->pending, (struct branch){out->target, walk->now.is_doubtful});
    if (instruction_ends_block(out))
        end_branch(walk);
    return true;
}

static enum returning find_return(const struct code_window *code, uint64_t function, struct callees *callees,
                                  unsigned depth)
{
    if (!function || depth == MAX_CALLEE_DEPTH)
        return MAY_RETURN;
    enum returning *verdict = map_intern(&callees->verdicts, function, sizeof *verdict);
    if (*verdict)
        return *verdict;
    *verdict = MAY_RETURN;
    CLEANUP(flow_walk_free) struct flow_walk walk = {code, .now = {function}};
    struct instruction instruction;
    for (uint64_t at; walk_on(&walk, &at, &instruction);) {
        if (++callees->steps > MAX_CALLEE_STEPS || walk.seen.count > MAX_STEPS_EACH)
            return MAY_RETURN;
        if (instruction.kind == INSTRUCTION_RETURN && !walk.now.is_doubtful)
            return *verdict = RETURNS;
        walk.is_open |= instruction.kind == INSTRUCTION_RETURN;
        if (instruction.kind != INSTRUCTION_CALL)
            continue;
        enum returning callee = find_return(code, instruction.target, callees, depth + 1);
        walk.now.is_doubtful |= callee == MAY_RETURN;
        if (callee == NEVER_RETURNS)
            end_branch(&walk);
    }
    return *verdict = walk.is_open ? MAY_RETURN : NEVER_RETURNS;
}

enum returning flow_returns(const struct code_window *code, uint64_t function, struct callees *callees)
{
    return find_return(code, function, callees, 0);
}

void callees_free(struct callees *callees)
{
    map_delete_all(&callees->verdicts);
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct code_range *)left)->start, ((const struct code_range *)right)->start);
}

static void join_ranges(code_range_vector *ranges)
{
    vector_sort(ranges, compare_ranges);
    size_t count = 0;
    vector_each (range, ranges) {
        if (count && range->start <= ranges->items[count - 1].end)
            ranges->items[count - 1].end = MAX(ranges->items[count - 1].end, range->end);
        else
            ranges->items[count++] = *range;
    }
    ranges->count = count;
}

bool flow_reach(const struct code_window *code, uint64_t function, code_range_vector *out)
{
    CLEANUP(flow_walk_free) struct flow_walk walk = {code, .now = {function}};
    CLEANUP(callees_free) struct callees callees = {0};
    struct instruction instruction;
    for (uint64_t at; walk.seen.count < MAX_REACH_STEPS && walk_on(&walk, &at, &instruction);) {
        if (out->count && vector_last(out)->end == at)
            vector_last(out)->end += instruction.size;
        else
            vector_push(out, (struct code_range){at, at + instruction.size});
        if (instruction.kind == INSTRUCTION_CALL &&
            flow_returns(code, instruction.target, &callees) == NEVER_RETURNS)
            end_branch(&walk);
    }
    join_ranges(out);
    return !walk.is_open && walk.seen.count < MAX_REACH_STEPS;
}
