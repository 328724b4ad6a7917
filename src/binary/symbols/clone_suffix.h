/*
 * The suffixes that gcc, LLVM and BOLT give to a clone or a fragment of a function, as in "f.isra.0.cold".
 * Any thread may call these.
 */
#pragma once

#include <stddef.h>

enum clone_kind {
    CLONE_WHOLE, /* the function itself, or a copy of it for some callers */
    CLONE_PART,  /* what is left once its first few tests have been inlined */
    CLONE_COLD,  /* a fragment that is only jumped to, from within the function */
};

/*
 * The length of the name without its last run of suffixes, which are known words and numbers. This goes by
 * shape alone, and Go has functions of that shape, such as main.cold and main.func1.2.
 */
size_t clone_suffix_start(const char *name);

/* What that run says of the code. */
enum clone_kind clone_suffix_kind(const char *name);
