/* The calls that one frame stands for, inlined ones included, for the views that list them one by one. */
#pragma once

#include "base/json.h"
#include "binary/frame.h"

struct call {
    const char *function, *file; /* NULL if unknown */
    uint32_t line;
    bool inlined;
};

/* Gets one, counting from the innermost. Returns false past the last. */
bool calls_get(struct frame *frame, bool with_inlines, uint32_t index, struct call *out);

/* Writes each frame's calls as JSON values once, and then copies the text. One thread at a time. */
struct call_texts {
    void (*write)(struct json *json, struct frame *frame, const struct call *call);
    bool with_inlines;
    VECTOR(struct bytes) by_frame;
    struct arena arena;
};

void call_texts_add(struct call_texts *texts, struct json *json, struct frame *frame);
void call_texts_free(struct call_texts *texts);
