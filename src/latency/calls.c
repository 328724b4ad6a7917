/*
 * From a function's entry until it returns.
 *
 * The stack pointer is the same at both, and no two open calls share one. So the finder's `open` has them by
 * that, which pairs recursion, threads, signal handlers and coroutines alike. A call that an exception or a
 * longjmp abandons stays until its place is used again.
 *
 * When the watch ends, such a call must be distinguished from one that is still running. It has been left if
 * its thread has since hit a probe further out, or shown a whole stack without its return address.
 */
#include "latency/pairing.h"

#include "base/text.h"
#include "binary/code/boundaries.h"

#define MAX_OPEN_CALLS ((size_t)1 << 18)

/* Go moves stacks, and goroutines move between threads, so there it is a depth in a goroutine. */
struct stack_place {
    uint64_t pid, goroutine, depth;
};

struct open_call {
    struct stack_place place;
    struct instant start, jumped; /* the latest jump that may have left the probed code, or zeros */
    uint64_t caller;
    bool repeats; /* it has jumped to the entry, which is no new call */

    bool left;
    uint64_t seen_at;                /* when its thread's latest stack had it, or 0 */
    struct open_call *outer, *inner; /* unless it was left */

    struct hit_data arguments;
    uint8_t raw[];
};

/* A thread or a goroutine that is in a call. */
struct caller {
    struct open_call *innermost;
    struct open_call *latest; /* to begin, even if it was left since: a coroutine may come back to it */
};

static uint64_t key_of(struct stack_place place)
{
    return table_hash(&place, sizeof place);
}

static struct open_call *find_call(struct finder *finder, struct stack_place place, uint64_t caller)
{
    struct open_call *call = map_get(&finder->open, key_of(place));
    return call && call->caller == caller && memcmp(&call->place, &place, sizeof place) == 0 ? call : NULL;
}

static uint64_t caller_key(struct instant at, uint64_t goroutine)
{
    return goroutine ? key_of((struct stack_place){(uint32_t)at.pid, goroutine}) : (uint32_t)at.tid;
}

static void link_call(struct caller *caller, struct open_call *call)
{
    call->left = false;
    call->inner = NULL;
    call->outer = caller->innermost;
    if (call->outer)
        call->outer->inner = call;
    caller->innermost = caller->latest = call;
}

static void leave_call(struct caller *caller, struct open_call *call)
{
    if (call->outer)
        call->outer->inner = call->inner;
    *(call->inner ? &call->inner->outer : &caller->innermost) = call->outer;
    call->left = true;
}

static void free_call(struct finder *finder, struct open_call *call)
{
    uint64_t key = caller_key(call->start, call->place.goroutine);
    struct caller *caller = map_get(&finder->callers, key);
    if (caller && !call->left)
        leave_call(caller, call);
    if (caller && caller->latest == call)
        caller->latest = NULL;
    if (caller && !caller->innermost && !caller->latest)
        map_delete(&finder->callers, key);
    map_delete(&finder->open, key_of(call->place));
}

static struct interval interval_of(const struct finder *finder, const struct open_call *call,
                                   struct instant end)
{
    const char *name = finder->stats.options.name;
    return (struct interval){call->start, end, bytes_of(name, strlen(name)), .arguments = call->arguments};
}

/* Frees the call. Without an end, it was abandoned, unless it left by a jump. */
static void close_call(struct finder *finder, struct open_call *call, const struct instant *end)
{
    struct latency_stats *stats = &finder->stats;
    struct interval interval = interval_of(finder, call, end ? *end : call->jumped);
    interval.ends_at_jump = !end;
    if (interval.end.time)
        finder_enter(finder, &interval, finder->lost_at);
    else if (finder_covers(finder, &(struct interval){call->start, call->start}))
        ++*(finder->lost_at >= call->start.time ? &stats->spanning_losses : &stats->unfinished);
    free_call(finder, call);
}

/* After a jump, it may have returned unseen. */
static void close_at_cutoff(struct finder *finder, struct open_call *call,
                            const struct interval_cutoff *cutoff)
{
    if (call->left || (call->jumped.time && call->seen_at < call->jumped.time)) {
        close_call(finder, call, NULL);
        return;
    }
    struct interval interval = interval_of(finder, call, call->start);
    interval.end.time = cutoff->time;
    interval.ending = cutoff->ending;
    interval.unconfirmed = !call->seen_at;
    finder_enter_open(finder, &interval, finder->lost_at);
    free_call(finder, call);
}

/* Goroutines outlive every thread but the first. */
static bool is_cut_off(const struct open_call *call, const struct interval_cutoff *cutoff)
{
    if (cutoff->ending != ENDING_EXIT)
        return cutoff->ending == ENDING_WATCH || call->start.pid == cutoff->pid;
    return cutoff->tid == (call->place.goroutine ? call->start.pid : call->start.tid);
}

void calls_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    CLEANUP(map_free) struct map all = map_copy(&finder->open);
    map_each (slot, &all)
        if (is_cut_off(slot->value, cutoff))
            close_at_cutoff(finder, slot->value, cutoff);
    if (!finder->open.count)
        map_free(&finder->open);
    map_remove(&finder->depths, (uint32_t)cutoff->tid);
}

bool calls_are_open(const struct finder *finder, int32_t tid)
{
    const struct caller *caller = map_get(&finder->callers, (uint32_t)tid);
    return caller && caller->innermost;
}

/* Looks from *index on, and round, and leaves it at the address. */
static bool find_address(const struct sample *sample, uint64_t address, size_t *index)
{
    size_t length = sample_callchain_length(sample);
    for (size_t tries = 0; tries < length; tries++, *index = (*index + 1) % length)
        if (sample_callchain_entry(sample, *index) == address)
            return true;
    return false;
}

void calls_check_stack(struct finder *finder, const struct event *event, const struct sample *sample)
{
    struct caller *caller = map_get(&finder->callers, (uint32_t)sample->identity.tid);
    size_t index = 0;
    if (!caller || !find_address(sample, (uint64_t)PERF_CONTEXT_USER, &index))
        return;
    if (caller->latest && caller->latest->left && find_address(sample, caller->latest->caller, &index))
        link_call(caller, caller->latest);
    bool is_whole = event->attr.sample_max_stack == STACK_MAX_FRAMES &&
                    !abi_is_context(sample_callchain_entry(sample, sample_callchain_length(sample) - 1));
    for (struct open_call *call = caller->innermost; call && call->caller; call = call->outer) {
        call->seen_at = find_address(sample, call->caller, &index) ? sample->identity.time : 0;
        if (!call->seen_at && !is_whole)
            return;
        if (!call->seen_at)
            leave_call(caller, call);
    }
}

static void leave_deeper_calls(struct finder *finder, struct instant at, struct stack_place place)
{
    struct caller *caller = map_get(&finder->callers, caller_key(at, place.goroutine));
    while (caller && caller->innermost && caller->innermost->place.depth > place.depth)
        leave_call(caller, caller->innermost);
}

/* Closes those that were left, or if they are few, the older half. */
static void make_room(struct finder *finder)
{
    uint64_t mean = 0;
    size_t left = 0;
    map_each (slot, &finder->open) {
        const struct open_call *call = slot->value;
        mean += call->start.time / finder->open.count + 1;
        left += call->left;
    }
    CLEANUP(map_free) struct map all = map_copy(&finder->open);
    map_each (slot, &all) {
        struct open_call *call = slot->value;
        if (left > all.count / 2 ? call->left : call->start.time <= mean)
            close_call(finder, call, NULL);
    }
}

static void open_call(struct finder *finder, struct stack_place place, uint64_t caller, const struct hit *hit)
{
    struct instant start = hit->at;
    struct open_call *call = map_get(&finder->open, key_of(place));
    if (call)
        close_call(finder, call, NULL);
    if (finder->open.count >= MAX_OPEN_CALLS)
        make_room(finder);
    call = memory_allocate(sizeof *call + hit->raw.size);
    *call = (struct open_call){place, start, .caller = caller, .arguments = hit_data_of(hit)};
    call->arguments.raw.data = memcpy(call->raw, hit->raw.data, hit->raw.size);
    map_put(&finder->open, key_of(place), call);
    link_call(map_intern(&finder->callers, caller_key(start, place.goroutine), sizeof(struct caller)), call);
}

/* One instruction can be several steps, which happen in this order. */
static void take_probe(struct finder *finder, const struct hit *hit)
{
    int64_t steps = hit_number(hit, HIT_STEPS);
    uint64_t caller = (uint64_t)hit_number(hit, HIT_CALLER);
    struct stack_place place = {(uint32_t)hit->at.pid, (uint64_t)hit_number(hit, HIT_GOROUTINE),
                                (uint64_t)hit_number(hit, HIT_STACK_TOP) -
                                    (uint64_t)hit_number(hit, HIT_STACK)};
    struct open_call *call;
    /* A call pushes its return address, or else leaves it in a register. */
    for (size_t pushed = 0; (steps & BOUNDARY_RESUME) && pushed <= sizeof(uint64_t);
         pushed += sizeof(uint64_t)) {
        struct stack_place inner = {place.pid, place.goroutine, place.depth + pushed};
        call = find_call(finder, inner, hit->ip);
        if (call && call->jumped.time)
            close_call(finder, call, &hit->at);
    }
    leave_deeper_calls(finder, hit->at, place);
    if (steps & BOUNDARY_ENTER) {
        call = find_call(finder, place, caller);
        if (call && call->repeats)
            call->repeats = false;
        else
            open_call(finder, place, caller, hit);
    }
    call = steps & ~(int64_t)(BOUNDARY_RESUME | BOUNDARY_ENTER) ? find_call(finder, place, caller) : NULL;
    if (!call)
        return;
    call->repeats = steps & BOUNDARY_REPEAT;
    if (steps & BOUNDARY_JUMP)
        call->jumped = hit->at;
    if (steps & BOUNDARY_RETURN)
        close_call(finder, call, &hit->at);
}

/* perf's probes give no stack pointer, so counting them has to do. */
static void take_counted(struct finder *finder, const struct hit *hit)
{
    uint32_t tid = (uint32_t)hit->at.tid;
    uintptr_t depth = (uintptr_t)map_get(&finder->depths, tid);
    struct open_call *call = NULL;
    if (hit->schema->role == ROLE_CALL)
        open_call(finder, (struct stack_place){tid, 0, ++depth}, 0, hit);
    else if (depth)
        call = find_call(finder, (struct stack_place){tid, 0, depth--}, 0);
    if (call)
        close_call(finder, call, &hit->at);
    if (depth)
        map_put(&finder->depths, tid, (void *)depth);
    else
        map_remove(&finder->depths, tid);
}

void calls_take(struct finder *finder, const struct hit *hit)
{
    if (!role_is_probe(hit->schema->role) || !text_equal(hit->schema->subject, finder->stats.options.name))
        return;
    if (hit->schema->role == ROLE_PROBE)
        take_probe(finder, hit);
    else
        take_counted(finder, hit);
}
