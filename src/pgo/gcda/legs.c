#include "pgo/gcda/legs.h"

#include "pgo/gcc.h"

/* More jumps than this in a row are a loop with no way out. */
#define MAX_JUMPS 16

/* So that sums of counts cannot overflow. */
#define MAX_COUNT (UINT64_C(1) << 40)

struct leg_finder {
    struct legs *legs;
    struct pgo_binary *binary;
};

struct instance_key {
    const struct name *function;
    const struct instance *caller;
    file_line call;
    uint32_t column, first_line;
};

static struct instance *intern_instance(struct legs *legs, const struct name *function, uint32_t first_line,
                                        struct origin call)
{
    bool added;
    struct instance_key key = {function, call.instance, call.line, call.column, first_line};
    struct instance *instance = table_intern(&legs->instances, &key, sizeof key, &added);
    if (!added)
        return instance;
    *instance = (struct instance){function, first_line, call.instance, call.line, call.column};
    if (call.instance)
        vector_push(&call.instance->callees, instance);
    return instance;
}

static struct origin origin_of(const struct leg_finder *finder, uint32_t position)
{
    struct pgo_binary *binary = finder->binary;
    const struct func_range *func = binary_func_range(binary, position);
    struct origin origin = {0};
    debug_info_frames(binary->debug_info, binary->code.base + position, &binary->frames);
    for (size_t i = binary->frames.count; i-- && binary->frames.items[i].function;) {
        const struct source_frame *frame = &binary->frames.items[i];
        /* Under LTO, a clone's name has its suffix. */
        const struct name *name =
            names_intern(&binary->names, frame->function, strcspn(frame->function, "."));
        if (!origin.instance && func && func->symbol)
            name = func->symbol;
        origin.instance = intern_instance(finder->legs, name, gcc_first_line(frame), origin);
        origin.line = file_line_of(frame->file, frame->line);
        origin.column = frame->column;
        line_set_add(&origin.instance->lines, origin.line);
    }
    return origin;
}

static bool are_in_one_function(const struct pgo_binary *binary, uint32_t position, uint32_t other)
{
    const struct func_range *a = binary_func_range(binary, position), *b = binary_func_range(binary, other);
    return a && b && a->function == b->function && a->symbol == b->symbol;
}

/* A jump to another function is a tail call. */
static struct leg_end end_at(const struct leg_finder *finder, uint32_t position)
{
    const struct code *code = &finder->binary->code;
    enum instruction_kind kind = code_kind(code, position);
    if (kind == INSTRUCTION_JUMP &&
        !are_in_one_function(finder->binary, position, code_target(code, position)))
        kind = INSTRUCTION_CALL;
    return (struct leg_end){position, kind, origin_of(finder, position)};
}

/* Follows the code to the next stop. */
static bool walk(const struct leg_finder *finder, struct leg *leg, uint32_t start)
{
    const struct code *code = &finder->binary->code;
    uint32_t at = start;
    for (unsigned jumps = 0; jumps <= MAX_JUMPS && are_in_one_function(finder->binary, start, at);) {
        leg->to = end_at(finder, at);
        const struct origin *last = leg->origins.count ? vector_last(&leg->origins) : NULL;
        if (!last || last->instance != leg->to.origin.instance || last->line != leg->to.origin.line)
            vector_push(&leg->origins, leg->to.origin);
        if (leg->to.kind != INSTRUCTION_PLAIN && leg->to.kind != INSTRUCTION_JUMP)
            return true;
        jumps += leg->to.kind == INSTRUCTION_JUMP;
        at = leg->to.kind == INSTRUCTION_JUMP ? code_target(code, at) : code_next(code, at);
    }
    return false;
}

static void list_in_instances(struct instance *instance, uint32_t leg)
{
    for (; instance && (!instance->legs.count || *vector_last(&instance->legs) != leg);
         instance = instance->caller)
        vector_push(&instance->legs, leg);
}

static void add_leg(const struct leg_finder *finder, uint32_t from, uint32_t start, uint64_t count)
{
    struct leg leg = {.count = MIN(count, MAX_COUNT)};
    if (from != CODE_OUTSIDE && !are_in_one_function(finder->binary, from, start)) {
        leg.to.kind = INSTRUCTION_RETURN;
    } else if (!walk(finder, &leg, start)) {
        vector_free(&leg.origins);
        return;
    }
    if (from != CODE_OUTSIDE)
        leg.from = end_at(finder, from);
    if (leg.to.origin.instance)
        leg.to.origin.instance->has_stops = true;
    uint32_t number = (uint32_t)finder->legs->all.count;
    list_in_instances(leg.from.origin.instance, number);
    vector_each (origin, &leg.origins)
        list_in_instances(origin->instance, number);
    vector_push(&finder->legs->all, leg);
}

/* A conditional branch or a call, and how often it led to its target and to the next instruction. */
struct fork {
    uint64_t taken, onward;
};

static struct fork *fork_at(struct table *forks, uint32_t position)
{
    return table_intern(forks, &position, sizeof position, NULL);
}

static void add_branches(const struct leg_finder *finder, const pair_vector *branches, struct table *forks)
{
    struct pgo_binary *binary = finder->binary;
    AUTO_VECTOR pair_vector entries = {0};
    vector_each (branch, branches) {
        enum instruction_kind kind = code_kind(&binary->code, branch->from);
        if (kind == INSTRUCTION_CONDITIONAL)
            fork_at(forks, branch->from)->taken = branch->count;
        bool leaves = kind == INSTRUCTION_CALL || !are_in_one_function(binary, branch->from, branch->to);
        if (kind == INSTRUCTION_INDIRECT_JUMP || (kind == INSTRUCTION_JUMP && leaves))
            add_leg(finder, branch->from, branch->to, branch->count);
        if (leaves && binary_callee(binary, branch->to))
            vector_push(&entries, (struct pair_count){CODE_OUTSIDE, branch->to, branch->count});
    }
    pairs_coalesce(&entries);
    vector_each (entry, &entries)
        add_leg(finder, CODE_OUTSIDE, entry->to, entry->count);
}

static void add_indirect_branch(const struct leg_finder *finder, uint32_t position,
                                const pair_vector *branches)
{
    struct indirect_branch indirect = {end_at(finder, position)};
    size_t first = pairs_first_from(branches, position);
    for (size_t i = first; i < branches->count && branches->items[i].from == position; i++) {
        const struct pair_count *branch = &branches->items[i];
        uint64_t count = MIN(branch->count, MAX_COUNT);
        indirect.count += count;
        const struct instance *function =
            binary_callee(finder->binary, branch->to) ? origin_of(finder, branch->to).instance : NULL;
        while (function && function->caller)
            function = function->caller;
        if (function)
            vector_push(&indirect.targets, (struct indirect_target){function, count});
    }
    for (struct instance *instance = indirect.at.origin.instance; instance; instance = instance->caller)
        vector_push(&instance->indirect_branches, (uint32_t)finder->legs->indirect_branches.count);
    vector_push(&finder->legs->indirect_branches, indirect);
}

static void add_indirect_branches(const struct leg_finder *finder, const pair_vector *branches)
{
    const struct pgo_binary *binary = finder->binary;
    vector_each (func, &binary->func_ranges) {
        if (!func->function->sampled)
            continue;
        code_each (at, &binary->code, func->start, func->end - 1)
            if (code_is_indirect(&binary->code, at))
                add_indirect_branch(finder, at, branches);
    }
}

void legs_find(struct legs *legs, struct pgo_binary *binary, const struct context_counts *counts)
{
    *legs = (struct legs){.instances = TABLE_OF(struct instance)};
    const struct leg_finder finder = {legs, binary};
    const struct code *code = &binary->code;
    CLEANUP(table_free) struct table forks = TABLE_OF(struct fork);
    add_branches(&finder, &counts->branches, &forks);
    AUTO_VECTOR pair_vector onward = counts_find_onward(code, counts);
    vector_each (range, &onward)
        code_each (at, code, range->from, range->to)
            if (code_kind(code, at) == INSTRUCTION_CONDITIONAL || code_kind(code, at) == INSTRUCTION_CALL)
                fork_at(&forks, at)->onward = range->count;
    table_each (const struct fork, fork, &forks) {
        uint32_t at = load_u32(table_key(&forks, fork));
        add_leg(&finder, at, code_next(code, at), fork->onward);
        if (code_kind(code, at) == INSTRUCTION_CONDITIONAL)
            add_leg(&finder, at, code_target(code, at), fork->taken);
    }
    add_indirect_branches(&finder, &counts->branches);
}

void legs_free(struct legs *legs)
{
    vector_each (leg, &legs->all)
        vector_free(&leg->origins);
    vector_free(&legs->all);
    vector_each (branch, &legs->indirect_branches)
        vector_free(&branch->targets);
    vector_free(&legs->indirect_branches);
    table_each (struct instance, instance, &legs->instances) {
        vector_free(&instance->callees);
        vector_free(&instance->lines);
        vector_free(&instance->legs);
        vector_free(&instance->indirect_branches);
    }
    table_free(&legs->instances);
}
