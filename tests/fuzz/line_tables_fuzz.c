/* DWARF line tables. The input stands for the string sections too. */
#include "fuzzing.h"

#include "binary/dwarf/line_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = bytes_of(data, size);
    struct line_table table = {0};
    (void)line_table_read(&table, &(struct line_sections){input, input, input}, 0,
                          size % 2 ? "/folder" : NULL);
    vector_each (row, &table.rows) {
        const struct line_row *found = line_table_find(&table, row->address);
        const char *file = found ? line_table_file(&table, found->file) : NULL;
        if (file && strlen(file) > 2 * size + sizeof "/folder//")
            abort();
    }
    line_table_free(&table);
    return 0;
}
