#include "process/timeline.h"

/* A record can be this much later than its writer promised, and still find its version. */
#define SUPERSEDED_GRACE (200 * NS_PER_MS)

/* A task runs on in the kernel after its exit record, for seconds if it has much memory to free. */
#define ENDED_GRACE (10 * NS_PER_SECOND)

struct version timelines_latest(const struct timelines *timelines, int32_t id)
{
    const struct timeline *timeline = timelines_get(timelines, id);
    return timeline ? *vector_last(&timeline->versions) : (struct version){0};
}

struct version timelines_at(const struct timelines *timelines, int32_t id, uint64_t time, uint64_t *from,
                            uint64_t *until)
{
    const struct timeline *timeline = timelines_get(timelines, id);
    if (!timeline)
        return (struct version){0};
    size_t begun;
    vector_count_up_to(begun, &timeline->versions, from, time);
    struct version version = begun ? timeline->versions.items[begun - 1] : (struct version){0};
    *from = MAX(*from, version.from);
    if (begun < timeline->versions.count)
        *until = MIN(*until, timeline->versions.items[begun].from);
    return version;
}

static void release(const struct version *version)
{
    space_release(version->space);
    cmdline_release(version->cmdline);
}

struct timeline *timelines_push(struct timelines *timelines, int32_t id, struct version version)
{
    struct timeline *timeline = timelines_get(timelines, id);
    if (!timeline) {
        timeline = memory_new(struct timeline);
        map_put(&timelines->by_id, (uint32_t)id, timeline);
    } else if (version.from <= vector_last(&timeline->versions)->from) {
        version.from = vector_last(&timeline->versions)->from;
        release(vector_last(&timeline->versions));
        timeline->versions.count--;
    } else {
        vector_push(&timelines->superseded, (struct timeline_change){version.from, id});
    }
    vector_push(&timeline->versions, version);
    return timeline;
}

void timelines_end(struct timelines *timelines, int32_t id, uint64_t time)
{
    timelines_get(timelines, id)->ended = MAX(time, 1);
    vector_push(&timelines->ended, (struct timeline_change){MAX(time, 1), id});
}

static void drop_versions(struct timeline *timeline, size_t count)
{
    for (size_t i = 0; i < count; i++)
        release(&timeline->versions.items[i]);
    vector_drop_front(&timeline->versions, count);
}

static void timeline_free(struct timeline *timeline)
{
    drop_versions(timeline, timeline->versions.count);
    vector_free(&timeline->versions);
    free(timeline);
}

static size_t count_passed(const change_queue *changes, uint64_t horizon, uint64_t grace)
{
    size_t passed = 0;
    while (passed < changes->count && saturating_add(changes->items[passed].time, grace) < horizon)
        passed++;
    return passed;
}

void timelines_retire(struct timelines *timelines, uint64_t horizon)
{
    size_t passed = count_passed(&timelines->superseded, horizon, SUPERSEDED_GRACE);
    for (size_t i = 0; i < passed; i++) {
        struct timeline *timeline = timelines_get(timelines, timelines->superseded.items[i].id);
        if (!timeline)
            continue;
        size_t begun;
        vector_count_up_to(begun, &timeline->versions, from, horizon - SUPERSEDED_GRACE);
        if (begun > 1)
            drop_versions(timeline, begun - 1);
    }
    vector_drop_front(&timelines->superseded, passed);

    passed = count_passed(&timelines->ended, horizon, ENDED_GRACE);
    for (size_t i = 0; i < passed; i++) {
        struct timeline_change change = timelines->ended.items[i];
        struct timeline *timeline = timelines_get(timelines, change.id);
        /* The id may have been given to a new task since. */
        if (timeline && timeline->ended == change.time) {
            timeline_free(timeline);
            map_remove(&timelines->by_id, (uint32_t)change.id);
        }
    }
    vector_drop_front(&timelines->ended, passed);
}

void timelines_free(struct timelines *timelines)
{
    map_each (slot, &timelines->by_id)
        timeline_free(slot->value);
    map_free(&timelines->by_id);
    vector_free(&timelines->superseded);
    vector_free(&timelines->ended);
}
