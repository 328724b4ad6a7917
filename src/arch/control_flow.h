/* Where calls and jumps lead, in code that may have neither symbols nor CFI. Any thread may call these. */
#pragma once

#include "arch/arch.h"
#include "base/map.h"
#include "base/memory.h"

/* The code that can be looked at. Its `arch` has a decoder. */
struct code_window {
    const struct arch *arch;
    uint64_t start;
    struct bytes bytes;
    bool is_partial; /* direct calls may lead out of it, as in JIT code or to another segment */
};

/* The bytes from an address on, or none. */
static inline struct bytes code_window_at(const struct code_window *code, uint64_t address)
{
    uint64_t into = address - code->start;
    return into < code->bytes.size ? bytes_of(code->bytes.data + into, code->bytes.size - into)
                                   : bytes_of(NULL, 0);
}

/* Whether a call ends at the address. Sets *target to where it leads, or to 0 if that is not in the window.
 */
bool flow_follows_call(const struct code_window *code, uint64_t address, uint64_t *target);

enum returning {
    MAY_RETURN = 1,
    RETURNS,
    NEVER_RETURNS
};

/* What has been found out about some callees, with a bound on the work. All zeros is ready for use. */
struct callees {
    struct map verdicts;
    size_t steps;
};

/* `function` may be 0, for one that is not known. */
enum returning flow_returns(const struct code_window *code, uint64_t function, struct callees *callees);
void callees_free(struct callees *callees);

struct code_range {
    uint64_t start, end;
};

typedef VECTOR(struct code_range) code_range_vector;

/*
 * Lists in order the instructions that can run between a call of the function and its return, tail calls
 * included and callees not. Returns false if there may be others, as there are behind an indirect jump.
 */
bool flow_reach(const struct code_window *code, uint64_t function, code_range_vector *out);
