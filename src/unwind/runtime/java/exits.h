/*
 * Where the caller of a JVM's generated code is, on x86-64, in terms of the registers at an address.
 *
 * A frame's size says that only between a prologue and an epilogue, and most stubs have none. The rest is
 * found by following instructions. Nothing here looks at a stack, so the walk must check each result.
 */
#pragma once

#include "unwind/runtime/java/code_cache.h"

/* By their DWARF numbers. */
enum {
    JAVA_RAX = 0,
    JAVA_RBX = 3, /* the Method, at a method's entry in the interpreter */
    JAVA_RDI = 5,
    JAVA_FP = 6,
    JAVA_SP = 7,
    JAVA_R13 = 13, /* there, the caller's stack pointer; and then the address of the bytecode */
    JAVA_PC = 16,
};

/* The caller's registers. */
struct java_exit {
    struct frame_value pc, sp, fp;
};

struct java_exits {
    size_t count;
    struct java_exit items[2];
};

/* For code with so many bytes on the stack, of which the first are a return address and a saved %rbp. */
struct java_exit java_exit_by_size(uint64_t frame_size);
struct java_exit java_exit_by_frame_pointer(void);

/* These return false if the interrupted code is in no such place. */
bool java_exit_in_prologue(const struct blob *nmethod, uint64_t address, struct java_exit *out);
bool java_exit_in_epilogue(const struct blob *blob, uint64_t address, struct java_exit *out);

/* The bytes that an nmethod has pushed for a moment, such as a stub's arguments, beyond its frame's size. */
uint64_t java_exit_count_pushed(const struct blob *nmethod, uint64_t address);

/* Where an entry of the interpreter pushes %rbp, or 0 if it makes no frame. */
uint64_t java_exit_find_enter(const struct blob *interpreter, struct code_range entry);

/* The likelier first. The result is valid until the next call. */
const struct java_exits *java_exits_of_stub(struct blob *stub, const struct frame_place *place);
