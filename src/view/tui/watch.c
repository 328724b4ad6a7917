#include "view/tui/watch.h"

#include "process/gc.h"

/* So a sample's weight halves every two refreshes. */
#define DECAY 0.70710678

/* A round takes about twice this, so a refresh is as often early as late. */
#define EARLINESS (50 * NS_PER_MS)

/* Workers' stacks are raw addresses, of which there are far more than there are stacks of functions. */
#define LONGEST_HARVEST_INTERVAL (2 * NS_PER_SECOND)

#define GC_INTERVAL (10 * NS_PER_SECOND)
#define MAX_OLD_WARNINGS 100

void watch_open(struct watch *watch, struct capture *capture, const char *name)
{
    watch->capture = capture;
    /* Otherwise JIT code would be named as it is sampled, which is before its name has been read. */
    capture->model->objects->origin.monotonic_clock = false;
    watch->source = (struct ranking_source){name, .is_live = true};
    vector_each (event, &capture->event_fds.events.all) {
        if (event_is_dummy(&(*event)->attr))
            continue;
        vector_push(&watch->source.events, (struct ranking_event){*event});
        vector_push(&watch->counted, 0);
        watch->source.has_stacks |= event_has_stacks(&(*event)->attr);
    }
    live_filter_open(&watch->filter);
    live_open(&watch->live, capture->jobs, watch->source.has_stacks && !watch->no_inline, &watch->filter);
    watch->browser.profile = &watch->live.profile;
    watch->browser.source = &watch->source;
}

void watch_begin(struct watch *watch, uint64_t wait)
{
    watch->refreshed_at = watch->harvested_at = watch->last_gc = thread_now();
    watch->due = watch->refreshed_at + wait;
}

void watch_close(struct watch *watch)
{
    browser_close(&watch->browser);
    live_close(&watch->live);
    live_filter_close(&watch->filter);
    vector_free(&watch->source.events);
    vector_free(&watch->counted);
}

static void shorten_warnings(struct warnings *warnings)
{
    CLEANUP(string_vector_free) string_vector texts = {0};
    warnings_take(warnings, &texts);
    for (size_t i = 0; i < MIN(texts.count, MAX_OLD_WARNINGS); i++)
        warnings_add(warnings, "%s", texts.items[i]);
}

static void harvest(struct watch *watch)
{
    bool paused = watch->browser.paused;
    if (!paused && !watch->has_faded)
        live_fade(&watch->live, watch->forgets ? 0 : DECAY);
    watch->has_faded |= !paused;
    live_harvest(&watch->live, !paused);
}

/* What one round sets aside is freed after the next. By then no stack or cache of ours may point to it. */
static void collect_garbage(struct watch *watch, uint64_t now)
{
    if (watch->is_in_gc)
        live_forget_frames(&watch->live);
    watch->is_in_gc = watch->capture->wants_gc =
        now - watch->last_gc >= GC_INTERVAL || gc_is_urgent(watch->capture->model);
    if (watch->is_in_gc) {
        watch->last_gc = now;
        shorten_warnings(watch->capture->model->warnings);
    }
}

static void take_counts(struct watch *watch, uint64_t now)
{
    const struct live *live = &watch->live;
    double seconds = (double)MAX(now - watch->refreshed_at, 1) / (double)NS_PER_SECOND;
    for (size_t i = 0; i < watch->source.events.count; i++) {
        struct ranking_event *event = &watch->source.events.items[i];
        uint64_t samples =
            event->event->index < live->samples.count ? live->samples.items[event->event->index] : 0;
        if (!watch->browser.paused)
            event->samples = (uint64_t)((double)(samples - watch->counted.items[i]) / seconds + 0.5);
        watch->counted.items[i] = samples;
    }
    watch->source.lost = live->lost;
    watch->source.throttled = live->throttled;
    watch->refreshed_at = now;
}

bool watch_advance(struct watch *watch, bool last)
{
    uint64_t now = thread_now();
    bool is_due = last || now + EARLINESS >= watch->due;
    /* The browser's rows are copies, so they stay as they are until the refresh. */
    bool needs_gc = watch->is_in_gc || gc_is_urgent(watch->capture->model);
    if (!is_due && !needs_gc && now - watch->harvested_at < LONGEST_HARVEST_INTERVAL)
        return false;
    WITH_LOCK(&watch->lock);
    harvest(watch);
    watch->harvested_at = now;
    collect_garbage(watch, now);
    if (!is_due)
        return false;
    struct profile old;
    if (live_compact(&watch->live, &old)) {
        browser_carry_over(&watch->browser);
        profile_close(&old);
    }
    take_counts(watch, now);
    watch->has_faded = false;
    watch->due = MAX(watch->due + watch->period, now + watch->period / 2);
    return true;
}
