#include "capture/counted_events.h"

#include "base/text.h"
#include "event/event.h"

static const char *const time_names[] = {"", "duration_time", "user_time", "system_time"};

static enum counted_time time_named(const char *name)
{
    for (enum counted_time time = COUNTED_DURATION; time < countof(time_names); time++)
        if (text_equal(name, time_names[time]))
            return time;
    return COUNTED_NO_TIME;
}

bool counted_events_parse(selection *chosen, struct catalog *catalog, const char *text, struct error *err)
{
    AUTO_FREE char *copy = memory_string(text);
    AUTO_BUFFER struct buffer list = {0};
    for (char *rest = copy, *item; (item = strsep(&rest, ","));)
        buffer_format(&list, time_named(item) ? "dummy/name=%s/u%s" : "%s%s", item, rest ? "," : "");
    return selection_parse(chosen, catalog, buffer_terminate(&list), err);
}

enum counted_time counted_events_time(const struct choice *choice)
{
    return event_is_dummy(&choice->attr) ? time_named(choice->name) : COUNTED_NO_TIME;
}

static bool has_core_event(const struct catalog *catalog, const char *name)
{
    vector_each (pmu, &catalog->pmus)
        if (pmu->core && pmu_has_event(pmu, name))
            return true;
    return false;
}

bool counted_events_complete(selection *chosen, struct catalog *catalog, bool whole_cpus, unsigned details,
                             struct error *err)
{
    static const char *const lists[] = {
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses",
    };
    AUTO_FREE char *defaults = memory_format(
        "%s,context-switches,cpu-migrations,page-faults,cycles,%s%sinstructions,branches,branch-misses",
        whole_cpus ? "cpu-clock" : "task-clock",
        has_core_event(catalog, "stalled-cycles-frontend") ? "stalled-cycles-frontend," : "",
        has_core_event(catalog, "stalled-cycles-backend") ? "stalled-cycles-backend," : "");
    if (!chosen->count && !selection_parse(chosen, catalog, defaults, err))
        return false;
    for (size_t i = 0; i < MIN(details, countof(lists)); i++)
        if (!selection_parse(chosen, catalog, lists[i], err))
            return false;
    return true;
}
