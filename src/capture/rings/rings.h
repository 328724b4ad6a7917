/*
 * A sample ring and a side-band ring for each CPU. For the controlling thread.
 *
 * Each is owned by a disabled event on our own thread, and the real events are redirected into it. So a ring
 * does not depend on any profiled thread staying alive, nor on its CPU staying online. CPUs that are offline
 * at the start get spare rings, after the others, from the memory that is left.
 */
#pragma once

#include "capture/rights.h"
#include "capture/rings/backlog.h"
#include "capture/rings/copy_ladder.h"
#include "capture/rings/id_aliases.h"
#include "capture/sampling.h"
#include "event/ring.h"

struct cpu_ring {
    int cpu, fd;
    struct ring ring;
    bool is_spare;
    struct id_aliases aliases;
    struct stack_reader *_Atomic stack_reader; /* for its samples, or NULL */
    struct backlog backlog;                    /* a side-band ring's is the tracker's instead */
    uint64_t lost;                             /* records, as far as its reader knows */
    uint64_t used_at;                          /* when its reader last found any */

    /* See capture/copy_sizes.h. Its reader changes these, and `copy_size` under the lock of the event_fds. */
    struct copy_ladder ladder;
    uint32_t copy_size;      /* of the descriptors that are in use, or 0 if each event has one size */
    uint64_t drains_at_size; /* or 0 if the size has never changed */
};

typedef VECTOR(struct cpu_ring) ring_vector;

struct rings {
    /* The caller sets these, and zeros the rest. */
    const struct kernel *kernel;
    const struct sampling *sampling;
    int_vector online;
    struct right needed;         /* for the message, if the kernel refuses */
    bool wakes_at_once;          /* each sample wakes the reader */
    const struct events *events; /* that will fill the sample rings, or NULL */

    ring_vector samples, sideband;
    VECTOR(ring_vector *) other_sets; /* from rings_open_set() */
    size_t sample_size;
    bool lacked_memory; /* if they were cut, it was not by the limit on locked memory */
    bool backward;      /* the sample rings are: see flight/backward.h */
};

/* The most for each of `count` rings, if they are to be a small part of the memory. */
size_t rings_allowance(size_t count);

/* Halves a size until it is within that, or is small. */
size_t rings_fit_memory(size_t size, size_t count);

/* The size of the sample rings is halved until all fit the locked-memory limit. */
bool rings_open(struct rings *rings, const int_vector *sampled_cpus, size_t size, struct error *err);
void rings_close(struct rings *rings);

/*
 * How often to drain a sample ring that is in use, in milliseconds, so that the kernel seldom has to wake its
 * reader. It is 0 if that is left to the kernel.
 */
int rings_pace(const struct rings *rings, const struct cpu_ring *ring);

/* Call this last, once every other ring has its memory. A CPU whose rings do not fit gets none. */
void rings_add_spares(struct rings *rings, bool with_samples);

/* One more ring on every CPU, which wakes worker 0. Their size is halved in the same way, down to 16 KiB. */
bool rings_open_set(struct rings *rings, ring_vector *set, size_t *size, struct error *err);
void rings_close_set(ring_vector *set);

/* Sets the error for having no descriptor left. */
bool rings_explain_exhaustion(struct error *err);
