#include "binary/symbols/symbols.h"

#include "base/sort.h"

/* Among symbols with one start, the one to prefer comes last. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->range_only != b->range_only ? COMPARE(b->range_only, a->range_only) : COMPARE(b->end, a->end);
}

/* As in a Fenwick tree, the first `count` symbols end in a block of this many, which a search may skip. */
static size_t block_size(size_t count)
{
    return count & -count;
}

static void sum_up_block(symbol_table *symbols, size_t count)
{
    struct symbol *last = &symbols->items[count - 1];
    last->reach = last->end;
    last->oldest = last->newest = last->since;
    for (size_t back = 1; back < block_size(count); back *= 2) {
        const struct symbol *part = last - back;
        last->reach = MAX(last->reach, part->reach);
        last->oldest = MIN(last->oldest, part->oldest);
        last->newest = MAX(last->newest, part->newest);
    }
}

void symbols_finish(symbol_table *symbols)
{
    for (size_t i = 1; i < symbols->count; i++) {
        if (compare_symbols(&symbols->items[i - 1], &symbols->items[i]) > 0) {
            vector_sort_by_first_word(symbols, compare_symbols);
            break;
        }
    }
    for (size_t count = 1; count <= symbols->count; count++)
        sum_up_block(symbols, count);
}

static inline struct symbol *find_innermost(const symbol_table *symbols, uint64_t address,
                                            struct lookup_extent *extent)
{
    size_t i;
    vector_count_up_to(i, symbols, start, address);
    if (i < symbols->count)
        extent_stop_at(extent, symbols->items[i].start);
    while (i) {
        struct symbol *symbol = &symbols->items[i - 1];
        extent_stop_at(extent, symbol->start);
        extent_stop_at(extent, symbol->end);
        if (symbol->end > address)
            return symbol;
        extent_stop_at(extent, symbol->reach);
        i -= symbol->reach > address ? 1 : block_size(i);
    }
    return NULL;
}

struct symbol *symbols_find(const symbol_table *symbols, uint64_t address)
{
    return find_innermost(symbols, address, NULL);
}

struct symbol *symbols_find_extent(const symbol_table *symbols, struct lookup_extent *extent)
{
    return find_innermost(symbols, extent->address, extent);
}

struct symbol *symbols_find_latest(const symbol_table *symbols, uint64_t address, uint64_t time)
{
    struct symbol *latest = NULL;
    size_t i;
    vector_count_up_to(i, symbols, start, address);
    while (i) {
        struct symbol *symbol = &symbols->items[i - 1];
        if (symbol->end > address && symbol->since <= time && (!latest || symbol->since > latest->since))
            latest = symbol;
        bool may_hold_later =
            symbol->reach > address && symbol->oldest <= time && (!latest || symbol->newest > latest->since);
        i -= may_hold_later ? 1 : block_size(i);
    }
    return latest;
}
