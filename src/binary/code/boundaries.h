/*
 * The instructions at which a call of a function begins and ends, for probes to be put on.
 *
 * A return probe replaces the return address, which hides the callers from a profiler, and crashes Go and any
 * exception that passes through. Probing the return instructions themselves does neither.
 */
#pragma once

#include "binary/code/program.h"

/* These numbers are stored in recordings. */
enum {
    BOUNDARY_ENTER = 1 << 0,
    BOUNDARY_RETURN = 1 << 1, /* of the function, or of one that it ends by jumping to */
    BOUNDARY_REPEAT = 1 << 2, /* a jump to the entry: a loop, or Go's after it has grown the stack */
    BOUNDARY_JUMP = 1 << 3,   /* may leave for code that is not probed */
    BOUNDARY_RESUME = 1 << 4, /* follows a call of a function that has such jumps */
};

struct boundary {
    struct program_file *file;
    uint64_t offset;
    unsigned steps;
    bool is_go;
    struct piece piece; /* that it enters, or alone returns from; or zeros */
};

typedef VECTOR(struct boundary) boundary_vector;

/* Appends each instruction once, starting with an entry. The name is as for program_find(). */
bool boundaries_find(struct program *program, const char *name, boundary_vector *out, struct error *err);

/* Appends only the entries at which a whole call begins. */
bool boundaries_find_entries(struct program *program, const char *name, boundary_vector *out,
                             struct error *err);

/* Appends only its own return instructions, and says whether a call can also end by a jump elsewhere. */
bool boundaries_find_returns(struct program *program, const char *name, boundary_vector *out, bool *escapes,
                             struct error *err);
