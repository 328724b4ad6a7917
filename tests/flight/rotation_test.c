#include "support.h"

#include "flight/rotation.h"

#include <unistd.h>

#define CUT NS_PER_SECOND

static struct {
    struct events events;
    struct rotation rotation;
    pthread_t worker;
    atomic_bool has_appended;
} run;

static void append(uint64_t time)
{
    AUTO_BUFFER struct buffer record = {0};
    sideband_encode_lost(&record, 1,
                         &(struct sideband_stamp){&run.events.all.items[0]->attr, {.time = time}});
    run.rotation.sink.append(&run.rotation.sink, 0, buffer_bytes(&record), &(struct writer_scratch){0},
                             &(struct error){0});
}

static void *append_after_cut(void *unused)
{
    append(CUT + 1);
    run.has_appended = true;
    return unused;
}

/* Plays a controlling thread that is preempted just after it has read the clock. */
static uint64_t read_clock_and_stall(__attribute__((unused)) void *context)
{
    assert_int_equal(pthread_create(&run.worker, NULL, append_after_cut, NULL), 0);
    for (int i = 0; i < 100 && !run.has_appended; i++)
        usleep(1000);
    return CUT;
}

TEST(a_record_that_comes_while_the_cut_is_being_chosen_waits_for_the_next_file)
{
    struct perf_event_attr attr = {.size = sizeof attr, .sample_id_all = 1, .sample_type = PERF_SAMPLE_TIME};
    events_add(&run.events, &attr);
    struct error err;
    assert_true(rotation_open(&run.rotation, NULL, &run.events, &(struct features){0}, 2,
                              &(struct writer_options){"/dev/null"}, &err));
    uint64_t empty = writer_size(run.rotation.file->writer);

    assert_int_equal(rotation_plan(&run.rotation, read_clock_and_stall, NULL), CUT);
    pthread_join(run.worker, NULL);
    assert_int_equal(writer_size(run.rotation.file->writer), empty);
    size_t size = run.rotation.waiting[0].size;
    assert_true(size > 0);

    append(CUT);
    assert_int_equal(writer_size(run.rotation.file->writer), empty + size);
    assert_int_equal(run.rotation.waiting[0].size, size);
    rotation_close(&run.rotation);
    events_free(&run.events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_that_comes_while_the_cut_is_being_chosen_waits_for_the_next_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
