#include "support.h"

#include "view/tui/browser.h"
#include "view/tui/terminal.h"

/* `path` has a letter for each function, the innermost first. */
static void add(struct ledger *ledger, int32_t tid, const char *path, double samples)
{
    uint32_t functions[16];
    for (size_t i = 0; path[i]; i++)
        functions[i] = ledger_function(ledger, &(struct site){"app", (char[]){path[i], '\0'}});
    ledger_add(ledger, &(struct ledger_stack){{samples, samples},
                                              0,
                                              ledger_thread(ledger, 1, tid, "app"),
                                              functions[0],
                                              strlen(path),
                                              functions});
}

static void assert_row(const struct browser *browser, size_t index, const char *name, double total)
{
    assert_string_equal(browser->rows.items[index].rank.subject->name, name);
    assert_true(browser->rows.items[index].rank.total.samples == total);
}

TEST(recursion_counts_once_in_totals_and_in_calls)
{
    struct ledger ledger;
    ledger_open(&ledger);
    add(&ledger, 1, "fffm", 6);
    add(&ledger, 1, "gffm", 3);
    add(&ledger, 1, "fh", 1);
    struct browser browser = {&ledger, &(struct ranking_source){.has_stacks = true}};
    browser_update(&browser);
    assert_row(&browser, 0, "f", 10);
    browser_take_key(&browser, TERMINAL_ENTER);
    /* Each list has a blank line and a heading before it. */
    assert_row(&browser, 3, "f", 9);
    assert_row(&browser, 4, "m", 9);
    assert_row(&browser, 5, "h", 1);
    assert_row(&browser, 8, "f", 9);
    assert_row(&browser, 9, "g", 3);
    browser_close(&browser);
    ledger_close(&ledger);
}

TEST(stacks_that_have_faded_take_no_memory)
{
    struct ledger ledger;
    ledger_open(&ledger);
    for (int32_t tid = 0; tid < 10000; tid++) {
        add(&ledger, tid, "fm", 1);
        ledger_fade(&ledger, 0.5);
        assert_true(table_count(&ledger.stacks) < 16);
    }
    ledger_close(&ledger);
}

TEST(a_renewed_ledger_drops_dead_threads_and_keeps_the_users_place)
{
    struct ledger ledger, renewed;
    ledger_open(&ledger);
    ledger_open(&renewed);
    for (int32_t tid = 100; tid < 1000; tid++)
        add(&ledger, tid, "xy", 1);
    ledger_fade(&ledger, 0);
    add(&ledger, 1, "fm", 8);
    add(&ledger, 2, "gm", 4);
    struct browser browser = {&ledger, &(struct ranking_source){.has_stacks = true}};
    browser_update(&browser);
    for (const int *key = (int[]){TERMINAL_DOWN, 't', TERMINAL_ENTER, 0}; *key; key++)
        browser_take_key(&browser, *key);

    ledger_copy_stacks(&renewed, &ledger);
    browser_carry_over(&browser, &renewed);
    ledger_close(&ledger);
    ledger = renewed;
    browser_update(&browser);
    assert_true(table_count(&ledger.subjects) < 16);
    assert_row(&browser, 0, "g", 4);
    assert_true(browser.ranking.of_task.samples == 4 && browser.ranking.of_event.samples == 12);
    browser_close(&browser);
    ledger_close(&ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recursion_counts_once_in_totals_and_in_calls),
        cmocka_unit_test(stacks_that_have_faded_take_no_memory),
        cmocka_unit_test(a_renewed_ledger_drops_dead_threads_and_keeps_the_users_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
