/*
 * The pseudo probes that clang's -fpseudo-probe-for-profiling leaves in a binary. Each marks where a block or
 * a call of the unoptimised function ended up. The sections are not trusted.
 */
#pragma once

#include "pgo/subject.h"

#define PROBE_ENTRY_INDEX 1

/* A function, or one copy of it that was inlined. */
struct probe_scope {
    const struct name *function;
    uint64_t checksum; /* of its control flow */
    const struct probe_scope *caller;
    uint32_t call;              /* the index of the caller's probe */
    VECTOR(location) locations; /* of all its probes */
};

struct probe {
    uint32_t position, order;
    location at;
    bool is_call;
    const struct probe_scope *scope;
};

/* All zeros is none. */
struct probes {
    VECTOR(struct probe) all; /* by position */
    VECTOR(struct probe_scope *) scopes;
};

/* Reads the probes of the functions that are marked as sampled. */
bool probes_read(struct probes *probes, struct subject *subject, struct error *err);
void probes_free(struct probes *probes);

/* The index of the first probe at or after a position. */
size_t probes_from(const struct probes *probes, uint32_t position);

/* Steps through the probes of the instructions that start in [first, last]. */
#define probes_each(probe, probes, first, last)                                                             \
    for (const struct probe *probe = (probes)->all.count ? &(probes)->all.items[probes_from(probes, first)] \
                                                         : NULL;                                            \
         probe && probe < (probes)->all.items + (probes)->all.count && probe->position <= (last); probe++)

/* The probe of the call at a position, or NULL. */
const struct probe *probes_call(const struct probes *probes, uint32_t position);
