/*
 * The pseudo probes that clang's -fpseudo-probe-for-profiling leaves in a binary. Each marks where a block or
 * a call of the unoptimised function ended up. The sections are not trusted.
 */
#pragma once

#include "pgo/binary.h"

#define PROBE_ENTRY_INDEX 1

struct pseudo_probe {
    uint32_t position, order;
    location at;
    bool is_call;
    const struct inline_scope *scope;
};

/* All zeros is none. */
struct probes {
    VECTOR(struct pseudo_probe) all; /* by position */
    VECTOR(struct inline_scope *) scopes;
};

/* Reads the probes of the functions that are marked as sampled. */
bool probes_read(struct probes *probes, struct pgo_binary *binary, struct error *err);
void probes_free(struct probes *probes);

/* The first probe at or after a position, or else the end of them all. */
const struct pseudo_probe *probes_from(const struct probes *probes, uint32_t position);

/* Steps through the probes of the instructions that start in [first, last]. */
#define probes_each(probe, probes, first, last)                         \
    for (const struct pseudo_probe *probe = probes_from(probes, first); \
         probe && probe < (probes)->all.items + (probes)->all.count && probe->position <= (last); probe++)

/* The probe of the call at a position, or NULL. */
const struct pseudo_probe *probes_call(const struct probes *probes, uint32_t position);
