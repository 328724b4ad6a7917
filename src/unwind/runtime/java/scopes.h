/* An nmethod's debug information: which methods, inlined into each other, an address is in. */
#pragma once

#include "unwind/runtime/java/code_cache.h"

/* The JVM inlines 15 deep, and deeper for method handles. */
#define JAVA_MAX_SCOPES 256

struct java_scope {
    uint64_t method; /* the address of its Method */
    int64_t bci;     /* or -1, if it is not known */
};

struct java_scopes {
    size_t count;
    struct java_scope items[JAVA_MAX_SCOPES]; /* the innermost first */
};

/* The JVM describes each call of a method, at its return address. It leaves out calls of some stubs. */
bool java_scopes_describe_call(const struct blob *nmethod, uint64_t return_address);

/* These give at least the nmethod's own method. Interrupted code belongs with the next described place. */
void java_scopes_of_call(const struct hotspot_vm *vm, const struct blob *nmethod, uint64_t return_address,
                         struct java_scopes *out);
void java_scopes_of_instruction(const struct hotspot_vm *vm, const struct blob *nmethod, uint64_t address,
                                struct java_scopes *out);
