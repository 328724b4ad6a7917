#include "unwind/runtime/python/merge.h"

#include "base/text.h"
#include "unwind/runtime/python/threads.h"

#define UNREAD_NAME "[Python frames not read]"

/* A frame that is further than this from its caller's is on another stack. */
#define MAX_FRAME_SIZE (64 * KIB)

struct merge {
    const struct runtime_process *process;
    struct unwinder *unwinder;
    u64_vector stack_pointers;           /* by native frame, as far as they are known */
    const struct heap_frame *next, *end; /* those that are not placed yet */
    bool has_met_interpreter, has_placed, has_unread;
    VECTOR(struct stack_frame) out;
};

void python_merge_note_frame(struct unwinder *unwinder)
{
    if (!unwinder->runtime_walk)
        unwinder->runtime_walk = memory_new(struct merge);
    struct merge *merge = unwinder->runtime_walk;
    while (merge->stack_pointers.count < unwinder->stack->count - unwinder->first)
        vector_push(&merge->stack_pointers, unwinder->registers->values[unwinder->arch->stack_pointer]);
}

static bool is_in_interpreter(const struct merge *merge, const struct stack_frame *frame)
{
    return frame->frame->key.object == merge->process->text.object;
}

static bool is_evaluator(const struct merge *merge, const struct stack_frame *frame)
{
    const char *name = is_in_interpreter(merge, frame) ? frame_name(frame->frame) : NULL;
    return name && text_starts_with(name, "_PyEval_EvalFrameDefault");
}

/* What only passes a call on, and what has no name to tell anything by. */
static bool is_plumbing(const struct merge *merge, const struct stack_frame *frame)
{
    static const char *const parts[] = {
        "PyEval_Eval",  "_PyEval_Vector", "_PyEval_Frame", "_PyEvalFrame", "_PyFrame_",
        "ectorcall",    "Object_Call",    "FastCall",      "MakeTpCall",   "_TAIL_CALL_",
        "cfunction_",   "slot_tp_",       "type_call",     "do_call_core", "gen_send",
        "gen_iternext", "PyIter_Send",    "PyRun_",        "pyrun_",       "run_mod",
        "run_eval_",    "pymain_",        "Py_RunMain",    "Py_BytesMain", "_vacall"};
    if (!is_in_interpreter(merge, frame))
        return false;
    const struct symbol *symbol = frame_symbol(frame->frame);
    if (!symbol || symbol->range_only)
        return true;
    for (size_t i = 0; i < countof(parts); i++)
        if (strstr(symbol->name, parts[i]))
            return true;
    return false;
}

static void add_function(struct merge *merge, uint64_t address)
{
    enum address_kind kind = merge->out.count ? ADDRESS_USER_RETURN : ADDRESS_USER;
    vector_push(&merge->out, (struct stack_frame){0});
    stack_frame_set(vector_last(&merge->out), locator_find(merge->unwinder->locator, address, kind), kind);
}

static void add_run(struct merge *merge)
{
    for (uint64_t anchor = merge->next->anchor; merge->next != merge->end && merge->next->anchor == anchor;
         merge->next++)
        if (merge->next->address)
            add_function(merge, merge->next->address);
    merge->has_placed = true;
}

static void add_unread(struct merge *merge)
{
    if (!merge->has_unread)
        add_function(merge,
                     runtime_functions_add(merge->process->functions, LANGUAGE_PYTHON, UNREAD_NAME, NULL));
    merge->has_unread = true;
}

static bool has_own_frames_left(const struct merge *merge)
{
    return merge->next != merge->end &&
           (merge->has_placed || merge->next->anchor - merge->unwinder->copy.start < PYTHON_NEAR_ANCHOR);
}

static bool holds_next_anchor(const struct merge *merge, const struct stack_frame *frame, size_t index)
{
    if (index + 1 >= merge->stack_pointers.count)
        return has_own_frames_left(merge) && is_evaluator(merge, frame);
    const uint64_t *bounds = &merge->stack_pointers.items[index];
    return merge->next != merge->end && is_in_interpreter(merge, frame) &&
           merge->next->anchor - bounds[0] < MIN(bounds[1] - bounds[0], MAX_FRAME_SIZE);
}

/* The innermost frame may be hidden only if a Python function takes its place. */
static void add_native(struct merge *merge, const struct stack_frame *frames, size_t index)
{
    if (index && !merge->out.count)
        vector_push(&merge->out, frames[0]);
    vector_push(&merge->out, frames[index]);
}

static void merge_frames(struct merge *merge, const struct stack_frame *frames, size_t count)
{
    bool keeps_all = merge->process->keeps_own_frames;
    for (size_t i = 0; i < count; i++) {
        merge->has_met_interpreter |= is_in_interpreter(merge, &frames[i]);
        bool holds_anchor = holds_next_anchor(merge, &frames[i], i);
        if (keeps_all || !(holds_anchor || is_plumbing(merge, &frames[i])))
            add_native(merge, frames, i);
        /* In its first and last instructions, the evaluator has no run of its own. */
        bool may_lack_run = i == 0 && merge->next != merge->end;
        if (holds_anchor)
            add_run(merge);
        else if (!may_lack_run && is_evaluator(merge, &frames[i]))
            add_unread(merge);
    }
    while (merge->unwinder->stack->extent != STACK_WHOLE && has_own_frames_left(merge))
        add_run(merge);
}

void python_merge(const struct runtime_process *process, struct unwinder *unwinder)
{
    struct merge *merge = unwinder->runtime_walk;
    struct stack *stack = unwinder->stack;
    const struct extra_memory *extra = unwinder->copy.extra;
    merge->process = process;
    merge->unwinder = unwinder;
    if (extra && extra->frames.count) {
        merge->next = extra->frames.items;
        merge->end = merge->next + extra->frames.count;
    }
    merge_frames(merge, stack->frames + unwinder->first, stack->count - unwinder->first);
    /* A stack without Python in it stays as it is. */
    if (merge->out.count && (merge->has_placed || merge->has_unread)) {
        size_t count = MIN(merge->out.count, STACK_MAX_FRAMES - unwinder->first);
        memcpy(stack->frames + unwinder->first, merge->out.items, count * sizeof *stack->frames);
        stack->count = unwinder->first + count;
        if (count < merge->out.count)
            stack_truncate(stack, CUT_TOO_DEEP);
    }
    stack->lacks_heap_frames = !extra && merge->has_met_interpreter;
    vector_free(&merge->stack_pointers);
    vector_free(&merge->out);
    free(merge);
}
