/* The call before a return address, and which code it can be waiting for. Any thread may read one. */
#pragma once

#include "arch/control_flow.h"
#include "base/arena.h"

enum call_verdict {
    CALL_UNCHECKED, /* the code is not at hand */
    CALL_REFUTED,   /* there is no call, or it cannot get there */
    CALL_POSSIBLE,  /* through a pointer */
    CALL_PROVED,    /* directly, or by tail calls that are direct too */
};

struct call_site;

/* The result is in the arena. It keeps only distances, so it holds wherever the code is mapped. */
const struct call_site *call_site_read(const struct code_window *code, uint64_t return_address,
                                       struct arena *arena);

/* `site` may be NULL. `callee` is an address inside an instruction. */
enum call_verdict call_site_check(const struct call_site *site, uint64_t return_address, uint64_t callee);

bool call_site_is_call(const struct call_site *site);

/* Where a direct call leads, or 0. */
uint64_t call_site_target(const struct call_site *site, uint64_t return_address);
