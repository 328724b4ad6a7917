/*
 * The names and lines of a JVM's methods, by the address of their Method.
 *
 * An unloaded class leaves its addresses to another, so what is remembered is checked again before use.
 */
#pragma once

#include "unwind/runtime/java/hotspot.h"

struct java_line {
    uint32_t bci, line;
};

struct java_method {
    uint64_t function;  /* see binary/runtime_functions.h */
    uint64_t bytecodes; /* their address */
    uint32_t code_size;

    uint64_t identity;
    uint64_t since, checked; /* it was at its address from the one time to the other */
    uint64_t sampled;        /* the latest sample that it was checked for, or 0 */
    size_t line_count;
    struct java_line lines[];
};

/* All zeros is ready for use. */
struct java_methods {
    struct map by_address;
    size_t size;
};

/* The method that was at an address at the sample, as read at `time` or later; or NULL. It is valid until the
 * next call. */
const struct java_method *java_methods_find(struct java_methods *methods, struct hotspot_vm *vm,
                                            uint64_t address, uint64_t time);
void java_methods_free(struct java_methods *methods);

/* The frame's address for a bytecode index. A negative one has no line. */
uint64_t java_method_place(const struct java_method *method, int64_t bci);
