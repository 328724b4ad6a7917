#include "process/synthesize.h"

#include "base/text.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

struct telling {
    const struct task *task;
    struct sideband_stamp stamp;
    struct buffer *out;
};

void synthesizer_open(struct synthesizer *synthesizer, const struct events *events)
{
    *synthesizer = (struct synthesizer){events_sideband_stamp(events)};
}

static struct sideband_mmap mmap_of(const struct mapping *mapping)
{
    const struct object_identity *identity = &mapping->object->identity;
    struct sideband_mmap mmap = {.start = mapping->start,
                                 .size = mapping->end - mapping->start,
                                 .build_id = build_id_bytes(&identity->build_id),
                                 .protection = PROT_READ | (mapping->executable ? PROT_EXEC : 0),
                                 .flags = MAP_PRIVATE,
                                 .path = identity->path};
    if (identity->kind == OBJECT_FILE) {
        mmap.offset = mapping->offset;
        mmap.major = major(identity->device);
        mmap.minor = minor(identity->device);
        mmap.inode = identity->inode;
        mmap.generation = identity->base;
    }
    return mmap;
}

static void tell_user_mapping(void *context, const struct mapping *mapping)
{
    const struct telling *telling = context;
    struct sideband_mmap mmap = mmap_of(mapping);
    mmap.pid = mmap.tid = telling->task->pid;
    if (mapping->object->identity.kind == OBJECT_JIT) {
        mmap.path = "//anon";
        mmap.offset = mapping->start;
        /* No record will say that the code was inherited, so the object must know. */
        if (mapping->object->identity.base != (uint32_t)mmap.pid)
            objects_forked_jit(mapping->object, mmap.pid);
    }
    sideband_encode_mmap(telling->out, &mmap, &telling->stamp);
}

static bool is_kernel_symbol(const struct mapping *mapping)
{
    return mapping->object->identity.kind == OBJECT_MODULE && !strchr("[/", *mapping->object->identity.path);
}

static void tell_kernel_symbol(const struct telling *telling, const struct mapping *mapping, bool removed)
{
    struct sideband_ksymbol ksymbol = {mapping->start, (uint32_t)(mapping->end - mapping->start), removed,
                                       mapping->object->identity.path};
    sideband_encode_ksymbol(telling->out, &ksymbol, &telling->stamp);
}

static void tell_removal(void *telling, const struct mapping *mapping)
{
    if (is_kernel_symbol(mapping))
        tell_kernel_symbol(telling, mapping, true);
}

static void tell_kernel_mapping(void *context, const struct mapping *mapping)
{
    const struct telling *telling = context;
    if (is_kernel_symbol(mapping)) {
        tell_kernel_symbol(telling, mapping, false);
        return;
    }
    struct sideband_mmap mmap = mmap_of(mapping);
    AUTO_FREE char *path = NULL;
    if (mapping->object->identity.kind == OBJECT_KERNEL) {
        path = memory_format(OBJECT_KERNEL_PATH "%s", mapping->object->set->kernel_reference);
        mmap.path = path;
        mmap.offset = mapping->object->identity.base;
    }
    mmap.pid = -1;
    mmap.kernel = true;
    sideband_encode_mmap(telling->out, &mmap, &telling->stamp);
}

static void tell_kernel(struct synthesizer *synthesizer, const struct thread_snapshot *thread_snapshot,
                        struct telling telling)
{
    const struct task *now = &thread_snapshot->task,
                      *before = synthesizer->kernel ? &synthesizer->kernel->task : NULL;
    telling.stamp.identity.pid = telling.stamp.identity.tid = 0;
    if (!before && now->kernel.object)
        tell_kernel_mapping(&telling, &now->kernel);
    if (before)
        space_each_new(before->modules, now->modules, tell_removal, &telling);
    space_each_new(now->modules, before ? before->modules : NULL, tell_kernel_mapping, &telling);
    synthesizer->kernel = thread_snapshot;
}

/* A made-up fork makes readers forget whoever had the id before, and inherit no mappings. */
static void tell_birth(const struct telling *telling, int32_t tid)
{
    int32_t pid = telling->task->pid, parent = tid == pid ? 0 : pid;
    struct sideband_task task = {pid, parent, tid, parent, telling->stamp.identity.time};
    sideband_encode_task(telling->out, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, &task, &telling->stamp);
}

static void tell_name(const struct telling *telling, int32_t tid, const char *name)
{
    sideband_encode_comm(telling->out, &(struct sideband_comm){telling->task->pid, tid, name, false},
                         &telling->stamp);
}

static bool are_one_process(const struct thread_snapshot *a, const struct thread_snapshot *b)
{
    return a && a->task.pid == b->task.pid && a->task.process_born == b->task.process_born;
}

static void tell_process(struct synthesizer *synthesizer, const struct thread_snapshot *thread_snapshot,
                         struct telling *telling)
{
    const struct task *task = &thread_snapshot->task;
    const struct thread_snapshot *before = map_get(&synthesizer->processes, (uint32_t)task->pid);
    if (!are_one_process(before, thread_snapshot)) {
        before = NULL;
        tell_birth(telling, task->pid);
        if (task->tid != task->pid)
            tell_name(telling, task->pid,
                      *thread_snapshot->process_name ? thread_snapshot->process_name : thread_snapshot->name);
    } else if (!task->user_serial) {
        return;
    }
    space_each_new(task->user, before ? before->task.user : NULL, tell_user_mapping, telling);
    map_put(&synthesizer->processes, (uint32_t)task->pid, (void *)thread_snapshot);
}

void synthesize_thread(struct synthesizer *synthesizer, const struct thread_snapshot *thread_snapshot,
                       uint64_t time, struct buffer *out)
{
    const struct task *task = &thread_snapshot->task;
    const struct thread_snapshot *before = map_get(&synthesizer->threads, (uint32_t)task->tid);
    if (before == thread_snapshot)
        return;
    struct telling telling = {task, synthesizer->stamp, out};
    telling.stamp.identity =
        (struct sample_identity){task->pid, task->tid, 0, time, synthesizer->stamp.identity.id};
    if (task->kernel_serial > (synthesizer->kernel ? synthesizer->kernel->task.kernel_serial : 0))
        tell_kernel(synthesizer, thread_snapshot, telling);
    map_put(&synthesizer->threads, (uint32_t)task->tid, (void *)thread_snapshot);
    /* Readers know the idle task, and nothing is known of one that has lost its id. */
    if (task->pid <= 0 || task->tid <= 0)
        return;
    tell_process(synthesizer, thread_snapshot, &telling);
    bool is_new = !are_one_process(before, thread_snapshot) || before->task.born != task->born;
    if (is_new && task->tid != task->pid)
        tell_birth(&telling, task->tid);
    if (is_new || !text_equal(before->name, thread_snapshot->name))
        tell_name(&telling, task->tid, thread_snapshot->name);
}

void synthesizer_free(struct synthesizer *synthesizer)
{
    map_free(&synthesizer->threads);
    map_free(&synthesizer->processes);
}
