/* The names that a JIT compiler publishes for its code: perf-PID.map and jitdump files. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"
#include "binary/symbols/symbols.h"

/* These files only grow. Of a long one, only the code that a query can find is kept. */
struct jit_query {
    const struct map *addresses; /* its keys; with none, everything is kept */
    uint64_t first_time, last_time;
};

/*
 * These append to `out`. A map has no times, so its entries get their line numbers as `since`, and a
 * later line wins. Both files are often still being written, so a cut last entry is not an error. `query`
 * may be NULL.
 */
bool jit_read_map(int fd, const struct jit_query *query, symbol_table *out, struct arena *arena,
                  struct error *err);

struct jit_dump_state {
    bool monotonic;  /* its times are CLOCK_MONOTONIC's, and not the CPU's own counter */
    uint64_t cut_at; /* if it ends within an entry or is damaged: the time of the latest code before that */
};

bool jit_read_dump(int fd, const struct jit_query *query, symbol_table *out, struct arena *arena,
                   struct jit_dump_state *state, struct error *err);
