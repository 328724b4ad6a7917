/* What profile to make. The passes, and their defaults, are llvm-profgen's. */
#pragma once

#include "base/macros.h"

enum pgo_format {
    PGO_EXTBINARY,
    PGO_TEXT,
    PGO_GCOV,
    PGO_GCDA,
    PGO_BOLT,
    PGO_UNSYMBOLIZED,
};

static inline bool pgo_is_for_gcc(enum pgo_format format)
{
    return format == PGO_GCOV || format == PGO_GCDA;
}

struct pgo_options {
    enum pgo_format format;
    bool md5_names;
    unsigned gcov_version; /* or 0, for the one that the binary's own gcc reads */
    int64_t max_cycle;     /* the longest recursion that is folded into one turn, or -1 for any */
    int64_t max_depth;     /* of a context, or -1 */
    bool infer_tail_calls, preinline, nest;
    bool merge_cold, trim_cold;
    int64_t cold_depth;            /* the innermost frames that a merged context keeps */
    int64_t hot_count, cold_count; /* or -1, to take them from the profile */
};

#define PGO_DEFAULT_OPTIONS                         \
    ((struct pgo_options){.max_cycle = -1,          \
                          .max_depth = -1,          \
                          .infer_tail_calls = true, \
                          .preinline = true,        \
                          .nest = true,             \
                          .cold_depth = 1,          \
                          .hot_count = -1,          \
                          .cold_count = -1})
