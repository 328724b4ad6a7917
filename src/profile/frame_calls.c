#include "profile/frame_calls.h"

#include "profile/sites.h"

bool frame_calls_get(struct frame *frame, bool with_inlines, uint32_t index, struct call *out)
{
    const struct source_chain *source = frame_source(frame);
    uint32_t last = source ? source->count - 1 : 0;
    bool given_inlined = frame->key.flags & FRAME_INLINED;
    if (!with_inlines)
        index += last + given_inlined;
    if (index > last)
        return false;
    struct source_place place = source ? source->places[index] : (struct source_place){0};
    *out = (struct call){index < last && place.function ? place.function : frame_name(frame), place.file,
                         place.line, index < last || given_inlined};
    return true;
}

void frame_calls_add_name(struct json *json, const char *key, const char *function,
                          const struct object *object)
{
    AUTO_FREE char *bracketed =
        function || object->name[0] == '[' ? NULL : memory_format("[%s]", object->name);
    json_string(json, key, function ? function : bracketed ? bracketed : object->name);
}

void call_names_add(struct call_names *names, struct json *json, struct frame *frame)
{
    while (unlikely(frame->id >= names->by_frame.count))
        vector_push(&names->by_frame, (struct bytes){0});
    struct bytes *text = &names->by_frame.items[frame->id];
    if (unlikely(!text->data)) {
        AUTO_JSON struct json values = {0};
        struct call call;
        for (uint32_t i = 0; names->with_inlines && frame_calls_get(frame, true, i, &call); i++)
            frame_calls_add_name(&values, NULL, call.function, frame->key.object);
        if (!names->with_inlines && !(frame->key.flags & FRAME_INLINED))
            frame_calls_add_name(&values, NULL, frame_name(frame), frame->key.object);
        *text = bytes_of(arena_string(&names->arena, buffer_terminate(&values.text)), values.text.size);
    }
    if (text->size)
        buffer_add_bytes(json_value(json, NULL), *text);
}

void call_names_free(struct call_names *names)
{
    vector_free(&names->by_frame);
    arena_free(&names->arena);
}

void call_names_add_stack(struct call_names *names, struct json *json, const struct resolved_sample *resolved)
{
    const struct stack *stack = resolved->stack;
    json_open(json, "stack", '[');
    for (size_t i = 0; i < MAX(stack->count, 1); i++)
        call_names_add(names, json, stack->count ? stack->frames[i].frame : resolved->leaf.frame);
    if (stack->count && stack->extent == STACK_TRUNCATED)
        json_string(json, NULL, SITE_TRUNCATED);
    json_close(json, ']');
}
