/*
 * Everything at once: writers with nested signal handlers, swaps, resets, the program's own readers, and the
 * recorder's. STRESS_SEED and STRESS_EVENTS change the run.
 */
#include "lib/trace/ring_support.h"

#include "capture/usertrace/traced.h"

#include <sched.h>
#include <signal.h>

#define WRITERS 3
#define LEVELS 3 /* the thread itself, and two handlers */
#define STREAMS (WRITERS * LEVELS)
#define NUMBER_BITS 32

static uint64_t first_seed, events_each;
static pthread_t writers[WRITERS];
static atomic_int writers_ready, writers_done;
static atomic_bool signals_over, outside_over;
static _Atomic uint64_t offered, nested, swaps, resets, faults;
static atomic_uchar *times_read[STREAMS];

static __thread struct {
    unsigned index;
    uint64_t seeds[LEVELS], numbers[LEVELS];
    volatile sig_atomic_t writing;
    atomic_bool in_handler[LEVELS];
} self;

/* Each event says which stream it is of, and its number there. */
static void write_one(unsigned level)
{
    uint64_t *seed = &self.seeds[level];
    if (self.numbers[level] == events_each)
        return;
    uint64_t label = (uint64_t)(self.index * LEVELS + level) << NUMBER_BITS | self.numbers[level]++;
    uint64_t choice = random_below(seed, 1000);
    nested += self.writing != 0;
    self.writing++;
    if (choice < 500) {
        RINGSIDE_MARK("mark", (int64_t)label);
        offered++;
    } else {
        size_t size = 8 + random_below(seed, choice < 990 ? 100 : RINGSIDE_DATA_MAX - 7);
        uint8_t *data = ringside_trace_reserve("data", size);
        if (data)
            fill_pattern(data, size, label);
        if (choice % 100 == 0 && level + 1 < LEVELS)
            pthread_kill(pthread_self(), level ? SIGUSR2 : SIGUSR1);
        if (choice == 555)
            sched_yield();
        (choice % 8 ? ringside_trace_commit : ringside_trace_discard)(data);
        offered += !data || choice % 8;
    }
    self.writing--;
    /* A refusal offers a note. */
    if (random_below(seed, 4000) == 0)
        offered += ringside_trace_swap(RINGSIDE_THIS_LANE) < 0;
}

static void write_in_handler(int signal)
{
    /* ThreadSanitizer can run a handler inside itself, which would put two writers on one stream. */
    unsigned level = signal == SIGUSR1 ? 1 : 2;
    if (atomic_exchange(&self.in_handler[level], true))
        return;
    write_one(level);
    self.in_handler[level] = false;
}

static void *write_many(void *index)
{
    self.index = (unsigned)(uintptr_t)index;
    for (unsigned level = 0; level < LEVELS; level++)
        self.seeds[level] = hash_u64(first_seed * STREAMS + self.index * LEVELS + level);
    write_one(0);
    writers_ready++;
    for (uint64_t i = 1; i < events_each; i++) {
        write_one(0);
        if (i % 64 == 0)
            usleep(20);
    }
    writers_done++;
    while (!signals_over)
        usleep(1000);
    return NULL;
}

static void *send_signals(void *unused)
{
    while (writers_ready < WRITERS)
        usleep(100);
    for (uint64_t seed = first_seed; writers_done < WRITERS; usleep(10))
        pthread_kill(writers[random_below(&seed, WRITERS)], random_below(&seed, 2) ? SIGUSR1 : SIGUSR2);
    signals_over = true;
    return unused;
}

struct checker {
    const char *name;
    uint64_t next[STREAMS], read, lost;
    bool consumes;
};

static void check(struct checker *checker, uint32_t kind, int64_t value, const void *data, size_t size)
{
    checker->read++;
    if (kind == RINGSIDE_EVENT_NOTE)
        return;
    uint64_t label = kind == RINGSIDE_EVENT_DATA && size >= 8 ? load_u64(data) : (uint64_t)value;
    uint64_t stream = label >> NUMBER_BITS, number = (uint32_t)label;
    bool whole = stream < STREAMS && number < events_each && (!size || has_pattern(data, size, label));
    const char *fault = !whole                                              ? "is torn"
                        : number < checker->next[stream]                    ? "is out of order"
                        : checker->consumes && times_read[stream][number]++ ? "was read twice"
                                                                            : NULL;
    if (fault) {
        print_error("%s: event %lu of stream %lu, of %zu bytes, %s\n", checker->name, number, stream, size,
                    fault);
        faults++;
    } else {
        checker->next[stream] = number + 1;
    }
}

static void read_all(struct checker *checker, struct ringside_reader *reader, bool by_page)
{
    for (const struct ringside_page *page; by_page && (page = ringside_reader_next_page(reader));)
        for (const struct ringside_event *const *event = page->events; event < page->events + page->count;
             event++)
            check(checker, (*event)->kind, (*event)->value, (*event)->data, (*event)->data_size);
    for (const struct ringside_event *event; (event = ringside_reader_next(reader));)
        check(checker, event->kind, event->value, event->data, event->data_size);
}

static void *read_live(void *checker)
{
    for (uint64_t seed = first_seed; !signals_over; usleep((useconds_t)random_below(&seed, 1500))) {
        struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
        read_all(checker, reader, random_below(&seed, 2));
        ringside_reader_close(reader);
    }
    return NULL;
}

static void *swap_and_reset(void *argument)
{
    struct checker *checker = argument;
    for (uint64_t seed = first_seed; !signals_over; usleep((useconds_t)random_below(&seed, 3000))) {
        uint64_t choice = random_below(&seed, 8);
        if (choice == 0) {
            resets += ringside_trace_reset() == 0;
        } else if (choice == 1) {
            ringside_trace_restart();
        } else {
            int refusal = ringside_trace_swap(RINGSIDE_ALL_LANES);
            if (refusal) {
                print_error("a swap was refused: %s\n", strerror(-refusal));
                faults++;
            }
            swaps++;
            struct ringside_reader *reader = open_reader(RINGSIDE_SNAPSHOT);
            read_all(checker, reader, choice % 2);
            ringside_reader_close(reader);
        }
    }
    return NULL;
}

struct outside {
    struct checker checker;
    struct traced *traced;
    struct buffer samples;
};

static struct outside outside_open(struct warnings *warnings)
{
    return (struct outside){
        {"outside"},
        traced_open(find_trace_file(), getpid(), &(struct layout_invitation){0}, false, warnings)};
}

static void outside_close(struct outside *outside)
{
    traced_close(outside->traced);
    buffer_free(&outside->samples);
}

static const struct perf_event_attr carrier = {.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP |
                                                              PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                              PERF_SAMPLE_CPU | PERF_SAMPLE_RAW};

static bool check_samples(void *context)
{
    struct outside *outside = context;
    struct bytes rest = buffer_bytes(&outside->samples);
    struct sample sample;
    struct synthetic event;
    for (struct record record; record_take(&rest, &record);) {
        if (!sample_decode(&carrier, &record, &sample) || !synthetic_decode(sample.raw, &event))
            faults++;
        else if (event.kind == SYNTHETIC_LOST)
            outside->checker.lost += (uint64_t)event.value;
        else
            check(&outside->checker, event.kind, event.value, event.data.data, event.data.size);
    }
    outside->samples.size = 0;
    return true;
}

static void *read_from_outside(void *argument)
{
    struct outside *outside = argument;
    struct ticks_scale scale;
    ticks_scale_open(&scale, outside->traced->clock, CLOCK_MONOTONIC);
    struct trace_pass pass = {&outside->samples, {&carrier}, &(struct target){}, &scale};
    while (!pass.last) {
        usleep(200);
        pass.last = outside_over;
        ticks_scale_update(&scale);
        traced_read(outside->traced, pass, check_samples, outside);
        check_samples(outside);
    }
    return NULL;
}

static void run_threads(struct checker *live, struct checker *snapshots, struct outside *outside)
{
    pthread_t others[3], recorder;
    for (size_t i = 0; i < WRITERS; i++)
        pthread_create(&writers[i], NULL, write_many, (void *)i);
    pthread_create(&others[0], NULL, send_signals, NULL);
    pthread_create(&others[1], NULL, read_live, live);
    pthread_create(&others[2], NULL, swap_and_reset, snapshots);
    pthread_create(&recorder, NULL, read_from_outside, outside);
    for (size_t i = 0; i < countof(others); i++)
        pthread_join(others[i], NULL);
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
    outside_over = true;
    pthread_join(recorder, NULL);
}

static void stress(enum ringside_when_full when_full)
{
    start_afresh(when_full);
    writers_ready = writers_done = 0;
    offered = nested = swaps = resets = faults = 0;
    signals_over = outside_over = false;
    for (size_t i = 0; i < STREAMS; i++)
        times_read[i] = memory_zeroed(events_each, 1);
    struct warnings warnings = {0};
    struct checker live = {"live", .consumes = true}, snapshots = {"snapshot", .consumes = true};
    struct outside outside = outside_open(&warnings);
    run_threads(&live, &snapshots, &outside);

    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    read_all(&live, reader, false);
    ringside_reader_close(reader);
    assert_int_equal(ringside_trace_reset(), 0); /* what is left in the snapshot counts as cleared */
    struct ringside_trace_stats stats = counted();
    print_message("seed %lu: %lu offered (%lu nested), %lu swaps, %lu resets; read %lu live, %lu in "
                  "snapshots, %lu outside\n",
                  first_seed, offered, nested, swaps, resets, live.read, snapshots.read,
                  outside.checker.read);
    assert_int_equal(faults + table_count(&warnings.texts), 0);
    assert_int_equal(stats.written + stats.dropped, offered);
    assert_int_equal(live.read + snapshots.read + stats.overwritten + stats.cleared, stats.written);
    assert_int_equal(outside.checker.read + outside.checker.lost, offered);
    assert_true(nested && swaps && resets && live.read && snapshots.read && outside.checker.read);
    assert_true(when_full == RINGSIDE_OVERWRITE || !stats.overwritten);

    outside_close(&outside);
    for (size_t i = 0; i < STREAMS; i++)
        free((void *)times_read[i]);
}

TEST(when_overwriting_every_event_is_read_once_in_order_and_whole_or_counted)
{
    stress(RINGSIDE_OVERWRITE);
}

TEST(when_dropping_every_event_is_read_once_in_order_and_whole_or_counted)
{
    stress(RINGSIDE_DROP);
}

static uint64_t read_once_from_outside(struct outside *outside)
{
    struct ticks_scale scale;
    ticks_scale_open(&scale, outside->traced->clock, CLOCK_MONOTONIC);
    struct trace_pass pass = {&outside->samples, {&carrier}, &(struct target){}, &scale};
    traced_read(outside->traced, pass, check_samples, outside);
    check_samples(outside);
    return outside->checker.read;
}

TEST(the_outside_reader_keeps_the_order_of_a_write_that_a_swap_overtakes)
{
    start_afresh(RINGSIDE_OVERWRITE);
    faults = 0;
    struct warnings warnings = {0};
    struct outside outside = outside_open(&warnings);
    void *unfinished = ringside_trace_reserve("data", 8);
    RINGSIDE_MARK("behind it", 1);
    assert_int_equal(ringside_trace_swap(RINGSIDE_ALL_LANES), 0);
    RINGSIDE_MARK("in the other buffer", 2);
    read_once_from_outside(&outside);
    ringside_trace_discard(unfinished);
    assert_int_equal(read_once_from_outside(&outside), 2);
    assert_int_equal(faults, 0);
    outside_close(&outside);
}

static void *write_something(void *unused)
{
    for (int i = 0; i < 300; i++) {
        RINGSIDE_BEGIN("span");
        ringside_trace_commit(ringside_trace_reserve("data", (size_t)i % 40));
        RINGSIDE_END();
    }
    return unused;
}

static bool forget_samples(void *samples)
{
    ((struct buffer *)samples)->size = 0;
    return true;
}

/* A copy of the header and the first lane, with some of its words changed. */
static int damaged_copy(uint8_t *bytes, size_t size, uint64_t *seed)
{
    assert_int_equal(pread(find_trace_file(), bytes, size, 0), size);
    const struct {
        size_t start, size;
    } parts[] = {{8, 64}, {4096, 16}, {LAYOUT_FIRST_LANE_OFFSET, 128}, {3 * LAYOUT_UNIT, 2 * BUFFER_SIZE}};
    for (uint64_t count = 1 + random_below(seed, 200); count--;) {
        size_t part = random_below(seed, 300) ? 3 : random_below(seed, 3);
        bytes[parts[part].start + random_below(seed, parts[part].size)] = (uint8_t)random_below(seed, 256);
    }
    int fd = memfd_create("copy", MFD_ALLOW_SEALING);
    assert_true(file_write(fd, bytes_of(bytes, size)));
    return fd;
}

TEST(rule_7_the_outside_reader_trusts_nothing)
{
    start_afresh(RINGSIDE_OVERWRITE);
    for (int i = 0; i < 2; i++, ringside_trace_swap(RINGSIDE_ALL_LANES))
        write_something(NULL);
    size_t size = LAYOUT_FIRST_LANE_OFFSET + layout_lane_size(LAYOUT_MIN_BUFFER_BITS), refused = 0;
    AUTO_FREE uint8_t *bytes = memory_allocate(size);
    AUTO_BUFFER struct buffer samples = {0};
    struct ticks_scale scale;
    ticks_scale_open(&scale, shared_header()->clock, CLOCK_MONOTONIC);
    for (uint64_t round = 0, seed = first_seed; round < 1000; round++) {
        AUTO_CLOSE int fd = damaged_copy(bytes, size, &seed);
        if (round)
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
        struct warnings warnings = {0};
        struct traced *traced = traced_open(fd, getpid(), &(struct layout_invitation){0}, true, &warnings);
        assert_true(round || !traced); /* a file that could shrink under us */
        struct trace_pass pass = {&samples, {&carrier}, &(struct target){}, &scale, .last = round % 2};
        if (traced) {
            assert_true(traced_read(traced, pass, forget_samples, &samples));
            traced_close(traced);
        }
        refused += table_count(&warnings.texts) != 0;
        warnings_free(&warnings);
    }
    assert_true(refused > 500);
}

static uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : fallback;
}

int main(void)
{
    first_seed = setting("STRESS_SEED", 1);
    events_each = setting("STRESS_EVENTS", 200000);
    struct sigaction action = {.sa_handler = write_in_handler};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rule_7_the_outside_reader_trusts_nothing),
        cmocka_unit_test(the_outside_reader_keeps_the_order_of_a_write_that_a_swap_overtakes),
        cmocka_unit_test(when_overwriting_every_event_is_read_once_in_order_and_whole_or_counted),
        cmocka_unit_test(when_dropping_every_event_is_read_once_in_order_and_whole_or_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
