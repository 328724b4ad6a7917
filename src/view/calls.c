#include "view/calls.h"

bool calls_get(struct frame *frame, bool with_inlines, uint32_t index, struct call *out)
{
    const struct source_chain *source = frame_source(frame);
    uint32_t last = source ? source->count - 1 : 0;
    bool given_inlined = frame->key.flags & FRAME_INLINED;
    if (!with_inlines)
        index += last + given_inlined;
    if (index > last)
        return false;
    struct source_place place = source ? source->places[index] : (struct source_place){0};
    const struct symbol *symbol = frame_symbol(frame);
    *out = (struct call){index < last && place.function ? place.function
                         : symbol                       ? symbol->name
                                                        : NULL,
                         place.file, place.line, index < last || given_inlined};
    return true;
}

void call_texts_add(struct call_texts *texts, struct json *json, struct frame *frame)
{
    while (unlikely(frame->id >= texts->by_frame.count))
        vector_push(&texts->by_frame, (struct bytes){0});
    struct bytes *text = &texts->by_frame.items[frame->id];
    if (unlikely(!text->data)) {
        AUTO_JSON struct json values = {0};
        struct call call;
        for (uint32_t i = 0; calls_get(frame, texts->with_inlines, i, &call); i++)
            texts->write(&values, frame, &call);
        *text = bytes_of(arena_string(&texts->arena, buffer_terminate(&values.text)), values.text.size);
    }
    if (text->size)
        buffer_add_bytes(json_value(json, NULL), *text);
}

void call_texts_free(struct call_texts *texts)
{
    vector_free(&texts->by_frame);
    arena_free(&texts->arena);
}
