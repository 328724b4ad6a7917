/* What the tests of the trace ring share. Its state is the process's, so each test counts from its own start.
 */
#pragma once

#include "support.h"

#include "base/file.h"
#include "base/text.h"
#include "lib/trace/page.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define BUFFER_SIZE (16 * KIB)

static struct ringside_trace_stats baseline;

static inline struct ringside_trace_stats counted(void)
{
    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
    stats.written -= baseline.written;
    stats.dropped -= baseline.dropped;
    stats.overwritten -= baseline.overwritten;
    stats.cleared -= baseline.cleared;
    return stats;
}

static inline void start_afresh(enum ringside_when_full when_full)
{
    struct ringside_trace_options options = {sizeof options, BUFFER_SIZE, when_full};
    assert_int_equal(ringside_trace_start(&options), 0);
    assert_int_equal(ringside_trace_reset(), 0);
    baseline = (struct ringside_trace_stats){0};
    baseline = counted();
}

static inline struct ringside_reader *open_reader(enum ringside_trace_part part)
{
    struct ringside_reader *reader;
    assert_int_equal(ringside_reader_open(&reader, part), 0);
    return reader;
}

/* The names of a part's events, each followed by a space. Valid until the next call. */
static inline const char *names_in(enum ringside_trace_part part)
{
    static struct buffer names;
    names.size = 0;
    struct ringside_reader *reader = open_reader(part);
    for (const struct ringside_event *event; (event = ringside_reader_next(reader));)
        buffer_format(&names, "%.*s ", (int)event->name_length, event->name);
    ringside_reader_close(reader);
    return buffer_terminate(&names);
}

static inline void run_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work, argument), 0);
    pthread_join(thread, NULL);
}

/* The library's own descriptor. */
static inline int find_trace_file(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        char target[64] = "";
        AUTO_FREE char *link = memory_format("/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) > 0 && text_equal(target, LAYOUT_PATH))
            return fd;
    }
    return -1;
}

static inline struct layout_header *shared_header(void)
{
    return container_of(ringside_trace_gate, struct layout_header, gate);
}

/* Another view of the first lane, which is the main thread's. */
static inline uint8_t *map_first_lane(void)
{
    uint8_t *lane = mmap(NULL, layout_lane_size(LAYOUT_MIN_BUFFER_BITS), PROT_READ | PROT_WRITE, MAP_SHARED,
                         find_trace_file(), LAYOUT_FIRST_LANE_OFFSET);
    assert_true(lane != MAP_FAILED);
    return lane;
}

/* An event of any size whose every byte can be checked. */
static inline void fill_pattern(uint8_t *data, size_t size, uint64_t number)
{
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)(i < sizeof number ? number >> 8 * i : number + i + size);
}

static inline bool has_pattern(const void *data, size_t size, uint64_t number)
{
    uint8_t expected[RINGSIDE_DATA_MAX];
    fill_pattern(expected, size, number);
    return memcmp(data, expected, size) == 0;
}
