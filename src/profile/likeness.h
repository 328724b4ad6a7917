/* Whether a function is the one that a user has typed the name of. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"

enum likeness {
    LIKENESS_NONE,
    LIKENESS_SHORTENED, /* but for its namespace or template arguments */
    LIKENESS_SAME,      /* but for a version or a compiler's suffix, as in "f.cold" */
};

enum likeness likeness_of(const char *name, const char *typed);

#define LIKENESS_SPELLINGS 2
#define LIKENESS_SUGGESTIONS 3

/* The names to look for in turn, until one is found. They may be in the arena. */
void likeness_spell(const char *typed, struct arena *arena, const char *spellings[LIKENESS_SPELLINGS]);

/* For a name that was not found: adds a hint with some of the others, if any is near. Returns whether it did.
 */
bool likeness_suggest(const char *typed, const char *const *names, size_t count, struct error *err);
