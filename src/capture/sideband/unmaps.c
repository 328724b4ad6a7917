#include "capture/sideband/unmaps.h"

#include "capture/target/procfs.h"
#include "lib/trace/ticks.h"

#define MIN_INTERVAL (200 * NS_PER_MS)

/* Scans may take one part in this many of the time. */
#define COST_SHARE 50

/* Most programs map fewer than this, once, and reading their maps would hold them up for nothing. */
#define MIN_MAPPINGS 32

struct scanned_process {
    uint64_t mappings, mappings_at_scan;
    uint64_t due, interval;
    address_range_vector mapped; /* empty, except between unmaps_scan() and unmaps_apply() */
};

void unmaps_free(struct unmaps *unmaps)
{
    map_delete_all(&unmaps->processes);
    vector_free(&unmaps->scanned);
}

static void add_range(struct scanned_process *process, const struct sideband_mmap *mmap)
{
    vector_push(&process->mapped,
                (struct address_range){mmap->start, saturating_add(mmap->start, mmap->size)});
}

void unmaps_note_mapping(struct unmaps *unmaps, const struct sideband_mmap *mmap)
{
    struct scanned_process *process = map_intern(&unmaps->processes, (uint32_t)mmap->pid, sizeof *process);
    process->mappings++;
    if (process->mapped.count)
        add_range(process, mmap);
}

static void forget_ended(struct unmaps *unmaps, struct model *model)
{
    CLEANUP(map_free) struct map processes = map_copy(&unmaps->processes);
    WITH_LOCK(&model->lock);
    map_each (slot, &processes) {
        const struct timeline *timeline = timelines_get(&model->processes, (int32_t)slot->key);
        if (!timeline || timeline->ended)
            map_delete(&unmaps->processes, slot->key);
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
        struct scanned_process *process = slot->value;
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
        struct scanned_process *process = map_get(&unmaps->processes, (uint32_t)*pid);
        vector_sort(&process->mapped, compare_ranges);
        model_unmap_others(model, *pid, time, &process->mapped);
        vector_free(&process->mapped);
    }
    unmaps->scanned.count = 0;
}
