/* The calls that one frame stands for, inlined ones included, for the views that list them one by one. */
#pragma once

#include "base/json.h"
#include "pipeline/pipeline.h"

struct call {
    const char *function, *file; /* NULL if unknown */
    uint32_t line;
    bool inlined;
};

/* Gets one, counting from the innermost. Returns false past the last. */
bool frame_calls_get(struct frame *frame, bool with_inlines, uint32_t index, struct call *out);

/* A function's name as a JSON string. Its object in brackets stands in for NULL. */
void frame_calls_add_name(struct json *json, const char *key, const char *function,
                          const struct object *object);

/*
 * Writes the names of each frame's calls as JSON strings once, and then copies the text. One thread at a
 * time.
 */
struct call_names {
    bool with_inlines;
    VECTOR(struct bytes) by_frame;
    struct arena arena;
};

void call_names_add(struct call_names *names, struct json *json, struct frame *frame);
void call_names_free(struct call_names *names);

/* Writes a sample's "stack", the innermost first. One without a stack has its leaf. */
void call_names_add_stack(struct call_names *names, struct json *json,
                          const struct resolved_sample *resolved);
