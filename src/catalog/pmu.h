/* The performance monitoring units that sysfs describes: their types, terms and named events. */
#pragma once

#include "event/kernel.h"

struct pmu {
    char *name, *path;
    uint32_t type;
    int_vector cpus; /* empty if it works on all */
    bool core;       /* it counts for a kind of CPU core */
};

typedef VECTOR(struct pmu) pmu_vector;

void pmu_read_all(const struct kernel *kernel, pmu_vector *pmus);
void pmu_free_all(pmu_vector *pmus);

/* Whether a name stands for it among others: "imc", "uncore_imc" and "uncore_imc_*" for "uncore_imc_3". */
bool pmu_is_one_of(const struct pmu *pmu, const char *name);

/* Appends the names under the PMU's events folder. */
void pmu_list_events(const struct pmu *pmu, string_vector *names);
bool pmu_has_event(const struct pmu *pmu, const char *name);

/* Applies one term, such as "umask=0x4", "inv" or an event's name. `value` is NULL if there is none. */
bool pmu_apply_term(const struct pmu *pmu, const char *name, const char *value, struct perf_event_attr *attr,
                    struct error *err);

/* The name of the PMU's event that has this attr's code, or NULL. The caller frees it. */
char *pmu_find_event(const struct pmu *pmu, const struct perf_event_attr *attr);
