#include "unwind/runtime/runtime.h"

#include "base/remote_memory.h"
#include "unwind/runtime/java/java.h"
#include "unwind/runtime/node/node.h"
#include "unwind/runtime/python/python.h"

/* A process that keeps mapping is searched again after this long for each mapping that it has. */
#define SEARCH_PAUSE_PER_MAPPING (50 * UINT64_C(1000))

/* What is known of a process is dropped when it has had no sample for this long. */
#define MAX_IDLE (30 * NS_PER_SECOND)
#define MIN_SWEEP_COUNT 64

#define URGENT_FOR NS_PER_SECOND

static const struct runtime *const all_runtimes[] = {
    &runtime_node,
    &runtime_python,
    &runtime_java,
    NULL,
};

struct known_process {
    uint64_t serial;            /* of the task's mappings, when they were searched */
    uint64_t next_search, used; /* times of samples */
    struct mapping tried;       /* the binary that was last opened or refused; its object is only compared */
    struct runtime_process *process;
    unsigned holders;
};

struct runtimes {
    struct objects *objects;
    struct sample_clock clock;
    bool keeps_own_frames;
    _Atomic uint64_t urgent_until;
    pthread_mutex_t lock;
    struct map by_pid;
    size_t sweep_at;
};

static size_t read_process(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
    return remote_memory_read(memory->pid, address, to, size);
}

static bool gather_process(const struct process_memory *memory, const struct memory_piece *pieces,
                           size_t count)
{
    struct iovec here[PROCESS_MEMORY_MAX_PIECES], there[PROCESS_MEMORY_MAX_PIECES];
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        here[i] = (struct iovec){pieces[i].to, pieces[i].size};
        there[i] = (struct iovec){(void *)(uintptr_t)pieces[i].address, pieces[i].size};
        size += pieces[i].size;
    }
    return process_vm_readv(memory->pid, here, count, there, count, 0) == (ssize_t)size;
}

bool runtime_needs_reader(const char *path)
{
    for (const struct runtime *const *runtime = all_runtimes; *runtime; runtime++)
        if ((*runtime)->read_frames && (*runtime)->recognizes(path))
            return true;
    return false;
}

struct runtimes *runtimes_new(struct objects *objects, struct sample_clock clock, bool keeps_own_frames)
{
    struct runtimes *runtimes = memory_new(struct runtimes);
    *runtimes = (struct runtimes){objects, clock, keeps_own_frames, .sweep_at = MIN_SWEEP_COUNT};
    return runtimes;
}

static void forget(struct known_process *known)
{
    if (known->process)
        known->process->runtime->close(known->process);
    *known = (struct known_process){0};
}

void runtimes_free(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    map_each (slot, &runtimes->by_pid)
        forget(slot->value);
    map_delete_all(&runtimes->by_pid);
    free(runtimes);
}

bool runtimes_are_urgent(const struct runtimes *runtimes)
{
    return runtimes && runtimes->urgent_until &&
           runtimes->clock.read(runtimes->clock.id) < runtimes->urgent_until;
}

static void sweep(struct runtimes *runtimes, uint64_t time)
{
    CLEANUP(map_free) struct map before = map_copy(&runtimes->by_pid);
    map_each (slot, &before) {
        struct known_process *known = slot->value;
        bool has_ended =
            known->used + NS_PER_SECOND < time && !thread_can_be_signalled((int)slot->key, (int)slot->key);
        if (known->holders || (known->used + MAX_IDLE > time && !has_ended))
            continue;
        forget(known);
        map_delete(&runtimes->by_pid, slot->key);
    }
    runtimes->sweep_at = MAX(2 * runtimes->by_pid.count, MIN_SWEEP_COUNT);
}

struct runtime_search {
    const struct runtimes *runtimes;
    struct known_process *known;
    int32_t pid;
    size_t mappings;
    struct mapping last_tried;
};

static bool is_same_text(const struct mapping *a, const struct mapping *b)
{
    return a && a->object == b->object && a->start - a->offset == b->start - b->offset;
}

static void try_mapping(void *context, const struct mapping *mapping)
{
    struct runtime_search *search = context;
    const struct runtimes *runtimes = search->runtimes;
    search->mappings++;
    if (search->known->process || !mapping->executable || mapping->object->identity.kind != OBJECT_FILE ||
        is_same_text(mapping, &search->last_tried))
        return;
    for (const struct runtime *const *runtime = all_runtimes; *runtime && !search->known->process;
         runtime++) {
        if (!(*runtime)->recognizes(mapping->object->identity.path))
            continue;
        search->known->tried = *mapping;
        search->known->process =
            (*runtime)->open(&(struct runtime_process){*runtime,
                                                       {read_process, search->pid, gather_process},
                                                       *mapping,
                                                       runtimes->objects->runtime_functions,
                                                       runtimes->objects->warnings,
                                                       runtimes->keeps_own_frames,
                                                       runtimes->clock});
    }
}

static void search_mappings(const struct runtimes *runtimes, struct known_process *known,
                            const struct locator *locator)
{
    struct runtime_search search = {runtimes, known, locator->task->pid, .last_tried = known->tried};
    space_each_new(locator->task->user, NULL, try_mapping, &search);
    known->serial = locator->task->user_serial;
    known->next_search = locator->time + search.mappings * SEARCH_PAUSE_PER_MAPPING;
}

struct runtime_process *runtimes_hold(struct runtimes *runtimes, const struct locator *locator)
{
    const struct task *task = locator->task;
    if (task->pid <= 0)
        return NULL;
    WITH_BUSY_LOCK(&runtimes->lock);
    if (runtimes->by_pid.count >= runtimes->sweep_at)
        sweep(runtimes, locator->time);
    struct known_process *known = map_intern(&runtimes->by_pid, (uint32_t)task->pid, sizeof *known);
    if (known->process && !is_same_text(space_find(task->user, known->tried.start), &known->tried)) {
        /* Either this sample is from before the runtime was loaded, or the process has run another program.
         */
        if (known->holders || locator->time < known->used)
            return NULL;
        forget(known);
    }
    known->used = MAX(known->used, locator->time);
    if (!known->process && known->serial != task->user_serial && locator->time >= known->next_search)
        search_mappings(runtimes, known, locator);
    if (known->process && known->process->runtime->is_urgent)
        runtimes->urgent_until = known->used + URGENT_FOR;
    known->holders += known->process != NULL;
    return known->process;
}

void runtimes_release(struct runtimes *runtimes, struct runtime_process *process)
{
    WITH_BUSY_LOCK(&runtimes->lock);
    struct known_process *known = map_get(&runtimes->by_pid, (uint32_t)process->memory.pid);
    known->holders--;
}

bool runtimes_read_frames(const struct locator *locator, const struct stack_copy *stack, heap_frames *out)
{
    struct runtimes *runtimes = locator->model->runtimes;
    struct runtime_process *process = runtimes ? runtimes_hold(runtimes, locator) : NULL;
    out->count = 0;
    if (!process)
        return false;
    bool has_heap_frames = process->runtime->read_frames;
    if (has_heap_frames && !process->runtime->read_frames(process, locator->task->tid, stack, out))
        out->count = 0;
    runtimes_release(runtimes, process);
    return has_heap_frames;
}
