#include "support.h"

#include "base/file.h"
#include "binary/symbols/kallsyms.h"

#include <inttypes.h>
#include <sys/mman.h>

#define TEXT UINT64_C(0xffffffff81000000)

static const char list[] = "ffffffff81000000 T _text\n"
                           "ffffffff81000100 t first_alias\n"
                           "ffffffff81000100 T read\r\n"
                           "ffffffff81000180 A absolute\n"
                           "not a symbol\n"
                           "ffffffff81000200 T write\n"
                           "ffffffffc0000000 t mount\t[ext4]\n"
                           "ffffffffc0100000 t filter\t[bpf]\n";

static symbol_table symbols;
static struct arena arena;

static enum kallsyms_result read_text(const char *text, struct kallsyms_query query)
{
    AUTO_CLOSE int fd = memfd_create("kallsyms", MFD_CLOEXEC);
    assert_true(file_write(fd, bytes_of(text, strlen(text))));
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", fd);
    symbols.count = 0;
    query.reference = "_text";
    return kallsyms_read(path, &query, &symbols, &arena);
}

static const char *name_at(uint64_t address)
{
    const struct symbol *symbol = symbols_find(&symbols, address);
    return symbol ? symbol->name : "";
}

TEST(a_symbol_runs_to_the_next_and_the_last_alias_wins)
{
    assert_int_equal(read_text(list, (struct kallsyms_query){0}), KALLSYMS_READ);
    assert_string_equal(name_at(TEXT - 1), "");
    assert_string_equal(name_at(TEXT + 0x100), "read");
    assert_string_equal(name_at(TEXT + 0x1ff), "read");
    assert_string_equal(name_at(TEXT + 0x200), "write");
    assert_string_equal(name_at(TEXT + 0x2000), "");
    assert_string_equal(name_at(0xffffffffc0000000), "");
    assert_string_equal(name_at(0xffffffffc0100000), "filter");
}

TEST(a_list_from_another_boot_is_moved_but_names_no_module_or_bpf_program)
{
    struct kallsyms_query query = {.recorded_reference = TEXT + MIB};
    assert_int_equal(read_text(list, query), KALLSYMS_READ);
    assert_string_equal(name_at(TEXT + MIB + 0x100), "read");
    assert_int_equal(symbols.count, 3);
    query.module = "ext4";
    assert_int_equal(read_text(list, query), KALLSYMS_MOVED);
    query.recorded_reference = TEXT;
    assert_int_equal(read_text(list, query), KALLSYMS_READ);
    assert_string_equal(name_at(0xffffffffc0000010), "mount");
}

TEST(only_the_symbols_of_wanted_addresses_are_kept)
{
    uint64_t address = TEXT + 0x110;
    assert_int_equal(read_text(list, (struct kallsyms_query){.wanted = &(u64_vector){&address, 1}}),
                     KALLSYMS_READ);
    assert_int_equal(symbols.count, 1);
    assert_string_equal(name_at(address), "read");
    assert_string_equal(name_at(TEXT + 0x200), "");
}

TEST(hidden_addresses_give_no_names)
{
    assert_int_equal(
        read_text("0000000000000000 T _text\n0000000000000000 T read\n", (struct kallsyms_query){0}),
        KALLSYMS_HIDDEN);
    assert_int_equal(symbols.count, 0);
}

TEST(skipping_through_a_sorted_list_misses_no_name)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_text(&text, "ffffffff81000000 T _text\n");
    uint64_t seed = 1, address = TEXT;
    for (int i = 0; i < 20000; i++) {
        address += 16 * random_below(&seed, 4);
        buffer_format(&text, "%" PRIx64 " %c name%d\n", address, "TtTA"[random_below(&seed, 4)], i);
    }
    buffer_text(&text, "ffffffffc0100000 t filter\t[bpf]\n");
    AUTO_VECTOR u64_vector wanted = {0};
    for (uint64_t at = TEXT; at < address; at += random_below(&seed, 8000))
        vector_push(&wanted, at);
    vector_push(&wanted, 0xffffffffc0100000);
    assert_int_equal(read_text(buffer_terminate(&text), (struct kallsyms_query){0}), KALLSYMS_READ);
    AUTO_VECTOR VECTOR(const char *) names = {0};
    vector_each (at, &wanted)
        vector_push(&names, name_at(*at));
    struct kallsyms_query query = {.wanted = &wanted, .is_sorted = true};
    assert_int_equal(read_text(buffer_terminate(&text), query), KALLSYMS_READ);
    for (size_t i = 0; i < wanted.count; i++)
        assert_string_equal(name_at(wanted.items[i]), names.items[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_symbol_runs_to_the_next_and_the_last_alias_wins),
        cmocka_unit_test(a_list_from_another_boot_is_moved_but_names_no_module_or_bpf_program),
        cmocka_unit_test(only_the_symbols_of_wanted_addresses_are_kept),
        cmocka_unit_test(hidden_addresses_give_no_names),
        cmocka_unit_test(skipping_through_a_sorted_list_misses_no_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
