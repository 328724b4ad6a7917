/*
 * A sample ring and a side-band ring for each CPU.
 *
 * Each is owned by a disabled event on our own thread, and the real events are redirected into it. So a ring
 * does not depend on any profiled thread staying alive.
 */
#pragma once

#include "capture/sampling.h"
#include "event/ring.h"

struct cpu_ring {
    int cpu, fd;
    struct ring ring;
    uint64_t drained_from[2]; /* where its last two drains began, the earlier first */
};

typedef VECTOR(struct cpu_ring) ring_vector;

struct rings {
    ring_vector samples, sideband;
    size_t sample_size;
    bool lacked_memory; /* if they were cut, it was not by the limit on locked memory */
    bool backward;      /* the sample rings are: see flight/backward.h */
};

struct rings_request {
    const struct kernel *kernel;
    const struct sampling *sampling;
    const int_vector *sampled_cpus, *all_cpus;
    size_t size; /* of each sample ring. It is halved until all fit the locked-memory limit. */
};

/* Halves a size until `count` such rings are a small part of the memory. */
size_t rings_fit_memory(size_t size, size_t count);

bool rings_open(struct rings *rings, const struct rings_request *request, struct error *err);
void rings_close(struct rings *rings);

/* One more ring of this size on every CPU. On failure, close them all the same. */
bool rings_open_set(ring_vector *rings, const struct rings_request *request, size_t size, struct error *err);
void rings_close_set(ring_vector *rings);

/*
 * Explains why the kernel refused us, from perf_event_paranoid. `needed` is the highest setting that would
 * do.
 */
bool rings_explain_refusal(const struct kernel *kernel, const char *what, int needed, struct error *err);

/* The same, for having no descriptor left. */
bool rings_explain_exhaustion(struct error *err);
