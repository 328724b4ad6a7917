#include "support.h"

#include "base/buffer.h"
#include "pipeline/reorder.h"

#define RUNS 12
#define MAX_RECORDS 40
#define RECORD_SIZE (RECORD_HEADER_SIZE + 16)

/* Each record holds its time, and its place among the records of all the runs. */
struct built_run {
    struct reorder_run run;
    struct buffer records;
    reorder_index index;
    uint64_t earliest;
};

static void build(struct built_run *built, uint64_t *seed, uint64_t *total)
{
    *built = (struct built_run){.run.position = *total * RECORD_SIZE, .earliest = UINT64_MAX};
    for (uint64_t count = random_below(seed, MAX_RECORDS); count; count--) {
        uint64_t time = 1 + random_below(seed, 100);
        vector_push(&built->index, (struct reorder_entry){time, (uint32_t)built->records.size});
        buffer_add(&built->records, &(struct perf_event_header){PERF_RECORD_SAMPLE, 0, RECORD_SIZE},
                   RECORD_HEADER_SIZE);
        buffer_u64(&built->records, time);
        buffer_u64(&built->records, ++*total);
        built->earliest = MIN(built->earliest, time);
    }
}

static void load(struct built_run *built)
{
    reorder_open_run(&built->run, buffer_room(&built->records, 0) - built->records.size, &built->index);
}

struct taken {
    uint64_t time, place, records, finished_runs;
};

static void take_up_to(struct reorder *reorder, uint64_t watermark, struct taken *seen)
{
    for (struct reorder_run *run; (run = reorder_first(reorder, watermark));) {
        if (run->records) {
            struct record record = reorder_next_record(run);
            struct cursor in = record_body(&record);
            uint64_t time = cursor_u64(&in), place = cursor_u64(&in);
            assert_int_equal(time, run->next++->time);
            assert_in_range(time, seen->time, watermark);
            assert_true(time > seen->time || place > seen->place);
            *seen = (struct taken){time, place, seen->records + 1, seen->finished_runs};
        } else {
            load(container_of(run, struct built_run, run));
        }
        seen->finished_runs += !reorder_update(reorder);
    }
    assert_true(!reorder->runs.count || heap_first_time(&reorder->runs) > watermark);
}

TEST(the_merge_is_a_stable_sort_whatever_the_watermarks_and_whenever_runs_are_loaded)
{
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial, total = 0;
        struct built_run runs[RUNS];
        struct reorder reorder = {0};
        for (size_t i = 0; i < RUNS; i++)
            build(&runs[i], &seed, &total);
        for (size_t i = 0; i < RUNS; i++) {
            struct built_run *built = &runs[(5 * i + trial) % RUNS];
            if (built->index.count && random_below(&seed, 2))
                load(built);
            reorder_add(&reorder, &built->run, built->earliest);
        }
        struct taken seen = {0};
        for (uint64_t watermark = 0; watermark < 100; watermark += random_below(&seed, 30))
            take_up_to(&reorder, watermark, &seen);
        take_up_to(&reorder, UINT64_MAX, &seen);
        assert_int_equal(seen.records, total);
        assert_int_equal(seen.finished_runs, RUNS);
        for (size_t i = 0; i < RUNS; i++) {
            buffer_free(&runs[i].records);
            vector_free(&runs[i].index);
        }
        vector_free(&reorder.runs);
    }
}

TEST(an_empty_merge_has_no_first_run)
{
    assert_null(reorder_first(&(struct reorder){0}, UINT64_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_merge_is_a_stable_sort_whatever_the_watermarks_and_whenever_runs_are_loaded),
        cmocka_unit_test(an_empty_merge_has_no_first_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
