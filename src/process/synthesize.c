#include "process/synthesize.h"

#include "base/text.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

struct sideband_mmap synthesize_mmap(const struct mapping *mapping)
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

static void add_user_mapping(void *context, const struct mapping *mapping)
{
    const struct synthesizer *synthesizer = context;
    struct sideband_mmap mmap = synthesize_mmap(mapping);
    mmap.pid = mmap.tid = synthesizer->stamp.identity.pid;
    if (mapping->object->identity.kind == OBJECT_JIT) {
        mmap.path = "//anon";
        mmap.offset = mapping->start;
        /* No record will say that the code was inherited, so the object must know. */
        if (mapping->object->identity.base != (uint32_t)mmap.pid)
            objects_forked_jit(mapping->object, mmap.pid);
    }
    sideband_encode_mmap(synthesizer->out, &mmap, &synthesizer->stamp);
}

/* Returns false, and adds nothing, for the kernel's image or a module. */
static bool add_ksymbol(const struct synthesizer *synthesizer, const struct mapping *mapping, bool removed)
{
    const struct object_identity *identity = &mapping->object->identity;
    if (identity->kind != OBJECT_MODULE || strchr("[/", *identity->path))
        return false;
    struct sideband_ksymbol ksymbol = {mapping->start, (uint32_t)(mapping->end - mapping->start), removed,
                                       identity->path};
    sideband_encode_ksymbol(synthesizer->out, &ksymbol, &synthesizer->stamp);
    return true;
}

static void remove_kernel_mapping(void *synthesizer, const struct mapping *mapping)
{
    add_ksymbol(synthesizer, mapping, true);
}

static void add_kernel_mapping(void *context, const struct mapping *mapping)
{
    const struct synthesizer *synthesizer = context;
    if (add_ksymbol(synthesizer, mapping, false))
        return;
    struct sideband_mmap mmap = synthesize_mmap(mapping);
    AUTO_FREE char *path = NULL;
    if (mapping->object->identity.kind == OBJECT_KERNEL) {
        path = memory_format(OBJECT_KERNEL_PATH "%s", mapping->object->set->kernel_reference);
        mmap.path = path;
        mmap.offset = mapping->object->identity.base;
    }
    mmap.pid = -1;
    mmap.kernel = true;
    sideband_encode_mmap(synthesizer->out, &mmap, &synthesizer->stamp);
}

static void update_kernel(struct synthesizer *synthesizer, const struct task *now)
{
    const struct task *before = synthesizer->kernel;
    if (now->kernel_serial <= (before ? before->kernel_serial : 0))
        return;
    if (before)
        space_each_new(before->modules, now->modules, remove_kernel_mapping, synthesizer);
    else if (now->kernel.object)
        add_kernel_mapping(synthesizer, &now->kernel);
    space_each_new(now->modules, before ? before->modules : NULL, add_kernel_mapping, synthesizer);
    synthesizer->kernel = now;
}

/* A fork with FORK_EXEC makes readers forget whoever had the id before, and inherit no mappings. */
static void add_fork(const struct synthesizer *synthesizer, int32_t tid)
{
    const struct sideband_stamp *stamp = &synthesizer->stamp;
    int32_t pid = stamp->identity.pid, parent = tid == pid ? 0 : pid;
    struct sideband_task task = {pid, parent, tid, parent, stamp->identity.time};
    sideband_encode_task(synthesizer->out, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, &task, stamp);
}

static void add_comm(const struct synthesizer *synthesizer, int32_t tid, const char *name)
{
    struct sideband_comm comm = {synthesizer->stamp.identity.pid, tid, name};
    sideband_encode_comm(synthesizer->out, &comm, &synthesizer->stamp);
}

static const char *process_name_of(const struct thread_snapshot *thread)
{
    return thread->task.tid != thread->task.pid && *thread->process_name ? thread->process_name
                                                                         : thread->name;
}

static void add_arguments(const struct synthesizer *synthesizer, const struct thread_snapshot *thread)
{
    const struct task *task = &thread->task;
    struct sideband_comm comm = {task->pid, task->pid, process_name_of(thread),
                                 .arguments = task->cmdline->arguments};
    comm.arguments.parent_pid = task->parent_pid;
    sideband_encode_comm(synthesizer->out, &comm, &synthesizer->stamp);
}

static bool are_one_process(const struct thread_snapshot *a, const struct thread_snapshot *b)
{
    return a && a->task.pid == b->task.pid && a->task.process_born == b->task.process_born;
}

static void update_process(struct synthesizer *synthesizer, const struct thread_snapshot *thread)
{
    const struct task *task = &thread->task;
    const struct thread_snapshot *before = map_get(&synthesizer->processes, (uint32_t)task->pid);
    if (!are_one_process(before, thread)) {
        before = NULL;
        add_fork(synthesizer, task->pid);
        if (task->tid != task->pid)
            add_comm(synthesizer, task->pid, process_name_of(thread));
    } else if (!task->user_serial) {
        return;
    }
    if (task->cmdline && (!before || before->task.cmdline != task->cmdline))
        add_arguments(synthesizer, thread);
    space_each_new(task->user, before ? before->task.user : NULL, add_user_mapping, synthesizer);
    map_put(&synthesizer->processes, (uint32_t)task->pid, (void *)thread);
}

void synthesize_thread(struct synthesizer *synthesizer, const struct thread_snapshot *thread, uint64_t time,
                       struct buffer *out)
{
    const struct task *task = &thread->task;
    const struct thread_snapshot *before = map_get(&synthesizer->threads, (uint32_t)task->tid);
    if (before == thread)
        return;
    map_put(&synthesizer->threads, (uint32_t)task->tid, (void *)thread);
    struct sample_identity *identity = &synthesizer->stamp.identity;
    *identity = (struct sample_identity){.time = time, .id = identity->id};
    synthesizer->out = out;
    update_kernel(synthesizer, task);
    /* Readers know the idle task, and nothing is known of one that has lost its id. */
    if (task->pid <= 0 || task->tid <= 0)
        return;
    identity->pid = task->pid;
    identity->tid = task->tid;
    update_process(synthesizer, thread);
    bool is_new = !are_one_process(before, thread) || before->task.born != task->born;
    if (is_new && task->tid != task->pid)
        add_fork(synthesizer, task->tid);
    if (is_new || !text_equal(before->name, thread->name))
        add_comm(synthesizer, task->tid, thread->name);
}

void synthesizer_free(struct synthesizer *synthesizer)
{
    map_free(&synthesizer->threads);
    map_free(&synthesizer->processes);
}
