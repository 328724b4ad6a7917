#include "process/locator.h"

void locator_open(struct locator *locator, struct model *model)
{
    *locator = (struct locator){.model = model};
    /* Written now, since a zero page that is first read and then written costs two faults and a TLB flush. */
    locator->recent_frames = memory_aligned(1 << LOCATOR_FRAME_BITS, sizeof *locator->recent_frames);
    locator_refresh(locator);
}

void locator_refresh(struct locator *locator)
{
    WITH_LOCK(&locator->model->lock);
    if (locator->frames && locator->frames != locator->model->frames)
        memset(locator->recent_frames, 0, sizeof *locator->recent_frames << LOCATOR_FRAME_BITS);
    locator->frames = locator->model->frames;
}

void locator_close(struct locator *locator)
{
    locator_forget_tasks(locator);
    vector_free(&locator->held);
    free(locator->recent_frames);
}

void locator_forget_tasks(struct locator *locator)
{
    if (locator->held.count)
        model_release_tasks(locator->model, locator->held.items, locator->held.count);
    locator->held.count = 0;
    locator->task = NULL;
}

void locator_switch_task(struct locator *locator, int32_t pid, int32_t tid, uint64_t time)
{
    uint32_t *index = &locator->recent_tasks[hash_u64((uint32_t)tid) >> (64 - LOCATOR_TASK_BITS)];
    if (*index >= locator->held.count || !locator_task_is(&locator->held.items[*index], pid, tid, time)) {
        *index = (uint32_t)locator->held.count;
        vector_push(&locator->held, model_hold_task(locator->model, pid, tid, time));
    }
    locator->task = &locator->held.items[*index];
    locator->span_until = 0;
    locator->leaf_mapping = (struct mapping){0};
}

const struct span *locator_span(struct locator *locator, uint64_t time)
{
    if (time < locator->span_from || time >= locator->span_until) {
        locator->span_from = 0;
        locator->span_until = UINT64_MAX;
        locator->span =
            model_find_span(locator->model, locator->task, time, &locator->span_from, &locator->span_until);
    }
    return locator->span;
}

const struct mapping *locator_mapping(const struct locator *locator, uint64_t address, enum address_kind kind)
{
    const struct task *task = locator->task;
    if (kind != ADDRESS_KERNEL)
        return kind == ADDRESS_FOREIGN ? NULL : space_find(task->user, address);
    const struct mapping *module = space_find(task->modules, address);
    if (module)
        return module;
    return address >= task->kernel.start && address < task->kernel.end ? &task->kernel : NULL;
}

bool locator_map_leaf(struct locator *locator, uint64_t address, enum address_kind kind)
{
    const struct mapping *mapping = locator_mapping(locator, address, kind);
    if (!mapping || mapping->object->identity.kind >= OBJECT_JIT || mapping->object->changes_over_time)
        return false;
    locator->leaf_mapping = *mapping;
    locator->leaf_kind = kind;
    /* The kernel's mapping may lie under those of modules. */
    if (mapping == &locator->task->kernel &&
        space_first_in(locator->task->modules, mapping->start, mapping->end)) {
        locator->leaf_mapping.offset += address - mapping->start;
        locator->leaf_mapping.start = address;
        locator->leaf_mapping.end = address + 1;
    }
    return true;
}

void locator_fill(struct locator *locator, struct located *slot, uint64_t address, uint64_t tag)
{
    enum address_kind kind = tag & 3;
    const struct mapping *mapping = locator_mapping(locator, address, kind);
    struct frame_key key = {.object = locator->model->objects->unknown, .offset = address};
    if (mapping) {
        key.object = mapping->object;
        if (key.object->identity.kind == OBJECT_JIT &&
            key.object->identity.base != (uint32_t)locator->task->pid)
            key.object = objects_forked_jit(key.object, locator->task->pid);
        key.offset = address - mapping->start + mapping->offset;
        key.flags = kind == ADDRESS_USER_RETURN && key.offset ? FRAME_RETURN : 0;
        if (key.object->changes_over_time) {
            key.given = object_symbol_at_time(key.object, key.offset - key.flags, locator->time);
            tag = 0; /* the answer is for this moment only */
        }
    } else if (kind <= ADDRESS_USER_RETURN && language_of_address(address)) {
        key.object = objects_language(locator->model->objects, language_of_address(address));
        key.flags = kind == ADDRESS_USER_RETURN ? FRAME_RETURN : 0;
    }
    struct frame *frame = frames_intern(locator->frames, &key);
    *slot = (struct located){address, tag, frame, frame->id, mapping && mapping->executable};
}
