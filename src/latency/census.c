#include "latency/census.h"

#include <stdio.h>

#define MOST_NAMES 512
#define MOST_WAITING 32768

/* A window starts a tenth of its length early, within these limits. */
#define LEAD_SHARE 10
#define SHORTEST_LEAD (NS_PER_MS / 10)
#define LONGEST_LEAD (10 * NS_PER_MS)

void census_open(struct census *census, const struct census_options *options, struct model *model)
{
    *census = (struct census){*options, model, .all = memory_new(struct histogram),
                              .by_name = TABLE_OF(struct histogram *)};
}

static void drop_window(struct census *census, size_t index)
{
    struct window *window = census->worst.items[index];
    vector_remove(&census->worst, index);
    if (census->keeper)
        census->keeper->release(census->keeper, window);
    free(window);
}

void census_close(struct census *census)
{
    while (census->worst.count)
        drop_window(census, census->worst.count - 1);
    while (census->next_waiting < census->waiting.count)
        free(census->waiting.items[census->next_waiting++]);
    vector_free(&census->worst);
    vector_free(&census->waiting);
    for (size_t i = 0; i < table_count(&census->by_name); i++)
        free(*(struct histogram **)table_at(&census->by_name, i));
    table_free(&census->by_name);
    free(census->all);
    free(census->longest_open);
}

uint64_t census_deadline(const struct census *census)
{
    const struct census_options *options = &census->options;
    return options->duration
               ? saturating_add(census->origin, saturating_add(options->warmup, options->duration))
               : UINT64_MAX;
}

/* Returns NULL for a name that came too late to get one. */
static struct histogram *histogram_named(struct census *census, struct bytes name)
{
    struct histogram **found = table_find(&census->by_name, name.data, name.size);
    if (!found && table_count(&census->by_name) < MOST_NAMES) {
        found = table_intern(&census->by_name, name.data, name.size, NULL);
        *found = memory_new(struct histogram);
    }
    return found ? *found : NULL;
}

static void count(struct census *census, const struct interval *interval, struct histogram *named)
{
    uint64_t length = interval_length(interval);
    histogram_add(census->all, length);
    if (named)
        histogram_add(named, length);
    census->over_count += length > census->options.over;
    census->ended_at_jumps += interval->ends_at_jump;
}

static bool is_among_worst(const struct census *census, uint64_t length)
{
    const window_vector *worst = &census->worst;
    return length > census->options.over &&
           (worst->count < census->options.most_windows ||
            (worst->count && length > interval_length(&(*vector_last(worst))->interval)));
}

static struct window *window_new(const struct census *census, const struct interval *interval)
{
    struct window *window = memory_zeroed(1, sizeof *window + interval->name.size + 1);
    memcpy(window->name, interval->name.data, interval->name.size);
    window->run = census->run;
    window->interval = *interval;
    window->interval.name.data = (const uint8_t *)window->name;
    uint64_t lead = MIN(MAX(interval_length(interval) / LEAD_SHARE, SHORTEST_LEAD), LONGEST_LEAD);
    window->from = interval->start.time - MIN(lead, interval->start.time);

    struct task task = model_hold_task(census->model, -1, interval->end.tid,
                                       interval->end.time - interval_is_open(interval));
    snprintf(window->comm, sizeof window->comm, "%.*s", INTERVAL_COMM_SIZE - 1,
             census->options.kind == INTERVAL_WAKEUP ? window->name : task.comm);
    model_release_tasks(census->model, &task, 1);
    return window;
}

static void note_open(struct census *census, const struct window *window)
{
    if (census->longest_open &&
        interval_length(&census->longest_open->interval) >= interval_length(&window->interval))
        return;
    size_t size = sizeof *window + window->interval.name.size + 1;
    free(census->longest_open);
    struct window *copy = census->longest_open = memcpy(memory_allocate(size), window, size);
    copy->interval.name.data = (const uint8_t *)copy->name;
}

/* Takes over the window. */
static void admit(struct census *census, struct window *window)
{
    uint64_t length = interval_length(&window->interval);
    if (interval_is_open(&window->interval)) {
        census->open_count++;
        census->over_count += length > census->options.over;
        note_open(census, window);
    } else {
        count(census, &window->interval, histogram_named(census, window->interval.name));
    }
    if (!is_among_worst(census, length)) {
        free(window);
        return;
    }
    if (census->worst.count == census->options.most_windows)
        drop_window(census, census->worst.count - 1);
    size_t index = census->worst.count;
    while (index && interval_length(&census->worst.items[index - 1]->interval) < length)
        index--;
    vector_insert(&census->worst, index, window);
    if (census->keeper)
        census->keeper->keep(census->keeper, window);
}

void census_advance(struct census *census, uint64_t now)
{
    window_vector *waiting = &census->waiting;
    for (; census->next_waiting < waiting->count; census->next_waiting++) {
        struct window *window = waiting->items[census->next_waiting];
        if (now < saturating_add(window->interval.end.time, CENSUS_PATIENCE) &&
            waiting->count - census->next_waiting < MOST_WAITING)
            break;
        admit(census, window);
    }
    if (census->next_waiting > waiting->count / 2) {
        vector_drop_front(waiting, census->next_waiting);
        census->next_waiting = 0;
    }
}

/* A span is timed by the program itself, so the kernel's losses only leave holes in its window. */
static bool can_be_undone(const struct census *census)
{
    return census->options.kind != INTERVAL_SPAN;
}

uint64_t census_patience(const struct census *census)
{
    return can_be_undone(census) ? CENSUS_PATIENCE : 0;
}

static bool is_wanted(struct census *census, const struct interval *interval)
{
    const char *name = census->options.name;
    if (interval->end.time < interval->start.time || interval->end.time > census_deadline(census))
        return false;
    if (name &&
        !(strlen(name) == interval->name.size && bytes_start_with(interval->name, name, strlen(name)))) {
        census->named_otherwise++;
        return false;
    }
    uint64_t warmup = census->options.warmup;
    bool is_early = warmup && interval->start.time < saturating_add(census->origin, warmup);
    census->warming_up += is_early;
    return !is_early;
}

void census_add(struct census *census, const struct interval *interval, uint64_t lost_at)
{
    if (!is_wanted(census, interval))
        return;
    bool spans_loss = lost_at && lost_at >= interval->start.time;
    if (spans_loss && can_be_undone(census)) {
        census->spanning_losses++;
        return;
    }
    uint64_t length = interval_length(interval);
    if (likely(!interval_is_open(interval))) {
        struct histogram *named = histogram_named(census, interval->name);
        bool sets_record = can_be_undone(census) && length > (named ? named : census->all)->most;
        if (likely(!sets_record && !is_among_worst(census, length))) {
            count(census, interval, named);
            return;
        }
    }
    struct window *window = window_new(census, interval);
    window->gaps = spans_loss ? GAP_LOST : 0;
    if (can_be_undone(census))
        vector_push(&census->waiting, window);
    else
        admit(census, window);
}

static void take_back_open(struct census *census, size_t index)
{
    census->open_count--;
    free(census->longest_open);
    census->longest_open = NULL;
    for (size_t i = 0; i < census->worst.count; i++)
        if (i != index && interval_is_open(&census->worst.items[i]->interval))
            note_open(census, census->worst.items[i]);
}

static void take_back_finished(struct census *census, size_t index)
{
    const struct interval *interval = &census->worst.items[index]->interval;
    uint64_t length = interval_length(interval), next = 0;
    for (size_t i = index + 1; !next && i < census->worst.count; i++)
        if (!interval_is_open(&census->worst.items[i]->interval))
            next = interval_length(&census->worst.items[i]->interval);
    struct histogram *named = histogram_named(census, interval->name);
    histogram_remove(census->all, length, next);
    if (named)
        histogram_remove(named, length, 0);
    census->ended_at_jumps -= interval->ends_at_jump;
}

static void take_back(struct census *census, size_t index)
{
    if (interval_is_open(&census->worst.items[index]->interval))
        take_back_open(census, index);
    else
        take_back_finished(census, index);
    census->over_count--;
    census->spanning_losses++;
    drop_window(census, index);
}

static bool is_touched(const struct window *window, uint64_t since, int32_t cpu)
{
    return window->interval.end.time > since && (cpu < 0 || cpu == window->interval.end.cpu);
}

void census_note_loss(struct census *census, uint64_t since, int32_t cpu)
{
    size_t kept = census->next_waiting;
    for (size_t i = kept; i < census->waiting.count; i++) {
        struct window *window = census->waiting.items[i];
        if (!is_touched(window, since, cpu)) {
            census->waiting.items[kept++] = window;
        } else {
            census->spanning_losses++;
            free(window);
        }
    }
    census->waiting.count = kept;

    for (size_t i = census->worst.count; i--;) {
        if (census->worst.items[i]->run != census->run || !is_touched(census->worst.items[i], since, cpu))
            continue;
        if (can_be_undone(census))
            take_back(census, i);
        else
            census->worst.items[i]->gaps |= GAP_LOST;
    }
}

void census_encode_windows(const struct census *census, struct buffer *out)
{
    buffer_varint(out, census->worst.count);
    vector_each (window, &census->worst) {
        buffer_varint(out, (*window)->interval.start.time);
        buffer_varint(out, (*window)->interval.end.time);
        buffer_varint(out, (*window)->interval.ending);
    }
}

bool census_find_open(struct bytes windows, struct interval *interval)
{
    struct cursor in = cursor_over(windows);
    uint64_t count = cursor_varint(&in);
    for (count = MIN(count, CENSUS_MAX_WINDOWS); count; count--) {
        uint64_t start = cursor_varint(&in), end = cursor_varint(&in), ending = cursor_varint(&in);
        if (start == interval->start.time && ending != ENDING_SEEN && ending < INTERVAL_ENDINGS) {
            interval->end.time = end;
            interval->ending = (enum interval_ending)ending;
            return true;
        }
    }
    return false;
}
