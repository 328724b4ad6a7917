/* CPython 3.11 to 3.14, whose frames are on the heap. */
#pragma once

#include "unwind/runtime/runtime.h"

extern const struct runtime runtime_python;
