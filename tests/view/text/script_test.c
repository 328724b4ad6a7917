/* What `script` prints for built records. The expected text is in perf's format. */
#include "support.h"

#include "base/file.h"
#include "view/text/record_text.h"
#include "view/text/script.h"

#include <sys/mman.h>
#include <unistd.h>

#define PID 70
#define TID 71
#define BASE 0x400000
#define USUAL_FIELDS \
    (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

static struct perf_event_attr attr;
static struct script_style style;
static struct buffer records, text;

static int set_up(__attribute__((unused)) void **state)
{
    style = (struct script_style){.with_stacks = true};
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    buffer_free(&records);
    buffer_free(&text);
    return 0;
}

/* Starts perf.data in its pipe format, with one thread and one mapping. */
static void start_recording(const char *comm, uint64_t more_fields)
{
    attr = (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof attr,
                                    .sample_id_all = 1,
                                    .sample_type = USUAL_FIELDS | more_fields};
    buffer_text(&records, FORMAT_MAGIC);
    buffer_u64(&records, FORMAT_PIPE_HEADER_SIZE);
    size_t start = sideband_begin(&records, FORMAT_RECORD_ATTR, 0);
    buffer_add(&records, &attr, sizeof attr);
    sideband_end(&records, start);
    const struct sideband_stamp stamp = {&attr, {.pid = PID, .tid = TID, .cpu = 2, .time = 1000}};
    const struct sideband_mmap mmap = {PID,
                                       TID,
                                       BASE,
                                       0x1000,
                                       .major = 8,
                                       .minor = 1,
                                       .inode = 9,
                                       .protection = PROT_READ | PROT_EXEC,
                                       .path = "/no/such/app"};
    sideband_encode_comm(&records, &(struct sideband_comm){PID, TID, comm}, &stamp);
    sideband_encode_mmap(&records, &mmap, &stamp);
}

/* `more` is the words of the fields that follow the usual ones. */
static void add_sample(uint64_t time, const uint64_t *more, size_t count)
{
    size_t start = sideband_begin(&records, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    buffer_u64(&records, BASE + 0x10);
    buffer_add(&records, (const uint32_t[]){PID, TID}, 8);
    buffer_u64(&records, time);
    buffer_add(&records, (const uint32_t[]){2, 0}, 8);
    buffer_u64(&records, 250000);
    buffer_add(&records, more, count * sizeof *more);
    sideband_end(&records, start);
}

/* `fields` is an argument of -F, or NULL. */
static const char *printed(const char *fields, unsigned jobs)
{
    struct error err;
    assert_true(!fields || fields_parse(&style.fields, fields, &err));
    AUTO_CLOSE int input = file_open_temporary();
    AUTO_CLOSE int result = file_open_temporary();
    assert_true(file_write_at(input, buffer_bytes(&records), 0));
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", input);
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct recording *recording = recording_open(path, &(struct object_search){0}, &warnings, &err);
    if (!recording)
        fail_msg("%s", err.message);
    const struct output output = {result, "the result"};
    struct consumer *script = script_new(recording, &style, &output, jobs);
    assert_true(recording_run(recording, &(struct recording_pass){script, NULL, jobs, true}, &err));
    script_free(script);
    recording_close(recording);
    text.size = 0;
    assert_true(lseek(result, 0, SEEK_SET) == 0 && file_read_rest(result, &text));
    return buffer_terminate(&text);
}

TEST(a_sample_without_a_stack_takes_one_line)
{
    start_recording("app", 0);
    add_sample(12345678912, NULL, 0);
    assert_string_equal(printed(NULL, 1), "             app    71 [002]    12.345678:     250000 cpu-clock: "
                                          "           400010 [unknown] (/no/such/app)\n");
    style.nanoseconds = true;
    assert_string_equal(printed("pid,tid,time", 1), "   70/71       12.345678912: \n");
    assert_string_equal(printed("-tid,+cpu", 1), "   70 [002]    12.345678912: \n");
}

TEST(a_stack_has_a_line_for_each_frame_and_a_blank_line_after_it)
{
    start_recording("app", PERF_SAMPLE_CALLCHAIN);
    add_sample(2000, (const uint64_t[]){3, (uint64_t)PERF_CONTEXT_USER, BASE + 0x10, BASE + 0x234}, 4);
    assert_string_equal(printed("comm,ip,dso", 1), "app \n"
                                                   "\t              10 (/no/such/app)\n"
                                                   "\t             234 (/no/such/app)\n"
                                                   "\n");
    style.with_stacks = false;
    assert_string_equal(printed("ip", 1), "           400010\n");
}

TEST(a_branch_has_its_ends_its_flags_its_cycles_and_its_type)
{
    start_recording("app", PERF_SAMPLE_BRANCH_STACK);
    const uint64_t mispredicted_call = 1 | 7 << 4 | PERF_BR_CALL << 20, predicted = 2;
    add_sample(2000, (const uint64_t[]){2, BASE + 1, BASE + 2, mispredicted_call, 3, 4, predicted}, 7);
    assert_string_equal(printed("brstack", 1), " 0x400001/0x400002/M/-/-/7/CALL  0x3/0x4/P/-/-/0/ \n");
    assert_contains(printed("+dso", 1), " 0x400001(/no/such/app)/0x400002(/no/such/app)/M");
}

TEST(side_band_is_printed_when_asked_for)
{
    start_recording("app", 0);
    sideband_encode_lost(&records, 12,
                         &(struct sideband_stamp){&attr, {.pid = PID, .tid = TID, .time = 3000}});
    assert_string_equal(printed("tid", 1), "");
    style.record_types = RECORD_TEXT_MMAPS | RECORD_TEXT_TASKS | RECORD_TEXT_LOSSES;
    assert_string_equal(printed("tid", 1),
                        "   71 PERF_RECORD_COMM: app:70/71\n"
                        "   71 PERF_RECORD_MMAP2 70/71: [0x400000(0x1000) @ 0 08:01 9 0]: r-xp /no/such/app\n"
                        "   71 PERF_RECORD_LOST lost 12\n");
}

TEST(a_name_cannot_break_its_line)
{
    start_recording("a\nb\033", 0);
    add_sample(2000, NULL, 0);
    assert_contains(printed("comm", 1), " a\\x0ab\\x1b \n");
}

TEST(samples_come_out_in_time_order_on_any_number_of_threads)
{
    const uint64_t count = 30000, coprime = 7919;
    AUTO_BUFFER struct buffer expected = {0};
    start_recording("app", 0);
    for (uint64_t i = 0; i < count; i++) {
        add_sample((1 + i * coprime % count) * NS_PER_SECOND, NULL, 0);
        buffer_format(&expected, "%5d.000000: \n", (int)i + 1);
    }
    for (unsigned jobs = 1; jobs <= 4; jobs++)
        assert_true(strcmp(printed("time", jobs), buffer_terminate(&expected)) == 0);
}

TEST(a_field_that_is_unknown_or_not_recorded_is_refused_by_name)
{
    struct error err;
    assert_false(fields_parse(&style.fields, "comm,colour", &err));
    assert_contains(err.message, "'colour'");
    assert_false(fields_parse(&style.fields, "comm,+pid", &err));

    CLEANUP(events_free) struct events events = {0};
    CLEANUP(warnings_free) struct warnings warnings = {0};
    events_add(&events, &(struct perf_event_attr){.type = PERF_TYPE_SOFTWARE, .sample_type = USUAL_FIELDS});
    assert_true(fields_parse(&style.fields, "hw:+addr", &err));
    assert_true(fields_check(&style.fields, &events, &warnings, &err));
    assert_true(fields_parse(&style.fields, "sw:+addr", &err));
    assert_false(fields_check(&style.fields, &events, &warnings, &err));
    assert_contains(err.message, "'addr'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(a_sample_without_a_stack_takes_one_line),
        WITH_SET_UP(a_stack_has_a_line_for_each_frame_and_a_blank_line_after_it),
        WITH_SET_UP(a_branch_has_its_ends_its_flags_its_cycles_and_its_type),
        WITH_SET_UP(side_band_is_printed_when_asked_for),
        WITH_SET_UP(a_name_cannot_break_its_line),
        WITH_SET_UP(samples_come_out_in_time_order_on_any_number_of_threads),
        WITH_SET_UP(a_field_that_is_unknown_or_not_recorded_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
