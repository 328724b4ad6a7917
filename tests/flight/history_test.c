#include "support.h"

#include "base/text.h"
#include "flight/history.h"
#include "process/gc.h"

#include <inttypes.h>
#include <sys/mman.h>

#define SECOND NS_PER_SECOND

static struct {
    struct events events;
    struct warnings warnings;
    struct model *model;
    struct history *history;
    struct buffer played;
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
    run.history = history_open(run.model, &run.events, &(struct history_options){100 * SECOND, MIB});
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    history_close(run.history);
    model_free(run.model);
    events_free(&run.events);
    warnings_free(&run.warnings);
    buffer_free(&run.played);
    return 0;
}

static struct sideband_stamp stamp_of(int32_t pid, uint64_t time)
{
    return (struct sideband_stamp){&run.events.all.items[0]->attr, {pid, pid, 0, time}};
}

/* As a capture does: side-band goes to the model first. */
static void hand_in(struct buffer *records, uint64_t time)
{
    struct bytes rest = buffer_bytes(records);
    for (struct record record; record_take(&rest, &record);)
        if (record_is_in(&record, SIDEBAND_TYPES))
            model_queue(run.model, &record, time);
    model_advance(run.model, time);
    history_append(run.history, buffer_bytes(records));
    buffer_free(records);
}

/* The program is mapped at address 0, where a synthetic sample is. */
static void start(int32_t pid, const char *path, uint64_t time)
{
    struct buffer records = {0};
    struct sideband_stamp stamp = stamp_of(pid, time);
    sideband_encode_comm(&records, &(struct sideband_comm){pid, pid, text_base_name(path), true}, &stamp);
    sideband_encode_mmap(
        &records, &(struct sideband_mmap){pid, pid, 0, 4096, .protection = PROT_EXEC, .path = path}, &stamp);
    hand_in(&records, time);
}

static void end(int32_t pid, uint64_t time)
{
    struct buffer records = {0};
    struct sideband_stamp stamp = stamp_of(pid, time);
    sideband_encode_task(&records, PERF_RECORD_EXIT, 0, &(struct sideband_task){pid, 1, pid, 1, time},
                         &stamp);
    hand_in(&records, time);
}

static void say(int32_t pid, uint64_t time, enum synthetic_kind kind, const char *name, int64_t value)
{
    struct buffer records = {0};
    struct sideband_stamp stamp = stamp_of(pid, time);
    synthetic_encode(&records, &(struct synthetic){kind, 0, value, bytes_of(name, strlen(name))}, &stamp);
    hand_in(&records, time);
}

static void mark(int32_t pid, uint64_t time)
{
    say(pid, time, SYNTHETIC_MARK, "", 0);
}

static void advance(uint64_t time)
{
    history_advance(run.history, time);
    model_retire(run.model, time);
    gc_begin(run.model);
    gc_finish(run.model);
}

static void show_mark(struct consumer *consumer, struct worker *worker, const struct resolved_sample *seen,
                      const struct synthetic *synthetic)
{
    (void)consumer, (void)worker;
    if (synthetic->kind == SYNTHETIC_MARK)
        buffer_format(&run.played, "%" PRIu64 ":%s%s%s%s ", seen->sample->identity.time, seen->comm,
                      seen->leaf.frame->key.object->identity.path, seen->span ? "@" : "",
                      seen->span ? seen->span->name : "");
}

/* Frees the clip. */
static const char *play(struct clip *clip)
{
    struct model *model = model_new_borrowing(run.model);
    run.played.size = 0;
    assert_true(clip_play(clip, &run.events, model,
                          &(struct consumer){.wants_spans = true, .synthetic = show_mark},
                          &(struct error){0}));
    model_free(model);
    clip_free(clip);
    return buffer_terminate(&run.played);
}

static const char *play_range(uint64_t first, uint64_t last)
{
    struct clip clip = {0};
    history_cut(run.history, (struct time_range){first, last}, &clip);
    return play(&clip);
}

static bool is_known(const char *path)
{
    return objects_find(run.model->objects, &(struct object_identity){OBJECT_FILE, path}) != NULL;
}

TEST(records_play_in_time_order_and_once_however_they_came_and_however_cuts_overlap)
{
    start(7, "/a", 1);
    mark(7, 40);
    mark(7, 20);
    mark(7, 50);
    advance(45);
    mark(7, 30);
    mark(7, 10);
    advance(60);
    struct clip clip = {0};
    history_cut(run.history, (struct time_range){30, 50}, &clip);
    history_cut(run.history, (struct time_range){20, 40}, &clip);
    assert_string_equal(play(&clip), "20:a/a 30:a/a 40:a/a 50:a/a ");
}

TEST(overlapping_cuts_of_shuffled_records_play_as_a_sort_of_those_in_any_cut)
{
    enum {
        MARKS = 3000
    };
    bool wanted[MARKS + 1] = {0};
    uint64_t seed = 1, times[MARKS];
    start(7, "/a", 1);
    for (size_t i = 0; i < MARKS; i++) {
        size_t other = i - random_below(&seed, i % 100 + 1);
        times[i] = other == i ? 0 : times[other];
        times[other] = i + 1;
    }
    for (size_t i = 0; i < MARKS; i++) {
        mark(7, 10 * times[i]);
        if (i % 100 == 99)
            advance(10 * (i + 1 - random_below(&seed, 50)));
    }
    advance(SECOND);
    struct clip clip = {0};
    for (int cut = 0; cut < 20; cut++) {
        uint64_t first = 1 + random_below(&seed, MARKS - 300), last = first + random_below(&seed, 300);
        history_cut(run.history, (struct time_range){10 * first, 10 * last}, &clip);
        while (first <= last)
            wanted[first++] = true;
    }
    AUTO_BUFFER struct buffer expected = {0};
    for (size_t time = 1; time <= MARKS; time++)
        if (wanted[time])
            buffer_format(&expected, "%zu:a/a ", 10 * time);
    assert_string_equal(play(&clip), buffer_terminate(&expected));
}

struct watched {
    uint64_t kept, lost, first_kept;
};

static void count_record(void *context, const struct record *record, uint64_t time)
{
    struct watched *watched = context;
    if (record->type == PERF_RECORD_LOST)
        watched->lost += sideband_lost_count(record);
    else if (!watched->kept++)
        watched->first_kept = time;
}

TEST(a_full_queue_drops_its_oldest_records_and_reports_exactly_how_many)
{
    static const uint8_t data[4000];
    const uint64_t total = 10000;
    struct watched watched = {0};
    history_close(run.history);
    run.history =
        history_open(run.model, &run.events, &(struct history_options){SECOND, MIB, count_record, &watched});
    struct buffer records = {0};
    for (uint64_t time = 1; time <= total; time++) {
        struct sideband_stamp stamp = stamp_of(7, time);
        synthetic_encode(&records, &(struct synthetic){SYNTHETIC_DATA, .data = {data, sizeof data}}, &stamp);
        if (time % 100 == 0)
            hand_in(&records, time);
    }
    advance(total);
    assert_true(watched.lost && history_lacks(run.history, watched.lost));
    assert_int_equal(watched.first_kept, watched.lost + 1);
    assert_int_equal(watched.kept + watched.lost, total);
}

TEST(a_record_that_comes_after_its_time_was_forgotten_is_in_the_next_cut)
{
    start(7, "/a", 1);
    mark(7, 20);
    advance(30);
    history_forget(run.history, 30);
    mark(7, 25);
    mark(7, 35);
    advance(40);
    assert_string_equal(play_range(0, 40), "25:a/a 35:a/a ");
}

TEST(each_stretch_has_the_spans_that_were_open_in_it_and_no_others)
{
    start(7, "/a", 1);
    say(7, 100, SYNTHETIC_BEGIN, "ended", 0);
    mark(7, 200);
    say(7, 300, SYNTHETIC_END, "ended", 200);
    mark(7, 400);
    say(7, 500, SYNTHETIC_BEGIN, "replaced", 0);
    mark(7, 600);
    start(7, "/b", 700);
    mark(7, 800);
    say(7, 900, SYNTHETIC_BEGIN, "open", 0);
    mark(7, 1000);
    advance(2000);
    struct clip clip = {0};
    for (uint64_t time = 200; time <= 1000; time += 200)
        history_cut(run.history, (struct time_range){time - 10, time + 10}, &clip);
    assert_string_equal(play(&clip), "200:a/a@ended 400:a/a 600:a/a@replaced 800:b/b 1000:b/b@open ");
}

TEST(a_dead_process_and_its_binary_last_as_long_as_a_record_of_it_is_kept)
{
    const char *paths[] = {"/unsampled", "/sampled", "/clipped"};
    for (int32_t i = 0; i < 3; i++) {
        start(7, paths[i], 2 * SECOND * (uint64_t)i + 1);
        if (i)
            mark(7, 2 * SECOND * (uint64_t)i + 2);
        end(7, 2 * SECOND * (uint64_t)i + 3);
    }
    for (uint64_t time = 5; time < 50; time++)
        advance(time * SECOND);
    assert_false(is_known("/unsampled") || timelines_get(&run.model->processes, 7));
    assert_string_equal(play_range(0, 5 * SECOND), "2000000002:sampled/sampled 4000000002:clipped/clipped ");
    struct clip clip = {0};
    history_cut(run.history, (struct time_range){3 * SECOND, 5 * SECOND}, &clip);
    for (uint64_t time = 100; time < 120; time++)
        advance(time * SECOND);
    assert_false(is_known("/sampled"));
    assert_string_equal(play(&clip), "4000000002:clipped/clipped ");
    for (uint64_t time = 120; time < 125; time++)
        advance(time * SECOND);
    assert_false(is_known("/clipped"));
}

TEST(the_names_of_threads_that_are_gone_do_not_pile_up)
{
    start(1, "/lasting", 1);
    for (int32_t pid = 2; pid < 5000; pid++) {
        AUTO_FREE char *path = memory_format("/%d", pid);
        start(pid, path, SECOND * (uint64_t)pid);
        end(pid, SECOND * (uint64_t)pid + 1);
        advance(SECOND * (uint64_t)pid + 2);
    }
    assert_true(table_count(&run.model->comms) < 1200 && table_count(&run.model->objects->by_identity) < 20);
    mark(1, 5000 * SECOND);
    advance(5000 * SECOND);
    assert_string_equal(play_range(0, UINT64_MAX), "5000000000000:lasting/lasting ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(records_play_in_time_order_and_once_however_they_came_and_however_cuts_overlap),
        WITH_SET_UP(overlapping_cuts_of_shuffled_records_play_as_a_sort_of_those_in_any_cut),
        WITH_SET_UP(a_full_queue_drops_its_oldest_records_and_reports_exactly_how_many),
        WITH_SET_UP(a_record_that_comes_after_its_time_was_forgotten_is_in_the_next_cut),
        WITH_SET_UP(each_stretch_has_the_spans_that_were_open_in_it_and_no_others),
        WITH_SET_UP(a_dead_process_and_its_binary_last_as_long_as_a_record_of_it_is_kept),
        WITH_SET_UP(the_names_of_threads_that_are_gone_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
