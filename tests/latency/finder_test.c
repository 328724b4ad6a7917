#include "support.h"

#include "latency/finder.h"

#include <inttypes.h>

static struct {
    struct events events;
    struct warnings warnings;
    struct model *model;
    struct finder finder;
    struct buffer record, text;
} run;

static int set_up(__attribute__((unused)) void **state)
{
    memset(&run, 0, sizeof run);
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_id_all = 1,
                                   .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                  PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_RAW};
    events_add(&run.events, &attr);
    run.model = model_new(&(struct object_search){0}, &run.warnings);
    finder_open(&run.finder, &(struct finder_options){{INTERVAL_SPAN, .max_windows = 5}}, run.model, NULL);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    finder_close(&run.finder);
    model_free(run.model);
    events_free(&run.events);
    warnings_free(&run.warnings);
    buffer_free(&run.record);
    buffer_free(&run.text);
    return 0;
}

/* Threads 10 to 19 are of process 10, and so on. */
static struct sideband_stamp stamp_of(int32_t tid, uint64_t time)
{
    return (struct sideband_stamp){&run.events.all.items[0]->attr, {tid / 10 * 10, tid, 0, time}};
}

static void hand_in(uint64_t time)
{
    struct record record = record_at(run.record.data);
    if (record_is_in(&record, SIDEBAND_TYPES))
        model_queue(run.model, &record, time);
    model_advance(run.model, time);
    finder_take(&run.finder, &run.events, &record);
    run.record.size = 0;
}

static void trace(int32_t tid, uint64_t time, enum synthetic_kind kind, uint16_t depth, const char *name,
                  int64_t value)
{
    struct sideband_stamp stamp = stamp_of(tid, time);
    synthetic_encode(&run.record, &(struct synthetic){kind, depth, value, bytes_of(name, strlen(name))},
                     &stamp);
    hand_in(time);
}

static void span(int32_t tid, uint64_t start, uint64_t end, const char *name)
{
    trace(tid, start, SYNTHETIC_BEGIN, 0, name, 0);
    trace(tid, end, SYNTHETIC_END, 0, name, (int64_t)(end - start));
}

static void exec(int32_t pid, uint64_t time, const char *name)
{
    struct sideband_stamp stamp = stamp_of(pid, time);
    sideband_encode_comm(&run.record, &(struct sideband_comm){pid, pid, name, true}, &stamp);
    hand_in(time);
}

static void leave(int32_t tid, uint64_t time)
{
    struct sideband_stamp stamp = stamp_of(tid, time);
    sideband_encode_task(&run.record, PERF_RECORD_EXIT, 0,
                         &(struct sideband_task){stamp.identity.pid, 1, tid, 1, time}, &stamp);
    hand_in(time);
}

static const char *worst(uint64_t watched_until)
{
    static const char *const endings[INTERVAL_ENDINGS] = {"", "/watch", "/exit", "/exec"};
    finder_finish(&run.finder, watched_until);
    vector_each (window, &run.finder.stats.worst)
        buffer_format(&run.text, "%s=%" PRIu64 "%s ", (*window)->name, interval_length(&(*window)->interval),
                      endings[(*window)->interval.ending]);
    return buffer_terminate(&run.text);
}

TEST(a_span_is_cut_off_by_an_exit_an_exec_or_the_end_of_the_watch)
{
    trace(11, 100, SYNTHETIC_BEGIN, 0, "exits", 0);
    trace(12, 110, SYNTHETIC_BEGIN, 0, "replaced", 0);
    trace(20, 120, SYNTHETIC_BEGIN, 0, "outer", 0);
    trace(20, 130, SYNTHETIC_BEGIN, 1, "ends", 0);
    trace(20, 135, SYNTHETIC_END, 1, "ends", 5);
    trace(20, 140, SYNTHETIC_BEGIN, 1, "inner", 0);
    leave(11, 200);
    exec(10, 310, "next");
    assert_true(finder_is_inside(&run.finder, 20) && !finder_is_inside(&run.finder, 12));
    assert_string_equal(worst(1000),
                        "outer=880/watch inner=860/watch replaced=200/exec exits=100/exit ends=5 ");
    assert_int_equal(run.finder.stats.open_count, 4);
    assert_int_equal(run.finder.stats.all->count, 1);
    assert_string_equal(run.finder.stats.longest_open_name, "outer");
}

TEST(a_repeated_begin_neither_restarts_its_span_nor_closes_those_inside)
{
    trace(10, 100, SYNTHETIC_BEGIN, 0, "outer", 0);
    trace(10, 200, SYNTHETIC_BEGIN, 1, "inner", 0);
    trace(10, 500, SYNTHETIC_BEGIN, 0, "outer", 0);
    trace(20, 600, SYNTHETIC_BEGIN, 0, "earlier", 550);
    assert_string_equal(worst(1000), "earlier=950/watch outer=900/watch inner=800/watch ");
}

TEST(a_loss_leaves_out_only_the_spans_of_its_thread_that_cross_it)
{
    trace(10, 100, SYNTHETIC_BEGIN, 0, "crosses", 0);
    trace(11, 110, SYNTHETIC_BEGIN, 0, "other", 0);
    trace(10, 200, SYNTHETIC_LOST, 0, "", 3);
    trace(10, 300, SYNTHETIC_END, 0, "", -1);
    trace(11, 310, SYNTHETIC_END, 0, "other", 200);
    span(10, 400, 450, "later");
    assert_string_equal(worst(1000), "other=200 later=50 ");
    assert_int_equal(run.finder.stats.spanning_losses, 1);
}

TEST(the_filter_takes_intervals_of_its_comms_that_overlap_its_times)
{
    vector_push(&run.finder.filter.comms, memory_string("server"));
    vector_push(&run.finder.filter.times, (struct time_range){200, 400});
    exec(10, 1, "server");
    exec(20, 2, "client");
    span(10, 100, 149, "before");
    span(10, 150, 200, "into");
    span(20, 210, 290, "other");
    span(10, 400, 430, "out");
    span(10, 431, 900, "after");
    assert_string_equal(worst(1000), "into=50 out=30 ");
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

TEST(the_worst_and_the_percentiles_agree_with_a_sort)
{
    uint64_t seed = 1, time = 1, sum = 0, lengths[1000];
    for (size_t i = 0; i < countof(lengths); i++) {
        lengths[i] = 1 + random_below(&seed, UINT64_C(2) << random_below(&seed, 30));
        span(10, time, time + lengths[i], "a");
        time += lengths[i] + 1;
        sum += lengths[i];
    }
    finder_finish(&run.finder, time);
    qsort(lengths, countof(lengths), sizeof *lengths, compare_descending);
    const struct latency_stats *stats = &run.finder.stats;
    assert_int_equal(stats->worst.count, 5);
    for (size_t i = 0; i < stats->worst.count; i++)
        assert_int_equal(interval_length(&stats->worst.items[i]->interval), lengths[i]);
    assert_int_equal(stats->all->sum, sum);
    for (size_t rank = 1; rank <= countof(lengths); rank++) {
        uint64_t exact = lengths[countof(lengths) - rank];
        assert_in_range(histogram_percentile(stats->all, (double)rank / 1000), exact - exact / 250,
                        exact + exact / 250);
    }
}

TEST(a_late_report_of_lost_records_takes_back_the_intervals_that_it_touches)
{
    struct latency_stats stats;
    latency_stats_open(&stats, &(struct latency_stats_options){INTERVAL_IRQSOFF, .max_windows = 5},
                       run.model);
    const struct interval intervals[] = {
        {{10}, {30}, bytes_of("", 0)}, {{40, 1}, {140, 1}, bytes_of("", 0)}, {{50}, {950}, bytes_of("", 0)}};
    for (size_t i = 0; i < countof(intervals); i++)
        latency_stats_add(&stats, &intervals[i], 0);
    latency_stats_advance(&stats, UINT64_MAX);
    assert_int_equal(stats.all->most, 900);
    latency_stats_note_loss(&stats, 60, 0);
    assert_int_equal(stats.spanning_losses, 1);
    assert_int_equal(stats.worst.count, 2);
    assert_int_equal(stats.all->sum, 120);
    assert_int_equal(stats.all->most, 100);
    latency_stats_close(&stats);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(a_span_is_cut_off_by_an_exit_an_exec_or_the_end_of_the_watch),
        WITH_SET_UP(a_repeated_begin_neither_restarts_its_span_nor_closes_those_inside),
        WITH_SET_UP(a_loss_leaves_out_only_the_spans_of_its_thread_that_cross_it),
        WITH_SET_UP(the_filter_takes_intervals_of_its_comms_that_overlap_its_times),
        WITH_SET_UP(the_worst_and_the_percentiles_agree_with_a_sort),
        WITH_SET_UP(a_late_report_of_lost_records_takes_back_the_intervals_that_it_touches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
