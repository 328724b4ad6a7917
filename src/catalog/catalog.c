#include "catalog/catalog.h"

#include "base/file.h"
#include "base/spelling.h"
#include "base/text.h"
#include "catalog/generic.h"
#include "catalog/tracefs.h"
#include "catalog/vendor.h"

void catalog_open(struct catalog *catalog, const struct kernel *kernel)
{
    *catalog = (struct catalog){.kernel = kernel, .tracefs = -1};
    pmu_read_all(kernel, &catalog->pmus);
}

void catalog_close(struct catalog *catalog)
{
    dynamic_events_close(&catalog->probes);
    pmu_free_all(&catalog->pmus);
    file_close(&catalog->tracefs);
}

int catalog_tracefs(struct catalog *catalog, struct error *err)
{
    if (catalog->tracefs < 0)
        catalog->tracefs = tracefs_open(catalog->kernel, err);
    return catalog->tracefs;
}

bool catalog_is_hybrid(const struct catalog *catalog)
{
    size_t cores = 0;
    vector_each (pmu, &catalog->pmus)
        cores += pmu->core;
    return cores > 1;
}

bool catalog_can_count(const struct catalog *catalog, const struct perf_event_attr *attr)
{
    struct perf_event_attr trial = *attr;
    trial.size = sizeof trial;
    trial.disabled = 1;
    AUTO_CLOSE int fd = kernel_open_adapting(catalog->kernel, &trial, (struct kernel_place){0, -1, -1, false},
                                             (struct kernel_leeway){.kernel_mode = true});
    return fd >= 0;
}

bool catalog_takes_extended_type(const struct catalog *catalog, const struct pmu *core)
{
    /* A cache event would not show it: before Linux 5.13, its upper bits are ignored. */
    uint64_t config = (uint64_t)core->type << ABI_PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES;
    return catalog_can_count(catalog,
                             &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE, .config = config});
}

static void list_generic(const struct catalog *catalog, uint32_t type, string_vector *names)
{
    CLEANUP(string_vector_free) string_vector all = {0};
    generic_list(type, &all);
    vector_each (name, &all) {
        struct perf_event_attr attr = {0};
        if (generic_lookup(*name, &attr) && catalog_can_count(catalog, &attr))
            vector_push(names, memory_string(*name));
    }
}

static void list_pmu_events(const struct catalog *catalog, string_vector *names)
{
    vector_each (pmu, &catalog->pmus) {
        CLEANUP(string_vector_free) string_vector events = {0};
        pmu_list_events(pmu, &events);
        vector_each (event, &events)
            vector_push(names, memory_format("%s/%s/", pmu->name, *event));
    }
}

bool catalog_list(struct catalog *catalog, enum catalog_kind kind, string_vector *names, struct error *err)
{
    static const uint32_t generic_types[] = {[CATALOG_HARDWARE] = PERF_TYPE_HARDWARE,
                                             [CATALOG_SOFTWARE] = PERF_TYPE_SOFTWARE,
                                             [CATALOG_CACHE] = PERF_TYPE_HW_CACHE};
    if (kind < countof(generic_types)) {
        list_generic(catalog, generic_types[kind], names);
    } else if (kind == CATALOG_PMU) {
        list_pmu_events(catalog, names);
    } else if (kind == CATALOG_VENDOR) {
        /* libpfm goes by the CPU's model, which says nothing of whether a VM was given its counters. */
        if (catalog_can_count(catalog, &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE}))
            vendor_list(names);
    } else {
        if (catalog_tracefs(catalog, err) < 0)
            return false;
        tracefs_match(catalog->tracefs, "*", "*", names);
    }
    return true;
}

char *catalog_nearest(struct catalog *catalog, const char *typed)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    struct error ignored;
    /* A generic name is what was meant even where the machine cannot count it. */
    generic_list(PERF_TYPE_SOFTWARE, &names);
    generic_list(PERF_TYPE_HARDWARE, &names);
    generic_list(PERF_TYPE_HW_CACHE, &names);
    for (enum catalog_kind kind = CATALOG_PMU; kind < CATALOG_KINDS; kind++)
        catalog_list(catalog, kind, &names, &ignored);
    struct spelling spelling = {typed};
    vector_each (name, &names) {
        const char *colon = strchr(*name, ':');
        if (colon && text_equal(colon + 1, typed))
            return memory_string(*name);
        spelling_consider(&spelling, *name);
    }
    return spelling.nearest ? memory_string(spelling.nearest) : NULL;
}
