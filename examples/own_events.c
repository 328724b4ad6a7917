/*
 * The ring as a queue: one thread reserves and commits events of its own, and another reads them by the page.
 *
 *     cc -O2 -pthread own_events.c $(pkg-config --cflags --libs ringside) -o own_events
 */
#include <ringside/trace.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

struct order {
    uint64_t number, cents;
};

static atomic_bool finished;

static void *take_orders(void *unused)
{
    for (uint64_t number = 0; number < 100000; number++) {
        struct order *order = ringside_trace_reserve("order", sizeof *order);
        if (!order)
            continue; /* the ring is full, and has counted this one */
        *order = (struct order){number, number % 1000};
        if (order->cents)
            ringside_trace_commit(order);
        else
            ringside_trace_discard(order);
    }
    finished = 1;
    return unused;
}

int main(void)
{
    struct ringside_trace_options options = {
        .size = sizeof options, .buffer_size = 8 << 20, .when_full = RINGSIDE_DROP};
    struct ringside_reader *reader;
    pthread_t writer;
    if (ringside_trace_start(&options) < 0 || ringside_reader_open(&reader, RINGSIDE_LIVE) < 0 ||
        pthread_create(&writer, NULL, take_orders, NULL) != 0) {
        fputs("own_events: cannot start\n", stderr);
        return 1;
    }
    unsigned long long orders = 0, cents = 0;
    for (int last = 0; !last; usleep(1000)) {
        last = finished;
        for (const struct ringside_page *page; (page = ringside_reader_next_page(reader));
             orders += page->count)
            for (size_t i = 0; i < page->count; i++)
                cents += ((const struct order *)page->events[i]->data)->cents;
    }
    pthread_join(writer, NULL);
    ringside_reader_close(reader);

    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
    printf("%llu orders worth %llu cents, %llu dropped\n", orders, cents, (unsigned long long)stats.dropped);
    return 0;
}
