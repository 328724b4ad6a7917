/* How to get from a function's registers to its caller's, at one address. Any thread may read a rule. */
#pragma once

#include "arch/frame_layout.h"
#include "base/arena.h"

#include <elfutils/libdw.h>

struct rule_expression {
    const Dwarf_Op *operations;
    size_t count;
};

struct register_rule {
    uint8_t number;
    int32_t offset;                           /* without an expression, it is saved this far from the CFA */
    const struct rule_expression *expression; /* gives where it is saved, or its value */
};

struct frame_rule {
    bool outermost;           /* this is the entry frame of a thread or a fiber */
    bool signal_frame;        /* its caller was interrupted, and did not make a call */
    bool keeps_frame_pointer; /* following that from here reaches the very next caller */
    bool returns_by_link;     /* the link register has the return address, and no frame record does */
    bool is_inferred;         /* from the instructions, or else doubtful: its caller must be checked */
    bool is_guess;            /* and only a direct call will do for that */
    bool ends_row;            /* CFI has another rule for the next byte, or none */
    bool switches_stack; /* it ran its callee on another stack, and may be using its caller's frame record */
    const struct frame_rule *alternative; /* of an inferred one: what to try if it fails, or NULL */

    /* The CFA is the caller's stack pointer: a register plus an offset, or an expression. */
    uint8_t cfa_register;
    int32_t cfa_offset;
    const struct rule_expression *cfa_expression;

    /* Registers that are not listed keep their values. */
    struct register_rule return_address;
    uint8_t saved_count;
    struct register_rule saved[];
};

extern const struct frame_rule rule_outermost;

/* For a trampoline that has no CFI. The architecture knows where the registers are. */
extern const struct frame_rule rule_sigreturn;

/* For code that is known to have a frame record, and no more. */
extern const struct frame_rule rule_frame_record;

/* For return addresses that follow no call: the stub that a fiber's first function returns to, and any other.
 */
extern const struct frame_rule rule_fiber_end, rule_no_call;

/* These return copies in the arena. */
const struct rule_expression *rule_keep_expression(const Dwarf_Op *operations, size_t count,
                                                   struct arena *arena);
struct frame_rule *rule_keep(const struct frame_rule *rule, const struct register_rule *saved,
                             struct arena *arena);

/* Also works out whether it keeps the frame pointer, which may take a look at the code around the address. */
const struct frame_rule *rule_finish(const struct frame_rule *rule, const struct register_rule *saved,
                                     const struct code_window *code, uint64_t address, struct arena *arena);

/* For a value that is in a register. */
struct register_rule rule_in_register(unsigned number, struct arena *arena);

static inline size_t rule_size(const struct frame_rule *rule)
{
    return sizeof *rule + rule->saved_count * sizeof *rule->saved;
}

/* Whether it is cheap to find again, points to nothing, and is not known by its address. */
bool rule_is_plain(const struct frame_rule *rule);

/* Whether it is the rule of a function's first instruction. */
bool rule_is_initial(const struct frame_rule *rule, const struct arch *arch);

/* The rule that the instructions around a place show, or NULL. */
const struct frame_rule *rule_infer(const struct code_window *code, const struct frame_place *place,
                                    struct arena *arena);
