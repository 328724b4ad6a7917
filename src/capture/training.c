#include "capture/training.h"

/* Prime, so that it keeps step with no loop. A busy core then gives about two thousand samples a second. */
#define BRANCHES_PER_SAMPLE 400009

#define USER_BRANCHES (PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER)

static bool records_branches(const struct catalog *catalog, const selection *chosen)
{
    vector_each (choice, chosen) {
        struct perf_event_attr attr = choice->attr;
        attr.sample_period = BRANCHES_PER_SAMPLE;
        attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
        attr.branch_sample_type = USER_BRANCHES;
        if (!catalog_can_count(catalog, &attr))
            return false;
    }
    return true;
}

static bool choose_hardware(struct catalog *catalog, selection *chosen)
{
    /*
     * Counting taken branches gives each the same chance, if the sample is precise: skid favours what follows
     * a stall. The vendors' names are for one kind of core.
     */
    static const struct {
        const char *name;
        bool on_every_core;
    } events[] = {
        {"cpu/branch-brs/u", false},
        {"br_inst_retired.near_taken:uP", false},
        {"retired_taken_branch_instructions:uP", false},
        {"branches:uP", true},
        {"cycles:uP", true},
    };
    for (size_t i = 0; i < countof(events); i++) {
        struct error ignored;
        if ((events[i].on_every_core || !catalog_is_hybrid(catalog)) &&
            selection_parse(chosen, catalog, events[i].name, &ignored) && records_branches(catalog, chosen))
            return true;
        selection_free(chosen);
    }
    return false;
}

bool training_choose(enum training_source source, struct catalog *catalog, selection *chosen,
                     struct sampling *sampling, struct error *err)
{
    if (sampling->call_graph.mode == CALL_GRAPH_DEFAULT)
        sampling->call_graph.mode = CALL_GRAPH_NONE;
    sampling->branch_filter = USER_BRANCHES;
    if (source != TRAINING_SOFTWARE && choose_hardware(catalog, chosen)) {
        sampling->burst_share = 0;
        if (!sampling->frequency && !sampling->period)
            sampling->period = BRANCHES_PER_SAMPLE;
        return true;
    }
    if (source == TRAINING_HARDWARE)
        return error_set(err, "--pgo=hardware needs a branch record, and this machine offers none");
    sampling->branch_filter |= PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES;
    if (!sampling->burst_share)
        sampling->burst_share = TRAINING_DEFAULT_SHARE;
    return selection_parse(chosen, catalog, "cpu-clock:u", err);
}
