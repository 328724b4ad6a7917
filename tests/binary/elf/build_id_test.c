#include "support.h"

#include "base/buffer.h"
#include "binary/elf/build_id.h"

#include <elf.h>

static void add_note(struct buffer *out, const char *owner, uint32_t type, const char *value,
                     size_t alignment)
{
    buffer_u32(out, (uint32_t)strlen(owner) + 1);
    buffer_u32(out, (uint32_t)strlen(value));
    buffer_u32(out, type);
    buffer_string(out, owner);
    buffer_fill(out, 0, -out->size % alignment);
    buffer_text(out, value);
    buffer_fill(out, 0, -out->size % alignment);
}

TEST(the_id_is_found_behind_other_notes_and_never_in_part)
{
    for (size_t alignment = 4; alignment <= 8; alignment += 4) {
        AUTO_BUFFER struct buffer notes = {0};
        add_note(&notes, "Linux", NT_GNU_BUILD_ID, "other", alignment);
        add_note(&notes, "GNU", NT_GNU_ABI_TAG, "tag", alignment);
        add_note(&notes, "GNU", NT_GNU_BUILD_ID, "\x01\x23\x45\x67\x89\xab\xcd\xef", alignment);
        struct build_id id = build_id_from_notes(buffer_bytes(&notes), alignment);
        assert_string_equal(build_id_text(&id).text, "0123456789abcdef");
        for (size_t size = 0; size < notes.size; size++)
            assert_int_equal(build_id_from_notes(bytes_of(notes.data, size), alignment).size, 0);
    }
}

TEST(ids_compare_as_perf_stores_them)
{
    const uint8_t padded[32] = {1, 2, 3, [25] = 9};
    struct build_id a = build_id_from(bytes_of(padded, 3)),
                    b = build_id_from(bytes_of(padded, sizeof padded));
    assert_int_equal(b.size, BUILD_ID_MAX);
    assert_true(build_id_equal(&a, &b));
    b = build_id_from(bytes_of(padded, 2));
    assert_false(build_id_equal(&a, &b));
    assert_int_equal(build_id_from(bytes_of(padded + 3, 20)).size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_id_is_found_behind_other_notes_and_never_in_part),
        cmocka_unit_test(ids_compare_as_perf_stores_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
