#include "latency/window_trace.h"

#include "base/text.h"

#include <stdio.h>

#define MAX_LINES_BEFORE 12

/* Of a long trace, this many lines are kept from each end. */
#define LINES_AT_EACH_END 400

/* In a longer interval, a run of samples with one stack makes one line. */
#define LONGEST_SPELLED_OUT (10 * NS_PER_MS)

#define LONGEST_SAMPLING_INTERRUPT (NS_PER_MS / 20)

bool window_trace_wants(const struct window_trace *trace, const struct happening *happening)
{
    const struct interval *interval = &trace->window->interval;
    const struct instant *at = &happening->at;
    bool is_of_thread = interval_is_of_thread(trace->kind);
    if (!interval_is_of_cpu(trace->kind) && happening->schema &&
        happening_concerns(happening, is_of_thread ? interval->end.tid : interval->task_id))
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
    struct window_trace_line **lines = trace->lines.items;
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
    memmove(lines + first, lines + first + count,
            (trace->lines.count - first) * sizeof(struct window_trace_line *));
    trace->gap_at = first;
}

static void shorten(struct window_trace *trace, size_t slack)
{
    if (trace->lines.count > 2 * LINES_AT_EACH_END + slack)
        drop_lines(trace, LINES_AT_EACH_END, trace->lines.count - 2 * LINES_AT_EACH_END);
}

static struct window_trace_line *add_line(struct window_trace *trace, struct window_trace_line line)
{
    struct bytes raw = line.happening.raw;
    struct window_trace_line *copy = memory_allocate(sizeof line + raw.size);
    *copy = line;
    if (raw.size)
        memcpy(copy->raw, raw.data, raw.size);
    copy->happening.raw.data = copy->raw;
    copy->until = line.happening.at.time;
    if (copy->until < trace->window->interval.start.time && trace->lines.count >= MAX_LINES_BEFORE &&
        (*vector_last(&trace->lines))->until < trace->window->interval.start.time)
        drop_lines(trace, 0, 1);
    shorten(trace, LINES_AT_EACH_END);
    vector_push(&trace->lines, copy);
    trace->event_count++;
    return copy;
}

static void count_function(struct window_trace *trace, struct frame *leaf)
{
    /* As in `report`, self time belongs to the real function, whatever was inlined into it. */
    const struct symbol *symbol = frame_symbol(leaf);
    const char *name = symbol ? symbol->name : leaf->key.object->name;
    uint64_t key = table_hash(name, strlen(name));
    if (!map_get(&trace->function_indexes, key)) {
        vector_push(&trace->functions, (struct window_trace_share){name});
        map_put(&trace->function_indexes, key, (void *)trace->functions.count);
    }
    trace->functions.items[(size_t)map_get(&trace->function_indexes, key) - 1].amount++;
    trace->samples++;
}

/* Gives a task the time from *since until `time`, as far as that lies in the interval. */
static void count_holder(struct window_trace *trace, struct scheduled task, uint64_t *since, uint64_t time)
{
    uint64_t from = MAX(*since, trace->window->interval.start.time);
    if (time <= from || task.id < 0)
        return;
    *since = time;
    struct window_trace_share *holder = NULL;
    vector_each (known, &trace->holders)
        if (known->task.id == task.id)
            holder = known;
    if (!holder) {
        vector_push(&trace->holders, (struct window_trace_share){.task = task});
        holder = vector_last(&trace->holders);
    }
    holder->amount += time - from;
}

static void follow_switch(struct window_trace *trace, const struct happening *happening)
{
    const struct interval *interval = &trace->window->interval;
    struct scheduled previous = happening_task(happening, DETAIL_PREVIOUS_ID);
    bool is_earlier = happening->at.time <= interval->earlier.until;
    trace->held_until = MAX(trace->held_until, interval->earlier.until);
    if (happening->at.cpu == (is_earlier ? interval->earlier.cpu : interval->end.cpu))
        count_holder(trace, previous, is_earlier ? &trace->earlier_held_until : &trace->held_until,
                     happening->at.time);
}

/*
 * A tracepoint's own name says where in the kernel it is, so there the program's part of the stack tells
 * more.
 */
static void choose_frames(struct window_trace_line *line, enum role role, struct worker *worker,
                          const struct resolved_sample *resolved)
{
    const struct stack *stack = resolved->stack;
    size_t first = 0;
    while (role != ROLE_PROFILE && first < stack->count && stack->frames[first].kind == ADDRESS_KERNEL)
        first++;
    for (size_t i = 0; i < WINDOW_TRACE_FRAMES && first + i < stack->count; i++)
        line->frames[i] = stack->frames[first + i].frame;
    if (role == ROLE_PROBE || (!stack->count && (role == ROLE_PROFILE || role == ROLE_CALL)))
        line->frames[0] = resolved->leaf.frame;
    if (role == ROLE_PROBE) {
        uint64_t caller = (uint64_t)happening_number(&line->happening, DETAIL_CALLER);
        line->frames[1] = locator_find(&worker->locator, caller, ADDRESS_USER_RETURN)->frame;
        line->frames[2] = NULL;
    }
}

/* A task that is exiting has no id in its samples, and a recording may not know every name. */
static void name_by_fields(struct window_trace_line *line, struct worker *worker)
{
    struct happening *happening = &line->happening;
    struct model *model = worker->locator.model;
    if (happening->at.tid < 0 && happening->schema->fields[DETAIL_CURRENT].size) {
        happening->at.tid = (int32_t)happening_number(happening, DETAIL_CURRENT);
        struct task task = model_hold_task(model, -1, happening->at.tid, happening->at.time);
        line->comm = task.comm;
        model_release_tasks(model, &task, 1);
    }
    if (happening->schema->role == ROLE_SWITCH) {
        struct scheduled previous = happening_task(happening, DETAIL_PREVIOUS_ID);
        line->comm = model_intern_comm(model, previous.comm, strlen(previous.comm));
    }
}

static bool is_profile(const struct window_trace_line *line)
{
    return line->kind == LINE_SAMPLE && line->happening.schema->role == ROLE_PROFILE;
}

static bool are_alike(const struct window_trace_line *one, const struct window_trace_line *other)
{
    bool alike = is_profile(one) && one->event == other->event &&
                 one->happening.at.tid == other->happening.at.tid &&
                 one->happening.at.cpu == other->happening.at.cpu;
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
    struct window_trace_line **last = vector_last(&trace->lines), *before = last[-1];
    if (before->until < interval->start.time || !are_alike(before, *last))
        return;
    before->count++;
    before->until = (*last)->until;
    free(trace->lines.items[--trace->lines.count]);
}

/*
 * An interrupt that did no more than take a sample is our own doing, and two lines of it for each would be
 * noise.
 */
static bool hide_sampling_interrupt(struct window_trace *trace, const struct happening *exit)
{
    if (trace->lines.count < 2)
        return false;
    struct window_trace_line **last = vector_last(&trace->lines), *entry = last[-1];
    if (!is_profile(*last) || !event_is_clock(&(*last)->event->attr) || entry->kind != LINE_SAMPLE ||
        entry->happening.schema->role != ROLE_HARD_ENTRY || entry == trace->opening ||
        entry->happening.at.cpu != exit->at.cpu || exit->at.time - entry->until > LONGEST_SAMPLING_INTERRUPT)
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
                             const struct resolved_sample *resolved, const struct happening *happening)
{
    const struct interval *interval = &trace->window->interval;
    struct window_trace_line line = {happening->schema ? LINE_SAMPLE : LINE_SYNTHETIC,
                                     *happening,
                                     resolved->event,
                                     resolved->comm,
                                     resolved->sample->period,
                                     1};
    enum role role = happening->schema ? happening->schema->role : ROLE_OTHER;
    if (role == ROLE_HARD_EXIT && hide_sampling_interrupt(trace, happening))
        return;
    choose_frames(&line, role, worker, resolved);
    if (happening->schema)
        name_by_fields(&line, worker);
    if (role == ROLE_SWITCH && trace->kind == INTERVAL_WAKEUP)
        follow_switch(trace, happening);
    const struct window_trace_line *added = add_line(trace, line);
    if (role != ROLE_PROFILE) {
        if (!trace->opening && is_at(&happening->at, &interval->start))
            trace->opening = added;
        if (is_at(&happening->at, &interval->end) && !interval_is_open(interval))
            trace->closing = added;
    } else if (happening->at.time >= interval->start.time) {
        if (!trace->profiled)
            trace->profiled = resolved->event;
        if (trace->profiled->index == resolved->event->index)
            count_function(trace, resolved->leaf.frame);
        fold_last_sample(trace);
    }
}

static void follow_own_switch(struct window_trace *trace, enum window_trace_line_kind kind, uint64_t time)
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
    struct window_trace_line line = {LINE_LOST, {.at = at}, .comm = comm, .count = 1};
    if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        window->gaps |= GAP_THROTTLED;
        return;
    }
    if (record->type == PERF_RECORD_LOST) {
        line.count = sideband_lost_count(record);
    } else {
        line.kind = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT)        ? LINE_SWITCH_IN
                    : record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? LINE_PREEMPTED
                                                                         : LINE_BLOCKED;
        if (at.tid == window->interval.end.tid && interval_is_of_thread(trace->kind))
            follow_own_switch(trace, line.kind, at.time);
        /* The tracepoint has said the same, and more. */
        const struct window_trace_line *last = trace->lines.count ? *vector_last(&trace->lines) : NULL;
        if (line.kind != LINE_SWITCH_IN && last && last->kind == LINE_SAMPLE &&
            last->happening.schema->role == ROLE_SWITCH && last->happening.at.tid == at.tid)
            return;
    }
    add_line(trace, line);
}

static int compare_shares(const void *left, const void *right)
{
    const struct window_trace_share *a = left, *b = right;
    if (a->amount != b->amount)
        return COMPARE(b->amount, a->amount);
    return a->name ? strcmp(a->name, b->name) : COMPARE(a->task.id, b->task.id);
}

/* A task that has had its CPU since before the first switch is named only by its events. */
static struct scheduled name_holder(const struct window_trace *trace, struct scheduled task)
{
    vector_each (line, &trace->lines)
        if (!*task.comm && (*line)->happening.at.tid == task.id && (*line)->comm)
            snprintf(task.comm, sizeof task.comm, "%s", (*line)->comm);
    return task;
}

/* No event ends the last stretch of an open interval. */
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
    vector_sort(&trace->functions, compare_shares);
    vector_sort(&trace->holders, compare_shares);
}

void window_trace_free(struct window_trace *trace)
{
    vector_each (line, &trace->lines)
        free(*line);
    vector_free(&trace->lines);
    vector_free(&trace->functions);
    vector_free(&trace->holders);
    map_free(&trace->function_indexes);
}
