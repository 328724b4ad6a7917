#include "support.h"

#include "base/thread.h"
#include "lib/sampler/sampler.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define AUTO_SAMPLER CLEANUP(close_sampler) struct ringside_sampler *

static void close_sampler(struct ringside_sampler **sampler)
{
    ringside_sampler_close(*sampler);
}

static struct ringside_sampler *open_sampler(struct ringside_sampler_options options)
{
    struct ringside_sampler *sampler;
    options.size = sizeof options;
    int result = ringside_sampler_open(&sampler, &options);
    if (result == -EACCES || result == -EPERM)
        skip_because("needs perf_event_open");
    assert_int_equal(result, 0);
    return sampler;
}

static struct perf_event_attr software(uint64_t config, uint64_t period, uint64_t fields)
{
    return (struct perf_event_attr){PERF_TYPE_SOFTWARE, sizeof(struct perf_event_attr), config,
                                    .sample_period = period, .sample_type = fields};
}

static volatile char *fresh_pages(size_t count)
{
    void *pages =
        mmap(NULL, count * (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * (size_t)getpagesize(), MADV_NOHUGEPAGE);
    return pages;
}

/* The frame pointer is kept because its address is taken. */
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) static void
touch(volatile char *page, int depth)
{
    volatile uint64_t canary = 0x5ca1ab1e0ddba115;
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    if (depth)
        touch(page, depth - 1);
    else
        *page = 1;
    (void)canary;
}

TEST(a_real_sample_has_every_field_that_was_asked_for)
{
    struct perf_event_attr clock = software(PERF_COUNT_SW_TASK_CLOCK, 0, 0);
    struct perf_event_attr faults = software(
        PERF_COUNT_SW_PAGE_FAULTS, 1,
        PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
            PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC);
    faults.sample_regs_user = 0x1c0;
    faults.sample_stack_user = 512;
    AUTO_SAMPLER sampler = open_sampler((struct ringside_sampler_options){
        .events = (const struct perf_event_attr *[]){&clock, &faults}, .event_count = 2});
    volatile char *page = fresh_pages(1);
    uint64_t before = thread_now();
    ringside_sampler_start(sampler);
    touch(page, 100);
    ringside_sampler_stop(sampler);

    const struct ringside_record *record;
    do
        assert_non_null(record = ringside_sampler_next(sampler));
    while (record->address != (uintptr_t)page);
    assert_true(record->kind == RINGSIDE_RECORD_SAMPLE && record->event == 1 && record->tid == gettid());
    assert_in_range(record->time, before, thread_now());
    assert_in_range(record->ip, (uintptr_t)touch, (uintptr_t)touch + 512);
    assert_true(record->user_chain.count > 100 && record->user_chain.words[0] == record->ip);
    assert_true(record->counter_count == 2 && record->counters[0].value && record->counters[1].value);
    assert_int_equal(record->user_registers.count, 3);
    assert_non_null(
        memmem(record->user_stack.data, record->user_stack.size, &(uint64_t){0x5ca1ab1e0ddba115}, 8));
    assert_true(record->data_source && record->raw.size);

    struct ringside_counter counters[2] = {0};
    assert_int_equal(ringside_sampler_read(sampler, counters, 1), 2);
    assert_true(counters[0].value >= record->counters[0].value && counters[0].scaled && !counters[1].value);
}

TEST(records_that_wrap_are_whole_and_lost_ones_are_counted)
{
    enum {
        PAGES = 2000
    };
    size_t page = (size_t)getpagesize();
    struct perf_event_attr faults = software(PERF_COUNT_SW_PAGE_FAULTS, 1, PERF_SAMPLE_ADDR | PERF_SAMPLE_IP);
    AUTO_SAMPLER sampler = open_sampler((struct ringside_sampler_options){
        .events = (const struct perf_event_attr *[]){&faults}, .event_count = 1, .ring_size = 4096});
    volatile char *pages = fresh_pages(PAGES);
    size_t seen = 0, wrapped = 0;
    ringside_sampler_start(sampler);
    for (size_t i = 0; i < PAGES; i++) {
        touch(pages + i * page, 0);
        /* Fall behind for a while. */
        for (const struct ringside_record *record;
             (i < 400 || i > 1800) && (record = ringside_sampler_next(sampler));) {
            wrapped += record->bytes.data == sampler->ring.wrapped;
            if (i < 400 && record->address - (uintptr_t)pages < PAGES * page)
                assert_int_equal(record->address, (uintptr_t)pages + seen++ * page);
        }
    }
    ringside_sampler_stop(sampler);
    while (ringside_sampler_next(sampler))
        continue;
    struct ringside_counter counter;
    ringside_sampler_read(sampler, &counter, 1);
    const struct ringside_sampler_totals *totals = ringside_sampler_get_totals(sampler);
    assert_true(seen == 400 && wrapped && totals->lost);
    assert_int_equal(totals->samples + totals->lost, counter.value);
}

static atomic_bool contest_is_over;

static void *compete(void *unused)
{
    while (!contest_is_over)
        continue;
    return unused;
}

TEST(switches_tell_blocked_time_from_preempted_time)
{
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    struct perf_event_attr clock = software(PERF_COUNT_SW_TASK_CLOCK, 0, 0);
    AUTO_SAMPLER sampler =
        open_sampler((struct ringside_sampler_options){.events = (const struct perf_event_attr *[]){&clock},
                                                       .event_count = 1,
                                                       .ring_size = 256 * KIB,
                                                       .switches = 1});
    const struct ringside_sampler_totals *totals = ringside_sampler_get_totals(sampler);
    uint64_t began = thread_now();
    ringside_sampler_start(sampler);
    usleep(30000);
    pthread_t rival;
    pthread_create(&rival, NULL, compete, NULL);
    for (uint64_t deadline = began + 20 * NS_PER_SECOND;
         totals->preempted < 60 * NS_PER_MS && thread_now() < deadline;)
        ringside_sampler_next(sampler);
    ringside_sampler_stop(sampler);
    uint64_t elapsed = thread_now() - began;
    contest_is_over = true;
    pthread_join(rival, NULL);
    sched_setaffinity(0, sizeof all, &all);
    assert_true(totals->blocked > 29 * NS_PER_MS && totals->preempted >= 60 * NS_PER_MS);
    assert_true(totals->blocked + totals->preempted < elapsed);
}

/* What this machine cannot record is played into a ring of our own. */
struct played {
    struct ringside_sampler sampler;
    struct perf_event_mmap_page control;
    uint64_t words[8192], wrapped[8192];
};

static struct played *open_played(uint64_t fields)
{
    struct played *played = memory_new(struct played);
    played->sampler.event_count = 1;
    played->sampler.events[0].attr =
        (struct perf_event_attr){.sample_type = fields, .read_format = SAMPLER_READ_FORMAT};
    played->control.data_head = sizeof played->words - 16;
    played->sampler.ring = (struct ring){&played->control, (uint8_t *)played->words, sizeof played->words,
                                         played->control.data_head, (uint8_t *)played->wrapped};
    return played;
}

static const struct ringside_record *play(struct played *played, uint32_t type, const uint64_t *body,
                                          size_t count)
{
    for (size_t i = 0; i <= count; i++, played->control.data_head += 8)
        played->words[played->control.data_head / 8 % countof(played->words)] =
            i ? body[i - 1] : type | (uint64_t)(count + 1) * 8 << 48;
    return ringside_sampler_next(&played->sampler);
}

TEST(branches_weights_and_multiplexed_counters_are_decoded)
{
    AUTO_FREE struct played *played = open_played(PERF_SAMPLE_READ | PERF_SAMPLE_BRANCH_STACK |
                                                  ABI_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC);
    const uint64_t sample[] = {2, 3000, 1000, 50, UINT64_MAX / 2,  2,   0xa, 0xb,
                               1, 0xc,  0xd,  2,  9ULL << 32 | 77, 0x42};
    const struct ringside_record *record = play(played, PERF_RECORD_SAMPLE, sample, countof(sample));
    assert_true(record->counters[0].value == 50 && record->counters[0].scaled == 150);
    assert_true(record->counters[1].scaled == UINT64_MAX);
    assert_true(record->branch_count == 2 && record->branches[0].mispred && record->branches[1].to == 0xd);
    assert_true(record->weight == 77 && record->instruction_latency == 9 && record->data_source == 0x42);

    const uint64_t times[] = {1, 2, 3};
    assert_int_equal(play(played, PERF_RECORD_THROTTLE, times, 3)->kind, RINGSIDE_RECORD_THROTTLE);
    assert_int_equal(play(played, PERF_RECORD_UNTHROTTLE, times, 3)->kind, RINGSIDE_RECORD_UNTHROTTLE);
    assert_int_equal(play(played, PERF_RECORD_SAMPLE, times, 3)->kind, RINGSIDE_RECORD_OTHER);
    assert_true(played->sampler.totals.throttles == 1 && played->sampler.totals.samples == 1);
}

TEST(callchains_of_any_depth_are_split_by_context)
{
    AUTO_FREE struct played *played = open_played(PERF_SAMPLE_CALLCHAIN);
    static uint64_t chain[8001] = {8000, (uint64_t)PERF_CONTEXT_KERNEL, 5};
    chain[3002] = (uint64_t)PERF_CONTEXT_USER;
    chain[8000] = 6;
    const struct ringside_record *record = play(played, PERF_RECORD_SAMPLE, chain, countof(chain));
    assert_true(record->kernel_chain.count == 3000 && record->kernel_chain.words[0] == 5);
    assert_true(record->user_chain.count == 4998 && record->user_chain.words[4997] == 6);

    record = play(played, PERF_RECORD_SAMPLE, (uint64_t[]){2, ABI_CONTEXT_USER_DEFERRED, 99}, 3);
    assert_true(record->cookie == 99 && !record->user_chain.count);
    record = play(played, ABI_RECORD_CALLCHAIN_DEFERRED, (uint64_t[]){99, 1, 7}, 3);
    assert_true(record->kind == RINGSIDE_RECORD_USER_CHAIN && record->cookie == 99 &&
                record->user_chain.words[0] == 7);
}

TEST(what_cannot_be_sampled_is_an_error)
{
    struct ringside_sampler *sampler;
    struct perf_event_attr attr = software(999, 1, 0);
    struct ringside_sampler_options options = {sizeof options, (const struct perf_event_attr *[]){&attr}, 1};
    assert_true(ringside_sampler_open(&sampler, &options) < 0 && !sampler);
    attr = software(PERF_COUNT_SW_TASK_CLOCK, 1, 0);
    attr.write_backward = 1;
    assert_int_equal(ringside_sampler_open(&sampler, &options), -EINVAL);
    options.event_count = RINGSIDE_SAMPLER_MAX_EVENTS + 1;
    assert_int_equal(ringside_sampler_open(&sampler, &options), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_real_sample_has_every_field_that_was_asked_for),
        cmocka_unit_test(records_that_wrap_are_whole_and_lost_ones_are_counted),
        cmocka_unit_test(switches_tell_blocked_time_from_preempted_time),
        cmocka_unit_test(branches_weights_and_multiplexed_counters_are_decoded),
        cmocka_unit_test(callchains_of_any_depth_are_split_by_context),
        cmocka_unit_test(what_cannot_be_sampled_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
