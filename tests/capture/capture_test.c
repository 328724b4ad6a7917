/* Plays machines that this one is not, by standing between a capture and the real kernel. */
#include "support.h"

#include "capture/capture.h"
#include "capture/soft_lbr/pacer.h"
#include "capture/training.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    struct perf_event_attr attr;
    int cpu;
} accepted[64];
static size_t accepted_count;

/* Notes what was asked for, and has the real kernel open a stand-in. */
static int accept_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    struct perf_event_attr stand_in = {.size = sizeof stand_in,
                                       .type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_DUMMY,
                                       .exclude_kernel = 1,
                                       .use_clockid = 1,
                                       .clockid = CLOCK_MONOTONIC};
    if (!attr->watermark && place.cpu >= 0 && accepted_count < countof(accepted)) {
        accepted[accepted_count].attr = *attr;
        accepted[accepted_count++].cpu = place.cpu;
    }
    return kernel_real.open_event(&stand_in, place);
}

static int linux_5_4(const struct perf_event_attr *attr, struct kernel_place place)
{
    bool too_new = attr->build_id || (attr->read_format & ABI_FORMAT_LOST) ||
                   (attr->branch_sample_type & ABI_BRANCH_HW_INDEX);
    return too_new ? -EINVAL : accept_event(attr, place);
}

static int paranoid_with_one_level_of_precision(const struct perf_event_attr *attr, struct kernel_place place)
{
    if (!attr->exclude_kernel ||
        ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_kernel))
        return -EACCES;
    return attr->precise_ip > 1 ? -EOPNOTSUPP : accept_event(attr, place);
}

static int without_branch_record(const struct perf_event_attr *attr, struct kernel_place place)
{
    return attr->sample_type & PERF_SAMPLE_BRANCH_STACK ? -EOPNOTSUPP : accept_event(attr, place);
}

static struct error err;

static bool try_capture(struct kernel kernel, const char *events, struct sampling sampling)
{
    struct catalog catalog;
    struct warnings warnings = {0};
    selection chosen = {0};
    struct target target = {0};
    struct capture capture = {&catalog, &chosen, &sampling, &target, 128 * KIB};
    if (sampling.burst_share)
        vector_push(&capture.producers, pacers_new());
    sampling.clock = CLOCK_MONOTONIC;
    accepted_count = 0;
    catalog_open(&catalog, &kernel);
    vector_push(&target.tids, getpid());
    bool opened = (events ? selection_parse(&chosen, &catalog, events, &err)
                          : selection_add_default(&chosen, &catalog, &err)) &&
                  capture_open(&capture, &warnings, &err);
    capture_close(&capture);
    target_free(&target);
    selection_free(&chosen);
    catalog_close(&catalog);
    warnings_free(&warnings);
    return opened;
}

TEST(each_kind_of_core_samples_its_own_cycles_and_side_band_is_asked_for_once_a_cpu)
{
    struct sampling one_copy_size = {.call_graph = {CALL_GRAPH_UNWIND, 8 * KIB}};
    assert_true(try_capture((struct kernel){accept_event, hybrid_root()}, NULL, one_copy_size));
    assert_int_equal(accepted_count, 4);
    for (int cpu = 0; cpu < 2; cpu++) {
        assert_int_equal(accepted[cpu].cpu, cpu);
        assert_int_equal(accepted[cpu].attr.config >> ABI_PMU_TYPE_SHIFT, cpu ? 10 : 4);
        assert_int_equal(accepted[cpu].attr.sample_freq, 999);
        assert_false(accepted[cpu].attr.mmap || accepted[cpu].attr.comm || accepted[cpu].attr.task);
        assert_true(event_is_dummy(&accepted[2 + cpu].attr) && accepted[2 + cpu].attr.mmap2 &&
                    accepted[2 + cpu].attr.task);
    }
}

TEST(an_older_kernel_loses_only_the_bits_that_it_refuses)
{
    assert_true(try_capture((struct kernel){linux_5_4, ""}, "cycles",
                            (struct sampling){.call_graph.mode = CALL_GRAPH_BRANCHES}));
    assert_true(accepted[0].attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
    assert_true(accepted[0].attr.exclude_guest);
    assert_true(accepted[accepted_count - 1].attr.mmap2 && accepted[accepted_count - 1].attr.ksymbol);
}

TEST(kernel_mode_and_precision_are_given_up_only_if_the_user_left_them_open)
{
    struct kernel kernel = {paranoid_with_one_level_of_precision, ""};
    assert_true(try_capture(kernel, "cycles:P", (struct sampling){0}));
    assert_int_equal(accepted[0].attr.precise_ip, 1);
    assert_true(accepted[0].attr.exclude_kernel);
    assert_false(try_capture(kernel, "cycles:k", (struct sampling){0}));
    assert_false(try_capture(kernel, "cycles:pp", (struct sampling){0}));
    assert_contains(err.message, "precisely");
}

TEST(branch_flags_reach_the_kernel_or_are_refused_by_name)
{
    struct sampling sampling = {0};
    assert_true(sampling_parse_branch_filter("any_call,u", &sampling.branch_filter, &err));
    assert_true(try_capture((struct kernel){accept_event, ""}, "cycles", sampling));
    assert_int_equal(accepted[0].attr.branch_sample_type,
                     PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_USER);
    assert_false(try_capture((struct kernel){without_branch_record, ""}, "cycles", sampling));
    assert_contains(err.message, "no branch record");
}

static bool try_training(struct kernel kernel, enum training_source source, struct sampling *sampling)
{
    struct catalog catalog;
    selection chosen = {0};
    *sampling = (struct sampling){0};
    catalog_open(&catalog, &kernel);
    bool opened = training_choose(source, &catalog, &chosen, sampling, &err);
    AUTO_BUFFER struct buffer names = {0};
    vector_each (choice, &chosen)
        buffer_format(&names, "%s%s", names.size ? "," : "", choice->name);
    opened = opened && try_capture(kernel, buffer_terminate(&names), *sampling);
    selection_free(&chosen);
    catalog_close(&catalog);
    return opened;
}

TEST(training_samples_the_branch_record_of_each_kind_of_core_at_a_fixed_period)
{
    struct sampling sampling;
    assert_true(try_training((struct kernel){accept_event, hybrid_root()}, TRAINING_BEST, &sampling));
    assert_int_equal(sampling.burst_share, 0);
    for (int cpu = 0; cpu < 2; cpu++) {
        const struct perf_event_attr *attr = &accepted[cpu].attr;
        assert_int_equal(attr->config,
                         (uint64_t)(cpu ? 10 : 4) << ABI_PMU_TYPE_SHIFT | PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
        assert_int_equal(attr->branch_sample_type, PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER);
        assert_true(attr->exclude_kernel && !attr->freq && !(attr->sample_type & PERF_SAMPLE_CALLCHAIN));
    }
}

TEST(training_counts_taken_branches_where_the_cpu_has_a_name_for_them)
{
    struct sampling sampling;
    assert_true(try_training((struct kernel){accept_event, ""}, TRAINING_BEST, &sampling));
    assert_int_equal(accepted[0].attr.type, PERF_TYPE_RAW);
    assert_int_equal(accepted[0].attr.config & 0xffff, 0x20c4);
}

TEST(training_falls_back_on_bursts_only_if_it_may)
{
    struct sampling sampling;
    struct kernel kernel = {without_branch_record, ""};
    assert_true(try_training(kernel, TRAINING_BEST, &sampling));
    assert_int_equal(sampling.burst_share, TRAINING_DEFAULT_SHARE);
    assert_true(event_is_clock(&accepted[0].attr) && accepted[0].attr.exclude_kernel);
    assert_false(try_training(kernel, TRAINING_HARDWARE, &sampling));
    assert_contains(err.message, "offers none");
}

/* A producer that synthesizes one LOST record at the end, and a consumer that looks for it. */
static struct {
    struct producer producer;
    struct consumer consumer;
    int pipe[2];
    char calls[8];
    uint64_t lost;
} toy;

static void note_call(char letter)
{
    toy.calls[strlen(toy.calls)] = letter;
}

static bool toy_open(struct producer *producer, __attribute__((unused)) struct error *error)
{
    note_call('o');
    assert_int_equal(pipe(toy.pipe), 0);
    vector_push(&producer->fds, toy.pipe[0]);
    return true;
}

static void toy_start(__attribute__((unused)) struct producer *producer)
{
    note_call('s');
    close(toy.pipe[1]);
}

static bool toy_drain(struct producer *producer, struct worker *worker, bool last, struct error *error)
{
    if (poll(&(struct pollfd){toy.pipe[0]}, 1, 0) > 0)
        capture_interrupt(producer->capture);
    if (!last)
        return true;
    AUTO_BUFFER struct buffer records = {0};
    struct sideband_stamp stamp = capture_stamp(producer->capture, capture_now(producer->capture));
    sideband_encode_lost(&records, 42, &stamp);
    return capture_deliver(producer->capture, worker, &records, "a toy", error);
}

static void toy_close(__attribute__((unused)) struct producer *producer)
{
    note_call('c');
    close(toy.pipe[0]);
}

static void toy_take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                            const struct record *record)
{
    (void)consumer, (void)worker, (void)batch;
    toy.lost += sideband_lost_count(record);
}

TEST(a_producer_is_opened_started_drained_to_the_consumer_and_closed)
{
    CLEANUP(catalog_close) struct catalog catalog;
    CLEANUP(warnings_free) struct warnings warnings = {0};
    CLEANUP(selection_free) selection chosen = {0};
    struct target target = {.command_pid = getpid(), .command_name = "test"};
    struct sampling sampling = {.clock = CLOCK_MONOTONIC};
    catalog_open(&catalog, &kernel_real);
    assert_true(selection_parse(&chosen, &catalog, "dummy:u", &err));
    toy.producer = (struct producer){toy_open, toy_close, toy_start, .drain = toy_drain};
    toy.consumer = (struct consumer){.record_types = RECORD_BIT(PERF_RECORD_LOST), .record = toy_take_record};
    struct capture capture = {&catalog, &chosen, &sampling, &target, 128 * KIB};
    vector_push(&capture.producers, &toy.producer);
    assert_true(capture_open(&capture, &warnings, &err));
    assert_true(capture_run(&capture, &(struct command){0}, (struct capture_client){&toy.consumer}, &err));
    capture_close(&capture);
    assert_string_equal(toy.calls, "osc");
    assert_int_equal(toy.lost, 42);
}

int main(void)
{
    int fd = accept_event(&(struct perf_event_attr){0}, (struct kernel_place){0, 1, -1, false});
    if (fd < 0) {
        printf("skipped: these tests need two CPUs and perf_event_open\n");
        return EXIT_SKIPPED;
    }
    close(fd);
    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_core_samples_its_own_cycles_and_side_band_is_asked_for_once_a_cpu),
        cmocka_unit_test(an_older_kernel_loses_only_the_bits_that_it_refuses),
        cmocka_unit_test(kernel_mode_and_precision_are_given_up_only_if_the_user_left_them_open),
        cmocka_unit_test(branch_flags_reach_the_kernel_or_are_refused_by_name),
        cmocka_unit_test(training_samples_the_branch_record_of_each_kind_of_core_at_a_fixed_period),
        cmocka_unit_test(training_counts_taken_branches_where_the_cpu_has_a_name_for_them),
        cmocka_unit_test(training_falls_back_on_bursts_only_if_it_may),
        cmocka_unit_test(a_producer_is_opened_started_drained_to_the_consumer_and_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
