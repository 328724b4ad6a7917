#include "built_profile.h"

#include "base/text.h"
#include "profile/compare/matching.h"
#include "profile/rewrite.h"
#include "view/text/diff.h"
#include "view/text/report/report_json.h"
#include "view/web/flame.h"

typedef bool report_printer(const struct report *report, const struct output *output, struct error *err);

/* `report` has only its style and its trees. */
static char *text_of_report(struct profile *profile, const char *keys, struct report report,
                            report_printer *print, unsigned width)
{
    CLEANUP(events_free) struct events events = {0};
    event_set_name(events_add(&events, &(struct perf_event_attr){0}), "cycles");
    const struct event *event = events.all.items[0];
    struct report_group group = {.events = {.items = &event, .count = 1}};

    struct error err;
    CLEANUP(columns_free) struct columns columns = {0};
    assert_true(columns_parse(&columns, keys, &err));
    columns_arrange(&columns, 1U << MEASURE_SELF | (unsigned)report.style.cumulative << MEASURE_TOTAL, false);
    CLEANUP(report_rows_close) struct report_rows rows;
    report_rows_open(&rows, profile, columns.fields,
                     report.style.cumulative ? ROWS_LIST_TOTAL : ROWS_LIST_NOTHING);
    report.rows = &rows;
    report.columns = &columns;
    report.events = &events;
    report.groups = (report_group_vector){.items = &group, .count = 1};
    struct output output = output_in_memory();
    output.columns = width;
    assert_true(print(&report, &output, &err));
    return text_of_output(&output);
}

static char *report_text(const char *keys, const struct tree_style *trees, report_printer *print)
{
    CLEANUP(profile_close) struct profile profile;
    profile_open(&profile, 2);
    add_path(&profile, (struct labels){.comm = "app", .tid = 7}, "mfg", 60);
    add_path(&profile, (struct labels){.comm = "app", .tid = 7}, "mg", 31);
    add_path(&profile, (struct labels){.comm = "app", .tid = 7}, "mff", 9);
    profile_flatten(&profile, (struct flattening){0});
    return text_of_report(&profile, keys, (struct report){.trees = trees, .style.cumulative = true}, print,
                          0);
}

TEST(rows_have_self_and_total_shares_in_perfs_layout)
{
    AUTO_FREE char *text = report_text("symbol", NULL, report_print);
    assert_contains(text, "# Samples: 100 of event 'cycles'\n");
    assert_contains(text, "   100.00%     0.00%  [.] m\n"
                          "    91.00%    91.00%  [.] g\n"
                          "    69.00%     9.00%  [.] f\n");
}

TEST(a_tree_leaves_out_the_branches_under_its_threshold)
{
    AUTO_FREE char *text = report_text("symbol", &(struct tree_style){true, 0.1}, report_print);
    assert_contains(text, "[.] m\n"
                          "            |\n"
                          "            ---m\n"
                          "               |          \n"
                          "               |--69.00%--f\n"
                          "               |          |          \n"
                          "               |           --60.00%--g\n"
                          "               |          \n"
                          "                --31.00%--g\n"
                          "\n");
}

TEST(json_has_labels_without_padding)
{
    AUTO_FREE char *text = report_text("tid,dso", NULL, report_json_print);
    assert_contains(text, "{\"tid\":7,\"dso\":\"app\",\"comm\":\"app\",\"self\":{\"samples\":100,");
}

TEST(wide_characters_are_cut_to_the_terminals_width)
{
    CLEANUP(profile_close) struct profile profile;
    profile_open(&profile, 1);
    add_path(&profile, (struct labels){.comm = "解析解析解析解析解析解析解析解析解析解析解析解析"}, "f", 2);
    add_path(&profile, (struct labels){.comm = "plain"}, "f", 1);
    for (unsigned width = 32; width < 40; width++) {
        AUTO_FREE char *text = text_of_report(&profile, "comm,symbol", (struct report){.style.brief = true},
                                              report_print, width);
        assert_contains(text, "…");
        char *rest = strstr(text, "  66.7%"), *wide = text_take_line(&rest), *plain = text_take_line(&rest);
        assert_int_equal(text_width(wide), text_width(plain));
        assert_true(text_width(wide) <= width);
    }
}

static void add_side(struct comparison *comparison, enum side side, uint64_t in_f, uint64_t in_g)
{
    struct profile profile;
    profile_open(&profile, 1);
    add_path(&profile, (struct labels){.comm = "app"}, "mf", in_f);
    add_path(&profile, (struct labels){.comm = "app"}, "mg", in_g);
    comparison_add(comparison, side, &profile, &(struct side_source){NULL, (bool[]){true}, "input"});
}

TEST(a_comparison_tells_a_change_from_noise)
{
    CLEANUP(comparison_free) struct comparison comparison = {.has_two_sides = true};
    add_side(&comparison, SIDE_OLD, 400, 500);
    add_side(&comparison, SIDE_NEW, 800, 510);
    struct error err;
    assert_true(matching_apply(&comparison, &(struct warnings){0}, &err));
    struct output output = output_in_memory();
    assert_true(diff_print(&comparison, (struct diff_style){true, false, -1, -1}, &output, &err));
    AUTO_FREE char *text = text_of_output(&output);
    assert_contains(text, "Total  900 to 1,310: +410 (+45.6%), slower");
    assert_contains(text, "  400  800    +400  +100.0%  slower   app     f\n"
                          "  500  510     +10    +2.0%  noise    app     g\n");
}

TEST(a_picture_gives_each_box_its_share_of_the_width)
{
    CLEANUP(comparison_free) struct comparison comparison = {0};
    add_side(&comparison, SIDE_NEW, 300, 100);
    AUTO_BUFFER struct buffer svg = {0};
    flame_add_picture(&svg, &comparison, "title");
    assert_contains(buffer_terminate(&svg), "width=\"875.0\" height=\"17\"><title>f (app, 300, 75.00%)");
    assert_contains(buffer_terminate(&svg),
                    "x=\"892.0\" y=\"40\" width=\"291.0\" height=\"17\"><title>g (app, 100, 25.00%)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_have_self_and_total_shares_in_perfs_layout),
        cmocka_unit_test(a_tree_leaves_out_the_branches_under_its_threshold),
        cmocka_unit_test(json_has_labels_without_padding),
        cmocka_unit_test(wide_characters_are_cut_to_the_terminals_width),
        cmocka_unit_test(a_comparison_tells_a_change_from_noise),
        cmocka_unit_test(a_picture_gives_each_box_its_share_of_the_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
