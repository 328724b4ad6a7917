#include "process/model.h"

#include "base/text.h"
#include "binary/borrow.h"
#include "binary/elf/member.h"
#include "process/classify.h"
#include "process/moved_text.h"

#include <stdio.h>

#define KERNEL_PID (-1)

struct queued_record {
    uint64_t time;
    size_t offset;
};

static const char *intern_comm(struct model *model, const char *name)
{
    return table_intern_text(&model->comms, name, strlen(name));
}

static struct space *latest_space(const struct model *model, int32_t pid)
{
    return timelines_latest(&model->processes, pid).space;
}

/*
 * These take over the space. The rest is as in `like`. A process is born at its fork, and again at each exec.
 */
static struct timeline *push_space(struct model *model, int32_t pid, uint64_t time, struct space *space,
                                   struct version like)
{
    return timelines_push(&model->processes, pid,
                          (struct version){.from = time,
                                           .pid = like.pid,
                                           .space = space,
                                           .cmdline = cmdline_retain(like.cmdline),
                                           .serial = ++model->serial,
                                           .born = like.born});
}

static struct timeline *set_space(struct model *model, int32_t pid, uint64_t time, struct space *space)
{
    return push_space(model, pid, time, space, timelines_latest(&model->processes, pid));
}

static void set_cmdline(struct model *model, int32_t pid, uint64_t time,
                        const struct sideband_arguments *arguments)
{
    struct timeline *process = timelines_get(&model->processes, pid);
    if (!process)
        return;
    if (vector_last(&process->versions)->from < time)
        set_space(model, pid, time, space_retain(latest_space(model, pid)));
    uint64_t from = 0, until = 0, born = timelines_at(&model->processes, pid, time, &from, &until).born;
    struct cmdline *cmdline = cmdline_new(arguments, ++model->serial);
    vector_each (version, &process->versions) {
        if (version->from < from || version->born != born)
            continue;
        cmdline_release(version->cmdline);
        version->cmdline = cmdline_retain(cmdline);
        version->pid = arguments->parent_pid ? arguments->parent_pid : version->pid;
    }
    cmdline_release(cmdline);
}

void model_set_cmdline(struct model *model, int32_t pid, uint64_t time,
                       const struct sideband_arguments *arguments)
{
    WITH_LOCK(&model->lock);
    set_cmdline(model, pid, time, arguments);
}

static void end_thread(struct model *model, int32_t tid, uint64_t time)
{
    const struct timeline *thread = timelines_get(&model->threads, tid);
    if (!thread || thread->ended)
        return;
    timelines_end(&model->threads, tid, time);
    /* Spans are applied ahead of other records, so the latest may be those of the id's next thread. */
    if (timelines_get(&model->spans, tid) && timelines_latest(&model->spans, tid).from <= time)
        timelines_end(&model->spans, tid, time);
    int32_t pid = vector_last(&thread->versions)->pid;
    struct timeline *process = timelines_get(&model->processes, pid);
    if (process && process->threads && --process->threads == 0)
        timelines_end(&model->processes, pid, time);
}

static void set_thread(struct model *model, int32_t pid, int32_t tid, uint64_t time, const char *comm,
                       bool is_new)
{
    const struct timeline *before = timelines_get(&model->threads, tid);
    bool counted = before && !before->ended && vector_last(&before->versions)->pid == pid;
    if (!counted) {
        end_thread(model, tid, time);
        struct timeline *process = timelines_get(&model->processes, pid);
        if (!process)
            process = set_space(model, pid, time, NULL);
        process->threads++;
        process->ended = 0;
    }
    uint64_t born = is_new ? time : timelines_latest(&model->threads, tid).born;
    struct version version = {.from = time, .comm = comm, .pid = pid, .born = born};
    timelines_push(&model->threads, tid, version)->ended = 0;
}

/*
 * The kernel gives the id 0 to all tasks outside the recorder's pid namespace. They cannot be told apart, so
 * one's names must not become those of all.
 */
static bool is_outside_namespace(int32_t id)
{
    return id == 0;
}

static void apply_comm(struct model *model, const struct record *record, uint64_t time)
{
    struct sideband_comm comm;
    sideband_decode_comm(record, &comm);
    if (is_outside_namespace(comm.tid))
        return;
    if (comm.exec)
        push_space(model, comm.pid, time, NULL,
                   (struct version){.pid = timelines_latest(&model->processes, comm.pid).pid, .born = time});
    set_thread(model, comm.pid, comm.tid, time, intern_comm(model, comm.name), comm.exec);
    if (sideband_has_arguments(&comm.arguments))
        set_cmdline(model, comm.pid, time, &comm.arguments);
}

static void apply_fork(struct model *model, const struct record *record, uint64_t time)
{
    struct sideband_task task;
    sideband_decode_task(record, &task);
    if (is_outside_namespace(task.tid))
        return;
    /* perf marks the forks that it synthesizes for running processes, whose own mappings follow. */
    bool synthesized = record->misc & PERF_RECORD_MISC_FORK_EXEC;
    if (task.pid == task.tid && task.pid != task.parent_pid) {
        struct version parent =
            synthesized ? (struct version){0} : timelines_latest(&model->processes, task.parent_pid);
        push_space(model, task.pid, time, space_retain(parent.space),
                   (struct version){.pid = task.parent_pid, .cmdline = parent.cmdline, .born = time});
    }
    set_thread(model, task.pid, task.tid, time, timelines_latest(&model->threads, task.parent_tid).comm,
               true);
}

static void apply_exit(struct model *model, const struct record *record, uint64_t time)
{
    struct sideband_task task;
    sideband_decode_task(record, &task);
    if (is_outside_namespace(task.tid))
        return;
    struct version process = timelines_latest(&model->processes, task.pid);
    const char *comm = timelines_latest(&model->threads, task.tid).comm;
    if (process.born && !process.space && comm && !model->unmapped_execs++)
        snprintf(model->unmapped_exec_name, sizeof model->unmapped_exec_name, "%s", comm);
    end_thread(model, task.tid, time);
}

static void add_mapping(struct model *model, int32_t pid, uint64_t time, const struct mapping *mapping)
{
    struct space *space = latest_space(model, pid);
    const struct mapping *there = space_find(space, mapping->start);
    /* A JIT compiler that toggles protections maps the same thing again and again. */
    bool unchanged = there && there->object == mapping->object && there->end >= mapping->end &&
                     there->executable == mapping->executable &&
                     there->offset - there->start == mapping->offset - mapping->start;
    if (mapping->start < mapping->end && !unchanged)
        set_space(model, pid, time, space_with(space, mapping));
}

static void amend(struct model *model, int32_t pid, uint64_t time, const struct mapping *mapping)
{
    add_mapping(model, pid, time, mapping);
    if (model->amender)
        model->amender->add_record(model->amender, pid, time, mapping);
}

static void amend_member(struct model *model, int32_t pid, uint64_t time, const struct mapping *mapping)
{
    const struct object_identity *identity = &mapping->object->identity;
    if (identity->kind != OBJECT_FILE || !mapping->executable)
        return;
    struct running_mapping mapped = {pid,
                                     mapping->start,
                                     mapping->end,
                                     mapping->offset,
                                     identity->path,
                                     identity->build_id,
                                     identity->inode};
    uint64_t start;
    struct object *member = member_find(mapping->object, &mapped, &start);
    if (member)
        amend(model, pid, time,
              &(struct mapping){mapping->start, mapping->end, mapping->offset - start, member, true});
}

static bool is_moved_text(struct model *model, int32_t pid, const struct mapping *text)
{
    bool is_permanent = moved_text_is_permanent(latest_space(model, pid), text);
    return model->amender ? model->amender->confirm_moved_text(pid, model->objects->origin.may_read_memory,
                                                               text, is_permanent)
                          : is_permanent;
}

static void add_amended(struct model *model, const struct sideband_mmap *mmap, uint64_t time,
                        const struct mapping *mapping)
{
    int32_t pid = mmap->pid;
    AUTO_VECTOR mapping_vector found = {0}, moved = {0};
    moved_text_find_under(latest_space(model, pid), mmap, &found);
    if (!time && !model->amender)
        moved_text_find_beside(latest_space(model, pid), mmap, mapping, &found);
    vector_each (text, &found)
        if (is_moved_text(model, pid, text))
            vector_push(&moved, *text);
    add_mapping(model, pid, time, mapping);
    amend_member(model, pid, time, mapping);
    vector_each (text, &moved)
        amend(model, pid, time, text);
}

static void place_kernel(struct model *model, const struct sideband_mmap *mmap, const struct mapping *mapping,
                         uint64_t time)
{
    const struct object_identity *identity = &mapping->object->identity;
    if (identity->base)
        objects_place_kernel(model->objects, mmap->path + strlen(OBJECT_KERNEL_PATH), identity->base,
                             mapping->end);
    if (identity->build_id.size)
        objects_add_build_id(model->objects, OBJECT_KERNEL_PATH, &identity->build_id);
    model->kernel = *mapping;
    set_space(model, KERNEL_PID, time, space_retain(latest_space(model, KERNEL_PID)));
}

/* An exec may be among the records that were lost, so its arguments are no longer known. */
static void retract_process(struct model *model, int32_t pid, uint64_t time)
{
    warnings_add(model->warnings,
                 "mmap and task records were lost, so code and threads have no names from then "
                 "until /proc was read again");
    struct version latest = timelines_latest(&model->processes, pid);
    if (latest.cmdline)
        push_space(model, pid, time, space_retain(latest.space),
                   (struct version){.pid = latest.pid, .born = latest.born});
}

static void apply_mmap(struct model *model, const struct record *record, uint64_t time)
{
    unsigned mode = record_cpu_mode(record);
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    struct sideband_mmap mmap;
    sideband_decode_mmap(record, &mmap);
    if (!mmap.kernel && is_outside_namespace(mmap.pid))
        return;
    if (classify_is_jit_dump(&mmap)) {
        object_set_jit_dump(objects_jit(model->objects, mmap.pid), mmap.path);
        return;
    }
    struct mapping mapping = classify_mapping(model->objects, &mmap);
    /* This is how a recorder retracts a process's mappings. */
    if (mapping.object == model->objects->unknown && !mapping.start)
        retract_process(model, mmap.pid, time);
    if (mapping.object->identity.kind == OBJECT_KERNEL)
        place_kernel(model, &mmap, &mapping, time);
    else if (!mmap.kernel && (model->amender || !model->objects->origin.is_amended))
        add_amended(model, &mmap, time, &mapping);
    else
        add_mapping(model, mmap.kernel ? KERNEL_PID : mmap.pid, time, &mapping);
}

static void apply_ksymbol(struct model *model, const struct record *record, uint64_t time)
{
    struct sideband_ksymbol ksymbol;
    sideband_decode_ksymbol(record, &ksymbol);
    uint64_t start = ksymbol.start, end = saturating_add(start, ksymbol.size);
    if (start == end)
        return;
    if (ksymbol.removed) {
        set_space(model, KERNEL_PID, time, space_without(latest_space(model, KERNEL_PID), start, end));
        return;
    }
    struct object_identity identity = {.kind = OBJECT_MODULE, .path = ksymbol.name, .base = start};
    struct object *object = objects_intern(model->objects, &identity, 0);
    struct symbol symbol = {.start = start, .end = end, .name = ksymbol.name};
    object_store_symbols(object, &(symbol_table){&symbol, 1, 1}, false);
    add_mapping(model, KERNEL_PID, time, &(struct mapping){start, end, start, object, true});
}

static void (*const appliers[])(struct model *, const struct record *, uint64_t) = {
    [PERF_RECORD_MMAP] = apply_mmap, [PERF_RECORD_MMAP2] = apply_mmap, [PERF_RECORD_COMM] = apply_comm,
    [PERF_RECORD_FORK] = apply_fork, [PERF_RECORD_EXIT] = apply_exit,  [PERF_RECORD_KSYMBOL] = apply_ksymbol,
};

struct model *model_new(const struct object_search *search, struct warnings *warnings)
{
    struct model *model = memory_new(struct model);
    model->warnings = warnings;
    model->objects = objects_new(search, warnings);
    model->frames = frames_new();
    model_restart(model);
    return model;
}

struct model *model_new_borrowing(struct model *lender)
{
    struct model *model = model_new(&lender->objects->search, lender->warnings);
    borrow_from(model->objects, lender->objects);
    return model;
}

static void free_tasks(struct model *model)
{
    buffer_free(&model->queued_bytes);
    vector_free(&model->queued);
    timelines_free(&model->threads);
    timelines_free(&model->processes);
    timelines_free(&model->spans);
}

void model_restart(struct model *model)
{
    free_tasks(model);
    set_thread(model, 0, 0, 0, intern_comm(model, "swapper"), true);
}

void model_free(struct model *model)
{
    if (!model)
        return;
    free_tasks(model);
    frames_free(model->gc.old_frames);
    table_free(&model->gc.old_comms);
    table_free(&model->span_paths);
    table_free(&model->comms);
    frames_free(model->frames);
    objects_free(model->objects);
    free(model);
}

void model_queue(struct model *model, const struct record *record, uint64_t time)
{
    vector_push(&model->queued, (struct queued_record){time, model->queued_bytes.size});
    buffer_add_bytes(&model->queued_bytes, record->bytes);
}

static int compare_queued(const void *left, const void *right)
{
    const struct queued_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

void model_advance(struct model *model, uint64_t watermark)
{
    vector_sort(&model->queued, compare_queued);
    struct buffer later = {0};
    size_t kept = 0;
    WITH_LOCK(&model->lock);
    vector_each (queued, &model->queued) {
        struct record record = record_at(model->queued_bytes.data + queued->offset);
        if (queued->time <= watermark) {
            appliers[record.type](model, &record, queued->time);
        } else {
            model->queued.items[kept++] = (struct queued_record){queued->time, later.size};
            buffer_add_bytes(&later, record.bytes);
        }
    }
    model->queued.count = kept;
    buffer_free(&model->queued_bytes);
    model->queued_bytes = later;
}

void model_apply_span(struct model *model, int32_t tid, uint64_t time, const struct synthetic *event)
{
    if (!synthetic_changes_spans(event))
        return;
    WITH_LOCK(&model->lock);
    const struct span *before = timelines_latest(&model->spans, tid).span, *span = before;
    while (span && span->depth >= event->depth)
        span = span->outer;
    if (event->kind == SYNTHETIC_BEGIN) {
        const char *name = table_intern_text(&model->comms, (const char *)event->name.data, event->name.size);
        struct span inner = {span, name, event->depth};
        span = table_key(&model->span_paths, table_intern(&model->span_paths, &inner, sizeof inner, NULL));
    }
    if (span != before || event->kind == SYNTHETIC_BEGIN)
        timelines_push(&model->spans, tid, (struct version){.from = time, .span = span})->ended = 0;
}

void model_unmap_others(struct model *model, int32_t pid, uint64_t time, const address_range_vector *mapped)
{
    WITH_LOCK(&model->lock);
    struct space *before = latest_space(model, pid), *space = space_within(before, mapped);
    if (space == before)
        space_release(space);
    else
        set_space(model, pid, time, space);
}

void model_retire(struct model *model, uint64_t horizon)
{
    WITH_LOCK(&model->lock);
    model->horizon = horizon;
    timelines_retire(&model->threads, horizon);
    timelines_retire(&model->processes, horizon);
    timelines_retire(&model->spans, horizon);
}

const char *model_intern_comm(struct model *model, const char *name, size_t length)
{
    WITH_LOCK(&model->lock);
    return table_intern_text(&model->comms, name, length);
}

struct task model_hold_task(struct model *model, int32_t pid, int32_t tid, uint64_t time)
{
    struct task task = {.pid = pid, .tid = tid, .until = UINT64_MAX};
    WITH_LOCK(&model->lock);
    struct version thread = timelines_at(&model->threads, tid, time, &task.from, &task.until);
    task.comm = thread.comm;
    task.born = thread.born;
    if (!task.comm) {
        char name[16];
        snprintf(name, sizeof name, ":%d", tid);
        task.comm = intern_comm(model, name);
    }
    if (pid != KERNEL_PID) {
        struct version process = timelines_at(&model->processes, pid, time, &task.from, &task.until);
        task.user = space_retain(process.space);
        task.user_serial = process.serial;
        task.process_born = process.born;
        task.cmdline = cmdline_retain(process.cmdline);
        task.parent_pid = process.pid;
    }
    struct version kernel = timelines_at(&model->processes, KERNEL_PID, time, &task.from, &task.until);
    task.modules = space_retain(kernel.space);
    task.kernel_serial = kernel.serial;
    if (kernel.serial)
        task.kernel = model->kernel;
    return task;
}

void model_release_tasks(struct model *model, const struct task *tasks, size_t count)
{
    WITH_LOCK(&model->lock);
    for (size_t i = 0; i < count; i++) {
        space_release(tasks[i].user);
        space_release(tasks[i].modules);
        cmdline_release(tasks[i].cmdline);
    }
}

const char *model_find_comm(struct model *model, int32_t tid, uint64_t time)
{
    struct task task = model_hold_task(model, KERNEL_PID, tid, time);
    model_release_tasks(model, &task, 1);
    return task.comm;
}

const struct span *model_find_span(struct model *model, const struct task *task, uint64_t time,
                                   uint64_t *from, uint64_t *until)
{
    WITH_LOCK(&model->lock);
    struct version version = timelines_at(&model->spans, task->tid, time, from, until);
    /* No span outlives an exec, or passes to the next thread with this id. */
    return version.from >= task->born ? version.span : NULL;
}
