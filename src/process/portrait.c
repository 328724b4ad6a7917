#include "process/portrait.h"

#include "base/text.h"

#include <errno.h>
#include <signal.h>

static void copy_name(char name[PORTRAIT_NAME_SIZE], const char *from)
{
    memcpy(name, from, strnlen(from, PORTRAIT_NAME_SIZE - 1));
}

struct portrait portrait_take(struct model *model, int32_t pid, int32_t tid, uint64_t time)
{
    struct portrait portrait = {model_hold_task(model, pid, tid, time)};
    copy_name(portrait.name, portrait.task.comm);
    portrait.task.comm = NULL;
    uint64_t from = 0, until = 0;
    WITH_LOCK(&model->lock);
    const char *leader = timelines_at(&model->threads, pid, time, &from, &until).comm;
    copy_name(portrait.process_name, leader ? leader : "");
    return portrait;
}

struct portrait portrait_without_mappings(struct portrait portrait)
{
    portrait.task.user = portrait.task.modules = NULL;
    portrait.task.user_serial = portrait.task.kernel_serial = 0;
    return portrait;
}

void portrait_release(struct portrait *portrait, struct model *model)
{
    model_release_tasks(model, &portrait->task, 1);
    *portrait = portrait_without_mappings(*portrait);
}

static bool are_alike(const struct portrait *a, const struct portrait *b)
{
    return a->task.pid == b->task.pid && a->task.from == b->task.from &&
           a->task.user_serial == b->task.user_serial && a->task.kernel_serial == b->task.kernel_serial &&
           text_equal(a->name, b->name);
}

uint32_t portraits_find(struct portraits *portraits, struct model *model,
                        const struct sample_identity *identity, uint64_t settled)
{
    uintptr_t known = (uintptr_t)map_get(&portraits->latest, (uint32_t)identity->tid);
    struct portrait *latest = known ? &portraits->all.items[known - 1] : NULL;
    if (latest && latest->task.pid == identity->pid && identity->time >= latest->task.from &&
        identity->time < latest->task.until)
        return (uint32_t)known - 1;

    struct portrait taken = portrait_take(model, identity->pid, identity->tid, identity->time);
    taken.task.until = MIN(taken.task.until, saturating_add(settled, 1));
    if (latest && are_alike(latest, &taken)) {
        latest->task.until = taken.task.until;
        portrait_release(&taken, model);
        return (uint32_t)known - 1;
    }
    if (latest)
        portraits->mappings_size += space_size_beyond(taken.task.user, latest->task.user);
    vector_push(&portraits->all, taken);
    map_put(&portraits->latest, (uint32_t)identity->tid, (void *)(uintptr_t)portraits->all.count);
    return (uint32_t)portraits->all.count - 1;
}

/* A thread runs on in the kernel after its exit record: for a moment, or for as long as its memory takes to
 * free. */
static bool may_still_run(int32_t tid, uint64_t ended, uint64_t time)
{
    return ended + NS_PER_SECOND > time || kill(tid, 0) == 0 || errno == EPERM;
}

void portraits_add_all(struct portraits *portraits, struct model *model, uint64_t time)
{
    struct thread {
        int32_t pid, tid;
        uint64_t ended;
    };
    VECTOR(struct thread) threads = {0};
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
            vector_push(&portraits->all, portrait_take(model, thread->pid, thread->tid, time));
    vector_free(&threads);
}

void portraits_free(struct portraits *portraits, struct model *model)
{
    vector_each (portrait, &portraits->all)
        portrait_release(portrait, model);
    vector_free(&portraits->all);
    map_free(&portraits->latest);
}
