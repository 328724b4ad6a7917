/*
 * Call-frame information: how to get from a function's registers to its caller's.
 *
 * libdw is asked once for each address, and its answer is kept as a plain struct frame_rule that any
 * thread may read. A struct cfi itself is for one thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "base/warnings.h"
#include "binary/dwarf/debug_sections.h"
#include "binary/symbols/symbols.h"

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
    bool outermost;           /* this is a thread's entry frame */
    bool signal_frame;        /* its caller was interrupted, and did not make a call */
    bool keeps_frame_pointer; /* following that from here reaches the very next caller */
    bool returns_by_link;     /* the link register has the return address, and no frame record does */

    /* The CFA is the caller's stack pointer: a register plus an offset, or an expression. */
    uint8_t cfa_register;
    int32_t cfa_offset;
    const struct rule_expression *cfa_expression;

    /* Registers that are not listed keep their values. */
    struct register_rule return_address;
    uint8_t saved_count;
    struct register_rule saved[];
};

/* All zeros is ready for use. */
struct cfi {
    bool tried_eh_frame, tried_debug_frame;
    Dwarf_CFI *eh_frame, *debug_frame;
    struct debug_sections sections;
    symbol_table debug_ranges; /* what .debug_frame covers */
};

/* Each returns a rule in the arena, or NULL. Pass the same image every time. Its `arch` must be known. */
const struct frame_rule *cfi_from_eh_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                           struct arena *arena);
const struct frame_rule *cfi_from_debug_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                              struct arena *arena, struct warnings *warnings);

/* A rule for code that has none: a PLT entry, code whose instructions show its frame, or the entry point. */
const struct frame_rule *cfi_by_convention(const struct image *image, uint64_t address, struct arena *arena);

/* Whether the image is one that a process starts in, and the address is within `reach` after that start. */
bool cfi_is_near_entry(const struct image *image, uint64_t address, uint64_t reach);

extern const struct frame_rule cfi_outermost;

/* For a trampoline that has no CFI. The registers are at the architecture's sigcontext_registers. */
extern const struct frame_rule cfi_sigreturn;

void cfi_free(struct cfi *cfi);
