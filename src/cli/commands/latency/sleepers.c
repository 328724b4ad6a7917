#include "cli/commands/latency/sleepers.h"

#define CLIP_DURATION (200 * NS_PER_MS)

struct sleeper {
    uint64_t last_event;
    struct time_range range; /* of the clip, or zeros */
    uint64_t woke_at;        /* its first event after that, or 0 */
    struct clip clip;
};

void sleepers_take(struct sleepers *sleepers, const struct sample_identity *identity)
{
    struct sleeper *sleeper = map_intern(&sleepers->by_thread, (uint32_t)identity->tid, sizeof *sleeper);
    sleeper->last_event = identity->time;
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
    uint64_t last = sleeper->last_event;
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
    CLEANUP(map_free) struct map all = map_copy(&sleepers->by_thread);
    map_each (slot, &all) {
        struct sleeper *sleeper = slot->value;
        if (sleeper->last_event >= before)
            continue;
        if (finder_is_inside(finder, (int32_t)slot->key)) {
            if (sleeper->range.last != sleeper->last_event)
                cut_clip(sleepers, sleeper, history, oldest);
        } else if (!sleeper->range.last || sleeper->last_event < history_extent(history).first) {
            drop_clip(sleepers, sleeper);
            map_delete(&sleepers->by_thread, slot->key);
        }
    }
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
    map_each (slot, &sleepers->by_thread)
        drop_clip(sleepers, slot->value);
    map_delete_all(&sleepers->by_thread);
}
