/* CPython 3.11 to 3.14, whose frames are on the heap. */
#pragma once

#include "unwind/runtime/runtime.h"

extern const struct runtime runtime_python;

/* Whether a file's name is that of an interpreter, or of its library. */
bool python_is_binary_name(const char *name);
