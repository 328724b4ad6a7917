#include "support.h"

#include "capture/rings/rings.h"
#include "event/sideband.h"

#define RING_SIZE (256 * KIB)
#define COPY_SIZE (16 * KIB)

static const struct event copying = {.attr = {.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                                                             PERF_SAMPLE_STACK_USER | PERF_SAMPLE_DATA_SRC,
                                              .sample_regs_user = 1,
                                              .sample_stack_user = COPY_SIZE}};

/* The test plays the kernel's part. */
static struct perf_event_mmap_page control;
static uint8_t data[RING_SIZE], wrapped[UINT16_MAX];
static struct cpu_ring owner;

static int empty_ring(void **state)
{
    (void)state;
    backlog_free(&owner.backlog);
    control = (struct perf_event_mmap_page){0};
    owner =
        (struct cpu_ring){.ring = {&control, data, RING_SIZE, 0, wrapped}, .backlog.only_event = &copying};
    return 0;
}

static size_t filled_at(uint64_t time)
{
    return time * 37 % 1000;
}

/* Returns false if there is no room. */
static bool write_sample(uint64_t time)
{
    AUTO_BUFFER struct buffer out = {0};
    size_t start = sideband_begin(&out, PERF_RECORD_SAMPLE, 0);
    const uint64_t before[] = {time, PERF_SAMPLE_REGS_ABI_64, 0, COPY_SIZE},
                   after[] = {filled_at(time), ~time};
    buffer_add(&out, before, sizeof before);
    buffer_fill(&out, (char)time, COPY_SIZE);
    buffer_add(&out, after, sizeof after);
    sideband_end(&out, start);
    if (control.data_head + out.size - control.data_tail > RING_SIZE)
        return false;
    for (size_t i = 0; i < out.size; i++)
        data[control.data_head++ % RING_SIZE] = out.data[i];
    return true;
}

/* Checks that what is due is the samples from `time` on, and returns the time after the last. */
static uint64_t take_due(uint64_t time)
{
    for (struct bytes batch; (batch = backlog_take(&owner)).size;) {
        for (struct record record; record_take(&batch, &record); time++) {
            struct sample sample;
            assert_true(sample_decode(&copying.attr, &record, &sample));
            assert_int_equal(sample.identity.time, time);
            assert_int_equal(sample.data_source, ~time);
            assert_int_equal(sample.user_stack.size, filled_at(time));
            assert_in_range(record.bytes.size, filled_at(time), filled_at(time) + 64);
            for (size_t i = 0; i < sample.user_stack.size; i++)
                assert_int_equal(sample.user_stack.data[i], (uint8_t)time);
        }
    }
    return time;
}

TEST(a_ring_that_is_relieved_loses_nothing_and_keeps_only_what_the_kernel_copied)
{
    for (uint64_t time = 0; time < 200; time++) {
        assert_true(write_sample(time));
        backlog_relieve(&owner, RING_SIZE);
    }
    assert_true(backlog_begin(&owner));
    assert_int_equal(take_due(0), 200);
    assert_false(backlog_begin(&owner));
    assert_false(backlog_ended_full(&owner));
}

TEST(the_worker_gets_no_record_that_came_after_it_began)
{
    for (uint64_t time = 0; time < 10; time++) {
        if (time == 3)
            backlog_begin(&owner);
        assert_true(write_sample(time));
    }
    backlog_relieve(&owner, RING_SIZE);
    assert_int_equal(control.data_tail, control.data_head);
    assert_int_equal(take_due(0), 3);
    assert_true(backlog_begin(&owner));
    assert_int_equal(take_due(3), 10);
}

TEST(at_its_limit_the_backlog_lets_the_ring_fill)
{
    uint64_t time = 0;
    for (; write_sample(time); time++) {
        assert_in_range(time, 0, 100);
        backlog_relieve(&owner, 10 * KIB);
    }
    backlog_begin(&owner);
    assert_int_equal(take_due(0), time);
    assert_true(backlog_ended_full(&owner));
}

TEST(the_newest_sample_can_be_seen_in_the_ring_after_it_was_taken)
{
    static uint8_t room[UINT16_MAX];
    for (uint64_t time = 0; time < 40; time++) {
        assert_true(write_sample(time));
        backlog_begin(&owner);
        take_due(time);
        struct bytes newest = ring_peek_newest(&owner.ring, owner.backlog.newest, room);
        assert_true(newest.size > COPY_SIZE && load_u64(newest.data + RECORD_HEADER_SIZE) == time);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_ring_that_is_relieved_loses_nothing_and_keeps_only_what_the_kernel_copied,
                               empty_ring),
        cmocka_unit_test_setup(the_worker_gets_no_record_that_came_after_it_began, empty_ring),
        cmocka_unit_test_setup(at_its_limit_the_backlog_lets_the_ring_fill, empty_ring),
        cmocka_unit_test_setup(the_newest_sample_can_be_seen_in_the_ring_after_it_was_taken, empty_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
