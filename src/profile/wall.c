#include "profile/wall.h"

#include <stdio.h>

#define LONGEST_NAME 64

struct label {
    char text[LONGEST_NAME + sizeof " (-2147483648)"];
    size_t length;
};

static struct label label_of(const struct wait *wait)
{
    struct label label;
    label.length = (size_t)snprintf(label.text, sizeof label.text, wait->waker_tid ? "%.*s (%d)" : "%.*s",
                                    (int)MIN(wait->waker.size, LONGEST_NAME), (const char *)wait->waker.data,
                                    wait->waker_tid);
    return label;
}

static void credit_waker(struct wall_tally *tally, const char *name, size_t length, uint64_t duration)
{
    tally->wakers.value_size = sizeof duration;
    *(uint64_t *)table_intern(&tally->wakers, name, length, NULL) += duration;
}

void wall_tally_add(struct wall_tally *tally, const struct wait *wait, uint64_t duration)
{
    tally->by_state[wait->state] += duration;
    if (wait->state != WAIT_RUNNING)
        tally->by_origin[wait->origin] += duration;
    if (wait->waker.size) {
        struct label label = label_of(wait);
        credit_waker(tally, label.text, label.length, duration);
    }
}

void wall_tally_merge(struct wall_tally *sum, const struct wall_tally *part)
{
    for (size_t i = 0; i < WAIT_STATES; i++)
        sum->by_state[i] += part->by_state[i];
    for (size_t i = 0; i < WAIT_ORIGINS; i++)
        sum->by_origin[i] += part->by_origin[i];
    for (size_t i = 0; i < table_count(&part->wakers); i++) {
        const uint64_t *duration = table_at(&part->wakers, i);
        credit_waker(sum, table_key(&part->wakers, duration), table_key_size(duration), *duration);
    }
}

void wall_tally_free(struct wall_tally *tally)
{
    table_free(&tally->wakers);
}

const char *wall_waker_name(struct table *names, const struct wait *wait)
{
    if (!wait->waker.size)
        return NULL;
    struct label label = label_of(wait);
    return table_intern_text(names, label.text, label.length);
}
