#include "capture/unmaps.h"

#include "capture/procfs.h"
#include "lib/trace/ticks.h"

#define MIN_INTERVAL (200 * NS_PER_MS)

/* Scans may take one part in this many of the time. */
#define COST_SHARE 50

/* Most programs map fewer than this, once, and reading their maps would hold them up for nothing. */
#define MIN_MAPPINGS 32

struct mapper {
    uint64_t mappings, mappings_at_scan;
    uint64_t due, interval;
    address_range_vector mapped; /* empty, except between unmaps_scan() and unmaps_apply() */
};

static void process_free(struct mapper *process)
{
    vector_free(&process->mapped);
    free(process);
}

void unmaps_free(struct unmaps *unmaps)
{
    map_each (slot, &unmaps->processes)
        process_free(slot->value);
    map_free(&unmaps->processes);
    vector_free(&unmaps->scanned);
}

static void add_range(struct mapper *process, const struct sideband_mmap *mmap)
{
    vector_push(&process->mapped,
                (struct address_range){mmap->start, saturating_add(mmap->start, mmap->size)});
}

void unmaps_note_mapping(struct unmaps *unmaps, const struct sideband_mmap *mmap)
{
    struct mapper *process = map_get(&unmaps->processes, (uint32_t)mmap->pid);
    if (!process) {
        process = memory_new(struct mapper);
        map_put(&unmaps->processes, (uint32_t)mmap->pid, process);
    }
    process->mappings++;
    if (process->mapped.count)
        add_range(process, mmap);
}

static void forget_ended(struct unmaps *unmaps, struct model *model)
{
    AUTO_VECTOR int_vector ended = {0};
    WITH_LOCK(&model->lock);
    map_each (slot, &unmaps->processes) {
        const struct timeline *timeline = timelines_get(&model->processes, (int32_t)slot->key);
        if (!timeline || timeline->ended)
            vector_push(&ended, (int)slot->key);
    }
    vector_each (pid, &ended) {
        process_free(map_get(&unmaps->processes, (uint32_t)*pid));
        map_remove(&unmaps->processes, (uint32_t)*pid);
    }
}

bool unmaps_scan(struct unmaps *unmaps, struct model *model, bool data)
{
    uint64_t now = thread_now();
    if (now < unmaps->due)
        return false;
    uint64_t cpu_time = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID);
    forget_ended(unmaps, model);
    map_each (slot, &unmaps->processes) {
        struct mapper *process = slot->value;
        bool is_active = process->mappings != process->mappings_at_scan;
        if (process->mappings < MIN_MAPPINGS || (!is_active && now < process->due) || !procfs_has_our_pids())
            continue;
        process->mappings_at_scan = process->mappings;
        process->interval = is_active ? MIN_INTERVAL : 2 * process->interval;
        process->due = now + process->interval;
        CLEANUP(procfs_maps_free) struct procfs_maps maps = procfs_read_maps((int)slot->key, data);
        vector_each (mmap, &maps.all)
            add_range(process, mmap);
        if (process->mapped.count)
            vector_push(&unmaps->scanned, (int)slot->key);
    }
    uint64_t cost = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_time;
    unmaps->due = now + MAX(MIN_INTERVAL, cost * COST_SHARE);
    return unmaps->scanned.count;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct address_range *)left)->start, ((const struct address_range *)right)->start);
}

void unmaps_apply(struct unmaps *unmaps, struct model *model, uint64_t time)
{
    vector_each (pid, &unmaps->scanned) {
        struct mapper *process = map_get(&unmaps->processes, (uint32_t)*pid);
        vector_sort(&process->mapped, compare_ranges);
        model_unmap_others(model, *pid, time, &process->mapped);
        vector_free(&process->mapped);
    }
    unmaps->scanned.count = 0;
}
