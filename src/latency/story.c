#include "latency/story.h"

#include "base/text.h"

#include <stdio.h>

#define MOST_LINES_BEFORE 12

/* Of a long story, this many lines are kept from each end. */
#define LINES_AT_EACH_END 400

/* In a longer interval, a run of samples with one stack makes one line. */
#define LONGEST_SPELLED_OUT (10 * NS_PER_MS)

#define LONGEST_SAMPLING_INTERRUPT (NS_PER_MS / 20)

bool story_wants(const struct story *story, const struct happening *happening)
{
    const struct interval *interval = &story->window->interval;
    const struct instant *at = &happening->at;
    bool is_of_thread = interval_is_of_thread(story->kind);
    if (!interval_is_of_cpu(story->kind) && happening->meaning &&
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

static void drop_lines(struct story *story, size_t first, size_t count)
{
    struct story_line **lines = story->lines.items;
    for (size_t i = first; i < first + count; i++) {
        if (first)
            story->left_out += lines[i]->kind == LINE_LOST ? 1 : lines[i]->count;
        else
            story->event_count--;
        if (lines[i] == story->closing)
            story->closing = NULL;
        if (lines[i] == story->opening)
            story->opening = NULL;
        free(lines[i]);
    }
    story->lines.count -= count;
    memmove(lines + first, lines + first + count, (story->lines.count - first) * sizeof(struct story_line *));
    story->gap_at = first;
}

static void shorten(struct story *story, size_t slack)
{
    if (story->lines.count > 2 * LINES_AT_EACH_END + slack)
        drop_lines(story, LINES_AT_EACH_END, story->lines.count - 2 * LINES_AT_EACH_END);
}

static struct story_line *add_line(struct story *story, struct story_line line)
{
    struct bytes raw = line.happening.raw;
    struct story_line *copy = memory_allocate(sizeof line + raw.size);
    *copy = line;
    if (raw.size)
        memcpy(copy->raw, raw.data, raw.size);
    copy->happening.raw.data = copy->raw;
    copy->until = line.happening.at.time;
    if (copy->until < story->window->interval.start.time && story->lines.count >= MOST_LINES_BEFORE &&
        (*vector_last(&story->lines))->until < story->window->interval.start.time)
        drop_lines(story, 0, 1);
    shorten(story, LINES_AT_EACH_END);
    vector_push(&story->lines, copy);
    story->event_count++;
    return copy;
}

static void count_function(struct story *story, struct frame *leaf)
{
    /* As in `report`, self time belongs to the real function, whatever was inlined into it. */
    const struct symbol *symbol = frame_symbol(leaf);
    const char *name = symbol ? symbol->name : leaf->key.object->name;
    uint64_t key = table_hash(name, strlen(name));
    if (!map_get(&story->function_indexes, key)) {
        vector_push(&story->functions, (struct story_share){name});
        map_put(&story->function_indexes, key, (void *)story->functions.count);
    }
    story->functions.items[(size_t)map_get(&story->function_indexes, key) - 1].amount++;
    story->samples++;
}

/* Gives a task the time from *since until `time`, as far as that lies in the interval. */
static void count_holder(struct story *story, struct scheduled task, uint64_t *since, uint64_t time)
{
    uint64_t from = MAX(*since, story->window->interval.start.time);
    if (time <= from || task.id < 0)
        return;
    *since = time;
    struct story_share *holder = NULL;
    vector_each (known, &story->holders)
        if (known->task.id == task.id)
            holder = known;
    if (!holder) {
        vector_push(&story->holders, (struct story_share){.task = task});
        holder = vector_last(&story->holders);
    }
    holder->amount += time - from;
}

static void follow_switch(struct story *story, const struct happening *happening)
{
    const struct interval *interval = &story->window->interval;
    struct scheduled previous = happening_task(happening, DETAIL_PREVIOUS_ID);
    bool is_earlier = happening->at.time <= interval->earlier.until;
    story->held_until = MAX(story->held_until, interval->earlier.until);
    if (happening->at.cpu == (is_earlier ? interval->earlier.cpu : interval->end.cpu))
        count_holder(story, previous, is_earlier ? &story->earlier_held_until : &story->held_until,
                     happening->at.time);
}

/* A tracepoint's own name says where in the kernel it is, so there the program's part of the stack tells
 * more. */
static void choose_frames(struct story_line *line, enum role role, struct worker *worker,
                          const struct observation *observation)
{
    const struct stack *stack = observation->stack;
    size_t first = 0;
    while (role != ROLE_PROFILE && first < stack->count && stack->frames[first].kind == ADDRESS_KERNEL)
        first++;
    for (size_t i = 0; i < STORY_FRAMES && first + i < stack->count; i++)
        line->frames[i] = stack->frames[first + i].frame;
    if (role == ROLE_PROBE || (!stack->count && (role == ROLE_PROFILE || role == ROLE_CALL)))
        line->frames[0] = observation->leaf.frame;
    if (role == ROLE_PROBE) {
        uint64_t caller = (uint64_t)happening_number(&line->happening, DETAIL_CALLER);
        line->frames[1] = locator_find(&worker->locator, caller, ADDRESS_USER_RETURN)->frame;
        line->frames[2] = NULL;
    }
}

/* A task that is exiting has no id in its samples, and a recording may not know every name. */
static void name_by_fields(struct story_line *line, struct worker *worker)
{
    struct happening *happening = &line->happening;
    struct model *model = worker->locator.model;
    if (happening->at.tid < 0 && happening->meaning->fields[DETAIL_CURRENT].size) {
        happening->at.tid = (int32_t)happening_number(happening, DETAIL_CURRENT);
        struct task task = model_hold_task(model, -1, happening->at.tid, happening->at.time);
        line->comm = task.comm;
        model_release_tasks(model, &task, 1);
    }
    if (happening->meaning->role == ROLE_SWITCH) {
        struct scheduled previous = happening_task(happening, DETAIL_PREVIOUS_ID);
        line->comm = model_intern_comm(model, previous.comm, strlen(previous.comm));
    }
}

static bool is_profile(const struct story_line *line)
{
    return line->kind == LINE_SAMPLE && line->happening.meaning->role == ROLE_PROFILE;
}

static bool are_alike(const struct story_line *one, const struct story_line *other)
{
    bool alike = is_profile(one) && one->event == other->event &&
                 one->happening.at.tid == other->happening.at.tid &&
                 one->happening.at.cpu == other->happening.at.cpu;
    for (size_t i = 0; alike && i < STORY_FRAMES; i++) {
        struct frame *a = one->frames[i], *b = other->frames[i];
        const char *name = a ? innermost_function(a) : NULL, *other_name = b ? innermost_function(b) : NULL;
        alike = a == b || (name && other_name && text_equal(name, other_name));
    }
    return alike;
}

/* The last line is a sample of the profile. */
static void fold_last_sample(struct story *story)
{
    const struct interval *interval = &story->window->interval;
    if (story->lines.count < 2 || interval_length(interval) <= LONGEST_SPELLED_OUT)
        return;
    struct story_line **last = vector_last(&story->lines), *before = last[-1];
    if (before->until < interval->start.time || !are_alike(before, *last))
        return;
    before->count++;
    before->until = (*last)->until;
    free(story->lines.items[--story->lines.count]);
}

/* An interrupt that did no more than take a sample is our own doing, and two lines of it for each would be
 * noise. */
static bool hide_sampling_interrupt(struct story *story, const struct happening *exit)
{
    if (story->lines.count < 2)
        return false;
    struct story_line **last = vector_last(&story->lines), *entry = last[-1];
    if (!is_profile(*last) || !event_is_clock(&(*last)->event->attr) || entry->kind != LINE_SAMPLE ||
        entry->happening.meaning->role != ROLE_HARD_ENTRY || entry == story->opening ||
        entry->happening.at.cpu != exit->at.cpu || exit->at.time - entry->until > LONGEST_SAMPLING_INTERRUPT)
        return false;
    last[-1] = *last;
    story->lines.count--;
    story->event_count--;
    free(entry);
    fold_last_sample(story);
    return true;
}

static bool is_at(const struct instant *at, const struct instant *end)
{
    return at->time == end->time && (end->cpu < 0 || at->cpu == end->cpu);
}

void story_add_sample(struct story *story, struct worker *worker, const struct observation *observation,
                      const struct happening *happening)
{
    const struct interval *interval = &story->window->interval;
    struct story_line line = {happening->meaning ? LINE_SAMPLE : LINE_SYNTHETIC,
                              *happening,
                              observation->event,
                              observation->comm,
                              observation->sample->period,
                              1};
    enum role role = happening->meaning ? happening->meaning->role : ROLE_OTHER;
    if (role == ROLE_HARD_EXIT && hide_sampling_interrupt(story, happening))
        return;
    choose_frames(&line, role, worker, observation);
    if (happening->meaning)
        name_by_fields(&line, worker);
    if (role == ROLE_SWITCH && story->kind == INTERVAL_WAKEUP)
        follow_switch(story, happening);
    const struct story_line *added = add_line(story, line);
    if (role != ROLE_PROFILE) {
        if (!story->opening && is_at(&happening->at, &interval->start))
            story->opening = added;
        if (is_at(&happening->at, &interval->end) && !interval_is_open(interval))
            story->closing = added;
    } else if (happening->at.time >= interval->start.time) {
        if (!story->profiled)
            story->profiled = observation->event;
        if (story->profiled->index == observation->event->index)
            count_function(story, observation->leaf.frame);
        fold_last_sample(story);
    }
}

static void follow_own_switch(struct story *story, enum story_line_kind kind, uint64_t time)
{
    uint64_t from = MAX(story->off_since, story->window->interval.start.time);
    if (kind == LINE_SWITCH_IN && story->off_since && time > from)
        *(story->was_preempted ? &story->preempted : &story->blocked) += time - from;
    story->off_since = kind == LINE_SWITCH_IN ? 0 : time;
    story->was_preempted = kind == LINE_PREEMPTED;
}

void story_add_record(struct story *story, const struct record *record, struct instant at, const char *comm)
{
    struct window *window = story->window;
    struct story_line line = {LINE_LOST, {.at = at}, .comm = comm, .count = 1};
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
        if (at.tid == window->interval.end.tid && interval_is_of_thread(story->kind))
            follow_own_switch(story, line.kind, at.time);
        /* The tracepoint has said the same, and more. */
        const struct story_line *last = story->lines.count ? *vector_last(&story->lines) : NULL;
        if (line.kind != LINE_SWITCH_IN && last && last->kind == LINE_SAMPLE &&
            last->happening.meaning->role == ROLE_SWITCH && last->happening.at.tid == at.tid)
            return;
    }
    add_line(story, line);
}

static int compare_shares(const void *left, const void *right)
{
    const struct story_share *a = left, *b = right;
    if (a->amount != b->amount)
        return COMPARE(b->amount, a->amount);
    return a->name ? strcmp(a->name, b->name) : COMPARE(a->task.id, b->task.id);
}

/* A task that has had its CPU since before the first switch is named only by its events. */
static struct scheduled name_holder(const struct story *story, struct scheduled task)
{
    vector_each (line, &story->lines)
        if (!*task.comm && (*line)->happening.at.tid == task.id && (*line)->comm)
            snprintf(task.comm, sizeof task.comm, "%s", (*line)->comm);
    return task;
}

/* No event ends the last stretch of an open interval. */
static void count_rest(struct story *story)
{
    const struct interval *interval = &story->window->interval;
    story->held_until = MAX(story->held_until, interval->earlier.until);
    if (story->kind == INTERVAL_WAKEUP)
        count_holder(story, name_holder(story, interval->holder), &story->held_until, interval->end.time);
    follow_own_switch(story, LINE_SWITCH_IN, interval->end.time);
}

void story_finish(struct story *story)
{
    const struct interval *interval = &story->window->interval;
    count_holder(story, interval->earlier.holder, &story->earlier_held_until, interval->earlier.until);
    if (interval_is_open(interval))
        count_rest(story);
    shorten(story, 0);
    vector_sort(&story->functions, compare_shares);
    vector_sort(&story->holders, compare_shares);
}

void story_free(struct story *story)
{
    vector_each (line, &story->lines)
        free(*line);
    vector_free(&story->lines);
    vector_free(&story->functions);
    vector_free(&story->holders);
    map_free(&story->function_indexes);
}
