/* The kernel's lists of its symbols and modules: /proc/kallsyms and /proc/modules, or copies of them. */
#pragma once

#include "base/arena.h"
#include "binary/symbols/symbols.h"

#define KALLSYMS_PATH "/proc/kallsyms"

/* Which symbols to read. */
struct kallsyms_query {
    const char *module;          /* NULL for the kernel itself */
    const char *reference;       /* a kernel symbol whose address shows where the kernel was loaded */
    uint64_t recorded_reference; /* where the recording saw it, or 0. Addresses are moved to match. */
    const u64_vector *wanted;    /* if not NULL, only these addresses will be looked up; sorted */
    bool is_sorted;              /* the list is known to be as the kernel gave it */
};

enum kallsyms_result {
    KALLSYMS_READ,
    KALLSYMS_UNREADABLE, /* errno says why */
    KALLSYMS_HIDDEN,     /* every address reads as zero */
    KALLSYMS_MOVED,      /* the list is from another boot, so it cannot place a module */
};

enum kallsyms_result kallsyms_read(const char *path, const struct kallsyms_query *query, symbol_table *out,
                                   struct arena *arena);

/* The symbol at which the running kernel's code starts: _text, or _stext where kallsyms lists only that. */
struct kallsyms_text {
    const char *name;
    uint64_t address; /* 0 if addresses are hidden */
};

struct kallsyms_text kallsyms_text(void);

/* Whether the running kernel has `reference` at `start`, and its code or data ends at `end`. */
bool kallsyms_has_extent(const char *reference, uint64_t start, uint64_t end);

struct kallsyms_module {
    char name[64];
    uint64_t start, size;
};

typedef VECTOR(struct kallsyms_module) module_vector;

/* Appends the loaded modules whose addresses this user may see. */
void kallsyms_modules(module_vector *modules);
