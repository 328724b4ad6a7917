/* C++, Rust and OCaml names as perf prints them: without parameters or hashes. Any thread may call this. */
#pragma once

#include "base/arena.h"

/* Returns a copy in the arena, which is the same text if it is not a mangled name. */
const char *demangle(const char *name, struct arena *arena);
