#include "cli/commands/latency/sleepers.h"

#define CLIP_DURATION (200 * NS_PER_MS)

struct sleeper {
    uint64_t heard_at;
    struct time_range range; /* of the clip, or zeros */
    uint64_t woke_at;        /* its first event after that, or 0 */
    struct clip clip;
};

void sleepers_hear(struct sleepers *sleepers, const struct sample_identity *identity)
{
    struct sleeper *sleeper = map_get(&sleepers->by_thread, (uint32_t)identity->tid);
    if (!sleeper)
        map_put(&sleepers->by_thread, (uint32_t)identity->tid, sleeper = memory_new(struct sleeper));
    sleeper->heard_at = identity->time;
    if (!sleeper->woke_at)
        sleeper->woke_at = identity->time;
}

static void drop_clip(struct sleepers *sleepers, struct sleeper *sleeper)
{
    sleepers->size -= clip_size(&sleeper->clip);
    clip_free(&sleeper->clip);
    sleeper->range = (struct time_range){0};
}

static void cut_clip(struct sleepers *sleepers, struct sleeper *sleeper, struct history *history,
                     uint64_t oldest)
{
    drop_clip(sleepers, sleeper);
    uint64_t last = sleeper->heard_at;
    if (last < oldest || sleepers->size >= sleepers->max_size)
        return;
    sleeper->range = (struct time_range){MAX(last - MIN(last, CLIP_DURATION), oldest), last};
    sleeper->woke_at = 0;
    history_cut(history, sleeper->range, &sleeper->clip);
    sleepers->size += clip_size(&sleeper->clip);
}

void sleepers_update(struct sleepers *sleepers, struct history *history, const struct finder *finder,
                     uint64_t oldest, uint64_t before)
{
    int_vector gone = {0};
    map_each (slot, &sleepers->by_thread) {
        struct sleeper *sleeper = slot->value;
        if (sleeper->heard_at >= before)
            continue;
        if (finder_is_inside(finder, (int32_t)slot->key)) {
            if (sleeper->range.last != sleeper->heard_at)
                cut_clip(sleepers, sleeper, history, oldest);
        } else if (!sleeper->range.last || sleeper->heard_at < history_extent(history).first) {
            drop_clip(sleepers, sleeper);
            free(sleeper);
            vector_push(&gone, (int)slot->key);
        }
    }
    vector_each (tid, &gone)
        map_remove(&sleepers->by_thread, (uint32_t)*tid);
    vector_free(&gone);
}

uint64_t sleepers_add_clip(const struct sleepers *sleepers, const struct window *window, uint64_t oldest,
                           struct clip *clip)
{
    const struct sleeper *sleeper = map_get(&sleepers->by_thread, (uint32_t)window->interval.end.tid);
    if (!sleeper || sleeper->range.last < window->interval.start.time || sleeper->range.first >= oldest ||
        (sleeper->woke_at && sleeper->woke_at < MIN(oldest, window->interval.end.time)))
        return oldest;
    clip_add(clip, &sleeper->clip);
    return sleeper->range.first;
}

void sleepers_free(struct sleepers *sleepers)
{
    map_each (slot, &sleepers->by_thread) {
        drop_clip(sleepers, slot->value);
        free(slot->value);
    }
    map_free(&sleepers->by_thread);
}
