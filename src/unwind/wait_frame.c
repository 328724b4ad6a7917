#include "unwind/wait_frame.h"

#include "base/text.h"

const struct stack_frame *wait_entry_frame(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (stack->frames[i].kind == ADDRESS_USER)
            return &stack->frames[i];
    return NULL;
}

static bool is_in_runtime(const struct stack_frame *frame)
{
    static const char *const prefixes[] = {"libc.so", "libc-", "libpthread", "libstdc++",
                                           "libc++",  "ld-",   "[vdso"};
    for (size_t i = 0; i < countof(prefixes); i++)
        if (text_starts_with(frame->frame->key.object->name, prefixes[i]))
            return true;
    return false;
}

const struct stack_frame *wait_caller_frame(const struct stack *stack)
{
    const struct stack_frame *own = wait_entry_frame(stack), *end = stack->frames + stack->count;
    if (!own)
        return NULL;
    while (own < end && is_in_runtime(own))
        own++;
    for (const struct stack_frame *frame = own; frame < end; frame++)
        if (object_language(frame->frame->key.object) == LANGUAGE_PYTHON)
            return frame;
    return own < end && own->frame->key.object->identity.kind != OBJECT_PLAIN ? own : NULL;
}
