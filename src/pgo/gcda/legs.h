/*
 * A binary's counts as legs. A leg is the machine code that runs from one stop to the next, where a stop is a
 * conditional or indirect branch, a call or a return.
 */
#pragma once

#include "pgo/counts.h"
#include "pgo/gcda/notes.h"

/* A function, or one call of it that was inlined. */
struct instance {
    const struct name *function;
    uint32_t first_line;
    struct instance *caller; /* NULL unless it was inlined */
    file_line call;
    uint32_t call_column;

    VECTOR(struct instance *) callees;
    line_set lines;               /* its own */
    u32_vector legs;              /* those with any of its code, or its callees' */
    u32_vector indirect_branches; /* likewise */
    bool has_stops;               /* of its own */
    bool is_late; /* it was inlined after its caller's notes were written; replay.c sets this */
};

/* Where an instruction came from. The instance is NULL if that is not known. */
struct origin {
    struct instance *instance;
    file_line line;
    uint32_t column;
};

struct leg_end {
    uint32_t position; /* CODE_OUTSIDE for the entry to a function */
    enum instruction_kind kind;
    struct origin origin;
};

struct leg {
    struct leg_end from, to;
    uint64_t count; /* 0 for the way that a branch never went */
    VECTOR(struct origin) origins;
};

struct indirect_target {
    const struct instance *function;
    uint64_t count;
};

/* An indirect call or jump, whether or not it ran. */
struct indirect_branch {
    struct leg_end at;
    uint64_t count;
    VECTOR(struct indirect_target) targets; /* those that are functions */
};

struct legs {
    VECTOR(struct leg) all;
    VECTOR(struct indirect_branch) indirect_branches; /* of the functions that ran */
    struct table instances;
};

void legs_find(struct legs *legs, struct pgo_binary *binary, const struct context_counts *counts);
void legs_free(struct legs *legs);
