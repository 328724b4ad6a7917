#include "support.h"

#include "base/buffer.h"
#include "binary/dwarf/line_table.h"

#include <dwarf.h>

#define ADD(out, ...) buffer_add(out, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define OPCODE_BASE 13
#define LINE_RANGE 14
#define LINE_BASE (-5)
#define SPECIAL(addresses, lines) (OPCODE_BASE + (addresses)*LINE_RANGE + (lines)-LINE_BASE)

/* Line 10 at `start`, line 12 with a 28-bit discriminator 4 bytes on, and the end 6 bytes after that. */
static void add_sequence(struct buffer *out, uint64_t start)
{
    ADD(out, 0, 9, DW_LNE_set_address);
    buffer_u64(out, start);
    ADD(out, DW_LNS_advance_line, 9, DW_LNS_copy, 0, 5, DW_LNE_set_discriminator, 0xff, 0xff, 0xff, 0x7f);
    ADD(out, SPECIAL(4, 2), DW_LNS_advance_pc, 6, 0, 1, DW_LNE_end_sequence);
}

/* In either version, file 1 is src/a.c. */
static struct buffer table_of(uint8_t version, const struct buffer *program)
{
    AUTO_BUFFER struct buffer header = {0};
    ADD(&header, 1, 1, 1, (uint8_t)LINE_BASE, LINE_RANGE, OPCODE_BASE, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1);
    if (version < 5) {
        ADD(&header, 's', 'r', 'c', 0, 0, 'a', '.', 'c', 0, 1, 0, 0, 0);
    } else {
        ADD(&header, 1, DW_LNCT_path, DW_FORM_string, 2, '/', 0, 's', 'r', 'c', 0);
        ADD(&header, 2, DW_LNCT_path, DW_FORM_string, DW_LNCT_directory_index, DW_FORM_udata);
        ADD(&header, 2, 'm', 0, 0, 'a', '.', 'c', 0, 1);
    }
    struct buffer out = {0};
    buffer_u32(&out, (uint32_t)((version < 5 ? 6 : 8) + header.size + program->size));
    ADD(&out, version, 0);
    if (version >= 5)
        ADD(&out, 8, 0);
    buffer_u32(&out, (uint32_t)header.size);
    buffer_add_bytes(&out, buffer_bytes(&header));
    buffer_add_bytes(&out, buffer_bytes(program));
    return out;
}

static bool read_table(struct line_table *table, uint8_t version, const struct buffer *program)
{
    AUTO_BUFFER struct buffer section = table_of(version, program);
    return line_table_read(table, &(struct line_sections){buffer_bytes(&section)}, 0, "/build");
}

TEST(an_address_gets_the_row_at_or_before_it_in_its_sequence)
{
    AUTO_BUFFER struct buffer program = {0};
    add_sequence(&program, 0x2000);
    add_sequence(&program, 0); /* a function that the linker dropped */
    add_sequence(&program, 0x1000);
    for (uint8_t version = 4; version <= 5; version++) {
        CLEANUP(line_table_free) struct line_table table = {0};
        assert_true(read_table(&table, version, &program));
        assert_null(line_table_find(&table, 2));
        assert_null(line_table_find(&table, 0x100a));
        assert_int_equal(line_table_find(&table, 0x1003)->line, 10);
        const struct line_row *row = line_table_find(&table, 0x2009);
        assert_int_equal(row->line, 12);
        assert_int_equal(row->discriminator, 0xfffffff);
        assert_string_equal(line_table_file(&table, row->file), "src/a.c");
        assert_null(line_table_file(&table, 2));
    }
}

TEST(a_program_that_is_cut_short_keeps_its_whole_sequences)
{
    AUTO_BUFFER struct buffer program = {0};
    add_sequence(&program, 0x1000);
    add_sequence(&program, 0x2000);
    program.size--;
    CLEANUP(line_table_free) struct line_table table = {0};
    assert_false(read_table(&table, 5, &program));
    assert_int_equal(line_table_find(&table, 0x1000)->line, 10);
    assert_null(line_table_find(&table, 0x2000));
}

TEST(an_unknown_version_is_refused)
{
    CLEANUP(line_table_free) struct line_table table = {0};
    assert_false(read_table(&table, 6, &(struct buffer){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_gets_the_row_at_or_before_it_in_its_sequence),
        cmocka_unit_test(a_program_that_is_cut_short_keeps_its_whole_sequences),
        cmocka_unit_test(an_unknown_version_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
