/*
 * BOLT's fdata. A line is "FROM TO MISPREDICTED TAKEN", where each end is "1 SYMBOL OFFSET". Falling from one
 * basic block into the next is written as a branch too. Without branches, a line is "PLACE SAMPLES".
 */
#include "pgo/estimate.h"
#include "pgo/format/formats.h"

#include <inttypes.h>

struct bolt_function {
    uint32_t start, end;
    const struct elf_symbol *symbol;
    uint32_t serial; /* BOLT numbers the local symbols that share a name, from 1 */
    bool written;
};

struct fdata_writer {
    const struct code *code;
    VECTOR(struct bolt_function) functions;
    struct buffer *out;
    size_t written;
};

static void find_functions(struct fdata_writer *writer, const struct pgo_binary *binary)
{
    CLEANUP(table_free) struct table serials = TABLE_OF(uint32_t);
    vector_each (symbol, &binary->symbols) {
        uint32_t serial = 0, start = code_position(writer->code, symbol->address);
        if (symbol->binding == STB_LOCAL)
            serial = ++*(uint32_t *)table_intern(&serials, symbol->name, strlen(symbol->name), NULL);
        if (start == CODE_OUTSIDE || (symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC))
            continue;
        /* One without a size reaches to the next. */
        uint64_t size = MIN(symbol->size ? symbol->size : UINT64_MAX, writer->code->end - start);
        struct bolt_function function = {start, start + (uint32_t)size, symbol, serial};
        struct bolt_function *last = writer->functions.count ? vector_last(&writer->functions) : NULL;
        if (last && last->start == start)
            *last = last->serial && !serial ? function : *last;
        else if (!last || !last->symbol->size || start >= last->end)
            vector_push(&writer->functions, function);
    }
}

static struct bolt_function *function_at(const struct fdata_writer *writer, uint32_t position)
{
    size_t count;
    vector_count_up_to(count, &writer->functions, start, position);
    struct bolt_function *function = count ? &writer->functions.items[count - 1] : NULL;
    return function && position < function->end ? function : NULL;
}

static void add_place(struct fdata_writer *writer, uint32_t position)
{
    struct buffer *out = writer->out;
    struct bolt_function *function = function_at(writer, position);
    if (!function) {
        buffer_text(out, "0 [unknown] 0 ");
        return;
    }
    writer->written += !function->written;
    function->written = true;
    buffer_text(out, "1 ");
    for (const char *at = function->symbol->name; *at; at++) {
        if (*at == ' ' || *at == '\\')
            buffer_char(out, '\\');
        buffer_char(out, *at);
    }
    if (function->serial)
        buffer_format(out, "/%" PRIu32, function->serial);
    buffer_format(out, " %" PRIx32 " ", position - function->start);
}

static void add_edge(struct fdata_writer *writer, const struct pair_count *edge, uint64_t mispredicted)
{
    add_place(writer, edge->from);
    add_place(writer, edge->to);
    buffer_format(writer->out, "%" PRIu64 " %" PRIu64 "\n", mispredicted, edge->count);
}

static void add_taken(struct fdata_writer *writer, const pair_vector *branches,
                      const pair_vector *mispredicted)
{
    size_t next = 0;
    vector_each (branch, branches) {
        const struct pair_count *missed = next < mispredicted->count ? &mispredicted->items[next] : NULL;
        bool was_missed = missed && missed->from == branch->from && missed->to == branch->to;
        next += was_missed;
        if (code_kind(writer->code, branch->from) != INSTRUCTION_RETURN &&
            (function_at(writer, branch->from) || function_at(writer, branch->to)))
            add_edge(writer, branch, was_missed ? missed->count : 0);
    }
}

static void add_fall_throughs(struct fdata_writer *writer, const struct context_counts *counts)
{
    const struct code *code = writer->code;
    AUTO_VECTOR pair_vector onward = counts_find_onward(code, counts);
    AUTO_VECTOR u32_vector starts = {0};
    const struct bolt_function *previous = NULL;
    vector_each (range, &onward) {
        const struct bolt_function *function = function_at(writer, range->from);
        if (function && function != previous)
            blocks_find_starts(code, (struct extent){function->start, function->end}, &starts);
        previous = function;
    }
    vector_each (branch, &counts->branches)
        if (code_kind(code, branch->from) == INSTRUCTION_INDIRECT_JUMP)
            vector_push(&starts, branch->to);
    blocks_sort_starts(&starts);

    size_t next = 0;
    vector_each (range, &onward) {
        code_each (at, code, range->from, range->to) {
            struct pair_count edge = {at, at + code_size(code, at), range->count};
            while (next < starts.count && starts.items[next] < edge.to)
                next++;
            if (next < starts.count && starts.items[next] == edge.to && function_at(writer, at) &&
                function_at(writer, at) == function_at(writer, edge.to))
                add_edge(writer, &edge, 0);
        }
    }
}

size_t format_bolt(const struct pgo_binary *binary, struct pgo_counts *counts, struct buffer *out)
{
    struct fdata_writer writer = {&binary->code, .out = out};
    find_functions(&writer, binary);
    const struct context_counts *all = counts_context(counts, NULL, 0);
    if (all->branches.count) {
        add_taken(&writer, &all->branches, &counts->mispredicted);
        add_fall_throughs(&writer, all);
    } else {
        /* The event's name makes BOLT divide a block's samples by its length. */
        buffer_text(out, "no_lbr cycles:u\n");
        vector_each (address, &counts->addresses) {
            if (function_at(&writer, address->from)) {
                add_place(&writer, address->from);
                buffer_format(out, "%" PRIu64 "\n", address->count);
            }
        }
    }
    vector_free(&writer.functions);
    return writer.written;
}
