/* Plays hardware counters: each event is a pipe that holds its readings. */
#include "support.h"

#include "base/text.h"
#include "capture/counted_events.h"
#include "view/text/stat_text.h"

#include <errno.h>
#include <unistd.h>

#define ENABLED UINT64_C(2000000000)
#define ATOM_TYPE 10

static struct {
    struct perf_event_attr attr;
    struct kernel_place place;
    int fd;
} opened[64];
static size_t opened_count;

/* Branches get the hardware for a quarter of the time, and cache misses never. Small cores do a tenth. */
static int play_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    static const uint64_t hardware[] = {[PERF_COUNT_HW_CPU_CYCLES] = 6000000000,
                                        [PERF_COUNT_HW_INSTRUCTIONS] = 9000000000,
                                        [PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 250000000,
                                        [PERF_COUNT_HW_BRANCH_MISSES] = 20000000};
    uint32_t kind = (uint32_t)attr->config;
    uint64_t readings[2][3] = {{ENABLED, ENABLED, ENABLED}}, *first = readings[0];
    if (attr->type == PERF_TYPE_HARDWARE) {
        if (kind >= countof(hardware))
            return -ENOENT;
        bool is_slow = attr->config >> ABI_PMU_TYPE_SHIFT == ATOM_TYPE && kind == PERF_COUNT_HW_INSTRUCTIONS;
        first[0] = hardware[kind] / (is_slow ? 10 : 1);
        first[2] = kind == PERF_COUNT_HW_CACHE_MISSES          ? 0
                   : kind == PERF_COUNT_HW_BRANCH_INSTRUCTIONS ? ENABLED / 4
                                                               : ENABLED;
    } else if (attr->type == PERF_TYPE_HW_CACHE) {
        first[0] = kind >> 16 == PERF_COUNT_HW_CACHE_RESULT_MISS ? 50 : 1000;
    }
    /* In the second interval, each has the hardware for half the time, and counts 100. */
    memcpy(readings[1], (uint64_t[]){first[0] + 100, first[1] + 2000, first[2] + 1000}, sizeof readings[1]);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], readings, sizeof readings), sizeof readings);
    close(ends[1]);
    opened[opened_count].attr = *attr;
    opened[opened_count].place = place;
    return opened[opened_count++].fd = ends[0];
}

static char printed[8192];
static double second_value;

/* `events` is NULL for those of -d. The hybrid machine has one CPU of each kind. */
static void count(bool hybrid, const char *events, struct target target, struct stat_style style)
{
    struct kernel kernel = {play_event, hybrid_root()};
    struct catalog catalog = {&kernel, .tracefs = -1};
    struct error err;
    selection chosen = {0};
    struct counters counters;
    struct stat_results results = {0};
    opened_count = 0;
    if (hybrid)
        catalog_open(&catalog, &kernel);
    assert_true(events ? counted_events_parse(&chosen, &catalog, events, &err)
                       : counted_events_complete(&chosen, &catalog, false, 1, &err));
    assert_true(counters_open(
        &counters, &(struct counters_request){&catalog, &chosen, &target, !target.whole_cpus}, &err));
    vector_each (counter, &counters.all) {
        vector_push(&results.lines, (struct stat_line){counter, counter->unit});
        stat_line_add(vector_last(&results.lines), counter_read(counter, -1));
    }
    second_value = counter_read(counters.all.items, -1).value;
    mean_add(&results.seconds, 4);
    AUTO_BUFFER struct buffer text = {0};
    stat_text_summary(&text, "'test'", &results, &style);
    assert_true(text.size < sizeof printed);
    memcpy(printed, buffer_terminate(&text), text.size + 1);
    vector_free(&results.lines);
    counters_close(&counters);
    selection_free(&chosen);
    catalog_close(&catalog);
}

static const struct target command = {.command_pid = 1234}, machine = {.whole_cpus = true};
static const struct stat_style table = {0}, csv = {","};

TEST(figures_are_derived_as_perf_words_them)
{
    count(false, NULL, command, table);
    assert_contains(printed,
                    "           2000.00 msec task-clock                       #    0.500 CPUs utilized\n");
    assert_contains(printed, "        6000000000      cycles                           #    3.000 GHz\n");
    assert_contains(printed,
                    "        9000000000      instructions                     #    1.50  insn per cycle\n");
    assert_contains(printed,
                    "          20000000      branch-misses                    #    2.00% of all branches\n");
    assert_contains(printed, "#    5.00% of all L1-dcache accesses\n");
    assert_contains(printed, "#    5.00% of all LL-cache accesses\n");
}

TEST(a_counter_that_shared_the_hardware_is_scaled_up_in_each_interval)
{
    count(false, "branches,task-clock,cache-misses,ref-cycles", command, csv);
    assert_contains(printed, "1000000000,,branches,500000000,25.00,500.000,M/sec\n");
    assert_contains(printed,
                    "<not counted>,,cache-misses,0,0.00,,\n<not supported>,,ref-cycles,0,100.00,,\n");
    assert_true(second_value == 200);
    count(false, "branches", command, table);
    assert_contains(printed, "  (25.00%)\n");
}

TEST(a_group_follows_its_first_member_that_the_machine_has)
{
    count(false, "{ref-cycles,cycles,instructions},branches", command, csv);
    assert_int_equal(opened_count, 3);
    assert_true(opened[0].place.group_fd == -1 && opened[0].attr.disabled && opened[0].attr.enable_on_exec);
    assert_true(opened[1].place.group_fd == opened[0].fd && !opened[1].attr.disabled &&
                opened[1].attr.inherit);
    assert_int_equal(opened[2].place.group_fd, -1);
}

TEST(only_counts_of_the_same_modes_are_divided)
{
    count(false, "cycles:k,instructions:u", command, csv);
    assert_null(strstr(printed, "insn per cycle"));
}

TEST(each_kind_of_core_has_its_own_counts_and_figures)
{
    count(true, "{cycles,instructions}", machine, csv);
    assert_contains(printed, "9000000000,,cpu_core/instructions/,2000000000,100.00,1.50,insn per cycle\n");
    assert_contains(printed, "900000000,,cpu_atom/instructions/,2000000000,100.00,0.15,insn per cycle\n");
    assert_int_equal(opened_count, 4);
    for (size_t i = 0; i < opened_count; i++)
        assert_int_equal(opened[i].place.cpu, opened[i].attr.config >> ABI_PMU_TYPE_SHIFT == ATOM_TYPE);
}

TEST(a_memory_controller_is_counted_once_and_in_its_unit_whatever_the_target)
{
    for (int whole = 0; whole < 2; whole++) {
        count(true, "uncore_imc/reads/", whole ? machine : command, csv);
        assert_contains(printed, ",MiB,uncore_imc/reads/,");
        assert_true(opened_count == 1 && opened[0].place.pid == -1 && opened[0].place.cpu == 0);
        assert_false(opened[0].attr.inherit || opened[0].attr.enable_on_exec);
    }
}

TEST(an_event_keeps_its_unit_however_it_is_named)
{
    count(true, "uncore_imc/reads,name=mine/,uncore_imc/event=1/,reads,uncore_imc/event=2/", machine, csv);
    assert_contains(printed, ",MiB,mine,");
    assert_contains(printed, ",MiB,uncore_imc/event=1/,");
    assert_contains(printed, ",MiB,uncore_imc/reads/,");
    assert_contains(printed, ",,uncore_imc/event=2/,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_derived_as_perf_words_them),
        cmocka_unit_test(a_counter_that_shared_the_hardware_is_scaled_up_in_each_interval),
        cmocka_unit_test(a_group_follows_its_first_member_that_the_machine_has),
        cmocka_unit_test(only_counts_of_the_same_modes_are_divided),
        cmocka_unit_test(each_kind_of_core_has_its_own_counts_and_figures),
        cmocka_unit_test(a_memory_controller_is_counted_once_and_in_its_unit_whatever_the_target),
        cmocka_unit_test(an_event_keeps_its_unit_however_it_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
