#include "unwind/runtime/java/walk.h"

#include "base/text.h"
#include "unwind/runtime/java/exits.h"
#include "unwind/runtime/java/scopes.h"

#define MAX_FRAME_SIZE MIB
#define MAX_STUB_FRAME_SIZE (4 * KIB)
#define MAX_ARGUMENTS_SIZE (4 * KIB)

/* The slots of an interpreted frame, in bytes below its frame pointer. */
enum {
    SLOT_SENDER_SP = 8,
    SLOT_LAST_SP = 16, /* 0, unless it has called a method */
    SLOT_METHOD = 24,
    SLOT_BYTECODE = 64,
};

enum hotspot_status jvm_open(struct jvm *jvm)
{
    enum hotspot_status status = hotspot_read_layout(&jvm->vm);
    if (status != HOTSPOT_KNOWN)
        return status;
    return code_cache_open(&jvm->code, &jvm->vm) ? HOTSPOT_KNOWN : HOTSPOT_UNREAD;
}

void jvm_free(struct jvm *jvm)
{
    code_cache_free(&jvm->code);
    java_methods_free(&jvm->methods);
    java_routines_free(&jvm->routines);
}

/* Registers and the stack. */

/* 0 if it is not known. */
static uint64_t get(const struct registers *registers, unsigned number)
{
    uint64_t value;
    return registers_get(registers, number, &value) ? value : 0;
}

static bool read_stack(struct java_walk *walk, uint64_t address, uint64_t *value)
{
    if (address % 8 || address - get(&walk->registers, JAVA_SP) > MAX_FRAME_SIZE)
        return false;
    bool is_read = stack_copy_read(walk->copy, address, value);
    walk->lacks_bytes |= !is_read;
    return is_read;
}

/* 0 if it cannot be read. */
static uint64_t stack_word(struct java_walk *walk, uint64_t address)
{
    uint64_t value;
    return read_stack(walk, address, &value) ? value : 0;
}

static void recover(struct java_walk *walk, struct frame_value rule, struct registers *caller,
                    unsigned number)
{
    uint64_t value;
    if (!registers_get(&walk->registers, rule.base, &value))
        return;
    for (unsigned i = 0; i < rule.loads; i++)
        if (!read_stack(walk, value + (uint64_t)rule.offsets[i], &value))
            return;
    registers_set(caller, number, value + (uint64_t)rule.offsets[rule.loads]);
}

static struct registers caller_by(struct java_walk *walk, struct java_exit exit)
{
    struct registers caller = {0};
    recover(walk, exit.pc, &caller, JAVA_PC);
    recover(walk, exit.sp, &caller, JAVA_SP);
    recover(walk, exit.fp, &caller, JAVA_FP);
    return caller;
}

/* Checks of a caller. These may drop any blob that was found before. */

static struct blob *find_blob(const struct java_walk *walk, uint64_t address)
{
    return code_cache_find(&walk->jvm->code, &walk->jvm->vm, address);
}

/* To deoptimize a frame, the JVM moves its return address aside, and puts a handler's in its place. */
static uint64_t original_pc(struct java_walk *walk, const struct blob *nmethod, uint64_t pc, uint64_t sp)
{
    bool is_moved = pc == nmethod->deopt_handlers[0] || pc == nmethod->deopt_handlers[1];
    return is_moved ? stack_word(walk, sp + nmethod->original_pc_offset) : pc;
}

static bool follows_call(const struct blob *blob, uint64_t address)
{
    uint64_t target;
    return flow_follows_call(&blob->code, address, &target);
}

enum callee {
    CALLEE_METHOD, /* which only a method or the call stub calls, with debug information for the call */
    CALLEE_STUB,
    CALLEE_DEOPTIMIZER, /* which makes interpreted frames, and fills them in only later */
};

static bool can_return_to(struct java_walk *walk, const struct registers *caller, enum callee callee)
{
    uint64_t pc = get(caller, JAVA_PC), sp = get(caller, JAVA_SP), fp = get(caller, JAVA_FP);
    const struct blob *blob = find_blob(walk, pc);
    if (!blob)
        return false;
    if (blob->kind == BLOB_INTERPRETER || pc == walk->jvm->call_stub_return)
        return callee != CALLEE_DEOPTIMIZER && fp >= sp && fp - sp < MAX_FRAME_SIZE;
    if (blob->kind != BLOB_NMETHOD)
        return blob->kind == BLOB_STUB && follows_call(blob, pc);
    if (java_scopes_describe_call(blob, original_pc(walk, blob, pc, sp)))
        return true;
    return (callee != CALLEE_METHOD || !blob->scopes.size) && follows_call(blob, pc);
}

static void enter(struct java_walk *walk, const struct registers *caller, enum callee callee)
{
    walk->registers = *caller;
    walk->is_interrupted = walk->lacks_bytes = false;
    walk->has_java_callee = callee == CALLEE_METHOD;
}

static bool goes_up(const struct java_walk *walk, const struct registers *caller)
{
    uint64_t rise = get(caller, JAVA_SP) - get(&walk->registers, JAVA_SP);
    return rise < MAX_FRAME_SIZE && (rise || walk->is_interrupted);
}

static bool try_exit(struct java_walk *walk, struct java_exit exit, enum callee callee)
{
    struct registers caller = caller_by(walk, exit);
    if (!goes_up(walk, &caller) || !can_return_to(walk, &caller, callee))
        return false;
    enter(walk, &caller, callee);
    return true;
}

/* For when the stack pointer is in doubt: a compiled caller's own caller must be in its place too. */
static bool try_exit_twice(struct java_walk *walk, struct java_exit exit)
{
    struct java_walk ahead = *walk;
    if (!try_exit(&ahead, exit, CALLEE_METHOD))
        return false;
    struct registers caller = ahead.registers;
    const struct blob *blob = find_blob(walk, get(&caller, JAVA_PC));
    if (blob && blob->kind == BLOB_NMETHOD &&
        !try_exit(&ahead, java_exit_by_size(blob->frame_size), CALLEE_METHOD))
        return false;
    enter(walk, &caller, CALLEE_METHOD);
    return true;
}

/* In a call that is on its way, the return address is on top of the stack, or in %rax while it is moved. */
static bool leave_transition(struct java_walk *walk)
{
    struct java_exit plain = java_exit_by_size(8), moved = plain;
    moved.sp = value_of_register(JAVA_R13);
    struct java_exit popped = {value_of_register(JAVA_RAX), moved.sp, moved.fp};
    bool has_sender = get(&walk->registers, JAVA_R13) - get(&walk->registers, JAVA_SP) < MAX_ARGUMENTS_SIZE;
    return (has_sender && try_exit_twice(walk, moved)) || try_exit_twice(walk, plain) ||
           (has_sender && try_exit_twice(walk, popped));
}

/* Frames. */

static void add_named(struct java_walk *walk, const char *name)
{
    vector_push(walk->frames, runtime_functions_add(walk->jvm->vm.functions, LANGUAGE_JAVA, name, NULL));
}

static void add_method(struct java_walk *walk, const struct java_method *method, int64_t bci)
{
    if (method)
        vector_push(walk->frames, java_method_place(method, bci));
    else
        add_named(walk, "[unknown Java method]");
}

static const struct java_method *find_interpreted(const struct java_walk *walk, uint64_t address)
{
    struct hotspot_vm *vm = &walk->jvm->vm;
    return java_methods_find(&walk->jvm->methods, vm, address, vm->sample_time);
}

/* An nmethod runs only while its methods are loaded, so one check of each lasts as long as it is seen there.
 */
static void add_compiled(struct java_walk *walk, const struct blob *nmethod, struct java_scope scope)
{
    struct jvm *jvm = walk->jvm;
    add_method(walk, java_methods_find(&jvm->methods, &jvm->vm, scope.method, nmethod->copied), scope.bci);
}

static void add_scopes(struct java_walk *walk, const struct blob *nmethod, uint64_t pc)
{
    const struct hotspot_vm *vm = &walk->jvm->vm;
    struct java_scopes scopes;
    if (walk->is_interrupted)
        java_scopes_of_instruction(vm, nmethod, pc, &scopes);
    else
        java_scopes_of_call(vm, nmethod, original_pc(walk, nmethod, pc, get(&walk->registers, JAVA_SP)),
                            &scopes);
    for (size_t i = 0; i < scopes.count; i++)
        add_compiled(walk, nmethod, scopes.items[i]);
}

/* Code without a frame of its own leaves an older one in %rbp, and then a return address lies below that. */
static bool owns_frame_pointer(struct java_walk *walk)
{
    uint64_t sp = get(&walk->registers, JAVA_SP), fp = get(&walk->registers, JAVA_FP);
    if (fp - sp > MAX_STUB_FRAME_SIZE)
        return false;
    for (uint64_t at = sp; at < fp; at += 8)
        if (code_cache_heap(&walk->jvm->code, stack_word(walk, at)))
            return false;
    return true;
}

static bool step_compiled(struct java_walk *walk, const struct blob *nmethod, uint64_t pc)
{
    struct java_exit exit;
    /* The stubs at its end pass its own calls on to the interpreter, so it is the caller. */
    if (walk->is_interrupted && nmethod->scopes.size && pc >= nmethod->stubs) {
        add_named(walk, "static call stub");
        return try_exit(walk, java_exit_by_size(8), CALLEE_METHOD);
    }
    if (walk->is_interrupted && java_exit_in_prologue(nmethod, pc, &exit)) {
        add_compiled(walk, nmethod, (struct java_scope){nmethod->method, 0});
        return try_exit(walk, exit, CALLEE_METHOD);
    }
    if (walk->is_interrupted && java_exit_in_epilogue(nmethod, pc, &exit)) {
        add_compiled(walk, nmethod, (struct java_scope){nmethod->method, -1});
        return try_exit(walk, exit, CALLEE_METHOD);
    }
    add_scopes(walk, nmethod, pc);
    /* A native method's wrapper has a frame record. So has a continuation's entry, whose frame may grow. */
    bool is_wrapper = !nmethod->scopes.size;
    bool may_have_pushed = walk->is_interrupted || !java_scopes_describe_call(nmethod, pc);
    exit =
        java_exit_by_size(nmethod->frame_size + (may_have_pushed ? java_exit_count_pushed(nmethod, pc) : 0));
    return try_exit(walk, exit, CALLEE_METHOD) ||
           (is_wrapper && owns_frame_pointer(walk) &&
            try_exit(walk, java_exit_by_frame_pointer(), CALLEE_METHOD));
}

static struct java_exit interpreted_exit(void)
{
    struct java_exit exit = java_exit_by_frame_pointer();
    exit.sp = value_at(value_plus(value_of_register(JAVA_FP), -SLOT_SENDER_SP));
    return exit;
}

/* In a method's entry, before its frame has all its slots. `enter` is where that pushes %rbp. */
static bool step_entering(struct java_walk *walk, uint64_t pc, uint64_t enter)
{
    const struct registers *registers = &walk->registers;
    add_method(walk, find_interpreted(walk, get(registers, JAVA_RBX)), 0);
    if (pc <= enter)
        return leave_transition(walk);
    struct java_exit exit = pc == enter + 1 ? java_exit_by_size(16) : interpreted_exit();
    if (pc == enter + 1 || get(registers, JAVA_FP) == get(registers, JAVA_SP))
        exit.sp = value_of_register(JAVA_R13);
    return try_exit(walk, exit, CALLEE_METHOD);
}

/* The entry of a method such as Math.sin makes no frame, but may align the stack to call a stub. */
static bool step_intrinsic(struct java_walk *walk)
{
    add_named(walk, "Interpreter");
    struct java_exit aligned = java_exit_by_size(16);
    aligned.fp = value_of_register(JAVA_FP);
    return leave_transition(walk) || (!walk->is_interrupted && try_exit_twice(walk, aligned));
}

static bool is_around_call(const struct java_routine *codelet)
{
    return strstr(codelet->name, "invoke") || strstr(codelet->name, "return entry") ||
           strstr(codelet->name, "deoptimization");
}

static bool step_interpreted(struct java_walk *walk, const struct blob *interpreter, uint64_t pc)
{
    struct jvm *jvm = walk->jvm;
    uint64_t sp = get(&walk->registers, JAVA_SP), fp = get(&walk->registers, JAVA_FP);
    const struct java_routine *codelet = java_routines_codelet(&jvm->routines, &jvm->vm, pc);
    if (!codelet)
        return false;
    struct java_exit exit;
    if (walk->is_interrupted && java_exit_in_epilogue(interpreter, pc, &exit)) {
        add_named(walk, "Interpreter");
        return try_exit(walk, exit, CALLEE_METHOD);
    }
    if (!walk->has_java_callee && strstr(codelet->name, "method entry")) {
        uint64_t enter = java_exit_find_enter(interpreter, (struct code_range){codelet->start, codelet->end});
        if (!enter)
            return step_intrinsic(walk);
        if (walk->is_interrupted && (pc <= enter + 1 || fp - sp < SLOT_BYTECODE))
            return step_entering(walk, pc, enter);
    }
    /* Otherwise the frame has been removed, as for an exception, and %rbp is some caller's. */
    bool is_own = walk->has_java_callee || !stack_word(walk, fp - SLOT_LAST_SP) || is_around_call(codelet);
    uint64_t address = stack_word(walk, fp - SLOT_METHOD), bytecode = stack_word(walk, fp - SLOT_BYTECODE);
    if (!is_own || !address) {
        add_named(walk, "Interpreter");
        return false;
    }
    const struct java_method *method = find_interpreted(walk, address);
    /* The slot is brought up to date only for a call. */
    uint64_t live = walk->is_interrupted ? get(&walk->registers, JAVA_R13) : 0;
    if (method && live - method->bytecodes < method->code_size)
        bytecode = live;
    if (method && method->code_size && bytecode - method->bytecodes >= method->code_size)
        method = NULL;
    add_method(walk, method, method ? (int64_t)(bytecode - method->bytecodes) : 0);
    return try_exit(walk, interpreted_exit(), CALLEE_METHOD);
}

/* The JVM's own code calls some stubs too. */
static bool try_native_exit(struct java_walk *walk, struct java_exit exit)
{
    struct registers caller = caller_by(walk, exit);
    if (!get(&caller, JAVA_PC) || code_cache_heap(&walk->jvm->code, get(&caller, JAVA_PC)) ||
        !goes_up(walk, &caller))
        return false;
    walk->registers = caller;
    walk->has_left = true;
    return true;
}

static bool step_stub(struct java_walk *walk, struct blob *stub, uint64_t pc)
{
    const struct java_routine *routine = java_routines_stub(&walk->jvm->routines, &walk->jvm->vm, pc);
    add_named(walk, routine && *routine->name ? routine->name : stub->name);
    if (stub->kind == BLOB_FRAMELESS)
        return try_exit(walk, java_exit_by_size(8), CALLEE_METHOD);
    if (stub->kind == BLOB_ADAPTER && walk->is_interrupted)
        return leave_transition(walk);
    enum callee callee = stub->kind == BLOB_DEOPTIMIZER ? CALLEE_DEOPTIMIZER : CALLEE_STUB;
    struct frame_place place = {pc, !walk->is_interrupted};
    if (routine)
        place.function = (struct code_range){routine->start, routine->end};
    else if (stub->frame_size)
        place.function = (struct code_range){stub->code.start, stub->code.start + stub->code.bytes.size};
    bool may_be_native_call = walk->is_interrupted && !stub->frame_size;
    uint64_t frame_size = walk->is_interrupted ? 0 : stub->frame_size;
    struct java_exits exits = *java_exits_of_stub(stub, &place);
    if (frame_size && try_exit(walk, java_exit_by_size(frame_size), callee))
        return true;
    for (size_t i = 0; i < exits.count; i++)
        if (try_exit(walk, exits.items[i], callee))
            return true;
    if (owns_frame_pointer(walk) && try_exit(walk, java_exit_by_frame_pointer(), callee))
        return true;
    return may_be_native_call && exits.count && try_native_exit(walk, exits.items[0]);
}

/* Native code calls Java through the call stub, or through a stub of the foreign function API. */
static bool is_entry_frame(const struct java_walk *walk, const struct blob *blob, uint64_t pc)
{
    return pc == walk->jvm->call_stub_return ||
           (!walk->is_interrupted && blob->kind == BLOB_STUB && text_starts_with(blob->name, "upcall_stub"));
}

static bool step(struct java_walk *walk)
{
    uint64_t pc = get(&walk->registers, JAVA_PC);
    struct blob *blob = find_blob(walk, pc);
    if (!blob) {
        add_named(walk, "[unknown JVM code]");
        return false;
    }
    if (is_entry_frame(walk, blob, pc)) {
        add_named(walk, pc == walk->jvm->call_stub_return ? "call_stub" : "upcall_stub");
        return try_native_exit(walk, java_exit_by_frame_pointer());
    }
    if (blob->kind == BLOB_NMETHOD)
        return step_compiled(walk, blob, pc);
    return blob->kind == BLOB_INTERPRETER ? step_interpreted(walk, blob, pc) : step_stub(walk, blob, pc);
}

enum step java_walk_run(struct java_walk *walk)
{
    struct jvm *jvm = walk->jvm;
    if (!jvm->call_stub_return)
        jvm->call_stub_return = hotspot_number(&jvm->vm, jvm->vm.layout.call_stub_return, 8);
    if (jvm->vm.frees_read < jvm->vm.sample_time)
        hotspot_last_free(&jvm->vm);
    bool has_stepped = true;
    while (has_stepped && !walk->has_left && walk->frames->count < STACK_MAX_FRAMES)
        has_stepped = step(walk);
    if (walk->has_left)
        return STEP_TAKEN;
    return walk->lacks_bytes ? STEP_NO_BYTES : STEP_REFUSED;
}
