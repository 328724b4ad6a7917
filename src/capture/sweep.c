#include "capture/sweep.h"

#include "capture/procfs.h"
#include "lib/trace/ticks.h"

#define MIN_INTERVAL (200 * NS_PER_MS)

/* Surveys may take one part in this many of the time. */
#define COST_SHARE 50

/* Most programs map fewer than this, once, and reading their maps would hold them up for nothing. */
#define MIN_MAPPINGS 32

struct swept_process {
    uint64_t mappings, mappings_at_survey;
    uint64_t due, interval;
    address_range_vector mapped; /* empty, except between a survey and its finish */
};

static void process_free(struct swept_process *process)
{
    vector_free(&process->mapped);
    free(process);
}

void sweep_free(struct sweep *sweep)
{
    map_each (slot, &sweep->processes)
        process_free(slot->value);
    map_free(&sweep->processes);
    vector_free(&sweep->surveyed);
}

static void add_range(struct swept_process *process, const struct sideband_mmap *mmap)
{
    vector_push(&process->mapped,
                (struct address_range){mmap->start, saturating_add(mmap->start, mmap->size)});
}

void sweep_note_mapping(struct sweep *sweep, const struct sideband_mmap *mmap)
{
    struct swept_process *process = map_get(&sweep->processes, (uint32_t)mmap->pid);
    if (!process) {
        process = memory_new(struct swept_process);
        map_put(&sweep->processes, (uint32_t)mmap->pid, process);
    }
    process->mappings++;
    if (process->mapped.count)
        add_range(process, mmap);
}

static void forget_ended(struct sweep *sweep, struct model *model)
{
    int_vector ended = {0};
    WITH_LOCK(&model->lock);
    map_each (slot, &sweep->processes) {
        const struct timeline *timeline = timelines_get(&model->processes, (int32_t)slot->key);
        if (!timeline || timeline->ended)
            vector_push(&ended, (int)slot->key);
    }
    vector_each (pid, &ended) {
        process_free(map_get(&sweep->processes, (uint32_t)*pid));
        map_remove(&sweep->processes, (uint32_t)*pid);
    }
    vector_free(&ended);
}

static void survey(struct swept_process *process, int pid, bool data)
{
    AUTO_BUFFER struct buffer records = {0};
    procfs_describe_mappings(pid, data, (struct sideband_stamp){&(struct perf_event_attr){0}}, &records);
    struct bytes rest = buffer_bytes(&records);
    struct sideband_mmap mmap;
    for (struct record record; record_take(&rest, &record);)
        if (sideband_decode_mmap(&record, &mmap))
            add_range(process, &mmap);
}

bool sweep_survey(struct sweep *sweep, struct model *model, bool data)
{
    uint64_t now = thread_now();
    if (now < sweep->due)
        return false;
    uint64_t cpu_time = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID);
    forget_ended(sweep, model);
    map_each (slot, &sweep->processes) {
        struct swept_process *process = slot->value;
        bool is_active = process->mappings != process->mappings_at_survey;
        if (process->mappings < MIN_MAPPINGS || (!is_active && now < process->due) || !procfs_has_our_pids())
            continue;
        process->mappings_at_survey = process->mappings;
        process->interval = is_active ? MIN_INTERVAL : 2 * process->interval;
        process->due = now + process->interval;
        survey(process, (int)slot->key, data);
        if (process->mapped.count)
            vector_push(&sweep->surveyed, (int)slot->key);
    }
    uint64_t cost = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_time;
    sweep->due = now + MAX(MIN_INTERVAL, cost * COST_SHARE);
    return sweep->surveyed.count;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct address_range *)left)->start, ((const struct address_range *)right)->start);
}

void sweep_finish(struct sweep *sweep, struct model *model, uint64_t time)
{
    vector_each (pid, &sweep->surveyed) {
        struct swept_process *process = map_get(&sweep->processes, (uint32_t)*pid);
        vector_sort(&process->mapped, compare_ranges);
        model_unmap_others(model, *pid, time, &process->mapped);
        vector_free(&process->mapped);
    }
    sweep->surveyed.count = 0;
}
