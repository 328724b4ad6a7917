#include "process/gc.h"

#include "binary/evict.h"
#include "lib/trace/ticks.h"

/* Less waste than this is not worth a pass. */
#define SPARE_FRAMES 16384
#define SPARE_NAMES 1024
#define SPARE_BINARIES 32
#define SPARE_BINARY_BYTES (8 * MIB)

/* Urgent passes may take one part in this many of the time. */
#define COST_SHARE 10

/* By this long after its exit record, a process has left its own code for good. */
#define EXIT_GRACE (200 * NS_PER_MS)

void gc_keep_names(struct model *model, bool with_sources)
{
    model->gc.keeps_names = true;
    model->gc.keeps_sources = with_sources;
}

void gc_keep_sampled_since(struct model *model, uint64_t epoch)
{
    model->gc.keeps_sampled = true;
    model->gc.kept_epoch = epoch;
}

/* What is mapped now was marked in the last pass, or has been interned since. */
uint64_t gc_epoch(const struct model *model)
{
    return model->objects->epoch - MIN(model->objects->epoch, 1);
}

/* Marks the objects of the frames from `first` on as sampled. Returns the number of frames. */
static size_t mark_frames(struct frames *frames, size_t first)
{
    for (const struct frame *frame; (frame = frames_find(frames, first)); first++) {
        struct object *object = frame->key.object, *parent = object->forked_from;
        object->was_sampled = true;
        if (parent)
            parent->was_sampled = true;
        if (object->identity.kind != OBJECT_FILE)
            continue;
        object_expect_lookup(object, frame_lookup_offset(frame));
        object_expect_lookup(object, frame->key.offset);
    }
    return first;
}

static void mark_sampled(struct model *model)
{
    struct gc *gc = &model->gc;
    if (!gc->keeps_names)
        return;
    if (gc->old_frames)
        gc->old_frames_marked = mark_frames(gc->old_frames, gc->old_frames_marked);
    gc->frames_marked = mark_frames(model->frames, gc->frames_marked);
}

void gc_prepare_loan(struct model *model)
{
    mark_sampled(model);
    AUTO_VECTOR object_vector all = objects_list(model->objects);
    vector_each (object, &all)
        evict_prepare_loan(*object, model->gc.keeps_sources);
}

bool gc_is_urgent(struct model *model)
{
    const struct gc *gc = &model->gc;
    bool has_many_new = model->objects->next_index - gc->objects_made > SPARE_BINARIES;
    return (has_many_new || gc->holds_too_much) && thread_now() >= gc->next_urgent_at;
}

static void mark_mapped(void *context, const struct mapping *mapping)
{
    (void)context;
    mapping->object->last_mapped = mapping->object->set->epoch;
}

/* Marks what a sample that is yet to come can fall in. */
static void mark_processes(struct model *model)
{
    WITH_LOCK(&model->lock);
    map_each (slot, &model->processes.by_id) {
        const struct timeline *process = slot->value;
        if (process->ended && process->ended + EXIT_GRACE < model->horizon)
            continue;
        const struct space *before = NULL;
        vector_each (version, &process->versions) {
            space_each_new(version->space, before, mark_mapped, NULL);
            before = version->space;
        }
    }
}

static void evict_unmapped(struct model *model)
{
    struct gc *gc = &model->gc;
    AUTO_VECTOR object_vector all = objects_list(model->objects), unmapped = {0};
    size_t bytes = 0;
    vector_each (object, &all) {
        size_t size = (*object)->last_mapped < gc_epoch(model) ? evict_held_size(*object) : 0;
        bytes += size;
        if (size)
            vector_push(&unmapped, *object);
    }
    gc->holds_too_much = unmapped.count > SPARE_BINARIES || bytes > SPARE_BINARY_BYTES;
    if (!gc->holds_too_much || !gc->keeps_names)
        return;
    vector_each (object, &unmapped)
        evict_object(*object, gc_epoch(model), gc->keeps_sources);
    memory_trim();
}

static bool is_in_use(void *context, const struct object *object)
{
    const struct model *model = context;
    if (model->gc.keeps_sampled && object->was_sampled && object->last_mapped >= model->gc.kept_epoch)
        return true;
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
    model->gc.old_comms = model->comms;
    model->comms = (struct table){0};
    map_each (slot, &model->threads.by_id) {
        struct timeline *thread = slot->value;
        vector_each (version, &thread->versions)
            if (version->comm)
                version->comm = table_intern_text(&model->comms, version->comm, strlen(version->comm));
    }
}

static void renew_frames(struct model *model)
{
    struct gc *gc = &model->gc;
    struct frames *renewed = frames_renewed(model->frames);
    gc->old_frames_marked = gc->frames_marked;
    gc->frames_marked = gc->frames_after = frames_count(renewed);
    WITH_LOCK(&model->lock);
    gc->old_frames = model->frames;
    model->frames = renewed;
}

void gc_begin(struct model *model)
{
    struct gc *gc = &model->gc;
    uint64_t started = thread_now(), cpu_time = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID);
    gc->objects_made = model->objects->next_index;
    mark_processes(model);
    mark_sampled(model);
    pthread_mutex_lock(&model->lock);
    renew_names(model);
    bool any_stale = objects_age(model->objects, is_in_use, model);
    pthread_mutex_unlock(&model->lock);
    if (any_stale || frames_find(model->frames, 2 * gc->frames_after + SPARE_FRAMES))
        renew_frames(model);
    uint64_t cost = ticks_of_kernel_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_time;
    gc->next_urgent_at = started + cost * COST_SHARE;
    evict_unmapped(model);
}

void gc_finish(struct model *model)
{
    struct gc *gc = &model->gc;
    table_free(&gc->old_comms);
    if (!gc->old_frames)
        return;
    mark_sampled(model);
    frames_free(gc->old_frames);
    gc->old_frames = NULL;
    objects_free_stale(model->objects);
    memory_trim();
}
