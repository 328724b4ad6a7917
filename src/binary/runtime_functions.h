/*
 * The functions of languages whose frames have no address of their own: interpreted, or inlined by a JIT.
 *
 * Each function and line gets an address that no process can map, so that such a frame is an ordinary one in
 * a callchain. Those of one language are one object, for all processes, and its names are stored like any
 * other's. Any thread may call these.
 */
#pragma once

#include "binary/dwarf/debug_info.h"
#include "binary/symbols/symbols.h"

/* These numbers are in the addresses in recordings. */
enum language {
    LANGUAGE_NONE,
    LANGUAGE_PYTHON,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT, /* its frames keep their own addresses; see binary/symbols/v8_name.h */
    LANGUAGES
};

#define LANGUAGE_ADDRESS_SHIFT 48
#define LANGUAGE_ADDRESS_PREFIX 0x7f00

static inline enum language language_of_address(uint64_t address)
{
    uint64_t number = (address >> LANGUAGE_ADDRESS_SHIFT) - LANGUAGE_ADDRESS_PREFIX;
    return number < LANGUAGES ? (enum language)number : LANGUAGE_NONE;
}

/* The path of a language's object, such as "[python]". */
const char *language_object_path(enum language language);

struct runtime_functions *runtime_functions_new(void);
void runtime_functions_free(struct runtime_functions *functions);

/*
 * Returns the function's address, which is also that of an unknown line in it. Equal texts are one function.
 * `file` may be NULL. Past a million functions, all further ones are one that says so.
 */
uint64_t runtime_functions_add(struct runtime_functions *functions, enum language language, const char *name,
                               const char *file);

uint64_t runtime_function_line(uint64_t function, int64_t line);

/* These return NULL if there is none. */
const struct symbol *runtime_functions_symbol(struct runtime_functions *functions, uint64_t address);
const struct source_chain *runtime_functions_source(struct runtime_functions *functions, uint64_t address);
