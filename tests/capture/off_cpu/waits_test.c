/* Waits from events that no real kernel can be made to give on demand: late, lost, or far apart. */
#include "support.h"

#include "capture/off_cpu/waits.h"

#define TID 7

static const struct perf_event_attr carrier = {.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP |
                                                              PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                              PERF_SAMPLE_CPU | WAIT_FIELDS};

static struct task_event at(uint64_t milliseconds, enum task_event_kind kind)
{
    return (struct task_event){milliseconds * NS_PER_MS, kind, TID, TID};
}

static struct task_event with_stack(struct task_event event, uint64_t ip)
{
    const uint64_t words[] = {2, (uint64_t)PERF_CONTEXT_USER, ip};
    event.chain = callchain_new(bytes_of(words, sizeof words), ip, ip);
    event.began = event.kind == TASK_REMOTE_STACK ? event.time : 0;
    return event;
}

static void add_wait(struct waits *waits, uint64_t from, uint64_t to, uint64_t remote_ip)
{
    waits_add(waits, at(from, TASK_SWITCH_OUT));
    waits_add(waits, at(to, TASK_SWITCH_IN));
    if (remote_ip)
        waits_add(waits, with_stack(at(from, TASK_REMOTE_STACK), remote_ip));
}

/* Each wait that settling gives, as "STATE FROM-TO@IP ", with a ~ if its stack is estimated and then its
 * waker. */
static void assert_waits(struct waits *waits, uint64_t milliseconds, const char *expected)
{
    waits_advance(waits, milliseconds * NS_PER_MS);
    AUTO_BUFFER struct buffer text = {0};
    struct bytes rest = buffer_bytes(&waits->samples);
    struct sample sample;
    struct synthetic synthetic;
    struct wait wait = {0};
    for (struct record record; record_take(&rest, &record);) {
        assert_true(sample_decode(&carrier, &record, &sample) && synthetic_decode(sample.raw, &synthetic) &&
                    wait_decode(&synthetic, &wait));
        buffer_format(&text, "%s %lu-%lu@%lu%s", wait_state_name(wait.state),
                      (sample.identity.time - sample.period) / NS_PER_MS, sample.identity.time / NS_PER_MS,
                      sample.ip, wait.origin == WAIT_STACK_ESTIMATED ? "~" : "");
        buffer_add_bytes(&text, wait.waker);
        buffer_char(&text, ' ');
    }
    waits->samples.size = 0;
    assert_string_equal(buffer_terminate(&text), expected);
}

TEST(a_switch_in_waits_for_a_switch_out_from_another_ring)
{
    CLEANUP(waits_free) struct waits waits = {.longest = UINT32_MAX};
    waits_add(&waits, at(9, TASK_SWITCH_IN));
    assert_waits(&waits, 4, "");
    waits_add(&waits, at(5, TASK_SWITCH_OUT));
    waits_add(&waits, with_stack(at(5, TASK_STACK), 1));
    struct task_event waking = at(5, TASK_WAKING);
    waking.waker = (struct waker){8, "early"};
    waits_add(&waits, waking);
    assert_waits(&waits, 10, "blocked 5-9@1early ");
}

TEST(a_wait_whose_end_was_lost_is_left_out)
{
    CLEANUP(waits_free) struct waits waits = {.longest = UINT32_MAX};
    waits_add(&waits, at(1, TASK_SWITCH_OUT));
    add_wait(&waits, 50, 52, 0);
    waits_add(&waits, at(90, TASK_SWITCH_IN));
    assert_waits(&waits, 100, "blocked 50-52@0~ ");
}

TEST(an_unseen_wait_borrows_the_stack_of_one_as_long_and_of_no_other)
{
    CLEANUP(waits_free) struct waits waits = {.longest = UINT32_MAX};
    add_wait(&waits, 10, 11, 1);
    add_wait(&waits, 20, 520, 2);
    add_wait(&waits, 530, 531, 0);
    add_wait(&waits, 540, 560, 0);
    assert_waits(&waits, 600, "blocked 10-11@1 blocked 20-520@2 blocked 530-531@1~ blocked 540-560@0~ ");
}

TEST(a_long_wait_is_written_in_pieces_and_an_exit_is_no_wait)
{
    CLEANUP(waits_free) struct waits waits = {.longest = 100 * NS_PER_MS};
    add_wait(&waits, 10, 250, 1);
    assert_waits(&waits, 200, "blocked 10-200@1 ");
    waits_add(&waits, at(260, TASK_EXIT));
    waits_add(&waits, at(261, TASK_SWITCH_OUT));
    assert_waits(&waits, 5000, "blocked 200-250@1 ");
    assert_int_equal(waits.threads.count + waits.processes.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_switch_in_waits_for_a_switch_out_from_another_ring),
        cmocka_unit_test(a_wait_whose_end_was_lost_is_left_out),
        cmocka_unit_test(an_unseen_wait_borrows_the_stack_of_one_as_long_and_of_no_other),
        cmocka_unit_test(a_long_wait_is_written_in_pieces_and_an_exit_is_no_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
