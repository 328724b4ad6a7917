#include "binary/dwarf/line_table.h"

#include <dwarf.h>

#define LONG_FORMAT 0xffffffff
#define LAST_OPCODE 255

struct reader {
    struct line_table *table;
    const struct line_sections *sections;
    struct cursor in;
    size_t offset_size;
    VECTOR(const char *) folders;
    bool lacks_names; /* of some files or folders */

    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    struct bytes operand_counts;

    struct line_row row;
    size_t sequence_first;
};

static uint64_t read_sized(struct cursor *in, size_t size)
{
    return size == sizeof(uint64_t) ? cursor_u64(in) : cursor_u32(in);
}

static void add_file(struct reader *reader, const char *name, uint64_t folder_number)
{
    const char *folder = folder_number < reader->folders.count ? reader->folders.items[folder_number] : NULL;
    if (name && name[0] != '/' && folder && *folder)
        vector_push(&reader->table->files, memory_format("%s/%s", folder, name));
    else
        vector_push(&reader->table->files, name ? memory_string(name) : NULL);
}

/* Before version 5, folder 0 is the compiler's, and there is no file 0. */
static void read_old_names(struct reader *reader, const char *folder)
{
    struct cursor *in = &reader->in;
    vector_push(&reader->folders, folder);
    for (const char *name; *(name = cursor_string(in));)
        vector_push(&reader->folders, name);
    add_file(reader, NULL, 0);
    for (const char *name; *(name = cursor_string(in));) {
        add_file(reader, name, cursor_varint(in));
        cursor_varint(in);
        cursor_varint(in);
    }
}

static const char *string_at(struct bytes section, uint64_t offset)
{
    struct cursor in = cursor_over(section);
    cursor_skip(&in, offset);
    const char *string = cursor_string(&in);
    return cursor_overran(&in) ? NULL : string;
}

/* Returns the field if it is a number. If it is a string, that goes to *text. */
static uint64_t read_field(struct reader *reader, uint64_t form, const char **text)
{
    struct cursor *in = &reader->in;
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(in);
        return 0;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        *text = string_at(form == DW_FORM_strp ? reader->sections->strings : reader->sections->line_strings,
                          read_sized(in, reader->offset_size));
        return 0;
    case DW_FORM_udata:
        return cursor_varint(in);
    case DW_FORM_data1:
        return cursor_u8(in);
    case DW_FORM_data2:
        return cursor_u16(in);
    case DW_FORM_data4:
        return cursor_u32(in);
    case DW_FORM_data8:
        return cursor_u64(in);
    case DW_FORM_data16:
    case DW_FORM_block:
        cursor_skip(in, form == DW_FORM_block ? cursor_varint(in) : 16);
        return 0;
    default:
        cursor_fail(in);
        return 0;
    }
}

/* From version 5, a list starts by saying which fields each of its entries has. */
static void read_list(struct reader *reader, bool of_files)
{
    struct cursor *in = &reader->in;
    unsigned field_count = cursor_u8(in);
    const struct cursor layout = *in;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_varint(in);
    for (uint64_t count = cursor_varint(in); count && field_count && !cursor_overran(in); count--) {
        struct cursor fields = layout;
        const char *name = NULL, *other;
        uint64_t folder = 0;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_varint(&fields);
            uint64_t number =
                read_field(reader, cursor_varint(&fields), content == DW_LNCT_path ? &name : &other);
            folder = content == DW_LNCT_directory_index ? number : folder;
        }
        reader->lacks_names |= !name;
        if (of_files)
            add_file(reader, name, folder);
        else
            vector_push(&reader->folders, name);
    }
}

/* Leaves the cursor over the program. */
static bool read_header(struct reader *reader, const char *folder)
{
    struct cursor *in = &reader->in;
    uint64_t length = cursor_u32(in);
    reader->offset_size = length == LONG_FORMAT ? sizeof(uint64_t) : sizeof(uint32_t);
    *in = cursor_over(cursor_bytes(in, length == LONG_FORMAT ? cursor_u64(in) : length));
    unsigned version = cursor_u16(in);
    cursor_skip(in, version >= 5 ? 2 : 0);
    uint64_t header_size = read_sized(in, reader->offset_size);
    struct cursor program = *in;
    cursor_skip(&program, header_size);
    reader->instruction_size = cursor_u8(in);
    cursor_skip(in, version >= 4 ? 2 : 1);
    reader->line_base = (int8_t)cursor_u8(in);
    reader->line_range = cursor_u8(in);
    reader->opcode_base = cursor_u8(in);
    if (version < 2 || version > 5 || !reader->line_range || !reader->opcode_base)
        return false;
    reader->operand_counts = cursor_bytes(in, reader->opcode_base - 1U);
    if (version >= 5) {
        read_list(reader, false);
        read_list(reader, true);
    } else {
        read_old_names(reader, folder);
    }
    bool whole = !cursor_overran(in);
    *in = program;
    return whole;
}

static void add_row(struct reader *reader)
{
    vector_push(&reader->table->rows, reader->row);
    reader->row.discriminator = 0;
}

/* The linker leaves the sequences of functions that it dropped at address 0, or at the very top. */
static void end_sequence(struct reader *reader)
{
    struct line_table *table = reader->table;
    size_t first = reader->sequence_first;
    uint64_t start = first < table->rows.count ? table->rows.items[first].address : 0;
    if (start && start < reader->row.address)
        vector_push(&table->sequences,
                    (struct line_sequence){start, reader->row.address, first, table->rows.count - first});
    else
        table->rows.count = first;
    reader->sequence_first = table->rows.count;
    reader->row = (struct line_row){.file = 1, .line = 1};
}

static void run_extended(struct reader *reader)
{
    struct cursor operands = cursor_over(cursor_bytes(&reader->in, cursor_varint(&reader->in)));
    uint8_t opcode = cursor_u8(&operands);
    if (cursor_overran(&operands))
        cursor_fail(&reader->in);
    else if (opcode == DW_LNE_end_sequence)
        end_sequence(reader);
    else if (opcode == DW_LNE_set_address)
        reader->row.address = read_sized(&operands, cursor_left(&operands));
    else if (opcode == DW_LNE_set_discriminator)
        reader->row.discriminator = (uint32_t)cursor_varint(&operands);
}

static void run_opcode(struct reader *reader, unsigned opcode)
{
    struct cursor *in = &reader->in;
    struct line_row *row = &reader->row;
    if (opcode >= reader->opcode_base) {
        opcode -= reader->opcode_base;
        row->address += opcode / reader->line_range * reader->instruction_size;
        row->line += (uint32_t)reader->line_base + opcode % reader->line_range;
        add_row(reader);
    } else if (opcode == 0) {
        run_extended(reader);
    } else if (opcode == DW_LNS_copy) {
        add_row(reader);
    } else if (opcode == DW_LNS_advance_pc) {
        row->address += cursor_varint(in) * reader->instruction_size;
    } else if (opcode == DW_LNS_advance_line) {
        row->line += (uint32_t)cursor_signed_varint(in);
    } else if (opcode == DW_LNS_set_file) {
        row->file = (uint32_t)cursor_varint(in);
    } else if (opcode == DW_LNS_set_column) {
        row->column = (uint32_t)cursor_varint(in);
    } else if (opcode == DW_LNS_const_add_pc) {
        row->address += (LAST_OPCODE - reader->opcode_base) / reader->line_range * reader->instruction_size;
    } else if (opcode == DW_LNS_fixed_advance_pc) {
        row->address += cursor_u16(in);
    } else {
        for (unsigned i = 0; i < reader->operand_counts.data[opcode - 1]; i++)
            cursor_varint(in);
    }
}

static int compare_sequences(const void *left, const void *right)
{
    return COMPARE(((const struct line_sequence *)left)->start, ((const struct line_sequence *)right)->start);
}

bool line_table_read(struct line_table *table, const struct line_sections *sections, uint64_t offset,
                     const char *folder)
{
    struct reader reader = {table, sections, cursor_over(sections->lines), .row = {.file = 1, .line = 1}};
    cursor_skip(&reader.in, offset);
    bool fine = read_header(&reader, folder);
    while (fine && cursor_left(&reader.in))
        run_opcode(&reader, cursor_u8(&reader.in));
    vector_sort(&table->sequences, compare_sequences);
    vector_free(&reader.folders);
    bool is_ended = reader.sequence_first == table->rows.count;
    return fine && is_ended && !reader.lacks_names && !cursor_overran(&reader.in);
}

void line_table_free(struct line_table *table)
{
    vector_free(&table->rows);
    vector_free(&table->sequences);
    string_vector_free(&table->files);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    size_t count;
    vector_count_up_to(count, &table->sequences, start, address);
    const struct line_sequence *sequence = count ? &table->sequences.items[count - 1] : NULL;
    if (!sequence || address >= sequence->end)
        return NULL;
    const VECTOR(const struct line_row) rows = {table->rows.items + sequence->first, sequence->count};
    vector_count_up_to(count, &rows, address, address);
    return count ? &rows.items[count - 1] : NULL;
}

const char *line_table_file(const struct line_table *table, uint64_t number)
{
    return number < table->files.count ? table->files.items[number] : NULL;
}
