/* Everything that this machine can count, and perf's syntax for choosing from it. One thread at a time. */
#pragma once

#include "catalog/dynamic_events.h"
#include "catalog/pmu.h"

struct catalog {
    const struct kernel *kernel;
    pmu_vector pmus;
    int tracefs;   /* -1 until a tracepoint is asked for */
    unsigned sums; /* the last number given to a choice's `sum` */
    struct dynamic_events probes;
};

void catalog_open(struct catalog *catalog, const struct kernel *kernel);

/* It removes the probes, so their events must have been closed. */
void catalog_close(struct catalog *catalog);

/* Returns the root of tracefs, which the catalog keeps, or -1. */
int catalog_tracefs(struct catalog *catalog, struct error *err);

/* Whether the machine has several kinds of core, each with its own PMU. */
bool catalog_is_hybrid(const struct catalog *catalog);

/* Whether a generic event can name this kind of core. Arm's cannot before Linux 6.6. */
bool catalog_takes_extended_type(const struct catalog *catalog, const struct pmu *core);

/* Whether the kernel would count this event for the calling thread. */
bool catalog_can_count(const struct catalog *catalog, const struct perf_event_attr *attr);

enum catalog_kind {
    CATALOG_HARDWARE,
    CATALOG_SOFTWARE,
    CATALOG_CACHE,
    CATALOG_PMU,
    CATALOG_VENDOR,
    CATALOG_TRACEPOINT,
    CATALOG_KINDS,
};

/* Appends the names of the events of one kind that this machine has. */
bool catalog_list(struct catalog *catalog, enum catalog_kind kind, string_vector *names, struct error *err);

/* The name that a mistyped one is nearest to, or NULL. The caller frees it. */
char *catalog_nearest(struct catalog *catalog, const char *typed);
