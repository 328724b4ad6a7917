#include "support.h"

#include "base/fatal.h"
#include "catalog/tracepoints.h"

#include <signal.h>
#include <sys/mman.h>

#define ID 7

struct payload {
    uint16_t type, unused;
    int32_t divisor;
    uint32_t size, name_place;
    char name[4];
};

static const char fields[] = "name: event\nID: 7\nformat:\n"
                             "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
                             "\tfield:int divisor;\toffset:4;\tsize:4;\tsigned:1;\n"
                             "\tfield:unsigned int size;\toffset:8;\tsize:4;\tsigned:0;\n"
                             "\tfield:__data_loc char[] name;\toffset:12;\tsize:4;\tsigned:0;\n"
                             "\tfield:char short_name[4];\toffset:16;\tsize:4;\tsigned:0;\n\n";

static struct buffer data, text;

/* libtraceevent loses a few bytes when it gives up on a format. */
const char *__lsan_default_suppressions(void); // NOLINT(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void)  // NOLINT(bugprone-reserved-identifier)
{
    return "leak:libtraceevent.so\n";
}

static struct tracepoints *with_print_format(const char *print_format)
{
    data.size = 0;
    buffer_string(&data, TRACEPOINTS_MAGIC "0.6");
    buffer_add(&data, "\0\x08", 2);
    buffer_fill(&data, 0, 4 + 2 * 9); /* the page size, and two empty headers */
    buffer_u32(&data, 1);
    buffer_u64(&data, strlen(fields) + strlen("print fmt: \n") + strlen(print_format));
    buffer_format(&data, "%sprint fmt: %s\n", fields, print_format);
    buffer_fill(&data, 0, 12);
    return tracepoints_parse(buffer_bytes(&data), NULL, NULL, &(struct error){0});
}

static const char *print(struct tracepoints *tracepoints, int32_t divisor, uint32_t size)
{
    struct payload payload = {ID, 0, divisor, size, 4 << 16 | 16, "abc"};
    text.size = 0;
    assert_true(tracepoints_format(tracepoints, ID, bytes_of(&payload, sizeof payload), &text));
    return buffer_terminate(&text);
}

TEST(a_field_is_found_by_its_whole_name)
{
    struct tracepoints *tracepoints = with_print_format("\"\"");
    struct payload payload = {ID, 0, -5, 0, 3 << 16 | 17, "abc"};
    struct bytes raw = bytes_of(&payload, sizeof payload);
    assert_int_equal(tracepoint_field_number(tracepoints_field(tracepoints, ID, "divisor"), raw), -5);
    assert_int_equal(tracepoint_field_text(tracepoints_field(tracepoints, ID, "name"), raw).size, 2);
    assert_int_equal(tracepoint_field_text(tracepoints_field(tracepoints, ID, "short_name"), raw).size, 3);
    assert_int_equal(tracepoints_field(tracepoints, ID, "type").size, 0);
    assert_int_equal(tracepoints_field(tracepoints, ID + 1, "divisor").size, 0);
    tracepoints_free(tracepoints);
}

TEST(only_the_samples_that_would_crash_libtraceevent_are_printed_plainly)
{
    struct tracepoints *tracepoints =
        with_print_format("\"%d %s\", 100 / REC->divisor, __print_hex(REC->short_name, REC->size)");
    assert_string_equal(print(tracepoints, 4, 2), "25 61 62");
    assert_contains(print(tracepoints, 4, INT32_MAX), "[FAILED TO PARSE]");
#ifdef __x86_64__ /* elsewhere, a division may not trap */
    assert_contains(print(tracepoints, 0, 2), "[FAILED TO PARSE]");
#endif
    assert_string_equal(print(tracepoints, 5, 1), "20 61");
    tracepoints_free(tracepoints);
}

TEST(a_division_that_the_format_guards_is_printed_as_it_says)
{
    struct tracepoints *tracepoints = with_print_format("\"%d\", REC->divisor ? (100 / REC->divisor) : 3");
    assert_string_equal(print(tracepoints, 0, 0), "3");
    tracepoints_free(tracepoints);
}

TEST(a_dynamic_array_of_bytes_is_printed_in_hex)
{
    struct tracepoints *tracepoints = with_print_format(
        "\"(%s) %d (%s)\", __print_dynamic_array(name, 1), REC->size, __print_dynamic_array(name, 1)");
    assert_string_equal(print(tracepoints, 0, 9), "(61 62 63 00) 9 (61 62 63 00)");
    tracepoints_free(tracepoints);
}

static volatile bool *cleaned_up;

static void clean_up(void)
{
    *cleaned_up = true;
}

TEST(a_format_that_crashes_the_parser_gives_plain_fields_and_runs_no_cleanup)
{
    cleaned_up = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    fatal_add_cleanup(clean_up);
    const char *const formats[] = {"\"%s\", __print_symbolic(REC->x, {",
                                   "\"%s\", __print_symbolic(REC->size, { 1 % 0, \"a\" }"};
    for (size_t i = 0; i < countof(formats); i++) {
        struct tracepoints *tracepoints = with_print_format(formats[i]);
        assert_contains(print(tracepoints, 4, 2), "divisor=4");
        tracepoints_free(tracepoints);
    }
    assert_false(*cleaned_up);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_is_found_by_its_whole_name),
        cmocka_unit_test(only_the_samples_that_would_crash_libtraceevent_are_printed_plainly),
        cmocka_unit_test(a_division_that_the_format_guards_is_printed_as_it_says),
        cmocka_unit_test(a_dynamic_array_of_bytes_is_printed_in_hex),
        cmocka_unit_test(a_format_that_crashes_the_parser_gives_plain_fields_and_runs_no_cleanup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
