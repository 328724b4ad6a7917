/* Reads an object's symbols from wherever its kind keeps them. The caller holds the object's lock. */
#pragma once

#include "binary/object.h"

/* Fills object->symbols, once. */
void object_symbols_read(struct object *object);

/* Whether perf's cache has a copy of this kernel's kallsyms. */
bool object_symbols_are_cached(struct object *kernel);
