#include "arch/frame_layout.h"

#include "base/arena.h"

#define MAX_STEPS 32768 /* in each direction */
#define MAX_STEPS_FROM_GUESS 4096
#define MAX_STUB_STEPS 16
#define MAX_DISTANCE_TO_ENTRY (16 * KIB)

/* Every ABI here aligns the stack like this for a call to code that the compiler cannot see. */
#define STACK_ALIGNMENT 16

struct branch {
    struct code_path path;
    unsigned calls;
    bool is_doubtful;                  /* it has passed a call that may not return */
    struct frame_value stack_at_doubt; /* the stack pointer at the first of those */
};

typedef VECTOR(struct branch) branch_vector;

/* Takes each instruction once, on a branch with as few doubtful calls as there are. */
struct search {
    const struct code_window *code;
    const struct frame_place *place;
    struct callees callees;
    size_t steps;
    bool uses_frame_pointer;

    struct map seen; /* of struct visit */
    struct arena visits;
    branch_vector pending, doubtful;
    struct branch now;
    bool has_ended; /* `now` has */
};

struct visit {
    struct frame_value stack;
    unsigned calls;
};

static void search_restart(struct search *search, uint64_t at)
{
    map_free(&search->seen);
    arena_free(&search->visits);
    search->pending.count = search->doubtful.count = 0;
    search->now = (struct branch){0};
    code_path_start(&search->now.path, search->code->arch, at);
    search->has_ended = false;
}

static void search_free(struct search *search)
{
    callees_free(&search->callees);
    map_free(&search->seen);
    arena_free(&search->visits);
    vector_free(&search->pending);
    vector_free(&search->doubtful);
}

static struct frame_value stack_pointer(const struct code_path *path)
{
    return path->registers[path->arch->stack_pointer];
}

static bool is_misaligned(struct frame_value a, struct frame_value b)
{
    int64_t distance;
    return value_distance(a, b, &distance) && distance % STACK_ALIGNMENT;
}

/* Chooses a branch that is at a new instruction. */
static bool choose_branch(struct search *search)
{
    while (search->has_ended || map_get(&search->seen, search->now.path.at)) {
        if (!search->pending.count) {
            branch_vector empty = search->pending;
            search->pending = search->doubtful;
            search->doubtful = empty;
        }
        if (!search->pending.count)
            return false;
        search->now = search->pending.items[--search->pending.count];
        search->has_ended = false;
    }
    return search->steps++ < MAX_STEPS;
}

/* A loop that moves the stack pointer runs an unknown number of times. */
static void notice_loop(struct search *search, uint64_t target)
{
    struct code_path *path = &search->now.path;
    const struct visit *head = map_get(&search->seen, target);
    int64_t distance;
    if (head && target < path->at && head->calls == search->now.calls &&
        value_distance(head->stack, stack_pointer(path), &distance) && distance)
        code_path_set(path, path->arch->stack_pointer, VALUE_UNKNOWN);
}

/* Jumping ahead is the quickest way to a return. */
static void fork_branch(struct search *search, uint64_t target)
{
    struct code_path *path = &search->now.path;
    notice_loop(search, target);
    if (map_get(&search->seen, target))
        return;
    vector_push(&search->pending, search->now);
    (target > path->at ? path : &vector_last(&search->pending)->path)->at = target;
}

/* Applies the next instruction, and goes where it leads unless it is a call. */
static struct instruction take_instruction(struct search *search)
{
    struct code_path *path = &search->now.path;
    struct visit visit = {stack_pointer(path), search->now.calls};
    map_put(&search->seen, path->at, arena_copy(&search->visits, &visit, sizeof visit));
    struct instruction instruction = path->arch->follow(path, code_window_at(search->code, path->at));
    path->at += instruction.size;
    if (instruction.kind == INSTRUCTION_JUMP)
        path->at = instruction.target;
    else if (instruction.kind == INSTRUCTION_CONDITIONAL)
        fork_branch(search, instruction.target);
    else
        search->has_ended = instruction_ends_block(&instruction);
    return instruction;
}

/*
 * Assembly keeps what it likes across a call to its own subroutines, and whatever a return needs has been
 * kept. So only constants are forgotten, and the link register.
 */
static void pass_call(struct search *search, enum returning callee)
{
    struct branch *now = &search->now;
    const struct arch *arch = now->path.arch;
    for (unsigned number = 0; number < arch->register_count; number++)
        if (number == arch->link_register || value_is_constant(now->path.registers[number]))
            now->path.registers[number] = VALUE_UNKNOWN;
    now->calls++;
    bool leaves_function = search->place->function.end && now->path.at == search->place->function.end;
    search->has_ended = callee != RETURNS || leaves_function;
    if (callee != MAY_RETURN || leaves_function)
        return;
    if (!now->is_doubtful)
        now->stack_at_doubt = stack_pointer(&now->path);
    now->is_doubtful = true;
    vector_push(&search->doubtful, *now);
}

static enum returning callee_of(struct search *search, uint64_t target)
{
    return flow_returns(search->code, target, &search->callees);
}

/* Forwards, to a return. */

static bool read_return(const struct branch *branch, const struct instruction *instruction,
                        struct frame_layout *out)
{
    const struct code_path *path = &branch->path;
    const struct arch *arch = path->arch;
    out->cfa = stack_pointer(path);
    if (arch->link_register != ARCH_NO_REGISTER) {
        out->return_address = path->registers[instruction->return_register];
    } else {
        out->return_address = code_path_load(path, out->cfa, ARCH_NO_REGISTER);
        out->cfa = value_plus(out->cfa, arch->word_size);
    }
    /* V8 pops its return address, drops any number of arguments, and pushes it again. */
    if (arch->link_register == ARCH_NO_REGISTER && !value_is_known(out->cfa))
        out->cfa = out->return_address.loads ? value_plus(value_address(out->return_address), arch->word_size)
                                             : value_of_register(arch->stack_pointer);
    memcpy(out->registers, path->registers, sizeof out->registers);
    int64_t size;
    struct frame_value start = value_of_register(arch->stack_pointer);
    if ((value_distance(out->cfa, start, &size) && size < 0) ||
        (value_distance(value_address(out->return_address), start, &size) && size < 0))
        return false;
    /* A branch that has run on into the next function returns one word too early. */
    if (branch->is_doubtful && !out->is_guess && is_misaligned(out->cfa, branch->stack_at_doubt))
        return false;
    return value_is_known(out->cfa) && value_is_known(out->return_address);
}

static bool has_read_local(const struct code_path *path)
{
    for (const struct frame_value *value = path->registers;
         value < path->registers + path->arch->register_count; value++)
        if (value->base == path->arch->frame_pointer && value->loads && value->offsets[0] < 0)
            return true;
    return false;
}

static bool is_exit(const struct code_path *path)
{
    const struct arch *arch = path->arch;
    return value_equals(path->registers[arch->system_call_register], value_of_constant(arch->exit_call));
}

/*
 * To guess, take an indirect jump as leading to the next instruction. After a switch that is one of its
 * cases, and after a tail call it is often another function, which returns just as the real one would. A
 * guess also allows for calls with a misaligned stack, which assembly and JIT code make.
 */
static enum frame_kind follow_to_return(struct search *search, bool guesses, struct frame_layout *out)
{
    const struct frame_place *place = search->place;
    *out = (struct frame_layout){.is_guess = guesses};
    search->steps = 0;
    search_restart(search, place->address);
    uint64_t callee;
    if (place->is_return && flow_follows_call(search->code, place->address, &callee))
        pass_call(search, callee_of(search, callee));
    while (choose_branch(search)) {
        struct instruction instruction = take_instruction(search);
        if (instruction.kind == INSTRUCTION_CALL) {
            pass_call(search, callee_of(search, instruction.target));
        } else if (instruction.is_system_call) {
            search->has_ended = is_exit(&search->now.path);
            if (search->has_ended && place->is_return && search->steps < MAX_STUB_STEPS &&
                search->now.calls == 1)
                return FRAME_KIND_OUTERMOST;
            search->now.path.registers[0] = VALUE_UNKNOWN;
        } else if (instruction.kind == INSTRUCTION_RETURN || instruction.is_plt_jump) {
            if (read_return(&search->now, &instruction, out))
                return FRAME_KIND_CALLED;
        } else if (instruction.kind == INSTRUCTION_INDIRECT_JUMP) {
            search->uses_frame_pointer |= has_read_local(&search->now.path);
            if (guesses)
                vector_push(&search->doubtful, search->now);
        }
    }
    return FRAME_KIND_UNKNOWN;
}

/* From the entry. Here values are in terms of the registers at the entry, and are turned around at the end.
 */

static struct frame_value cfa_at_entry(const struct arch *arch)
{
    return value_plus(value_of_register(arch->stack_pointer),
                      arch->link_register == ARCH_NO_REGISTER ? arch->word_size : 0);
}

static bool has_frame_record(const struct code_path *path)
{
    unsigned number = path->arch->frame_pointer;
    return value_equals(code_path_load(path, path->registers[number], number), value_of_register(number));
}

static struct frame_value by_register(const struct code_path *path, unsigned number, struct frame_value value)
{
    int64_t distance;
    return value_distance(value, path->registers[number], &distance)
               ? value_plus(value_of_register(number), distance)
               : VALUE_UNKNOWN;
}

static struct frame_value by_frame(const struct code_path *path, struct frame_value value)
{
    struct frame_value found =
        has_frame_record(path) ? by_register(path, path->arch->frame_pointer, value) : VALUE_UNKNOWN;
    return value_is_known(found) ? found : by_register(path, path->arch->stack_pointer, value);
}

/* A register that still has its value here may change in a loop, so a slot that is not yet popped comes
 * first. */
static struct frame_value by_slot(const struct code_path *path, struct frame_value value,
                                  struct frame_value cfa)
{
    for (const struct stack_slot *slot = path->slots; slot < path->slots + path->slot_count; slot++) {
        int64_t distance, height;
        if (!value_distance(value, slot->value, &distance) ||
            (value_distance(slot->address, stack_pointer(path), &height) && height < 0))
            continue;
        struct frame_value address = value_distance(slot->address, cfa_at_entry(path->arch), &height)
                                         ? value_plus(cfa, height)
                                         : by_frame(path, slot->address);
        if (value_is_known(address))
            return value_plus(value_at(address), distance);
    }
    return VALUE_UNKNOWN;
}

static struct frame_value find_cfa(const struct branch *branch)
{
    const struct code_path *path = &branch->path;
    const struct arch *arch = path->arch;
    struct frame_value cfa = by_frame(path, cfa_at_entry(arch));
    if (!value_is_known(cfa))
        cfa = by_slot(path, cfa_at_entry(arch), VALUE_UNKNOWN);
    for (unsigned number = 0; number < arch->register_count && !value_is_known(cfa); number++)
        if (!branch->calls || arch->preserved_registers >> number & 1)
            cfa = by_register(path, number, cfa_at_entry(arch));
    return cfa;
}

static struct frame_value find_saved(const struct code_path *path, unsigned number, struct frame_value cfa)
{
    struct frame_value value = value_of_register(number), saved = by_slot(path, value, cfa);
    return value_is_known(saved) ? saved : by_register(path, number, value);
}

static bool read_frame(const struct branch *branch, struct frame_layout *out)
{
    const struct arch *arch = branch->path.arch;
    *out = (struct frame_layout){find_cfa(branch)};
    for (unsigned number = 0; number < arch->register_count; number++)
        out->registers[number] = find_saved(&branch->path, number, out->cfa);
    out->return_address = arch->link_register != ARCH_NO_REGISTER
                              ? out->registers[arch->link_register]
                              : value_at(value_plus(out->cfa, -arch->word_size));
    return value_is_known(out->cfa) && value_is_known(out->return_address);
}

/* How far the stack pointer is below its value at the entry. After a realignment that is far. */
static int64_t depth_of(const struct code_path *path)
{
    int64_t depth;
    return value_distance(value_of_register(path->arch->stack_pointer), stack_pointer(path), &depth)
               ? depth
               : INT64_MAX;
}

/* At a call: whether the branch began with a prologue, and not in the middle of a function. */
static bool has_built_frame(const struct code_path *path)
{
    const struct arch *arch = path->arch;
    if (arch->link_register != ARCH_NO_REGISTER)
        return value_is_known(by_slot(path, value_of_register(arch->link_register), cfa_at_entry(arch)));
    if (depth_of(path) == INT64_MAX)
        return has_frame_record(path);
    return has_frame_record(path) || !is_misaligned(stack_pointer(path), cfa_at_entry(arch));
}

struct entry_search {
    bool is_guess; /* so that only a call from a built frame proves it */
    bool is_found, is_proved;
    uint64_t block; /* where the run of instructions that leads to the place begins */
    bool has_switch;
    struct branch
        at_switch; /* the indirect jump with the largest frame, since the others may be tail calls */
};

static void take_call_from_entry(struct search *search, struct entry_search *entry, uint64_t target,
                                 struct frame_layout *out)
{
    const struct frame_place *place = search->place;
    bool is_built = has_built_frame(&search->now.path);
    enum returning callee = callee_of(search, target);
    if (callee == MAY_RETURN && !is_built && depth_of(&search->now.path) != INT64_MAX) {
        search->has_ended = true;
        return;
    }
    entry->is_proved |= is_built;
    pass_call(search, callee);
    if (place->is_return && search->now.path.at == place->address)
        entry->is_found = read_frame(&search->now, out);
}

/* The place may be in a case of a switch, which has the frame that the switch had. */
static bool resume_at_block(struct search *search, struct entry_search *entry)
{
    if (!entry->has_switch || map_get(&search->seen, entry->block))
        return false;
    search->now = entry->at_switch;
    search->now.path.at = entry->block;
    search->has_ended = entry->is_proved = false;
    return choose_branch(search);
}

static bool follow_from(struct search *search, uint64_t start, struct entry_search entry,
                        struct frame_layout *out)
{
    const struct frame_place *place = search->place;
    const struct code_path *path = &search->now.path;
    search_restart(search, start);
    while (choose_branch(search) || resume_at_block(search, &entry)) {
        if (!place->is_return && path->at == place->address)
            entry.is_found = read_frame(&search->now, out);
        struct instruction instruction = take_instruction(search);
        if (depth_of(path) < 0) {
            search->has_ended = true;
        } else if (instruction.kind == INSTRUCTION_CALL) {
            take_call_from_entry(search, &entry, instruction.target, out);
        } else if (instruction.kind == INSTRUCTION_INDIRECT_JUMP && !instruction.is_plt_jump &&
                   (!entry.has_switch || depth_of(path) > depth_of(&entry.at_switch.path))) {
            entry.has_switch = true;
            entry.at_switch = search->now;
        }
        if (entry.is_found && (entry.is_proved || !entry.is_guess))
            return true;
        if (entry.is_guess && search->seen.count == MAX_STEPS_FROM_GUESS)
            break;
    }
    return false;
}

/*
 * Reads straight on to the place, and lists where a function could start: after a call or a block, and any
 * padding. Returns the start of the last block. x86 code that is read from the middle of an instruction soon
 * falls into step.
 */
static uint64_t list_starts(const struct code_window *code, uint64_t from, uint64_t last, u64_vector *starts)
{
    const struct arch *arch = code->arch;
    uint64_t block = from;
    bool may_start = from == code->start, starts_block = true;
    for (uint64_t at = from; at <= last;) {
        struct instruction instruction = arch->decode(arch, code_window_at(code, at), at);
        if (!instruction.is_padding) {
            if (may_start)
                vector_push(starts, at);
            if (starts_block)
                block = at;
            starts_block = instruction_ends_block(&instruction);
            may_start = starts_block || instruction.kind == INSTRUCTION_CALL;
        }
        at += MAX(instruction.size, 1);
    }
    return block;
}

static bool follow_from_entry(struct search *search, struct frame_layout *out)
{
    const struct frame_place *place = search->place;
    const struct code_window *code = search->code;
    uint64_t last = place->address - place->is_return, symbol = place->function.start;
    uint64_t from = last - MIN(last - code->start, MAX_DISTANCE_TO_ENTRY);
    AUTO_VECTOR u64_vector starts = {0};
    struct entry_search entry = {.block = list_starts(code, MAX(from, symbol), last, &starts)};
    search->steps = 0;
    if (place->function.end && follow_from(search, symbol, entry, out))
        return true;
    entry.is_guess = true;
    while (starts.count && search->steps < MAX_STEPS)
        if (follow_from(search, starts.items[--starts.count], entry, out))
            return true;
    return false;
}

/* A return through the frame pointer holds whatever came between. One through a scratch register may switch
 * stacks. */
static bool is_sure(const struct branch *branch, const struct frame_layout *layout)
{
    const struct arch *arch = branch->path.arch;
    return layout->cfa.base == arch->frame_pointer ||
           (layout->cfa.base == arch->stack_pointer && !branch->is_doubtful);
}

enum frame_kind frame_layout_find(const struct code_window *code, const struct frame_place *place,
                                  struct frame_layouts *out)
{
    if (code->arch->is_sigreturn && code->arch->is_sigreturn(code->bytes, place->address - code->start))
        return FRAME_KIND_SIGRETURN;
    CLEANUP(search_free) struct search search = {code, place};
    struct frame_layout forwards, from_entry;
    enum frame_kind kind = follow_to_return(&search, false, &forwards);
    if (kind == FRAME_KIND_OUTERMOST)
        return kind;
    bool returns = kind == FRAME_KIND_CALLED, is_doubtful = search.now.is_doubtful;
    bool has_entry = !(returns && is_sure(&search.now, &forwards)) && follow_from_entry(&search, &from_entry);
    if (!returns) {
        returns = follow_to_return(&search, true, &forwards) == FRAME_KIND_CALLED;
        is_doubtful = true;
    }
    out->count = 0;
    out->uses_frame_pointer =
        search.uses_frame_pointer || (returns && forwards.cfa.base == code->arch->frame_pointer);
    if (has_entry && is_doubtful)
        out->items[out->count++] = from_entry;
    if (returns)
        out->items[out->count++] = forwards;
    if (has_entry && !is_doubtful)
        out->items[out->count++] = from_entry;
    return out->count || out->uses_frame_pointer ? FRAME_KIND_CALLED : FRAME_KIND_UNKNOWN;
}

/* No function that is called would use what a preserved register holds. */
static bool passes_preserved_register(const struct code_path *path)
{
    struct frame_value argument = path->registers[0];
    return value_is_known(argument) && !argument.loads &&
           path->arch->preserved_registers >> argument.base & 1;
}

bool frame_layout_is_last_stub(const struct code_window *code, uint64_t address)
{
    CLEANUP(search_free) struct search search = {code, &(struct frame_place){address}};
    search_restart(&search, address);
    bool is_last = false;
    while (choose_branch(&search)) {
        struct instruction instruction = take_instruction(&search);
        if (search.steps > MAX_STUB_STEPS || !instruction.size || instruction.kind == INSTRUCTION_RETURN ||
            instruction.kind == INSTRUCTION_INDIRECT_JUMP)
            return false;
        /* A function that something is to return to would build a frame before it made a call. */
        int64_t depth = depth_of(&search.now.path);
        if (instruction.kind == INSTRUCTION_CALL && depth > 0 && depth != INT64_MAX)
            return false;
        bool hands_over =
            instruction.kind != INSTRUCTION_PLAIN && passes_preserved_register(&search.now.path);
        if (instruction.kind == INSTRUCTION_CALL || instruction.is_system_call || instruction.is_trap ||
            hands_over)
            search.has_ended = is_last = true;
    }
    return is_last;
}

uint64_t frame_layout_first_push(const struct code_window *code, struct code_range range)
{
    struct code_path path;
    code_path_start(&path, code->arch, range.start);
    for (size_t steps = 0; path.at < range.end && steps < MAX_STEPS_FROM_GUESS; steps++) {
        struct instruction instruction = code->arch->follow(&path, code_window_at(code, path.at));
        if (!instruction.size)
            break;
        path.at += instruction.size;
        if (depth_of(&path))
            return path.at;
    }
    return 0;
}
