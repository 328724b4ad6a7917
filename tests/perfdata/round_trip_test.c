#include "pipeline/turns.h"
#include "support.h"

#include "base/file.h"
#include "input/input.h"
#include "perfdata/write/writer.h"

#include <stdio.h>
#include <unistd.h>

#define LANES 3

enum form {
    FORM_FILE,
    FORM_PACKED,
    FORM_STREAM,
    FORM_PACKED_STREAM,
    FORM_DIRECTORY,
    FORMS
};

static char folder[] = "/tmp/ringside-round-trip-XXXXXX";

/* A sample with a random callchain, and a time that grows. */
static void add_sample(struct buffer *out, uint64_t *seed, uint64_t time, uint64_t deepest)
{
    size_t start = sideband_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    uint64_t depth = random_below(seed, deepest),
             fields[] = {random_below(seed, UINT64_MAX), random_below(seed, 9), time, depth};
    buffer_add(out, fields, sizeof fields);
    while (depth--)
        buffer_u64(out, random_below(seed, 500));
    sideband_end(out, start);
}

/* Returns the samples that it wrote, in time order. */
static struct buffer write_random(enum form form, uint64_t seed, int appends, uint64_t max_each,
                                  uint64_t deepest)
{
    CLEANUP(events_free) struct events events = {0};
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .sample_id_all = 1,
                                   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                  PERF_SAMPLE_CALLCHAIN};
    event_set_name(events_add(&events, &attr), "clock");
    CLEANUP(features_free) struct features features = {0};
    features_set_sample_times(&features, (struct time_range){1, 2});
    bool streams = form == FORM_STREAM || form == FORM_PACKED_STREAM;
    struct writer_options options = {streams ? "-" : "out", form == FORM_DIRECTORY ? LANES : 0,
                                     form == FORM_PACKED || form == FORM_PACKED_STREAM};
    fflush(stdout);
    AUTO_CLOSE int standard = dup(STDOUT_FILENO),
                   stream = streams ? open("out", O_WRONLY | O_CREAT | O_EXCL, 0600) : dup(STDOUT_FILENO);
    struct error err;
    dup2(stream, STDOUT_FILENO);
    struct writer *writer = writer_open(&options, &events, &features, &err);
    dup2(standard, STDOUT_FILENO);
    assert_non_null(writer);

    struct buffer all = {0};
    CLEANUP(writer_scratch_free) struct writer_scratch scratch = {0};
    for (uint64_t time = 0; appends--;) {
        size_t start = all.size;
        for (uint64_t count = 1 + random_below(&seed, max_each); count; count--)
            add_sample(&all, &seed, time += 1 + random_below(&seed, 1000), deepest);
        assert_true(writer_append(writer, (unsigned)random_below(&seed, MAX(options.parts, 1)),
                                  bytes_of(all.data + start, all.size - start), &scratch, &err));
        assert_true(random_below(&seed, 3) || writer_mark_round(writer, &err));
    }
    assert_true(writer_finish(writer, (struct bytes){0}, &err));
    writer_close(writer);
    return all;
}

static void remove_output(void)
{
    for (int part = 0; part < LANES; part++)
        remove((char[]){'o', 'u', 't', '/', 'd', 'a', 't', 'a', '.', (char)('0' + part), 0});
    remove("out/data");
    assert_int_equal(remove("out"), 0);
}

struct copier {
    struct consumer consumer;
    struct buffer all, by_worker[4];
};

static void copy_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    buffer_add_bytes(&container_of(consumer, struct copier, consumer)->by_worker[worker->index],
                     resolved->record->bytes);
}

static bool copy_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                       struct error *err)
{
    (void)err;
    struct copier *copier = container_of(consumer, struct copier, consumer);
    if (worker_await_turn(worker, batch)) {
        buffer_add_bytes(&copier->all, buffer_bytes(&copier->by_worker[worker->index]));
        worker_pass_turn(worker);
    }
    buffer_free(&copier->by_worker[worker->index]);
    return true;
}

static bool read_back(unsigned jobs, struct buffer *samples, struct error *err)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct copier copier = {{.sample = copy_sample, .batch_done = copy_batch}};
    struct recording *recording = recording_open("out", &(struct object_search){0}, &warnings, err);
    bool read = recording &&
                recording_run(recording, &(struct recording_pass){&copier.consumer, NULL, jobs, true}, err);
    recording_close(recording);
    *samples = copier.all;
    return read;
}

TEST(what_is_written_is_read_back_in_every_form_on_any_number_of_threads)
{
    for (uint64_t seed = 0; seed < (uint64_t)4 * FORMS; seed++) {
        /* Some have records of nearly the largest size, and others many small ones. */
        AUTO_BUFFER struct buffer written =
            write_random(seed % FORMS, seed, 20, seed % 2 ? 4 : 600, seed % 2 ? 8000 : 30);
        AUTO_BUFFER struct buffer read = {0};
        struct error err;
        if (!read_back(1 + (unsigned)(seed % 4), &read, &err))
            fail_msg("seed %d: %s", (int)seed, err.message);
        assert_int_equal(read.size, written.size);
        assert_memory_equal(read.data, written.data, written.size);
        remove_output();
    }
}

TEST(a_flood_is_read_back_though_its_batches_are_compressed_apart)
{
    AUTO_BUFFER struct buffer written = write_random(FORM_PACKED, 1, 4, 600, 8000);
    AUTO_BUFFER struct buffer read = {0};
    assert_true(written.size > 16 * MIB && read_back(2, &read, &(struct error){0}));
    assert_int_equal(read.size, written.size);
    assert_memory_equal(read.data, written.data, written.size);
    remove_output();
}

TEST(a_batch_that_repeats_an_earlier_one_takes_a_few_bytes)
{
    AUTO_BUFFER struct buffer batch = {0}, packed = {0};
    uint64_t seed = 1;
    for (uint64_t time = 0; time < 10; time++)
        add_sample(&batch, &seed, time, 200);
    CLEANUP(compressor_free) struct compressor compressor = {.level = 1};
    compressor_add(&compressor, buffer_bytes(&batch), &packed);
    size_t first = packed.size;
    compressor_add(&compressor, buffer_bytes(&batch), &packed);
    assert_true(first > 1000);
    assert_in_range(packed.size - first, RECORD_HEADER_SIZE + 1, 100);
}

TEST(every_prefix_of_a_file_gives_a_prefix_of_its_samples_or_an_error_that_names_it)
{
    for (enum form form = FORM_FILE; form < FORM_DIRECTORY; form++) {
        AUTO_BUFFER struct buffer written = write_random(form, form, 4, 3, 4);
        struct stat status;
        assert_int_equal(stat("out", &status), 0);
        size_t last_size = written.size, errors = 0, sizes = 0;
        for (off_t length = status.st_size; length >= 0; length--) {
            AUTO_BUFFER struct buffer read = {0};
            struct error err;
            assert_int_equal(truncate("out", length), 0);
            if (!read_back(1, &read, &err)) {
                assert_contains(err.message, "out: ");
                errors++;
                continue;
            }
            /* Only a file that is cut before its first sample is refused. */
            assert_in_range(read.size, 0, errors ? 0 : last_size);
            assert_true(!read.size || memcmp(read.data, written.data, read.size) == 0);
            sizes += read.size != last_size;
            last_size = read.size;
        }
        assert_true(sizes >= 4 && errors);
        remove_output();
    }
}

TEST(the_totals_of_counters_are_stored_by_event)
{
    CLEANUP(events_free) struct events events = {0};
    events_add(&events, &(struct perf_event_attr){0});
    struct event *counted = events_add(&events, &(struct perf_event_attr){0});
    AUTO_BUFFER struct buffer records = {0}, contents = {0};
    extension_encode_totals(&events, &records);
    assert_int_equal(records.size, 0);
    counted->count = 300;
    counted->time_running = 100;
    extension_encode_totals(&events, &records);
    counted->count = counted->time_running = 0;

    struct extension_reader reader = {0};
    struct bytes rest = buffer_bytes(&records);
    uint32_t kind = 0;
    for (struct record record; record_take(&rest, &record);)
        assert_true(extension_take(&reader, &record, &kind, &contents, &(struct error){0}));
    assert_int_equal(kind, EXTENSION_TOTALS);
    extension_decode_totals(buffer_bytes(&contents), &events);
    assert_true(counted->count == 300 && counted->time_running == 100 && !events.all.items[0]->count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_totals_of_counters_are_stored_by_event),
        cmocka_unit_test(what_is_written_is_read_back_in_every_form_on_any_number_of_threads),
        cmocka_unit_test(a_flood_is_read_back_though_its_batches_are_compressed_apart),
        cmocka_unit_test(a_batch_that_repeats_an_earlier_one_takes_a_few_bytes),
        cmocka_unit_test(every_prefix_of_a_file_gives_a_prefix_of_its_samples_or_an_error_that_names_it),
    };
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(folder);
    return failures;
}
