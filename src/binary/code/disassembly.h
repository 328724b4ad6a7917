/* One function's instructions as text, with their source and what they refer to. One thread at a time. */
#pragma once

#include "base/error.h"
#include "binary/object.h"

struct disassembled {
    uint64_t into; /* the function */
    const char *text;
    const char *name; /* of what it branches to or refers to, or NULL */
    uint64_t into_name;
    const struct source_chain *source; /* or NULL */
    bool is_jumped_to;                 /* from within the function */
};

/* All zeros is an empty one. It is valid while the object is. */
struct disassembly {
    uint64_t address; /* of the function, as its file has it */
    struct timespec built;
    VECTOR(struct disassembled) instructions;
    struct arena arena;
};

/* `start` is the function's offset in the object. The error says why its code cannot be had. */
bool disassembly_read(struct disassembly *out, struct object *object, uint64_t start, uint64_t size,
                      bool intel, struct error *err);
void disassembly_free(struct disassembly *disassembly);
