/*
 * Walks the frames of a JVM's generated code, from where a thread is in it to where native code called it.
 *
 * The stack is never scanned for a caller. Each is where the code's own layout puts it, and is taken only if
 * its address is one that a call returns to.
 */
#pragma once

#include "unwind/runtime/java/code_cache.h"
#include "unwind/runtime/java/methods.h"
#include "unwind/runtime/java/routines.h"

/* All that is known of one JVM. */
struct jvm {
    struct hotspot_vm vm;
    struct code_cache code;
    struct java_methods methods;
    struct java_routines routines;
    uint64_t call_stub_return; /* where a method returns to if native code called it */
};

struct java_walk {
    struct jvm *jvm;
    const struct stack_copy *copy;
    struct registers registers;
    bool is_interrupted; /* and not at a return address */
    u64_vector *frames;  /* the innermost first; see binary/runtime_functions.h */

    bool has_java_callee, lacks_bytes, has_left;
};

/* Reads the layout and finds the code cache. Call it again later after HOTSPOT_UNREAD. */
enum hotspot_status jvm_open(struct jvm *jvm);
void jvm_free(struct jvm *jvm);

/*
 * Adds frames. With STEP_TAKEN, the registers are then those of a native caller, which is yet to be checked.
 * Otherwise the stack is cut there, with STEP_NO_BYTES or STEP_REFUSED.
 */
enum step java_walk_run(struct java_walk *walk);
