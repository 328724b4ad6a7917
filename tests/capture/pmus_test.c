/* Plays the PMUs of Arm's big.LITTLE, of AMD and of a server, as their drivers answer perf_event_open(2). */
#include "support.h"

#include "capture/capture.h"
#include "capture/counted_events.h"
#include "capture/counters.h"
#include "capture/training.h"
#include "perfdata/format.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define DEVICES "sys/bus/event_source/devices/"
#define FIRST_CHA_TYPE 30
#define ENABLED 1000

struct opened_event {
    struct perf_event_attr attr;
    struct kernel_place place;
    int fd;
};

static VECTOR(struct opened_event) opened;
static int (*refusal)(const struct perf_event_attr *attr, struct kernel_place place);
static struct error err;

static int note(const struct perf_event_attr *attr, struct kernel_place place, int fd)
{
    if (attr->type != PERF_TYPE_SOFTWARE && place.cpu >= 0)
        vector_push(&opened, (struct opened_event){*attr, place, fd});
    return fd;
}

static int open_stand_in(const struct perf_event_attr *attr, struct kernel_place place)
{
    struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
    int code = refusal(attr, place);
    return code ? -code : note(attr, place, kernel_real.open_event(&dummy, place));
}

/* A task spends a quarter of its time on CPU 0 and half on CPU 1. An uncore PMU counts as much as its type.
 */
static int open_readings(const struct perf_event_attr *attr, struct kernel_place place)
{
    int code = refusal(attr, place), ends[2];
    if (code)
        return -code;
    uint64_t running = place.pid == -1 ? ENABLED : ENABLED / (place.cpu == 1 ? 2 : 4);
    uint64_t reading[] = {attr->type ? attr->type : running * (place.cpu + 2), ENABLED, running};
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], reading, sizeof reading), sizeof reading);
    close(ends[1]);
    return note(attr, place, ends[0]);
}

static int takes_all(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)attr, (void)place;
    return 0;
}

static int arm_6_1(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)place;
    return abi_has_extended_type(attr) ? ENOENT : 0;
}

static int arm_5_10(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)place;
    bool is_too_new = attr->build_id || (attr->read_format & ABI_FORMAT_LOST);
    return is_too_new || (abi_has_extended_type(attr) && attr->type == PERF_TYPE_HARDWARE) ? EINVAL : 0;
}

/* Precise cycles go to IBS, which filters nothing, records no branches and leads no core's event. */
static int amd(const struct perf_event_attr *attr, struct kernel_place place)
{
    vector_each (leader, &opened)
        if (leader->fd == place.group_fd && leader->attr.precise_ip)
            return EINVAL;
    if (!attr->precise_ip)
        return 0;
    if (attr->precise_ip > 2 || (attr->sample_type & PERF_SAMPLE_BRANCH_STACK))
        return EOPNOTSUPP;
    if (attr->type != PERF_TYPE_HARDWARE || (uint32_t)attr->config != PERF_COUNT_HW_CPU_CYCLES)
        return ENOENT;
    return attr->exclude_guest || attr->exclude_kernel ? EINVAL : 0;
}

static struct kernel kernel;
static struct catalog catalog;
static selection chosen;
static struct events stored;
static struct counters counters;

static int tear_down(void **state)
{
    (void)state;
    counters_close(&counters);
    events_free(&stored);
    selection_free(&chosen);
    if (catalog.kernel)
        catalog_close(&catalog);
    catalog = (struct catalog){0};
    vector_free(&opened);
    return 0;
}

static void start(int (*open_event)(const struct perf_event_attr *, struct kernel_place))
{
    tear_down(NULL);
    kernel = (struct kernel){open_event, hybrid_root()};
    catalog_open(&catalog, &kernel);
}

/* `events` is NULL for those of --pgo=hardware. */
static void sample(const char *events, struct sampling sampling)
{
    start(open_stand_in);
    sampling.clock = CLOCK_MONOTONIC;
    assert_true(events ? selection_parse(&chosen, &catalog, events, &err)
                       : training_choose(TRAINING_HARDWARE, &catalog, &chosen, &sampling, &err));
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct target target = {.command_pid = getpid(), .command_name = "test"};
    struct capture capture = {&catalog, &chosen, &sampling, &target, 128 * KIB};
    if (!capture_open(&capture, &warnings, &err))
        fail_msg("%s", err.message);
    capture_describe_events(&capture, &stored);
    capture_close(&capture);
}

static void count(const char *events, bool whole_cpus)
{
    start(open_readings);
    struct target target = {.command_pid = 1234, .whole_cpus = whole_cpus};
    assert_true(counted_events_parse(&chosen, &catalog, events, &err));
    assert_true(counters_open(&counters, &(struct counters_request){&catalog, &chosen, &target}, &err));
}

static void assert_count(size_t index, const char *name, double value)
{
    assert_in_range(index, 0, counters.all.count - 1);
    assert_string_equal(counters.all.items[index].name, name);
    assert_int_equal(counter_read(&counters.all.items[index], -1).value, value);
}

TEST(without_extended_types_each_cpu_samples_the_plain_event_and_the_file_tells_the_kinds_apart)
{
    for (int old = 0; old < 2; old++) {
        refusal = old ? arm_5_10 : arm_6_1;
        sample("{cycles,instructions}", (struct sampling){0});
        assert_int_equal(opened.count, 4);
        for (size_t i = 0; i < opened.count; i++) {
            assert_int_equal(opened.items[i].place.cpu, i / 2);
            assert_int_equal(opened.items[i].attr.config, i % 2);
        }
        assert_int_equal(stored.all.items[0]->attr.config, UINT64_C(10) << ABI_PMU_TYPE_SHIFT);
        assert_true(events_are_twins(stored.all.items[0], stored.all.items[2]));
        assert_false(events_are_twins(stored.all.items[0], stored.all.items[3]));
    }
}

TEST(without_extended_types_a_task_is_counted_on_the_cpus_of_each_kind)
{
    hybrid_root_put(DEVICES "cpu_core/cpus", "0,2");
    for (int old = 0; old < 2; old++) {
        refusal = old ? arm_5_10 : arm_6_1;
        count("cycles,L1-dcache-loads", false);
        assert_int_equal(opened.count, 6);
        assert_count(0, "cpu_atom/cycles/", 3 * ENABLED);
        assert_count(1, "cpu_core/cycles/", (2 + 4) * ENABLED / 2.0);
        count("cycles", true);
        assert_count(0, "cpu_atom/cycles/", 3 * ENABLED);
        assert_count(1, "cpu_core/cycles/", 2 * ENABLED);
        struct counters_request request = {&catalog, &chosen, &(struct target){.whole_cpus = true}};
        assert_true(counters_reopen(&counters, &request, 2, &err));
        assert_int_equal(counters.all.items[0].descriptors.count, 1);
        assert_int_equal(counters.all.items[1].descriptors.count, 2);
    }
    refusal = takes_all;
    count("cycles", false);
    assert_int_equal(counters.all.items[1].descriptors.count, 1);
    hybrid_root_put(DEVICES "cpu_core/cpus", "0");
}

TEST(the_most_precise_on_amd_is_ibs_for_what_it_can_count_and_otherwise_the_core)
{
    static const struct {
        const char *events;
        unsigned precision;
    } cases[] = {
        {"cycles:P", 2}, {"cycles:pp", 2}, {"cycles:uP"}, {"instructions:P"}, {"{cycles:P,branches}"}};
    refusal = amd;
    for (size_t i = 0; i < countof(cases); i++) {
        sample(cases[i].events, (struct sampling){0});
        assert_int_equal(opened.items[0].attr.precise_ip, cases[i].precision);
        assert_int_equal(opened.items[0].attr.exclude_guest, !cases[i].precision);
    }
}

TEST(training_is_precise_where_the_branch_record_allows)
{
    for (int is_amd = 0; is_amd < 2; is_amd++) {
        refusal = is_amd ? amd : takes_all;
        sample(NULL, (struct sampling){0});
        assert_int_equal(opened.count, 2);
        vector_each (event, &opened) {
            assert_int_equal(event->attr.precise_ip, is_amd ? 0 : 3);
            assert_true(event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
        }
    }
}

TEST(a_recording_gives_the_kernels_limit_on_callchains)
{
    refusal = takes_all;
    hybrid_root_put("proc/sys/kernel/perf_event_max_stack", "500");
    sample("cycles", (struct sampling){.call_graph = {CALL_GRAPH_FRAME_POINTERS}});
    assert_int_equal(stored.all.items[0]->attr.sample_max_stack, 500);
    sample("cycles", (struct sampling){.call_graph = {CALL_GRAPH_FRAME_POINTERS, 20}});
    assert_int_equal(stored.all.items[0]->attr.sample_max_stack, 20);
    sample("cycles", (struct sampling){.call_graph = {CALL_GRAPH_NONE}});
    assert_int_equal(format_attr_size(&stored), PERF_ATTR_SIZE_VER3);
}

static void add_uncore(const char *name, const char *type)
{
    const char *const files[][2] = {
        {"type", type}, {"cpumask", "0,1"}, {"format/event", "config:0-7"}, {"events/ticks", "event=1"}};
    for (size_t i = 0; i < countof(files); i++) {
        AUTO_FREE char *path = memory_format(DEVICES "%s/%s", name, files[i][0]);
        hybrid_root_put(path, files[i][1]);
    }
}

TEST(an_uncore_event_is_summed_over_its_pmus_and_sockets)
{
    refusal = takes_all;
    add_uncore("uncore_cha_0", "30");
    add_uncore("uncore_cha_1", "31");
    add_uncore("uncore_cha_10", "32");
    static const char *const names[] = {"uncore_cha/ticks/", "cha/event=1/", "ticks", "uncore_c*/ticks/"};
    for (size_t i = 0; i < countof(names); i++) {
        count(names[i], true);
        assert_int_equal(counters.all.count, 1);
        assert_count(0, names[i], 2 * (30 + 31 + 32));
    }
    add_uncore("uncore_cha_free_running_0", "40");
    count("cha_1/ticks/,cha/ticks/,cha/ticks/", true);
    assert_count(0, "uncore_cha_1/ticks/", 2 * 31);
    assert_count(1, "cha/ticks/", 2 * (30 + 31 + 32));
    assert_count(2, "cha/ticks/", 2 * (30 + 31 + 32));

    count("{cha/ticks/,cha/event=2/}", true);
    assert_int_equal(counters.all.count, 2);
    assert_int_equal(opened.count, 12);
    for (size_t i = 0; i < opened.count; i += 2) {
        assert_int_equal(opened.items[i + 1].place.group_fd, opened.items[i].fd);
        assert_int_equal(opened.items[i + 1].attr.type, FIRST_CHA_TYPE + i / 4);
    }
}

int main(void)
{
    refusal = takes_all;
    struct perf_event_attr software = {.type = PERF_TYPE_SOFTWARE};
    int fd = open_stand_in(&software, (struct kernel_place){0, 1, -1, false});
    if (fd < 0) {
        printf("skipped: these tests need two CPUs and perf_event_open\n");
        return EXIT_SKIPPED;
    }
    close(fd);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            without_extended_types_each_cpu_samples_the_plain_event_and_the_file_tells_the_kinds_apart),
        cmocka_unit_test(without_extended_types_a_task_is_counted_on_the_cpus_of_each_kind),
        cmocka_unit_test(the_most_precise_on_amd_is_ibs_for_what_it_can_count_and_otherwise_the_core),
        cmocka_unit_test(training_is_precise_where_the_branch_record_allows),
        cmocka_unit_test(a_recording_gives_the_kernels_limit_on_callchains),
        cmocka_unit_test(an_uncore_event_is_summed_over_its_pmus_and_sockets),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
