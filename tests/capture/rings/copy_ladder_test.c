#include "support.h"

#include "capture/rings/copy_ladder.h"
#include "event/abi.h"

#define RATE 20000
#define DRAIN 200

static struct copy_ladder ladder;

static int set_up(__attribute__((unused)) void **state)
{
    ladder = copy_ladder_make(16 * KIB, 32 * MIB, RATE);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    return 0;
}

static unsigned in_kib(uint32_t size)
{
    return size == ABI_LARGEST_RECORD ? 64 : size / KIB;
}

/* One drain, in which `deep` samples need so many bytes and the rest next to none. Returns the next size. */
static unsigned drain(unsigned deep, size_t bytes, uint64_t lost)
{
    struct copy_needs needs = {0};
    for (unsigned i = 0; i < DRAIN; i++)
        copy_needs_add(&needs, i < deep ? MIN(bytes, ladder.sizes[ladder.rung] + 1) : 100);
    copy_ladder_update(&ladder, &needs, lost);
    return in_kib(ladder.sizes[ladder.rung]);
}

/* Returns 0 if a million such samples leave it where it is. */
static unsigned samples_until_step(unsigned deep, size_t bytes)
{
    unsigned rung = ladder.rung;
    for (unsigned samples = DRAIN; samples <= 1000000; samples += DRAIN) {
        drain(deep, bytes, 0);
        if (ladder.rung != rung)
            return samples;
    }
    return 0;
}

TEST(the_rungs_depend_on_the_ring_and_the_rate)
{
    static const struct {
        uint32_t usual;
        size_t ring;
        uint64_t rate;
        unsigned kib[COPY_LADDER_RUNGS];
    } cases[] = {
        {ABI_LARGEST_RECORD, 8 * MIB, 999, {0}},  {16 * KIB, 32 * MIB, 20000, {4, 16, 64}},
        {4 * KIB, 32 * MIB, 100000, {4, 16, 32}}, {4 * KIB, 4 * MIB, 100000, {4, 8, 16}},
        {32 * KIB, 512 * KIB, 999, {8, 32, 64}},  {16 * KIB, 128 * KIB, 99, {4, 16}},
        {4 * KIB, 64 * KIB, 999, {4, 8}},         {4 * KIB, 32 * KIB, 999, {0}},
    };
    for (size_t i = 0; i < countof(cases); i++) {
        ladder = copy_ladder_make(cases[i].usual, cases[i].ring, cases[i].rate);
        for (unsigned rung = 0; rung < COPY_LADDER_RUNGS; rung++) {
            assert_int_equal(in_kib(ladder.sizes[rung]), cases[i].kib[rung]);
            assert_int_equal(rung < ladder.count, cases[i].kib[rung] != 0);
        }
        assert_int_equal(ladder.sizes[ladder.rung], ladder.count ? cases[i].usual : 0);
    }
}

TEST(stacks_that_just_fit_keep_it_where_it_is_and_a_byte_more_takes_it_up_at_once)
{
    assert_int_equal(samples_until_step(DRAIN, 16 * KIB), 0);
    assert_int_equal(drain(DRAIN, 16 * KIB + 1, 0), 64);
    assert_int_equal(samples_until_step(DRAIN, MIB), 0);
}

TEST(it_climbs_past_the_usual_size_for_more_than_one_stack_in_a_hundred)
{
    assert_int_equal(samples_until_step(DRAIN / 100, 20 * KIB), 0);
    assert_int_equal(samples_until_step(DRAIN / 100 + 1, 20 * KIB), 3 * DRAIN);
}

TEST(a_second_of_shallow_stacks_takes_it_down_and_one_cut_stack_back)
{
    assert_int_equal(samples_until_step(0, 0), RATE);
    assert_int_equal(drain(0, 0, 0), 4);
    assert_int_equal(drain(1, 5 * KIB, 0), 16);
    assert_int_equal(samples_until_step(1, 5 * KIB), 0);
}

TEST(each_step_down_doubles_the_wait_for_the_next_up_to_a_limit)
{
    static const unsigned seconds[] = {1, 2, 4, 8, 16, 32, 32};
    for (size_t i = 0; i < countof(seconds); i++) {
        assert_int_equal(samples_until_step(0, 0), seconds[i] * RATE);
        assert_int_equal(drain(1, 5 * KIB, 0), 16);
    }
}

TEST(a_rare_deep_stack_holds_it_at_the_usual_size_but_not_above)
{
    assert_int_equal(drain(DRAIN, 20 * KIB, 0), 64);
    drain(RATE / 1000 - 1, 20 * KIB, 0);
    assert_int_equal(samples_until_step(0, 0), RATE - DRAIN);
    assert_int_equal(drain(1, 20 * KIB, 0), 16);
    assert_int_equal(samples_until_step(0, 0), 2 * 2 * RATE - DRAIN);
}

TEST(a_loss_takes_it_down_for_a_while_but_never_below_the_usual_size)
{
    assert_int_equal(drain(DRAIN, 20 * KIB, 0), 64);
    assert_int_equal(drain(DRAIN, 20 * KIB, 0), 64);
    assert_int_equal(drain(DRAIN, 20 * KIB, 1), 16);
    assert_int_equal(samples_until_step(DRAIN, 20 * KIB), RATE);
    drain(DRAIN, 20 * KIB, 0);
    for (int i = 0; i < 1000; i++)
        assert_int_equal(drain(DRAIN, 20 * KIB, 1), 16);
    assert_int_equal(samples_until_step(DRAIN, 20 * KIB), 4 * RATE);
}

TEST(a_loss_that_is_told_late_is_not_held_against_the_next_rung)
{
    ladder = copy_ladder_make(4 * KIB, 4 * MIB, RATE);
    static const unsigned lost[] = {0, 0, 0, 9, 9, 0, 9}, kib[] = {8, 16, 16, 8, 8, 8, 4};
    for (size_t i = 0; i < countof(lost); i++)
        assert_int_equal(drain(DRAIN, 12 * KIB, lost[i]), kib[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rungs_depend_on_the_ring_and_the_rate),
        WITH_SET_UP(stacks_that_just_fit_keep_it_where_it_is_and_a_byte_more_takes_it_up_at_once),
        WITH_SET_UP(it_climbs_past_the_usual_size_for_more_than_one_stack_in_a_hundred),
        WITH_SET_UP(a_second_of_shallow_stacks_takes_it_down_and_one_cut_stack_back),
        WITH_SET_UP(each_step_down_doubles_the_wait_for_the_next_up_to_a_limit),
        WITH_SET_UP(a_rare_deep_stack_holds_it_at_the_usual_size_but_not_above),
        WITH_SET_UP(a_loss_takes_it_down_for_a_while_but_never_below_the_usual_size),
        cmocka_unit_test(a_loss_that_is_told_late_is_not_held_against_the_next_rung),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
