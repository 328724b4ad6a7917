/* Reads an object's symbols from wherever its kind keeps them. The caller holds the object's lock. */
#pragma once

#include "binary/object.h"

/* Fills object->symbols, once. */
void object_symbols_read(struct object *object);

/*
 * Has a JIT object's names, and those that it inherited, read afresh at the next lookup. No symbol of theirs
 * may be in use. This takes the locks itself.
 */
void object_symbols_forget_jit(struct object *object);

/* Whether perf's cache has a copy of this kernel's kallsyms. */
bool object_symbols_are_cached(struct object *kernel);

/* The jitdump file of a process's JIT code, or -1. This takes the object's lock. */
int object_open_jit_dump(struct object *object);
