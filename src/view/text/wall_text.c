#include "view/text/wall_text.h"

#include "base/text.h"
#include "view/describe.h"

#define WAKERS_NAMED 3

struct credit {
    const char *name;
    uint64_t time;
};

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)MAX(whole, 1);
}

static void add_split(struct buffer *out, const struct wall_tally *tally, uint64_t total)
{
    uint64_t blocked = tally->by_state[WAIT_BLOCKED], preempted = tally->by_state[WAIT_PREEMPTED];
    buffer_text(out, "wall time: ");
    describe_duration(out, total);
    buffer_format(out, ", %.1f%% running, %.1f%% waiting (%.1f%% blocked, %.1f%% preempted)\n",
                  percent(total - MIN(total, blocked + preempted), total),
                  percent(blocked + preempted, total), percent(blocked, total), percent(preempted, total));
}

static int compare_credits(const void *left, const void *right)
{
    const struct credit *a = left, *b = right;
    return a->time != b->time ? COMPARE(b->time, a->time) : strcmp(a->name, b->name);
}

static void add_wakers(struct buffer *out, const struct table *wakers, uint64_t total)
{
    VECTOR(struct credit) credits = {0};
    for (size_t i = 0; i < table_count(wakers); i++)
        vector_push(&credits, (struct credit){table_key(wakers, table_at(wakers, i)),
                                              *(uint64_t *)table_at(wakers, i)});
    vector_sort(&credits, compare_credits);
    for (size_t i = 0; i < MIN(credits.count, WAKERS_NAMED); i++) {
        buffer_text(out, i ? ", " : "woken by: ");
        text_add_printable(out, credits.items[i].name);
        buffer_format(out, " %.1f%%", percent(credits.items[i].time, total));
    }
    buffer_text(out, credits.count > WAKERS_NAMED ? "; --sort waker shows all\n" : "\n");
    vector_free(&credits);
}

void wall_text_add_heading(struct buffer *out, const struct wall_tally *tally, const struct event *event,
                           uint64_t total, const char *prefix)
{
    buffer_text(out, prefix);
    add_split(out, tally, total);
    if (table_count(&tally->wakers)) {
        buffer_text(out, prefix);
        add_wakers(out, &tally->wakers, total);
    }
    uint64_t waiting = tally->by_state[WAIT_BLOCKED] + tally->by_state[WAIT_PREEMPTED];
    double estimated = percent(tally->by_origin[WAIT_STACK_ESTIMATED], waiting);
    if (event->attr.exclude_kernel && !tally->by_origin[WAIT_STACK_EXACT])
        buffer_format(out, "%sdurations are exact, but the stacks of waits are estimated; root's are exact\n",
                      prefix);
    else if (estimated >= 0.5)
        buffer_format(out, "%sdurations are exact, but stacks are estimated for %.1f%% of the waiting\n",
                      prefix, estimated);
}

void wall_text_add_wait(struct buffer *out, const struct wait *wait)
{
    buffer_text(out, wait_state_name(wait->state));
    if (wait->waker.size) {
        AUTO_FREE char *name = memory_format("%.*s", (int)wait->waker.size, (const char *)wait->waker.data);
        buffer_text(out, " waker=");
        text_add_printable(out, name);
        if (wait->waker_tid)
            buffer_format(out, ":%d", wait->waker_tid);
        buffer_text(out, " delay=");
        buffer_decimal(out, (int64_t)MIN(wait->delay, INT64_MAX), 0, ' ');
    }
    if (wait->origin == WAIT_STACK_ESTIMATED && wait->state != WAIT_RUNNING)
        buffer_text(out, " stack=estimated");
}
