/*
 * Where a function's parameters are at its entry, and its result at its return, by DWARF and the ABI. One
 * thread at a time.
 *
 * A location list says where a parameter is at each instruction. A single location may hold only after the
 * prologue, so then the ABI decides, if the function surely follows it. What is in doubt is refused.
 */
#pragma once

#include "binary/dwarf/debug_info.h"
#include "binary/fetch.h"

struct signature {
    struct debug_info *info; /* from debug_info_open_locations() */
    const struct probe_abi *abi;
    uint64_t entry; /* the address of its first instruction */
    bool is_clone;  /* its symbol says that the compiler may have changed its parameters */
    Dwarf_Die function;
};

/* Fills in `function`. Returns false if the debug information does not describe it. */
bool signature_find(struct signature *signature);

/* Appends the names of its parameters. */
void signature_list(struct signature *signature, string_vector *names);

/* `path` is a parameter's name, with any "->member" or ".member" after it. Either follows a pointer. */
bool signature_fetch_parameter(struct signature *signature, const char *path, struct fetch *out,
                               struct error *err);

/* `members` is such a path without its first name, and may be empty. */
bool signature_fetch_result(struct signature *signature, const char *members, struct fetch *out,
                            struct error *err);

/* Whether the compiler may have changed its parameters or its result. */
bool signature_has_own_convention(struct signature *signature);

/* Whether the compiler may also have put copies of it into its callers. */
bool signature_is_inlined(struct signature *signature);
