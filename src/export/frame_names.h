/* The names of frames as JSON, for the formats that list each sample as it is read. One thread at a time. */
#pragma once

#include "base/json.h"
#include "pipeline/pipeline.h"

/* A function's name as a JSON string. Its object's in brackets stands in for NULL. */
void frame_names_add_one(struct json *json, const char *key, const char *function, const char *object);

/* Makes the text for each frame once, and then copies it. */
struct frame_names {
    bool with_inlines;
    VECTOR(struct bytes) by_frame;
    struct arena arena;
};

void frame_names_free(struct frame_names *names);

/* Writes a sample's "stack", the innermost first. One without a stack has its leaf. */
void frame_names_add_stack(struct frame_names *names, struct json *json,
                           const struct resolved_sample *resolved);
