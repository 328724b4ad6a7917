#include "latency/latency_stats.h"

#include <stdio.h>

#define MAX_NAMES 512
#define MAX_WAITING 32768

/* A window starts a tenth of its length early, within these limits. */
#define LEAD_SHARE 10
#define SHORTEST_LEAD (NS_PER_MS / 10)
#define LONGEST_LEAD (10 * NS_PER_MS)

void latency_stats_open(struct latency_stats *stats, const struct latency_stats_options *options,
                        struct model *model)
{
    *stats = (struct latency_stats){*options, model, .all = memory_new(struct histogram),
                                    .by_name = TABLE_OF(struct histogram *)};
}

static void drop_window(struct latency_stats *stats, size_t index)
{
    struct window *window = stats->worst.items[index];
    vector_remove(&stats->worst, index);
    if (stats->keeper)
        stats->keeper->release(stats->keeper, window);
    buffer_free(&window->text);
    free(window);
}

void latency_stats_close(struct latency_stats *stats)
{
    while (stats->worst.count)
        drop_window(stats, stats->worst.count - 1);
    while (stats->next_waiting < stats->waiting.count)
        free(stats->waiting.items[stats->next_waiting++]);
    vector_free(&stats->worst);
    vector_free(&stats->waiting);
    table_each (struct histogram *, named, &stats->by_name)
        free(*named);
    table_free(&stats->by_name);
    free(stats->all);
    free(stats->longest_open_name);
}

uint64_t latency_stats_deadline(const struct latency_stats *stats)
{
    const struct latency_stats_options *options = &stats->options;
    return options->duration
               ? saturating_add(stats->origin, saturating_add(options->warmup, options->duration))
               : UINT64_MAX;
}

/* Returns NULL for a name that came too late to get one. */
static struct histogram *histogram_named(struct latency_stats *stats, struct bytes name)
{
    struct histogram **found = table_find(&stats->by_name, name.data, name.size);
    if (!found && table_count(&stats->by_name) < MAX_NAMES) {
        found = table_intern(&stats->by_name, name.data, name.size, NULL);
        *found = memory_new(struct histogram);
    }
    return found ? *found : NULL;
}

static void count(struct latency_stats *stats, const struct interval *interval, struct histogram *named)
{
    uint64_t length = interval_length(interval);
    histogram_add(stats->all, length);
    if (named)
        histogram_add(named, length);
    stats->over_count += length > stats->options.over;
    stats->ended_at_jumps += interval->ends_at_jump;
}

static bool is_among_worst(const struct latency_stats *stats, uint64_t length)
{
    const window_vector *worst = &stats->worst;
    return length > stats->options.over &&
           (worst->count < stats->options.max_windows ||
            (worst->count && length > interval_length(&(*vector_last(worst))->interval)));
}

const char *latency_stats_comm(const struct latency_stats *stats, const struct interval *interval)
{
    if (stats->options.kind == INTERVAL_WAKEUP)
        return (const char *)interval->name.data;
    return model_find_comm(stats->model, interval->end.tid, interval->end.time - interval_is_open(interval));
}

/* Returns where the copy ends. */
static char *move_bytes(struct bytes *bytes, char *to)
{
    if (bytes->size)
        memcpy(to, bytes->data, bytes->size);
    bytes->data = (const uint8_t *)to;
    return to + bytes->size;
}

static struct window *window_new(const struct latency_stats *stats, const struct interval *interval)
{
    size_t size = interval->name.size + 1 + interval->arguments.raw.size + interval->result.raw.size;
    struct window *window = memory_zeroed(1, sizeof *window + size);
    window->run = stats->run;
    window->interval = *interval;
    char *next = move_bytes(&window->interval.name, window->name) + 1;
    next = move_bytes(&window->interval.arguments.raw, next);
    move_bytes(&window->interval.result.raw, next);
    uint64_t lead = MIN(MAX(interval_length(interval) / LEAD_SHARE, SHORTEST_LEAD), LONGEST_LEAD);
    window->from = interval->start.time - MIN(lead, interval->start.time);
    snprintf(window->comm, sizeof window->comm, "%s", latency_stats_comm(stats, interval));
    return window;
}

static void note_open(struct latency_stats *stats, const struct window *window)
{
    if (stats->longest_open_name &&
        interval_length(&stats->longest_open) >= interval_length(&window->interval))
        return;
    free(stats->longest_open_name);
    stats->longest_open_name = memory_string(window->name);
    stats->longest_open = window->interval;
}

/* Takes over the window. */
static void admit(struct latency_stats *stats, struct window *window)
{
    uint64_t length = interval_length(&window->interval);
    if (interval_is_open(&window->interval)) {
        stats->open_count++;
        stats->over_count += length > stats->options.over;
        note_open(stats, window);
    } else {
        count(stats, &window->interval, histogram_named(stats, window->interval.name));
    }
    if (!is_among_worst(stats, length)) {
        free(window);
        return;
    }
    if (stats->worst.count == stats->options.max_windows)
        drop_window(stats, stats->worst.count - 1);
    size_t index = stats->worst.count;
    while (index && interval_length(&stats->worst.items[index - 1]->interval) < length)
        index--;
    vector_insert(&stats->worst, index, window);
    if (stats->keeper)
        stats->keeper->keep(stats->keeper, window);
}

void latency_stats_advance(struct latency_stats *stats, uint64_t now)
{
    window_vector *waiting = &stats->waiting;
    for (; stats->next_waiting < waiting->count; stats->next_waiting++) {
        struct window *window = waiting->items[stats->next_waiting];
        if (now < saturating_add(window->interval.end.time, LATENCY_STATS_PATIENCE) &&
            waiting->count - stats->next_waiting < MAX_WAITING)
            break;
        admit(stats, window);
    }
    if (stats->next_waiting > waiting->count / 2) {
        vector_drop_front(waiting, stats->next_waiting);
        stats->next_waiting = 0;
    }
}

/* A span is timed by the program itself, so the kernel's losses only leave holes in its window. */
static bool can_be_undone(const struct latency_stats *stats)
{
    return stats->options.kind != INTERVAL_SPAN;
}

uint64_t latency_stats_patience(const struct latency_stats *stats)
{
    return can_be_undone(stats) ? LATENCY_STATS_PATIENCE : 0;
}

static bool is_wanted(struct latency_stats *stats, const struct interval *interval)
{
    const char *name = stats->options.name;
    if (interval->end.time < interval->start.time || interval->end.time > latency_stats_deadline(stats))
        return false;
    if (name &&
        !(strlen(name) == interval->name.size && bytes_start_with(interval->name, name, strlen(name)))) {
        stats->named_otherwise++;
        return false;
    }
    uint64_t warmup = stats->options.warmup;
    bool is_early = warmup && interval->start.time < saturating_add(stats->origin, warmup);
    stats->warming_up += is_early;
    return !is_early;
}

void latency_stats_add(struct latency_stats *stats, const struct interval *interval, uint64_t lost_at)
{
    if (!is_wanted(stats, interval))
        return;
    bool spans_loss = lost_at && lost_at >= interval->start.time;
    if (spans_loss && can_be_undone(stats)) {
        stats->spanning_losses++;
        return;
    }
    uint64_t length = interval_length(interval);
    if (likely(!interval_is_open(interval))) {
        struct histogram *named = histogram_named(stats, interval->name);
        bool sets_record = can_be_undone(stats) && length > (named ? named : stats->all)->most;
        if (likely(!sets_record && !is_among_worst(stats, length))) {
            count(stats, interval, named);
            return;
        }
    }
    struct window *window = window_new(stats, interval);
    window->gaps = spans_loss ? GAP_LOST : 0;
    if (can_be_undone(stats))
        vector_push(&stats->waiting, window);
    else
        admit(stats, window);
}

static void take_back_open(struct latency_stats *stats, size_t index)
{
    stats->open_count--;
    free(stats->longest_open_name);
    stats->longest_open_name = NULL;
    for (size_t i = 0; i < stats->worst.count; i++)
        if (i != index && interval_is_open(&stats->worst.items[i]->interval))
            note_open(stats, stats->worst.items[i]);
}

static void take_back_finished(struct latency_stats *stats, size_t index)
{
    const struct interval *interval = &stats->worst.items[index]->interval;
    uint64_t length = interval_length(interval), next = 0;
    for (size_t i = index + 1; !next && i < stats->worst.count; i++)
        if (!interval_is_open(&stats->worst.items[i]->interval))
            next = interval_length(&stats->worst.items[i]->interval);
    struct histogram *named = histogram_named(stats, interval->name);
    histogram_remove(stats->all, length, next);
    if (named)
        histogram_remove(named, length, 0);
    stats->ended_at_jumps -= interval->ends_at_jump;
}

static void take_back(struct latency_stats *stats, size_t index)
{
    if (interval_is_open(&stats->worst.items[index]->interval))
        take_back_open(stats, index);
    else
        take_back_finished(stats, index);
    stats->over_count--;
    stats->spanning_losses++;
    drop_window(stats, index);
}

static bool is_touched(const struct window *window, uint64_t since, int32_t cpu)
{
    return window->interval.end.time > since && (cpu < 0 || cpu == window->interval.end.cpu);
}

void latency_stats_note_loss(struct latency_stats *stats, uint64_t since, int32_t cpu)
{
    size_t kept = stats->next_waiting;
    for (size_t i = kept; i < stats->waiting.count; i++) {
        struct window *window = stats->waiting.items[i];
        if (!is_touched(window, since, cpu)) {
            stats->waiting.items[kept++] = window;
        } else {
            stats->spanning_losses++;
            free(window);
        }
    }
    stats->waiting.count = kept;

    for (size_t i = stats->worst.count; i--;) {
        if (stats->worst.items[i]->run != stats->run || !is_touched(stats->worst.items[i], since, cpu))
            continue;
        if (can_be_undone(stats))
            take_back(stats, i);
        else
            stats->worst.items[i]->gaps |= GAP_LOST;
    }
}

void latency_stats_encode_windows(const struct latency_stats *stats, struct buffer *out)
{
    buffer_varint(out, stats->worst.count);
    vector_each (window, &stats->worst) {
        buffer_varint(out, (*window)->interval.start.time);
        buffer_varint(out, (*window)->interval.end.time);
        buffer_varint(out, (*window)->interval.ending);
    }
}

bool latency_stats_find_open(struct bytes windows, struct interval *interval)
{
    struct cursor in = cursor_over(windows);
    uint64_t count = cursor_varint(&in);
    for (count = MIN(count, LATENCY_STATS_MAX_WINDOWS); count; count--) {
        uint64_t start = cursor_varint(&in), end = cursor_varint(&in), ending = cursor_varint(&in);
        if (start == interval->start.time && ending != ENDING_SEEN && ending < INTERVAL_ENDINGS) {
            interval->end.time = end;
            interval->ending = (enum interval_ending)ending;
            return true;
        }
    }
    return false;
}
