#include "flight/trigger.h"

bool trigger_open(struct trigger *trigger, const struct catalog *catalog, const selection *chosen,
                  const struct target *target, struct error *err)
{
    if (!chosen->count)
        return true;
    struct counters_request request = {catalog, chosen, target, target_is_command(target)};
    if (!counters_open(&trigger->counters, &request, err))
        return false;
    vector_each (counter, &trigger->counters.all) {
        if (!counter_is_supported(counter))
            return error_set(err, "cannot count %s: this machine lacks it", counter->name);
        counter->scale = 1;
        vector_push(&trigger->hits, 0);
    }
    counters_start(&trigger->counters);
    return true;
}

void trigger_close(struct trigger *trigger)
{
    counters_close(&trigger->counters);
    vector_free(&trigger->hits);
}

bool trigger_has_fired(struct trigger *trigger)
{
    bool fired = false;
    for (size_t i = 0; i < trigger->hits.count; i++) {
        struct counter *counter = &trigger->counters.all.items[i];
        const struct perf_event_attr *asked = &counter->choice->attr;
        uint64_t period = asked->freq ? 1 : MAX(asked->sample_period, 1);
        uint64_t hits = trigger->hits.items[i] + (uint64_t)counter_read(counter, -1).value;
        fired |= hits >= period;
        trigger->hits.items[i] = hits % period;
    }
    return fired;
}
