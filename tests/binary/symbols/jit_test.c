#include "support.h"

#include "base/buffer.h"
#include "base/file.h"
#include "binary/symbols/jit.h"

#include <stdio.h>
#include <sys/mman.h>

/* Each generation of code takes the place of the one before, at each of these addresses. */
#define PLACES 100
#define GENERATIONS 500
#define CODE_SIZE 256
#define ELSEWHERE 0x900000

enum {
    ENTRY_LOAD,
    ENTRY_MOVE
};

static void add_entry(struct buffer *out, uint32_t kind, uint64_t time, uint64_t address, uint64_t index)
{
    size_t end = out->size + CODE_SIZE;
    buffer_u32(out, kind);
    buffer_u32(out, CODE_SIZE);
    buffer_u64(out, time);
    buffer_fill(out, 0, kind == ENTRY_MOVE ? 24 : 16);
    buffer_u64(out, address);
    buffer_u64(out, CODE_SIZE);
    buffer_u64(out, index);
    buffer_format(out, "code_%d", (int)index);
    buffer_fill(out, 0, end - out->size);
}

static int file_of(const struct buffer *contents)
{
    int fd = memfd_create("jit", MFD_CLOEXEC);
    assert_true(file_write(fd, buffer_bytes(contents)));
    return fd;
}

static const char *name_at(const symbol_table *symbols, uint64_t address, uint64_t time)
{
    const struct symbol *symbol = symbols_find_latest(symbols, address, time);
    return symbol ? symbol->name : "";
}

TEST(a_long_dump_gives_only_the_code_that_was_at_the_wanted_addresses_and_times)
{
    AUTO_BUFFER struct buffer dump = {0};
    const uint32_t header[10] = {0x4A695444, 1, sizeof header};
    buffer_add(&dump, header, sizeof header);
    for (uint64_t index = 0; index < (uint64_t)PLACES * GENERATIONS; index++)
        add_entry(&dump, ENTRY_LOAD, 10 * (index / PLACES), CODE_SIZE * (index % PLACES), index);
    add_entry(&dump, ENTRY_MOVE, 2001, ELSEWHERE, 42);
    AUTO_CLOSE int fd = file_of(&dump);

    CLEANUP(map_free) struct map wanted = {0};
    map_put(&wanted, 7 * CODE_SIZE + 1, &wanted);
    map_put(&wanted, ELSEWHERE, &wanted);
    CLEANUP(arena_free) struct arena arena = {0};
    symbol_table symbols = {0};
    assert_true(jit_read_dump(fd, &(struct jit_query){&wanted, 1995, 2015}, &symbols, &arena,
                              &(struct jit_dump_state){0}, &(struct error){0}));
    symbols_finish(&symbols);
    assert_int_equal(symbols.count, 4);
    assert_string_equal(name_at(&symbols, 7 * CODE_SIZE + 1, 1995), "code_19907");
    assert_string_equal(name_at(&symbols, 7 * CODE_SIZE + 1, 2015), "code_20107");
    assert_string_equal(name_at(&symbols, ELSEWHERE, 2015), "code_42");
    vector_free(&symbols);
}

TEST(a_long_map_gives_only_the_last_line_for_each_wanted_address)
{
    AUTO_BUFFER struct buffer text = {0};
    for (int index = 0; index < PLACES * GENERATIONS; index++)
        buffer_format(&text, "%200x %x code_%d\r\n", CODE_SIZE * (index % PLACES), CODE_SIZE, index);
    AUTO_CLOSE int fd = file_of(&text);

    CLEANUP(map_free) struct map wanted = {0};
    map_put(&wanted, 7 * CODE_SIZE + 1, &wanted);
    CLEANUP(arena_free) struct arena arena = {0};
    symbol_table symbols = {0};
    assert_true(jit_read_map(fd, &(struct jit_query){&wanted}, &symbols, &arena, &(struct error){0}));
    assert_int_equal(symbols.count, 1);
    assert_string_equal(symbols.items[0].name, "code_49907");
    vector_free(&symbols);
}

TEST(a_bad_line_is_named_and_the_others_are_kept)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_text(&text, "0x100 0x10 old\n\nnonsense\n100 8 a name with spaces\n200 1");
    AUTO_CLOSE int fd = file_of(&text);
    CLEANUP(arena_free) struct arena arena = {0};
    symbol_table symbols = {0};
    struct error err;
    assert_false(jit_read_map(fd, NULL, &symbols, &arena, &err));
    assert_contains(err.message, "line 3 ");
    symbols_finish(&symbols);
    assert_string_equal(name_at(&symbols, 0x107, UINT64_MAX), "a name with spaces");
    assert_string_equal(name_at(&symbols, 0x108, UINT64_MAX), "old");
    assert_string_equal(name_at(&symbols, 0x200, UINT64_MAX), "");
    vector_free(&symbols);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_dump_gives_only_the_code_that_was_at_the_wanted_addresses_and_times),
        cmocka_unit_test(a_long_map_gives_only_the_last_line_for_each_wanted_address),
        cmocka_unit_test(a_bad_line_is_named_and_the_others_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
