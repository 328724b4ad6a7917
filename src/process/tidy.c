#include "process/tidy.h"

/* Less waste than this is not worth a pass. */
#define SPARE_FRAMES 16384
#define SPARE_NAMES 1024

static bool is_in_use(void *context, const struct object *object)
{
    const struct model *model = context;
    /* A process may announce its jitdump file long before it maps any code. */
    return object->mappings || object->identity.kind == OBJECT_KERNEL ||
           (object->identity.kind == OBJECT_JIT &&
            timelines_get(&model->processes, (int32_t)object->identity.base));
}

static void renew_names(struct model *model)
{
    if (table_count(&model->comms) < 2 * model->threads.by_id.count + SPARE_NAMES ||
        table_count(&model->span_paths))
        return;
    model->old_comms = model->comms;
    model->comms = (struct table){0};
    map_each (slot, &model->threads.by_id) {
        struct timeline *thread = slot->value;
        vector_each (version, &thread->versions)
            if (version->comm)
                version->comm = table_intern_text(&model->comms, version->comm, strlen(version->comm));
    }
}

void tidy_begin(struct model *model)
{
    pthread_mutex_lock(&model->lock);
    renew_names(model);
    bool any_stale = objects_age(model->objects, is_in_use, model);
    pthread_mutex_unlock(&model->lock);
    if (!any_stale && !frames_outnumber(model->frames, 2 * model->frames_after_tidying + SPARE_FRAMES))
        return;
    struct frames *renewed = frames_renewed(model->frames);
    model->frames_after_tidying = frames_count(renewed);
    WITH_LOCK(&model->lock);
    model->old_frames = model->frames;
    model->frames = renewed;
}

void tidy_finish(struct model *model)
{
    table_free(&model->old_comms);
    if (!model->old_frames)
        return;
    frames_free(model->old_frames);
    model->old_frames = NULL;
    objects_free_stale(model->objects);
}
