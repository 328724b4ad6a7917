#include "support.h"

#include "base/map.h"
#include "base/sort.h"
#include "base/table.h"
#include "base/text.h"

#include <inttypes.h>

TEST(a_map_agrees_with_an_array_through_puts_and_removals)
{
    static int values[500];
    void *expected[countof(values)] = {0};
    struct map map = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 50000; step++) {
        uint64_t key = random_below(&seed, countof(values));
        expected[key] = random_below(&seed, 2) ? &values[key] : NULL;
        if (expected[key])
            map_put(&map, key << 12, expected[key]);
        else
            map_remove(&map, key << 12);
        key = random_below(&seed, countof(values));
        assert_ptr_equal(map_get(&map, key << 12), expected[key]);
    }
    map_free(&map);
}

TEST(table_entries_keep_their_place_and_number_as_it_grows)
{
    struct table table = TABLE_OF(uint64_t);
    const uint64_t *first = table_intern(&table, &(uint64_t){0}, sizeof(uint64_t), NULL);
    for (uint64_t key = 0; key < 20000; key++)
        ++*(uint64_t *)table_intern(&table, &(uint64_t){key % 10000}, sizeof key, NULL);
    assert_int_equal(table_count(&table), 10000);
    assert_ptr_equal(table_at(&table, 0), first);
    const uint64_t *value = table_find(&table, &(uint64_t){1234}, sizeof(uint64_t));
    assert_int_equal(*value, 2);
    assert_int_equal(table_index(value), 1234);
    assert_null(table_find(&table, "other", 5));
    table_free(&table);
}

TEST(a_cursor_that_overruns_stays_failed)
{
    struct cursor in = cursor_over(bytes_of("\x01\x02\x03\x04\x05", 5));
    assert_int_equal(cursor_u32(&in), 0x04030201);
    assert_int_equal(cursor_array(&in, UINT64_MAX / 2 + 1, 2).size, 0);
    assert_int_equal(cursor_u8(&in), 0);
    assert_true(cursor_overran(&in));
}

TEST(printable_text_keeps_utf8_and_escapes_the_rest)
{
    AUTO_BUFFER struct buffer out = {0};
    text_add_printable(&out, "caf\xc3\xa9\n\x1b[0m\xff\xc2\x9b\xe2\x82");
    assert_string_equal(buffer_terminate(&out), "caf\xc3\xa9\\x0a\\x1b[0m\\xff\\xc2\\x9b\\xe2\\x82");
}

TEST(numbers_are_taken_whole_or_refused)
{
    uint64_t value;
    assert_true(text_to_nanoseconds("12.000000003", 12, &value));
    assert_int_equal(value, 12000000003);
    assert_true(text_to_size("8M", &value, NULL));
    assert_int_equal(value, 8 * MIB);
    assert_false(text_to_size("99999999999999G", &value, NULL));
    assert_false(text_to_unsigned("12x", &value));
    assert_false(text_to_unsigned("-1", &value));
    assert_false(text_to_unsigned("0x10000000000000000", &value));
}

static int compare_pairs(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return a[0] != b[0] ? COMPARE(a[0], b[0]) : COMPARE(b[1], a[1]);
}

TEST(sorting_by_the_first_word_agrees_with_qsort)
{
    struct two_words {
        uint64_t first, second;
    };
    uint64_t seed = 1;
    for (unsigned shift = 0; shift < 64; shift += 9) {
        AUTO_VECTOR VECTOR(struct two_words) pairs = {0}, expected = {0};
        for (uint64_t i = 0; i < 100 * (uint64_t)shift; i++) {
            vector_push(&pairs, (struct two_words){random_below(&seed, 3000) << shift | (i & 1), i});
            vector_push(&expected, *vector_last(&pairs));
        }
        vector_sort_by_first_word(&pairs, compare_pairs);
        vector_sort(&expected, compare_pairs);
        assert_int_equal(pairs.count, expected.count);
        assert_memory_equal(pairs.items, expected.items, expected.count * sizeof *expected.items);
    }
}

TEST(numbers_are_formatted_as_printf_does)
{
    const int64_t values[] = {
        0, 9, 10, 15, 16, -1, -10, 999999999999999999, 1000000000000000000, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < countof(values); i++) {
        for (int width = 0; width < 40; width++) {
            AUTO_BUFFER struct buffer out = {0};
            buffer_decimal(&out, values[i], (size_t)width, ' ');
            buffer_hex(&out, (uint64_t)values[i], (size_t)width);
            AUTO_FREE char *expected =
                memory_format("%*" PRId64 "%*" PRIx64, width, values[i], width, (uint64_t)values[i]);
            assert_string_equal(buffer_terminate(&out), expected);
        }
    }
}

TEST(an_unprintable_byte_is_escaped_wherever_it_stands)
{
    for (unsigned byte = 1; byte < 256; byte++) {
        for (size_t place = 0; place < 17; place++) {
            char text[] = "~ ~ ~ ~ ~ ~ ~ ~ ~";
            text[place] = (char)byte;
            AUTO_BUFFER struct buffer out = {0};
            text_add_printable(&out, text);
            assert_int_equal(out.size, strlen(text) + (byte >= ' ' && byte <= '~' ? 0 : strlen("x00")));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array_through_puts_and_removals),
        cmocka_unit_test(table_entries_keep_their_place_and_number_as_it_grows),
        cmocka_unit_test(a_cursor_that_overruns_stays_failed),
        cmocka_unit_test(printable_text_keeps_utf8_and_escapes_the_rest),
        cmocka_unit_test(numbers_are_taken_whole_or_refused),
        cmocka_unit_test(sorting_by_the_first_word_agrees_with_qsort),
        cmocka_unit_test(numbers_are_formatted_as_printf_does),
        cmocka_unit_test(an_unprintable_byte_is_escaped_wherever_it_stands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
