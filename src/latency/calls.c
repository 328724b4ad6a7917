/*
 * From a function's entry until it returns.
 *
 * The stack pointer is the same at both, and no two open calls share one. So the finder's `open` has them by
 * that, which pairs recursion, threads, signal handlers and coroutines alike. A call that an exception or a
 * longjmp abandons stays until its place is used again.
 */
#include "latency/pairing.h"

#include "base/text.h"
#include "binary/boundaries.h"

#define MOST_OPEN_CALLS ((size_t)1 << 18)

/* Go moves stacks, and goroutines move between threads, so there it is a depth in a goroutine. */
struct stack_place {
    uint64_t pid, goroutine, depth;
};

struct call {
    struct stack_place place;
    struct instant start, jumped; /* the latest jump that may have left the probed code, or zeros */
    uint64_t caller;
    bool repeats; /* it has jumped to the entry, which is no new call */
};

static uint64_t key_of(struct stack_place place)
{
    return table_hash(&place, sizeof place);
}

static struct call *find_call(struct finder *finder, struct stack_place place, uint64_t caller)
{
    struct call *call = map_get(&finder->open, key_of(place));
    return call && call->caller == caller && memcmp(&call->place, &place, sizeof place) == 0 ? call : NULL;
}

/* Frees the call. Without an end, it was abandoned, unless it left by a jump. */
static void close_call(struct finder *finder, struct call *call, const struct instant *end)
{
    struct census *census = &finder->census;
    const char *name = census->options.name;
    struct interval interval = {call->start, end ? *end : call->jumped, bytes_of(name, strlen(name)), !end};
    if (interval.end.time)
        finder_enter(finder, &interval, finder->lost_at);
    else if (scope_has(&finder->scope, &call->start))
        ++*(finder->lost_at >= call->start.time ? &census->spanning_losses : &census->unfinished);
    map_remove(&finder->open, key_of(call->place));
    free(call);
}

/* Closes the calls that began by `time`, of one thread or with a tid of -1 of all. */
static void close_calls(struct finder *finder, int32_t tid, uint64_t time)
{
    VECTOR(struct call *) chosen = {0};
    map_each (slot, &finder->open) {
        struct call *call = slot->value;
        if (call->start.time <= time && (tid < 0 || (call->start.tid == tid && !call->place.goroutine)))
            vector_push(&chosen, call);
    }
    vector_each (call, &chosen)
        close_call(finder, *call, NULL);
    vector_free(&chosen);
    if (!finder->open.count)
        map_free(&finder->open);
}

void calls_end_thread(struct finder *finder, int32_t tid)
{
    close_calls(finder, tid, UINT64_MAX);
    map_remove(&finder->depths, (uint32_t)tid);
}

static void close_older_half(struct finder *finder)
{
    uint64_t mean = 0;
    map_each (slot, &finder->open)
        mean += ((const struct call *)slot->value)->start.time / finder->open.count + 1;
    close_calls(finder, -1, mean);
}

static void open_call(struct finder *finder, struct stack_place place, uint64_t caller, struct instant start)
{
    struct call *call = map_get(&finder->open, key_of(place));
    if (call)
        close_call(finder, call, NULL);
    if (finder->open.count >= MOST_OPEN_CALLS)
        close_older_half(finder);
    call = memory_allocate(sizeof *call);
    *call = (struct call){place, start, .caller = caller};
    map_put(&finder->open, key_of(place), call);
}

/* One instruction can be several steps, which happen in this order. */
static void take_probe(struct finder *finder, const struct happening *happening)
{
    int64_t steps = happening_number(happening, DETAIL_STEPS);
    uint64_t caller = (uint64_t)happening_number(happening, DETAIL_CALLER);
    struct stack_place place = {(uint32_t)happening->at.pid,
                                (uint64_t)happening_number(happening, DETAIL_GOROUTINE),
                                (uint64_t)happening_number(happening, DETAIL_STACK_TOP) -
                                    (uint64_t)happening_number(happening, DETAIL_STACK)};
    struct call *call;
    if (steps & BOUNDARY_RESUME) {
        struct stack_place inner = {place.pid, place.goroutine, place.depth + sizeof(uint64_t)};
        if ((call = find_call(finder, inner, happening->ip)) && call->jumped.time)
            close_call(finder, call, &happening->at);
    }
    if (steps & BOUNDARY_ENTER) {
        if ((call = find_call(finder, place, caller)) && call->repeats)
            call->repeats = false;
        else
            open_call(finder, place, caller, happening->at);
    }
    if (!(steps & ~(int64_t)(BOUNDARY_RESUME | BOUNDARY_ENTER)) || !(call = find_call(finder, place, caller)))
        return;
    call->repeats = steps & BOUNDARY_REPEAT;
    if (steps & BOUNDARY_JUMP)
        call->jumped = happening->at;
    if (steps & BOUNDARY_RETURN)
        close_call(finder, call, &happening->at);
}

/* perf's probes give no stack pointer, so counting them has to do. */
static void take_counted(struct finder *finder, const struct happening *happening)
{
    uint32_t tid = (uint32_t)happening->at.tid;
    uintptr_t depth = (uintptr_t)map_get(&finder->depths, tid);
    struct call *call;
    if (happening->meaning->role == ROLE_CALL)
        open_call(finder, (struct stack_place){tid, 0, ++depth}, 0, happening->at);
    else if (depth && (call = find_call(finder, (struct stack_place){tid, 0, depth--}, 0)))
        close_call(finder, call, &happening->at);
    if (depth)
        map_put(&finder->depths, tid, (void *)depth);
    else
        map_remove(&finder->depths, tid);
}

void calls_take(struct finder *finder, const struct happening *happening)
{
    const struct meaning *meaning = happening->meaning;
    bool is_ours = meaning->role == ROLE_PROBE;
    if ((!is_ours && meaning->role != ROLE_CALL && meaning->role != ROLE_RETURN) ||
        !text_equal(meaning->subject, finder->census.options.name))
        return;
    if (is_ours)
        take_probe(finder, happening);
    else
        take_counted(finder, happening);
}
