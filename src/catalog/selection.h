/* The events that a user chose, parsed from perf's -e syntax. */
#pragma once

#include "catalog/catalog.h"

struct choice {
    /* What to count. A period, a frequency or sample fields are set only if the text asked for them. */
    struct perf_event_attr attr;
    char *name;
    char *tracepoint; /* "system:name", whatever a name term says; or NULL */
    char *probe;      /* its whole text, until capture/probes makes that a tracepoint; or NULL */
    char *alias;      /* the PMU's own name for it, if the text used that; or NULL */
    char *call_graph; /* from a call-graph term, or NULL */
    char *filter;     /* for a tracepoint, or NULL */
    char *cgroup;
    size_t leader;         /* the index of its group's leader, or its own */
    const struct pmu *pmu; /* the catalog's, if only that PMU's CPUs can count it */
    unsigned sum;          /* if not 0, all with this number are one event on several uncore PMUs */
    bool in_group;
    bool chose_name;   /* by a name term */
    bool chose_modes;  /* by :u, :k or :h */
    bool most_precise; /* by :P */
    bool reads_group;  /* by :S */
};

static inline bool choice_has_cpu(const struct choice *choice, int cpu)
{
    return choice->pmu && int_vector_has(&choice->pmu->cpus, cpu);
}

/* Whether it was opened without its extended type. The kernel would then take it on any kind of core. */
static inline bool choice_lost_its_pmu(const struct choice *choice, const struct perf_event_attr *opened)
{
    return abi_has_extended_type(&choice->attr) && !abi_has_extended_type(opened);
}

typedef VECTOR(struct choice) selection;

/* Appends the events of one -e argument. The catalog must outlive them. */
bool selection_parse(selection *chosen, struct catalog *catalog, const char *text, struct error *err);

/* Appends cycles, on every kind of core, if the machine counts them; or else cpu-clock. */
bool selection_add_default(selection *chosen, struct catalog *catalog, struct error *err);

/* As perf does when it samples, puts cpu-clock for cycles that cannot be had. Returns whether it did. */
bool selection_fall_back_to_clock(selection *chosen, const struct catalog *catalog);

/* It must be in no group. */
void selection_remove(selection *chosen, size_t index);

void selection_free(selection *chosen);
