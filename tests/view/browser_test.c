#include "built_profile.h"

#include "profile/live.h"
#include "view/tui/browser.h"
#include "view/tui/terminal.h"

static const struct live_filter no_filter;

static void add(struct profile *profile, int32_t tid, const char *path, uint64_t samples)
{
    add_path(profile, (struct labels){.comm = tid == 1 ? "app" : "worker", .pid = 1, .tid = tid}, path,
             samples * LIVE_SCALE);
}

static void assert_row(const struct browser *browser, size_t index, const char *name, uint64_t total)
{
    struct rank rank =
        index < browser->rows.count ? browser->rows.items[index].rank : (struct rank){{"no row"}};
    assert_string_equal(rank.subject.name, name);
    assert_int_equal(rank.total.samples, total * LIVE_SCALE);
}

static void fade(struct live *live, double factor, struct browser *browser)
{
    struct profile old;
    live_fade(live, factor);
    if (!live_compact(live, &old))
        return;
    if (browser)
        browser_carry_over(browser);
    profile_close(&old);
}

TEST(recursion_counts_once_in_totals_and_in_calls)
{
    CLEANUP(profile_close) struct profile profile;
    profile_open(&profile, 2);
    add(&profile, 1, "mfff", 6);
    add(&profile, 1, "mffg", 3);
    add(&profile, 1, "hf", 1);
    CLEANUP(browser_close) struct browser browser = {&profile, &(struct ranking_source){.has_stacks = true}};
    browser_update(&browser);
    assert_row(&browser, 0, "f", 10);
    browser_take_key(&browser, TERMINAL_ENTER);
    /* Each list has a blank line and a heading before it. */
    assert_row(&browser, 3, "f", 9);
    assert_row(&browser, 4, "m", 9);
    assert_row(&browser, 5, "h", 1);
    assert_row(&browser, 8, "f", 9);
    assert_row(&browser, 9, "g", 3);
}

TEST(stacks_that_have_faded_take_no_memory)
{
    CLEANUP(live_close) struct live live;
    live_open(&live, 1, true, &no_filter);
    for (int32_t tid = 2; tid < 10000; tid++) {
        add(&live.profile, tid, "mf", 1);
        fade(&live, 0.5, NULL);
        assert_true(live.profile.samples.count < 16);
    }
}

TEST(compacting_drops_dead_threads_and_keeps_the_users_place)
{
    CLEANUP(live_close) struct live live;
    live_open(&live, 1, true, &no_filter);
    for (int32_t tid = 100; tid < 1000; tid++)
        add(&live.profile, tid, "yx", 1);
    live_fade(&live, 0);
    add(&live.profile, 1, "mf", 8);
    add(&live.profile, 2, "mg", 4);
    CLEANUP(browser_close)
    struct browser browser = {&live.profile, &(struct ranking_source){.has_stacks = true}};
    browser_update(&browser);
    for (const int *key = (int[]){TERMINAL_DOWN, 't', TERMINAL_ENTER, 0}; *key; key++)
        browser_take_key(&browser, *key);

    fade(&live, 1, &browser);
    assert_int_equal(table_count(&live.profile.labels), 2);
    assert_int_equal(table_count(&live.profile.functions), 3);
    assert_row(&browser, 0, "g", 4);
    assert_int_equal(browser.ranking.of_task.samples, 4 * LIVE_SCALE);
    assert_int_equal(browser.ranking.of_event.samples, 12 * LIVE_SCALE);
}

TEST(a_process_keeps_the_name_of_its_idle_first_thread)
{
    CLEANUP(live_close) struct live live;
    live_open(&live, 1, true, &no_filter);
    add(&live.profile, 1, "mf", 1);
    add(&live.profile, 1, "mg", 1);
    live_fade(&live, 0);
    add(&live.profile, 2, "w", 5);
    CLEANUP(browser_close)
    struct browser browser = {&live.profile, &(struct ranking_source){0}, {SUBJECT_PROCESS}};
    fade(&live, 1, &browser);
    assert_row(&browser, 0, "app", 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recursion_counts_once_in_totals_and_in_calls),
        cmocka_unit_test(stacks_that_have_faded_take_no_memory),
        cmocka_unit_test(compacting_drops_dead_threads_and_keeps_the_users_place),
        cmocka_unit_test(a_process_keeps_the_name_of_its_idle_first_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
