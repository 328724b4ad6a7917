/* From one binary's counts to the bytes of its profile. */
#pragma once

#include "base/buffer.h"
#include "pgo/counts.h"

enum profile_format {
    PROFILE_EXTBINARY,
    PROFILE_TEXT,
    PROFILE_GCOV,
    PROFILE_BOLT,
    PROFILE_UNSYMBOLIZED,
};

struct recipe {
    enum profile_format format;
    bool md5_names;
    struct context_limits limits;
    bool infer_tail_calls, preinline, merge_cold, trim_cold, nest;
    int64_t cold_depth;
    int64_t hot_count, cold_count; /* or -1, to take them from the profile */
};

/* Sets *functions to how many the profile describes. One that would describe none is an error. */
bool generate_profile(struct subject *subject, struct pgo_counts *counts, const struct recipe *recipe,
                      struct buffer *out, size_t *functions, struct error *err);
