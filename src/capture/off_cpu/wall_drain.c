/*
 * From the records in wall time's rings, and from remote stacks, to moments; and their waits to the worker.
 */
#include "base/text.h"
#include "capture/off_cpu/wall.h"
#include "lib/trace/ticks.h"

#include <inttypes.h>

#define BATCH_SIZE (512 * KIB)

/* Leaves a wait's other fields room in its record. */
#define CHAIN_ROOM (ABI_LARGEST_RECORD - 256)

/*
 * Remote reads take no more than about a fifth of a CPU. An uneven interval keeps out of step with the
 * program.
 */
#define REMOTE_STACK_BUDGET_NS 400000
#define LONGEST_BUSY_INTERVAL_MS 3
#define IDLE_INTERVAL_MS 10
#define BUSY_FOR_NS (100 * NS_PER_MS)

static bool is_in_runtime(const struct stack_frame *frame)
{
    static const char *const prefixes[] = {"libc.so", "libc-", "libpthread", "libstdc++",
                                           "libc++",  "ld-",   "[vdso"};
    for (size_t i = 0; i < countof(prefixes); i++)
        if (text_starts_with(frame->frame->key.object->name, prefixes[i]))
            return true;
    return false;
}

/*
 * Every thread blocks in the same few functions of the C library, so a wait belongs to the call that led
 * there.
 */
static struct chain *take_chain(struct wall *wall, const struct stack *stack)
{
    if (!stack->count)
        return NULL;
    const struct stack_frame *first = stack->frames, *end = first + stack->count;
    while (first < end && first->kind != ADDRESS_USER)
        first++;
    const struct stack_frame *own = first;
    while (own < end && is_in_runtime(own))
        own++;
    uint64_t ip = first < end ? first->address : 0;
    bool found = own < end && own->frame->key.object->identity.kind != OBJECT_PLAIN;
    wall->scratch.size = 0;
    stack_encode(stack, CHAIN_ROOM, &wall->scratch);
    return chain_new(buffer_bytes(&wall->scratch), ip,
                     found ? own->address - (own->kind == ADDRESS_USER_RETURN) : ip);
}

static struct moment moment_at(enum moment_kind kind, const struct sample_identity *identity)
{
    return (struct moment){identity->time, kind, identity->pid, identity->tid, identity->cpu};
}

static void take_stack(struct wall *wall, const struct record *record, struct worker *worker)
{
    struct sample sample;
    if (!sample_decode(&wall->stack_event.attr, record, &sample) || sample.identity.tid <= 0)
        return;
    struct moment moment = moment_at(wall->exact ? MOMENT_STACK : MOMENT_TICK, &sample.identity);
    locator_choose(&worker->locator, moment.pid, moment.tid, moment.time);
    stack_build(&worker->stack, &worker->locator, &wall->stack_event, &sample, true);
    moment.chain = take_chain(wall, &worker->stack);
    if (wall->waits.renumbered)
        moment.traced_tid = (int32_t)tracepoint_field_number(wall->wakers.leaving_tid, sample.raw);
    waits_add(&wall->waits, moment);
}

static void take_other(struct wall *wall, size_t which, const struct record *record)
{
    struct sample_identity identity;
    struct sideband_task task;
    if (!sample_decode_trailer(&wall->extras[which].opened, record, &identity))
        return;
    struct moment moment = moment_at(MOMENT_BIRTH, &identity);
    if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        moment.kind = record->misc & PERF_RECORD_MISC_SWITCH_OUT ? MOMENT_OUT : MOMENT_IN;
        moment.preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    } else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        moment.is_exec = true;
    } else if ((record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT) &&
               sideband_decode_task(record, &task)) {
        moment.kind = record->type == PERF_RECORD_FORK ? MOMENT_BIRTH : MOMENT_EXIT;
        moment.pid = task.pid;
        moment.tid = task.tid;
    } else if (record->type == PERF_RECORD_LOST && which == WALL_STACKS && !wall->exact) {
        moment.kind = MOMENT_TICK;
        moment.lost_ticks = sideband_lost_count(record);
    } else {
        wall->lost_switches +=
            record->type == PERF_RECORD_LOST && which == WALL_SWITCHES ? sideband_lost_count(record) : 0;
        return;
    }
    /* A thread that is not followed is born too, but leaves no other trace. */
    if (moment.tid > 0 && !(record->type == PERF_RECORD_FORK && wall->event_fds->target->no_inherit))
        waits_add(&wall->waits, moment);
}

static bool read_rings(struct wall *wall, struct tracker *tracker, struct worker *worker, struct error *err)
{
    for (size_t which = 0; which < WALL_EVENTS; which++) {
        vector_each (owner, &wall->rings[which]) {
            uint64_t head = ring_head(&owner->ring);
            if (head != owner->ring.tail && !tracker_catch_up(tracker, worker, err))
                return false;
            for (struct bytes records; (records = ring_acquire(&owner->ring, head, BATCH_SIZE)).size;
                 ring_release(&owner->ring, records)) {
                struct bytes rest = records;
                for (struct record record; record_take(&rest, &record);)
                    if (record.type != PERF_RECORD_SAMPLE)
                        take_other(wall, which, &record);
                    else if (which == WALL_STACKS)
                        take_stack(wall, &record, worker);
                    else
                        wakers_take_sample(&wall->wakers, &record, &worker->locator, &wall->waits);
            }
            locator_forget_tasks(&worker->locator);
        }
    }
    return true;
}

static void look_at(struct wall *wall, int32_t pid, int32_t tid, struct worker *worker, bool first)
{
    struct remote_stack *remote_stack = wall->remote_stack;
    enum remote_stack_result result =
        remote_stack_read(remote_stack, pid, tid, &worker->locator, &worker->stack);
    if (result == REMOTE_STACK_FORBIDDEN)
        warnings_add(worker->pipeline->model->warnings,
                     "some waits have no stack: reading a blocked thread takes "
                     "the right to trace it (see kernel.yama.ptrace_scope)");
    if (result != REMOTE_STACK_GONE && (first || worker->stack.count))
        waits_add(&wall->waits,
                  (struct moment){remote_stack->ended,
                                  result == REMOTE_STACK_AWAKE ? MOMENT_AWAKE : MOMENT_REMOTE_STACK, pid, tid,
                                  -1, take_chain(wall, &worker->stack), .began = remote_stack->began});
}

/* Threads that were blocked before we came make no switch to tell us so. */
static void take_stats(struct wall *wall, struct worker *worker)
{
    for (size_t i = 0; i < wall->present.count; i += 2)
        look_at(wall, wall->present.items[i], wall->present.items[i + 1], worker, true);
    vector_free(&wall->present);
}

static void read_remote_stacks(struct wall *wall, struct worker *worker)
{
    uint64_t now = thread_now();
    for (int32_t pid, tid;
         thread_now() - now < REMOTE_STACK_BUDGET_NS && waits_take_curious(&wall->waits, &pid, &tid);) {
        look_at(wall, pid, tid, worker, false);
        wall->active_at = now;
    }
}

bool wall_drain(struct wall *wall, struct tracker *tracker, struct worker *worker, bool last,
                struct error *err)
{
    struct waits *waits = &wall->waits;
    if (!wall->started_at)
        return true;
    if (!waits->since) {
        waits->since = wall->started_at;
        waits->id = wall->event_fds->events.all.items[wall->extras[WALL_SWITCHES].index]->ids.items[0];
        take_stats(wall, worker);
    }
    /*
     * Each of a thread's records is in its ring before the next is made, so none before this is still to
     * come.
     */
    uint64_t now = ticks_of_kernel_clock(wall->remote_stack->clock), stopped_at = wall->stopped_at;
    if (!read_rings(wall, tracker, worker, err))
        return false;
    wakers_name_outsiders(&wall->wakers, waits, now);
    now = stopped_at ? MIN(now, stopped_at) : now;
    waits_settle(waits, now);
    if (last)
        waits_finish(waits, now);
    else
        read_remote_stacks(wall, worker);
    if (last && wall->lost_switches)
        warnings_add(worker->pipeline->model->warnings,
                     "%" PRIu64 " context switches and wake-ups were lost, so some waits are missing or too "
                     "long; try a larger -m",
                     wall->lost_switches);
    locator_forget_tasks(&worker->locator);
    struct batch batch = {.records = buffer_bytes(&waits->samples),
                          .events = &wall->event_fds->events,
                          .lane = tracker->lane,
                          .file = "the waits"};
    waits->samples.size = 0;
    return !batch.records.size || worker_take_batch(worker, &batch, err);
}

int wall_patience(const struct wall *wall, int longest)
{
    if (!wall->event_fds)
        return longest;
    uint64_t now = thread_now();
    if (!wall->waits.since || (!wall->exact && now - wall->active_at < BUSY_FOR_NS))
        return MIN(longest, 1 + (int)((hash_u64(now) >> 32) % LONGEST_BUSY_INTERVAL_MS));
    return wall->exact ? longest : MIN(longest, IDLE_INTERVAL_MS);
}
