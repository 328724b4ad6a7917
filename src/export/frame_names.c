#include "export/frame_names.h"

#include "profile/profile.h"

void frame_names_add_one(struct json *json, const char *key, const char *function, const char *object)
{
    AUTO_BUFFER struct buffer name = {0};
    if (!function)
        profile_add_name(&name, NULL, object);
    json_string(json, key, function ? function : buffer_terminate(&name));
}

static struct bytes make_text(struct frame_names *names, struct frame *frame)
{
    const char *object = frame->key.object->name;
    const struct source_chain *source = names->with_inlines ? frame_source(frame) : NULL;
    AUTO_JSON struct json values = {0};
    for (uint32_t i = 0; source && i + 1 < source->count; i++)
        frame_names_add_one(&values, NULL,
                            source->places[i].function ? source->places[i].function : frame_name(frame),
                            object);
    if (names->with_inlines || !(frame->key.flags & FRAME_INLINED))
        frame_names_add_one(&values, NULL, frame_name(frame), object);
    return bytes_of(arena_string(&names->arena, buffer_terminate(&values.text)), values.text.size);
}

void frame_names_free(struct frame_names *names)
{
    vector_free(&names->by_frame);
    arena_free(&names->arena);
}

void frame_names_add_stack(struct frame_names *names, struct json *json,
                           const struct resolved_sample *resolved)
{
    const struct stack *stack = resolved->stack;
    json_open(json, "stack", '[');
    for (size_t i = 0; i < MAX(stack->count, 1); i++) {
        struct frame *frame = stack->count ? stack->frames[i].frame : resolved->leaf.frame;
        while (unlikely(frame->id >= names->by_frame.count))
            vector_push(&names->by_frame, (struct bytes){0});
        struct bytes *text = &names->by_frame.items[frame->id];
        if (unlikely(!text->data))
            *text = make_text(names, frame);
        if (text->size)
            buffer_add_bytes(json_value(json, NULL), *text);
    }
    if (stack->count && stack->extent == STACK_TRUNCATED)
        json_string(json, NULL, PROFILE_TRUNCATED);
    json_close(json, ']');
}
