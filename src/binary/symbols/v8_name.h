/*
 * The names in V8's perf map, such as "JS:*parse /app/main.js:12:7". One function has an entry for each tier
 * that compiled it.
 */
#pragma once

#include "base/arena.h"
#include "binary/dwarf/debug_info.h"
#include "binary/symbols/symbols.h"

/*
 * Gives the symbol its function's plain name and its `definition`, and returns where that is. For anything
 * but a JavaScript function, it changes nothing and returns NULL.
 */
struct source_chain *v8_name_split(struct symbol *symbol, struct arena *arena);

/* Whether a binary's name is that of Node or of its library. */
bool v8_is_node_path(const char *path);
