#include "latency/window_trace.h"

#include "base/text.h"

#include <stdio.h>

#define MAX_LINES_BEFORE 12

/* Of a long trace, this many lines are kept from each end. */
#define LINES_AT_EACH_END 400

/* In a longer interval, a run of samples with one stack makes one line. */
#define LONGEST_SPELLED_OUT (10 * NS_PER_MS)

#define LONGEST_SAMPLING_INTERRUPT (NS_PER_MS / 20)

bool window_trace_wants(const struct window_trace *trace, const struct hit *hit)
{
    const struct interval *interval = &trace->window->interval;
    const struct instant *at = &hit->at;
    bool is_of_thread = interval_is_of_thread(trace->kind);
    if (!interval_is_of_cpu(trace->kind) && hit->schema &&
        hit_concerns(hit, is_of_thread ? interval->end.tid : interval->task_id))
        return true;
    if (is_of_thread)
        return at->tid == interval->end.tid || at->tid == interval->start.tid;
    return at->cpu == interval->end.cpu ||
           (at->cpu == interval->start.cpu && at->time <= interval->start.time) ||
           (at->cpu == interval->earlier.cpu && at->time <= interval->earlier.until);
}

static const char *innermost_function(struct frame *frame)
{
    const struct source_chain *source = frame_source(frame);
    if (source && source->count > 1)
        return source->places[0].function;
    const struct symbol *symbol = frame_symbol(frame);
    return symbol ? symbol->name : NULL;
}

static void drop_lines(struct window_trace *trace, size_t first, size_t count)
{
    struct trace_line **lines = trace->lines.items;
    for (size_t i = first; i < first + count; i++) {
        if (first)
            trace->left_out += lines[i]->kind == LINE_LOST ? 1 : lines[i]->count;
        else
            trace->event_count--;
        if (lines[i] == trace->closing)
            trace->closing = NULL;
        if (lines[i] == trace->opening)
            trace->opening = NULL;
        free(lines[i]);
    }
    trace->lines.count -= count;
    memmove(lines + first, lines + first + count, (trace->lines.count - first) * sizeof(struct trace_line *));
    trace->gap_at = first;
}

static void shorten(struct window_trace *trace, size_t slack)
{
    if (trace->lines.count > 2 * LINES_AT_EACH_END + slack)
        drop_lines(trace, LINES_AT_EACH_END, trace->lines.count - 2 * LINES_AT_EACH_END);
}

static struct trace_line *add_line(struct window_trace *trace, struct trace_line line)
{
    struct bytes raw = line.hit.raw;
    struct trace_line *copy = memory_allocate(sizeof line + raw.size);
    *copy = line;
    if (raw.size)
        memcpy(copy->raw, raw.data, raw.size);
    copy->hit.raw.data = copy->raw;
    copy->until = line.hit.at.time;
    if (copy->until < trace->window->interval.start.time && trace->lines.count >= MAX_LINES_BEFORE &&
        (*vector_last(&trace->lines))->until < trace->window->interval.start.time)
        drop_lines(trace, 0, 1);
    shorten(trace, LINES_AT_EACH_END);
    vector_push(&trace->lines, copy);
    trace->event_count++;
    return copy;
}

static void add_share(struct trace_shares *shares, uint64_t key, struct trace_share share)
{
    size_t index = (size_t)map_get(&shares->indexes, key);
    if (index) {
        shares->all.items[index - 1].amount += share.amount;
        return;
    }
    vector_push(&shares->all, share);
    map_put(&shares->indexes, key, (void *)shares->all.count);
}

static void count_function(struct window_trace *trace, struct frame *leaf)
{
    /* As in `report`, self time belongs to the real function, whatever was inlined into it. */
    const struct symbol *symbol = frame_symbol(leaf);
    const char *name = symbol ? symbol->name : leaf->key.object->name;
    add_share(&trace->functions, table_hash(name, strlen(name)), (struct trace_share){name, .amount = 1});
    trace->samples++;
}

/* Gives a task the time from *since until `time`, as far as that lies in the interval. */
static void count_holder(struct window_trace *trace, struct sched_task task, uint64_t *since, uint64_t time)
{
    uint64_t from = MAX(*since, trace->window->interval.start.time);
    if (time <= from || task.id < 0)
        return;
    *since = time;
    add_share(&trace->holders, (uint32_t)task.id, (struct trace_share){NULL, task, time - from});
}

static void follow_switch(struct window_trace *trace, const struct hit *hit)
{
    const struct interval *interval = &trace->window->interval;
    struct sched_task previous = hit_task(hit, HIT_PREVIOUS_ID);
    bool is_earlier = hit->at.time <= interval->earlier.until;
    trace->held_until = MAX(trace->held_until, interval->earlier.until);
    if (hit->at.cpu == (is_earlier ? interval->earlier.cpu : interval->end.cpu))
        count_holder(trace, previous, is_earlier ? &trace->earlier_held_until : &trace->held_until,
                     hit->at.time);
}

/* From glibc 2.41 three of these lie under each call that blocks. A stripped glibc has no names for them. */
static bool is_system_call_wrapper(struct frame *frame)
{
    const struct symbol *symbol = frame_symbol(frame);
    return symbol &&
           (strstr(symbol->name, "_syscall_cancel") || text_starts_with(symbol->name, "libc.so.6+"));
}

/* A tracepoint's name says where in the kernel it is, so its line shows the user's part of the stack. */
static void choose_frames(struct trace_line *line, enum role role, struct worker *worker,
                          const struct resolved_sample *resolved)
{
    const struct stack *stack = resolved->stack;
    size_t first = 0;
    while (role != ROLE_PROFILE && first < stack->count && stack->frames[first].kind == ADDRESS_KERNEL)
        first++;
    while (role != ROLE_PROFILE && first + 1 < stack->count &&
           is_system_call_wrapper(stack->frames[first].frame))
        first++;
    for (size_t i = 0; i < WINDOW_TRACE_FRAMES && first + i < stack->count; i++)
        line->frames[i] = stack->frames[first + i].frame;
    if (role == ROLE_PROBE || (!stack->count && (role == ROLE_PROFILE || role == ROLE_CALL)))
        line->frames[0] = resolved->leaf.frame;
    if (role == ROLE_PROBE) {
        uint64_t caller = (uint64_t)hit_number(&line->hit, HIT_CALLER);
        line->frames[1] = locator_find(&worker->locator, caller, ADDRESS_USER_RETURN)->frame;
        line->frames[2] = NULL;
    }
}

/* A task that is exiting has no id in its samples, and a recording may not know every name. */
static void name_by_fields(struct trace_line *line, struct worker *worker)
{
    struct hit *hit = &line->hit;
    struct model *model = worker->locator.model;
    if (hit->at.tid < 0 && hit_has(hit, HIT_CURRENT)) {
        hit->at.tid = (int32_t)hit_number(hit, HIT_CURRENT);
        line->comm = model_find_comm(model, hit->at.tid, hit->at.time);
    }
    if (hit->schema->role == ROLE_SWITCH) {
        struct sched_task previous = hit_task(hit, HIT_PREVIOUS_ID);
        line->comm = model_intern_comm(model, previous.comm, strlen(previous.comm));
    }
}

static bool is_profile(const struct trace_line *line)
{
    return line->kind == LINE_SAMPLE && line->hit.schema->role == ROLE_PROFILE;
}

static bool are_alike(const struct trace_line *one, const struct trace_line *other)
{
    bool alike = is_profile(one) && one->hit.event == other->hit.event &&
                 one->hit.at.tid == other->hit.at.tid && one->hit.at.cpu == other->hit.at.cpu;
    for (size_t i = 0; alike && i < WINDOW_TRACE_FRAMES; i++) {
        struct frame *a = one->frames[i], *b = other->frames[i];
        const char *name = a ? innermost_function(a) : NULL, *other_name = b ? innermost_function(b) : NULL;
        alike = a == b || (name && other_name && text_equal(name, other_name));
    }
    return alike;
}

/* The last line is a sample of the profile. */
static void fold_last_sample(struct window_trace *trace)
{
    const struct interval *interval = &trace->window->interval;
    if (trace->lines.count < 2 || interval_length(interval) <= LONGEST_SPELLED_OUT)
        return;
    struct trace_line **last = vector_last(&trace->lines), *before = last[-1];
    if (before->until < interval->start.time || !are_alike(before, *last))
        return;
    before->count++;
    before->until = (*last)->until;
    free(trace->lines.items[--trace->lines.count]);
}

/* An interrupt that did no more than take a sample is our own doing, so its entry and exit are noise. */
static bool hide_sampling_interrupt(struct window_trace *trace, const struct hit *exit)
{
    if (trace->lines.count < 2)
        return false;
    struct trace_line **last = vector_last(&trace->lines), *entry = last[-1];
    if (!is_profile(*last) || !event_is_clock(&(*last)->hit.event->attr) || entry->kind != LINE_SAMPLE ||
        entry->hit.schema->role != ROLE_HARD_ENTRY || entry == trace->opening ||
        entry->hit.at.cpu != exit->at.cpu || exit->at.time - entry->until > LONGEST_SAMPLING_INTERRUPT)
        return false;
    last[-1] = *last;
    trace->lines.count--;
    trace->event_count--;
    free(entry);
    fold_last_sample(trace);
    return true;
}

static bool is_at(const struct instant *at, const struct instant *end)
{
    return at->time == end->time && (end->cpu < 0 || at->cpu == end->cpu);
}

void window_trace_add_sample(struct window_trace *trace, struct worker *worker,
                             const struct resolved_sample *resolved, const struct hit *hit)
{
    const struct interval *interval = &trace->window->interval;
    struct trace_line line = {hit->schema ? LINE_SAMPLE : LINE_SYNTHETIC, *hit, resolved->comm,
                              resolved->sample->period, 1};
    enum role role = hit->schema ? hit->schema->role : ROLE_OTHER;
    if (role == ROLE_HARD_EXIT && hide_sampling_interrupt(trace, hit))
        return;
    choose_frames(&line, role, worker, resolved);
    if (hit->schema)
        name_by_fields(&line, worker);
    if (role == ROLE_SWITCH && trace->kind == INTERVAL_WAKEUP)
        follow_switch(trace, hit);
    const struct trace_line *added = add_line(trace, line);
    /* Any event can be an end of an interval between two. */
    bool is_end = trace->kind == INTERVAL_BETWEEN &&
                  (is_at(&hit->at, &interval->start) || is_at(&hit->at, &interval->end));
    if (role != ROLE_PROFILE || is_end) {
        if (!trace->opening && is_at(&hit->at, &interval->start))
            trace->opening = added;
        if (is_at(&hit->at, &interval->end) && !interval_is_open(interval))
            trace->closing = added;
    } else if (hit->at.time >= interval->start.time) {
        if (!trace->profiled)
            trace->profiled = resolved->event;
        if (trace->profiled->index == resolved->event->index)
            count_function(trace, resolved->leaf.frame);
        fold_last_sample(trace);
    }
}

static void follow_own_switch(struct window_trace *trace, enum line_kind kind, uint64_t time)
{
    uint64_t from = MAX(trace->off_since, trace->window->interval.start.time);
    if (kind == LINE_SWITCH_IN && trace->off_since && time > from)
        *(trace->was_preempted ? &trace->preempted : &trace->blocked) += time - from;
    trace->off_since = kind == LINE_SWITCH_IN ? 0 : time;
    trace->was_preempted = kind == LINE_PREEMPTED;
}

void window_trace_add_record(struct window_trace *trace, const struct record *record, struct instant at,
                             const char *comm)
{
    struct window *window = trace->window;
    struct trace_line line = {LINE_LOST, {.at = at}, .comm = comm, .count = 1};
    if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        window->gaps |= GAP_THROTTLED;
        return;
    }
    if (record->type == PERF_RECORD_LOST) {
        line.count = sideband_lost_count(record);
    } else {
        line.kind = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? LINE_PREEMPTED : LINE_BLOCKED;
        if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
            line.kind = LINE_SWITCH_IN;
        if (at.tid == window->interval.end.tid && interval_is_of_thread(trace->kind))
            follow_own_switch(trace, line.kind, at.time);
        /* The tracepoint has said the same, and more. */
        const struct trace_line *last = trace->lines.count ? *vector_last(&trace->lines) : NULL;
        if (line.kind != LINE_SWITCH_IN && last && last->kind == LINE_SAMPLE &&
            last->hit.schema->role == ROLE_SWITCH && last->hit.at.tid == at.tid)
            return;
    }
    add_line(trace, line);
}

static int compare_shares(const void *left, const void *right)
{
    const struct trace_share *a = left, *b = right;
    if (a->amount != b->amount)
        return COMPARE(b->amount, a->amount);
    return a->name ? strcmp(a->name, b->name) : COMPARE(a->task.id, b->task.id);
}

/* A task that has had its CPU since before the first switch is named only by its events. */
static struct sched_task name_holder(const struct window_trace *trace, struct sched_task task)
{
    vector_each (line, &trace->lines)
        if (!*task.comm && (*line)->hit.at.tid == task.id && (*line)->comm)
            snprintf(task.comm, sizeof task.comm, "%s", (*line)->comm);
    return task;
}

/* No event ends the last part of an open interval. */
static void count_rest(struct window_trace *trace)
{
    const struct interval *interval = &trace->window->interval;
    trace->held_until = MAX(trace->held_until, interval->earlier.until);
    if (trace->kind == INTERVAL_WAKEUP)
        count_holder(trace, name_holder(trace, interval->holder), &trace->held_until, interval->end.time);
    follow_own_switch(trace, LINE_SWITCH_IN, interval->end.time);
}

void window_trace_finish(struct window_trace *trace)
{
    const struct interval *interval = &trace->window->interval;
    count_holder(trace, interval->earlier.holder, &trace->earlier_held_until, interval->earlier.until);
    if (interval_is_open(interval))
        count_rest(trace);
    shorten(trace, 0);
    vector_sort(&trace->functions.all, compare_shares);
    vector_sort(&trace->holders.all, compare_shares);
}

void window_trace_free(struct window_trace *trace)
{
    vector_each (line, &trace->lines)
        free(*line);
    vector_free(&trace->lines);
    vector_free(&trace->functions.all);
    vector_free(&trace->holders.all);
    map_free(&trace->functions.indexes);
    map_free(&trace->holders.indexes);
}
