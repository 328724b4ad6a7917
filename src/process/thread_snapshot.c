#include "process/thread_snapshot.h"

#include "base/text.h"

#include <errno.h>
#include <signal.h>

static void copy_name(char name[THREAD_SNAPSHOT_NAME_SIZE], const char *from)
{
    memcpy(name, from, strnlen(from, THREAD_SNAPSHOT_NAME_SIZE - 1));
}

struct thread_snapshot thread_snapshot_take(struct model *model, int32_t pid, int32_t tid, uint64_t time)
{
    struct thread_snapshot thread = {model_hold_task(model, pid, tid, time)};
    copy_name(thread.name, thread.task.comm);
    thread.task.comm = NULL;
    uint64_t from = 0, until = 0;
    WITH_LOCK(&model->lock);
    const char *leader = timelines_at(&model->threads, pid, time, &from, &until).comm;
    copy_name(thread.process_name, leader ? leader : "");
    return thread;
}

struct thread_snapshot thread_snapshot_without_mappings(struct thread_snapshot thread)
{
    thread.task.user = thread.task.modules = NULL;
    thread.task.cmdline = NULL;
    thread.task.user_serial = thread.task.kernel_serial = 0;
    return thread;
}

void thread_snapshot_release(struct thread_snapshot *thread, struct model *model)
{
    model_release_tasks(model, &thread->task, 1);
    *thread = thread_snapshot_without_mappings(*thread);
}

static bool are_alike(const struct thread_snapshot *a, const struct thread_snapshot *b)
{
    return a->task.pid == b->task.pid && a->task.from == b->task.from && a->task.cmdline == b->task.cmdline &&
           a->task.user_serial == b->task.user_serial && a->task.kernel_serial == b->task.kernel_serial &&
           text_equal(a->name, b->name);
}

uint32_t thread_snapshots_find(struct thread_snapshots *set, struct model *model,
                               const struct sample_identity *identity, uint64_t watermark)
{
    uintptr_t known = (uintptr_t)map_get(&set->latest, (uint32_t)identity->tid);
    struct thread_snapshot *latest = known ? &set->all.items[known - 1] : NULL;
    if (latest && latest->task.pid == identity->pid && identity->time >= latest->task.from &&
        identity->time < latest->task.until)
        return (uint32_t)known - 1;

    struct thread_snapshot taken = thread_snapshot_take(model, identity->pid, identity->tid, identity->time);
    taken.task.until = MIN(taken.task.until, saturating_add(watermark, 1));
    if (latest && are_alike(latest, &taken)) {
        latest->task.until = taken.task.until;
        thread_snapshot_release(&taken, model);
        return (uint32_t)known - 1;
    }
    if (latest)
        set->mappings_size += space_size_beyond(taken.task.user, latest->task.user);
    vector_push(&set->all, taken);
    map_put(&set->latest, (uint32_t)identity->tid, (void *)(uintptr_t)set->all.count);
    return (uint32_t)set->all.count - 1;
}

/* A thread runs on in the kernel after its exit record, for as long as its memory takes to free. */
static bool may_still_run(int32_t tid, uint64_t ended, uint64_t time)
{
    return ended + NS_PER_SECOND > time || kill(tid, 0) == 0 || errno == EPERM;
}

void thread_snapshots_add_all(struct thread_snapshots *set, struct model *model, uint64_t time)
{
    struct thread {
        int32_t pid, tid;
        uint64_t ended;
    };
    AUTO_VECTOR VECTOR(struct thread) threads = {0};
    pthread_mutex_lock(&model->lock);
    map_each (slot, &model->threads.by_id) {
        const struct timeline *timeline = slot->value;
        uint64_t from = 0, until = 0;
        int32_t tid = (int32_t)slot->key, pid = timelines_at(&model->threads, tid, time, &from, &until).pid;
        if (timeline->versions.items[0].from <= time)
            vector_push(&threads, (struct thread){pid, tid, timeline->ended});
    }
    pthread_mutex_unlock(&model->lock);
    vector_each (thread, &threads)
        if (!thread->ended || may_still_run(thread->tid, thread->ended, time))
            vector_push(&set->all, thread_snapshot_take(model, thread->pid, thread->tid, time));
}

void thread_snapshots_free(struct thread_snapshots *set, struct model *model)
{
    vector_each (thread, &set->all)
        thread_snapshot_release(thread, model);
    vector_free(&set->all);
    map_free(&set->latest);
}
