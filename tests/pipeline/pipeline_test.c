#include "support.h"

#include "base/text.h"
#include "pipeline/turns.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/mman.h>

#define MAX_JOBS 4
#define BASE 0x1000

static struct {
    struct events events;
    struct warnings warnings;
    struct model *model;
    struct filter filter;
    VECTOR(struct buffer) batches;
    atomic_size_t next;
    struct buffer texts[MAX_JOBS], text;
    struct error error;
} run;

static int set_up(__attribute__((unused)) void **state)
{
    memset(&run, 0, sizeof run);
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .sample_id_all = 1,
                                   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME};
    events_add(&run.events, &attr);
    run.model = model_new(&(struct object_search){0}, &run.warnings);
    vector_push(&run.batches, (struct buffer){0});
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    vector_each (batch, &run.batches)
        buffer_free(batch);
    vector_free(&run.batches);
    for (size_t i = 0; i < MAX_JOBS; i++)
        buffer_free(&run.texts[i]);
    buffer_free(&run.text);
    filter_free(&run.filter);
    model_free(run.model);
    events_free(&run.events);
    warnings_free(&run.warnings);
    return 0;
}

static void exec(int32_t pid, const char *path, uint64_t time)
{
    AUTO_BUFFER struct buffer records = {0};
    struct sideband_stamp stamp = events_sideband_stamp(&run.events);
    sideband_encode_comm(&records, &(struct sideband_comm){pid, pid, text_base_name(path), true}, &stamp);
    sideband_encode_mmap(&records,
                         &(struct sideband_mmap){pid, pid, BASE, 4096, .protection = PROT_EXEC, .path = path},
                         &stamp);
    struct bytes rest = buffer_bytes(&records);
    for (struct record record; record_take(&rest, &record);)
        model_queue(run.model, &record, time);
}

static void sample(int32_t pid, uint64_t time)
{
    struct buffer *out = vector_last(&run.batches);
    size_t start = sideband_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    buffer_u64(out, BASE + 16);
    buffer_u32(out, (uint32_t)pid);
    buffer_u32(out, (uint32_t)pid);
    buffer_u64(out, time);
    sideband_end(out, start);
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    (void)source;
    for (size_t i; (i = run.next++) < run.batches.count;) {
        struct batch batch = {buffer_bytes(&run.batches.items[i]), &run.events, i, .file = "built",
                              .file_offset = 100};
        sched_yield();
        if (!worker_take_batch(worker, &batch, err))
            return false;
    }
    return true;
}

static void show(struct consumer *consumer, struct worker *worker, const struct resolved_sample *seen)
{
    (void)consumer;
    const struct frame_key *key = &seen->leaf.frame->key;
    buffer_format(&run.texts[worker->index], "%" PRIu64 ":%s:%s+%" PRIu64 " ", seen->sample->identity.time,
                  seen->comm, key->object->name, key->offset);
}

static void show_refused(struct consumer *consumer, struct worker *worker, const struct resolved_sample *seen)
{
    (void)consumer;
    buffer_format(&run.texts[worker->index], "(%" PRIu64 ") ", seen->sample->identity.time);
}

static bool write_in_turn(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                          struct error *err)
{
    (void)consumer, (void)err;
    if (!worker_await_turn(worker, batch))
        return true;
    buffer_add_bytes(&run.text, buffer_bytes(&run.texts[worker->index]));
    run.texts[worker->index].size = 0;
    worker_pass_turn(worker);
    return true;
}

/* Returns the text of the samples, or else the error's. */
static const char *play(unsigned jobs)
{
    run.next = run.text.size = 0;
    model_advance(run.model, UINT64_MAX);
    struct consumer consumer = {.sample = show, .filtered_out = show_refused, .batch_done = write_in_turn};
    struct pipeline pipeline = {&(struct source){feed}, &consumer, run.model, &run.filter, jobs};
    return pipeline_run(&pipeline, &run.error) ? buffer_terminate(&run.text) : run.error.message;
}

TEST(a_sample_has_the_name_and_the_mappings_of_its_own_time)
{
    exec(7, "/second", 50);
    exec(7, "/first", 10);
    sample(7, 50);
    sample(7, 49);
    sample(7, 9);
    assert_string_equal(play(1), "50:second:second+16 49:first:first+16 9::7:[unknown]+4112 ");
}

TEST(a_sample_of_another_task_still_counts_but_one_of_another_time_does_not)
{
    exec(7, "/a", 1);
    exec(8, "/b", 1);
    for (uint64_t time = 10; time <= 50; time += 10)
        sample(time == 30 ? 8 : 7, time);
    vector_push(&run.filter.times, (struct time_range){20, 40});
    vector_push(&run.filter.objects, memory_string("a"));
    assert_string_equal(play(1), "20:a:a+16 (30) 40:a:a+16 ");
    vector_push(&run.filter.comms, memory_string("b"));
    assert_string_equal(play(1), "(20) (30) (40) ");
}

TEST(turns_keep_the_order_of_the_batches_with_any_number_of_workers)
{
    AUTO_BUFFER struct buffer expected = {0};
    exec(7, "/a", 1);
    for (uint64_t seed = 1, time = 1; time < 2000; time++) {
        if (!random_below(&seed, 8))
            vector_push(&run.batches, (struct buffer){0});
        sample(7, time);
        buffer_format(&expected, "%" PRIu64 ":a:a+16 ", time);
    }
    for (unsigned jobs = 1; jobs <= MAX_JOBS; jobs++)
        assert_string_equal(play(jobs), buffer_terminate(&expected));
}

TEST(a_short_sample_stops_every_worker_and_is_named_by_its_offset)
{
    sample(7, 1);
    struct buffer *first = run.batches.items;
    sideband_end(first, sideband_begin(first, PERF_RECORD_SAMPLE, 0));
    for (int i = 0; i < 20; i++)
        vector_push(&run.batches, (struct buffer){0});
    assert_string_equal(play(MAX_JOBS),
                        "built: at offset 132: a sample of 8 bytes is too short for its fields");
}

TEST(times_are_read_as_perf_reads_them)
{
    const struct {
        const char *text;
        struct time_range range;
    } cases[] = {{"1.5,2", {1500 * NS_PER_MS, 2 * NS_PER_SECOND}},
                 {",0.000000003", {0, 3}},
                 {"2,", {2 * NS_PER_SECOND, UINT64_MAX}},
                 {"10%/2", {1100, 1199}},
                 {"25%-100%", {1250, 2000}}};
    for (size_t i = 0; i < countof(cases); i++) {
        run.filter.times.count = 0;
        assert_true(
            filter_parse_times(&run.filter, cases[i].text, (struct time_range){1000, 2000}, &run.error));
        assert_memory_equal(vector_last(&run.filter.times), &cases[i].range, sizeof cases[i].range);
    }
    assert_false(filter_parse_times(&run.filter, "2,1", (struct time_range){0}, &run.error));
    assert_false(filter_parse_times(&run.filter, "10%", (struct time_range){0}, &run.error));
}

TEST(a_wait_keeps_only_its_time_within_the_ranges)
{
    vector_push(&run.filter.times, (struct time_range){20, 30});
    vector_push(&run.filter.times, (struct time_range){50, 70});
    uint64_t end = 100, duration = 75;
    filter_cut_wait(&run.filter, &end, &duration);
    assert_int_equal(end, 70);
    assert_int_equal(duration, 25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(a_sample_has_the_name_and_the_mappings_of_its_own_time),
        WITH_SET_UP(a_sample_of_another_task_still_counts_but_one_of_another_time_does_not),
        WITH_SET_UP(turns_keep_the_order_of_the_batches_with_any_number_of_workers),
        WITH_SET_UP(a_short_sample_stops_every_worker_and_is_named_by_its_offset),
        WITH_SET_UP(times_are_read_as_perf_reads_them),
        WITH_SET_UP(a_wait_keeps_only_its_time_within_the_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
