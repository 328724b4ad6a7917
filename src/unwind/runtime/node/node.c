#include "unwind/runtime/node/node.h"

#include "base/text.h"
#include "binary/symbols/v8_name.h"

/* It builds its caller's frame, which has none until then. */
#define BASELINE_PROLOGUE "Builtins_BaselineOutOfLinePrologue"

/* On x86-64, V8 starts each function on such a boundary. */
#define CODE_ALIGNMENT 64
#define FRAMELESS_ENTRY_SIZE 16

static bool is_node(const struct object *object)
{
    return v8_is_node_path(object->identity.path);
}

static struct runtime_process *open_process(const struct runtime_process *found)
{
    struct runtime_process *process = memory_new(struct runtime_process);
    *process = *found;
    return process;
}

static void close_process(struct runtime_process *process)
{
    free(process);
}

/* V8's builtins are in the binary, without CFI. */
static bool is_generated(struct frame *frame)
{
    const struct object *object = frame->key.object;
    if (object->identity.kind == OBJECT_JIT)
        return true;
    const struct frame_rule *rule = frame_rule(frame);
    return is_node(object) && (!rule || rule->is_inferred || rule == &rule_frame_record);
}

static bool holds_code_address(const struct unwinder *unwinder, uint64_t slot)
{
    uint64_t word;
    if (!stack_copy_read(&unwinder->copy, slot, &word))
        return false;
    const struct mapping *mapping = locator_mapping(unwinder->locator, word, ADDRESS_USER);
    return mapping && mapping->executable;
}

static bool is_in_baseline_prologue(const struct unwinder *unwinder)
{
    if (unwinder->stack->count < unwinder->first + 2)
        return false;
    struct frame *callee = step_top(unwinder)[-1].frame;
    const char *name = is_node(callee->key.object) ? frame_name(callee) : NULL;
    return name && text_equal(name, BASELINE_PROLOGUE);
}

/* Baseline code starts by putting its frame's size in ebx, and the interpreter by loading a field of rdi. */
static bool is_at_entry(const struct runtime_process *process, const struct stack_frame *frame)
{
    uint64_t into = frame->address % CODE_ALIGNMENT;
    uint8_t code[3];
    if (frame->kind != ADDRESS_USER || into >= FRAMELESS_ENTRY_SIZE)
        return false;
    size_t size = process->memory.read(&process->memory, frame->address - into, code, sizeof code);
    if (size != sizeof code)
        return false;
    bool sets_ebx = code[0] == 0xbb || (code[0] == 0x33 && code[1] == 0xdb);
    bool loads_from_rdi = (code[0] & 0xfb) == 0x48 && code[1] == 0x8b && (code[2] & 0xc7) == 0x47;
    return sets_ebx || loads_from_rdi;
}

static enum step return_through(struct unwinder *unwinder, uint64_t slot, uint64_t frame_pointer)
{
    const struct arch *arch = unwinder->arch;
    struct registers *caller = unwinder->caller;
    uint64_t address;
    if (!stack_copy_read(&unwinder->copy, slot, &address))
        return STEP_NO_BYTES;
    caller->known = 0;
    registers_set(caller, arch->frame_pointer, frame_pointer);
    registers_set(caller, arch->stack_pointer, slot + arch->word_size);
    registers_set(caller, arch->instruction_pointer, address);
    enum step step = step_enter_caller(unwinder, false);
    /* The deoptimiser has its frames return to the start of a builtin, which follows no call. */
    const struct mapping *mapping = locator_mapping(unwinder->locator, address, ADDRESS_USER);
    if (step == STEP_FAILED && mapping && is_node(mapping->object))
        step = step_enter_caller(unwinder, true);
    if (step == STEP_TAKEN)
        unwinder->loose_frame = unwinder->stack->count;
    return step;
}

/*
 * Optimised code leaves old return addresses in its unused slots, and those make the native unwinder distrust
 * its frame record. But V8 walks its own stacks by those records, so code that has made a call has one.
 */
static enum step step_by_convention(const struct runtime_process *process, struct unwinder *unwinder)
{
    const struct arch *arch = unwinder->arch;
    uint64_t top, base, saved_base, word = arch->word_size;
    if (!registers_get(unwinder->registers, arch->stack_pointer, &top) ||
        !registers_get(unwinder->registers, arch->frame_pointer, &base) || base < top)
        return STEP_FAILED;
    if (holds_code_address(unwinder, top) &&
        (is_in_baseline_prologue(unwinder) || is_at_entry(process, step_top(unwinder))))
        return return_through(unwinder, top, base);
    bool may_lack_record = step_top(unwinder)->kind == ADDRESS_USER && base != top &&
                           (holds_code_address(unwinder, top) || holds_code_address(unwinder, top + word));
    if (may_lack_record)
        return STEP_FAILED;
    if (!stack_copy_read(&unwinder->copy, base, &saved_base))
        return STEP_NO_BYTES;
    return return_through(unwinder, base + word, saved_base);
}

static enum step step_node(struct runtime_process *process, struct unwinder *unwinder)
{
    if (unwinder->arch->link_register != ARCH_NO_REGISTER || unwinder->arch->word_size != sizeof(uint64_t))
        return STEP_FAILED;
    enum step step = step_out(unwinder);
    if (step != STEP_FAILED || !is_generated(step_top(unwinder)->frame))
        return step;
    return step_by_convention(process, unwinder);
}

const struct runtime runtime_node = {v8_is_node_path, open_process, close_process, step_node};
