#include "catalog/vendor.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>

bool vendor_lookup(const char *name, struct vendor_code *code)
{
    /* This is libpfm's own copy of the structure, which cannot share a file with the kernel's. */
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof request};
    if (pfm_initialize() != PFM_SUCCESS ||
        pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request) != PFM_SUCCESS)
        return false;
    *code = (struct vendor_code){attr.type, attr.config, attr.config1, attr.config2};
    return true;
}

static void add_lowered(string_vector *names, char *name)
{
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    vector_push(names, name);
}

static void list_event(int index, string_vector *names)
{
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    size_t before = names->count;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t part = {.size = sizeof part};
        if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &part) == PFM_SUCCESS &&
            part.type == PFM_ATTR_UMASK)
            add_lowered(names, memory_format("%s.%s", event.name, part.name));
    }
    if (names->count == before)
        add_lowered(names, memory_string(event.name));
}

void vendor_list(string_vector *names)
{
    if (pfm_initialize() != PFM_SUCCESS)
        return;
    for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; number++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm_get_pmu_info((pfm_pmu_t)number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index))
            list_event(index, names);
    }
}
