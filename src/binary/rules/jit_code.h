/*
 * Unwinding a process's JIT code, whose bytes come from its jitdump file or, while recording, from its
 * memory.
 *
 * Such code is replaced as the process runs, so each answer is checked against the bytes again once it is
 * old. Any thread may call these, but all except the first only while it holds the lock, which it may take
 * again.
 */
#pragma once

#include "binary/object.h"
#include "binary/rules/call_site.h"

/* `object` is a process's JIT code. Answers are for a sample's time, and are valid until the unlock. */
struct jit_code *jit_code_lock(struct object *object, const struct arch *arch, uint64_t time);
void jit_code_unlock(struct jit_code **code);

/* These return NULL if there is none. */
const struct frame_rule *jit_code_rule(struct jit_code *code, uint64_t address, bool is_return);
const struct call_site *jit_code_call_site(struct jit_code *code, uint64_t return_address);

void jit_code_free(struct jit_code *code);
