/*
 * The frame of code that has no CFI, worked out from its instructions. Any thread may call these.
 *
 * The first way is to follow them forwards to a return, which needs no symbols. Where none can be reached, or
 * only past a call that may never return, the second way follows them from the function's entry. Either can
 * be misled, so a caller that is found like this must still be checked.
 */
#pragma once

#include "arch/code_path.h"
#include "arch/control_flow.h"

struct frame_place {
    uint64_t address;
    bool is_return;             /* a call is to return there; otherwise the code was interrupted */
    struct code_range function; /* around it, or zeros if there is no symbol */
};

enum frame_kind {
    FRAME_KIND_UNKNOWN,
    FRAME_KIND_CALLED,
    FRAME_KIND_SIGRETURN, /* the trampoline that signal handlers return to */
    FRAME_KIND_OUTERMOST, /* its thread exits when its callee returns */
};

/* What a function's caller will find when it returns. The preserved registers alone are filled in. */
struct frame_layout {
    struct frame_value cfa, return_address, registers[ARCH_MAX_REGISTERS];
    bool is_guess; /* of where an indirect jump leads, or that a call returns */
};

struct frame_layouts {
    size_t count;
    struct frame_layout items[2]; /* the likelier first */
    bool uses_frame_pointer;      /* it finds its locals below that, so the frame record is its own */
};

/* Fills in the layouts for FRAME_KIND_CALLED. */
enum frame_kind frame_layout_find(const struct code_window *code, const struct frame_place *place,
                                  struct frame_layouts *out);

/* Whether the code here only makes a few last calls, as the stub that a fiber's function returns to does. */
bool frame_layout_is_last_stub(const struct code_window *code, uint64_t address);

/* Reading straight through a range, the end of the first instruction that moves the stack pointer; or 0. */
uint64_t frame_layout_first_push(const struct code_window *code, struct code_range range);
