#include "support.h"

#include "base/json.h"

#include <math.h>

TEST(commas_go_between_values_even_if_the_text_is_taken_away)
{
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    json_open(&json, "a", '[');
    json_signed(&json, NULL, INT64_MIN);
    json_unsigned(&json, NULL, UINT64_MAX);
    json_close(&json, ']');
    assert_string_equal(buffer_terminate(&json.text), "{\"a\":[-9223372036854775808,18446744073709551615]");
    json.text.size = 0;
    json_fixed(&json, "b", NAN, 2);
    json_bool(&json, "c", true);
    json_close(&json, '}');
    assert_string_equal(buffer_terminate(&json.text), ",\"b\":null,\"c\":true}");
}

TEST(any_bytes_become_a_string_that_is_safe_in_a_script_element)
{
    static const char text[] =
        "</script>\"\\\n\x1b\0\xc2\x9b\xe2\x80\xa8\xc3\xa9\xff\xed\xa0\x80\xe2\x82\xac";
    AUTO_JSON struct json json = {0};
    json_bytes(&json, NULL, bytes_of(text, sizeof text - 2));
    assert_string_equal(buffer_terminate(&json.text),
                        "\"\\u003c/script>\\\"\\\\\\u000a\\u001b\\u0000\\u009b\\u2028\xc3\xa9"
                        "\\\\xff\\\\xed\\\\xa0\\\\x80\\\\xe2\\\\x82\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commas_go_between_values_even_if_the_text_is_taken_away),
        cmocka_unit_test(any_bytes_become_a_string_that_is_safe_in_a_script_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
