/*
 * From a function's entry until it returns.
 *
 * The stack pointer is the same at both, and no two open calls share one. So the finder's `open` has them by
 * that, which pairs recursion, threads, signal handlers and coroutines alike. A call that an exception or a
 * longjmp abandons stays until its place is used again.
 *
 * When the watch ends, such a call must be told from one that is still running. It has been left if its
 * thread has since hit a probe further out, or shown a whole stack without its return address.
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
};

typedef VECTOR(struct open_call *) call_vector;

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
    if (caller && !caller->innermost && !caller->latest) {
        map_remove(&finder->callers, key);
        free(caller);
    }
    map_remove(&finder->open, key_of(call->place));
    free(call);
}

static struct interval interval_of(const struct finder *finder, const struct open_call *call,
                                   struct instant end)
{
    const char *name = finder->stats.options.name;
    return (struct interval){call->start, end, bytes_of(name, strlen(name))};
}

/* Frees the call. Without an end, it was abandoned, unless it left by a jump. */
static void close_call(struct finder *finder, struct open_call *call, const struct instant *end)
{
    struct latency_stats *stats = &finder->stats;
    struct interval interval = interval_of(finder, call, end ? *end : call->jumped);
    interval.ends_at_jump = !end;
    if (interval.end.time)
        finder_enter(finder, &interval, finder->lost_at);
    else if (scope_has(&finder->scope, &call->start))
        ++*(finder->lost_at >= call->start.time ? &stats->spanning_losses : &stats->unfinished);
    free_call(finder, call);
}

/* After a jump, it may have returned unseen. */
static void close_at_departure(struct finder *finder, struct open_call *call,
                               const struct departure *departure)
{
    if (call->left || (call->jumped.time && call->seen_at < call->jumped.time)) {
        close_call(finder, call, NULL);
        return;
    }
    struct interval interval = interval_of(finder, call, call->start);
    interval.end.time = departure->time;
    interval.ending = departure->ending;
    interval.unconfirmed = !call->seen_at;
    finder_enter_open(finder, &interval, finder->lost_at);
    free_call(finder, call);
}

/* Goroutines outlive every thread but the first. */
static bool departs(const struct open_call *call, const struct departure *departure)
{
    if (departure->ending != ENDING_EXIT)
        return departure->ending == ENDING_WATCH || call->start.pid == departure->pid;
    return departure->tid == (call->place.goroutine ? call->start.pid : call->start.tid);
}

void calls_end(struct finder *finder, const struct departure *departure)
{
    call_vector chosen = {0};
    map_each (slot, &finder->open)
        if (departs(slot->value, departure))
            vector_push(&chosen, slot->value);
    vector_each (call, &chosen)
        close_at_departure(finder, *call, departure);
    vector_free(&chosen);
    if (!finder->open.count)
        map_free(&finder->open);
    map_remove(&finder->depths, (uint32_t)departure->tid);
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
    call_vector chosen = {0};
    map_each (slot, &finder->open) {
        struct open_call *call = slot->value;
        if (left > finder->open.count / 2 ? call->left : call->start.time <= mean)
            vector_push(&chosen, call);
    }
    vector_each (call, &chosen)
        close_call(finder, *call, NULL);
    vector_free(&chosen);
}

static void open_call(struct finder *finder, struct stack_place place, uint64_t caller, struct instant start)
{
    struct open_call *call = map_get(&finder->open, key_of(place));
    if (call)
        close_call(finder, call, NULL);
    if (finder->open.count >= MAX_OPEN_CALLS)
        make_room(finder);
    call = memory_allocate(sizeof *call);
    *call = (struct open_call){place, start, .caller = caller};
    map_put(&finder->open, key_of(place), call);
    uint64_t key = caller_key(start, place.goroutine);
    if (!map_get(&finder->callers, key))
        map_put(&finder->callers, key, memory_new(struct caller));
    link_call(map_get(&finder->callers, key), call);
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
    struct open_call *call;
    if (steps & BOUNDARY_RESUME) {
        struct stack_place inner = {place.pid, place.goroutine, place.depth + sizeof(uint64_t)};
        if ((call = find_call(finder, inner, happening->ip)) && call->jumped.time)
            close_call(finder, call, &happening->at);
    }
    leave_deeper_calls(finder, happening->at, place);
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
    struct open_call *call;
    if (happening->schema->role == ROLE_CALL)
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
    const struct tracepoint_schema *schema = happening->schema;
    bool is_ours = schema->role == ROLE_PROBE;
    if ((!is_ours && schema->role != ROLE_CALL && schema->role != ROLE_RETURN) ||
        !text_equal(schema->subject, finder->stats.options.name))
        return;
    if (is_ours)
        take_probe(finder, happening);
    else
        take_counted(finder, happening);
}
