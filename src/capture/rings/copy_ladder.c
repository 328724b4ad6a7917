#include "capture/rings/copy_ladder.h"

#include "event/abi.h"

/* The top rung is this many times the usual size, or more if the ring then still holds so many ms. */
#define STRIDE 4
#define TOP_SLACK_MS 10
#define MIN_SAMPLES_IN_RING 8

/* From the usual rung on, it climbs when more than one stack in so many is cut, and a few have been. */
#define CUT_ONE_IN UINT64_C(100)
#define TOLERATED_CUTS 2

/* A rung above the usual is not worth its room for fewer than one stack in so many. */
#define HELPED_ONE_IN 1000

/* Patience starts at a second, and doubles with each step down, so that no program keeps it switching. */
#define MIN_PATIENCE 1000
#define MAX_PATIENCE_FACTOR 32

static size_t choose_top(size_t usual, size_t ring_size, uint64_t rate)
{
    size_t top = 64 * KIB;
    while (top > STRIDE * usual && top * (rate * TOP_SLACK_MS / 1000) > ring_size)
        top /= 2;
    while (top > usual && top * MIN_SAMPLES_IN_RING > ring_size)
        top /= 2;
    return top;
}

static void add_rung(struct copy_ladder *ladder, size_t size)
{
    ladder->sizes[ladder->count++] = (uint32_t)MIN(size, ABI_LARGEST_RECORD);
}

struct copy_ladder copy_ladder_make(uint32_t usual_size, size_t ring_size, uint64_t rate)
{
    struct copy_ladder ladder = {0};
    if (usual_size >= ABI_LARGEST_RECORD)
        return ladder;
    if (usual_size > COPY_NEEDS_SMALLEST)
        add_rung(&ladder, MAX(usual_size / STRIDE, COPY_NEEDS_SMALLEST));
    ladder.usual = ladder.rung = ladder.count;
    add_rung(&ladder, usual_size);
    size_t top = choose_top(usual_size, ring_size, rate);
    if (!ladder.usual && top / 2 > usual_size)
        add_rung(&ladder, top / 2);
    if (top > usual_size)
        add_rung(&ladder, top);
    ladder.patience = MAX(rate, MIN_PATIENCE);
    ladder.max_patience = MAX_PATIENCE_FACTOR * ladder.patience;
    return ladder.count > 1 ? ladder : (struct copy_ladder){0};
}

static void step_to(struct copy_ladder *ladder, unsigned rung)
{
    if (rung < ladder->rung)
        ladder->patience = MIN(2 * ladder->patience, ladder->max_patience);
    ladder->rung = rung;
    ladder->excess = ladder->seen = ladder->helped = 0;
    ladder->has_just_stepped = true;
}

static void count_needs(struct copy_ladder *ladder, const struct copy_needs *needs)
{
    uint64_t samples = copy_needs_total(needs);
    ladder->rest -= MIN(ladder->rest, samples);
    ladder->excess += CUT_ONE_IN * copy_needs_above(needs, ladder->sizes[ladder->rung]);
    ladder->excess -= MIN(ladder->excess, samples);
    ladder->seen += samples;
    if (ladder->rung)
        ladder->helped += copy_needs_above(needs, ladder->sizes[ladder->rung - 1]);
}

static bool should_climb(const struct copy_ladder *ladder, const struct copy_needs *needs)
{
    if (ladder->rung < ladder->usual)
        return copy_needs_above(needs, ladder->sizes[ladder->rung]);
    return ladder->rung + 1 < ladder->count && !ladder->rest && ladder->excess > CUT_ONE_IN * TOLERATED_CUTS;
}

static bool would_fit_below(const struct copy_ladder *ladder)
{
    if (ladder->rung > ladder->usual)
        return ladder->helped * HELPED_ONE_IN < ladder->seen;
    return ladder->rung && !ladder->helped;
}

void copy_ladder_update(struct copy_ladder *ladder, const struct copy_needs *needs, uint64_t lost)
{
    /* The kernel tells of a loss with a later record, so this one may be the last rung's. */
    bool is_too_high = lost && ladder->rung > ladder->usual && !ladder->has_just_stepped;
    ladder->has_just_stepped = false;
    count_needs(ladder, needs);
    if (lost) {
        ladder->rest = ladder->patience;
        ladder->excess = 0;
    }
    bool is_due = ladder->seen >= ladder->patience;
    if (should_climb(ladder, needs))
        step_to(ladder, ladder->rung + 1);
    else if (is_too_high || (is_due && would_fit_below(ladder)))
        step_to(ladder, ladder->rung - 1);
    else if (is_due)
        ladder->seen = ladder->helped = 0;
}

bool copy_ladder_has(const struct copy_ladder *ladder, size_t size)
{
    for (unsigned rung = 0; rung < ladder->count; rung++)
        if (ladder->sizes[rung] == size)
            return true;
    return false;
}
