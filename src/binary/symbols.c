#include "binary/symbols.h"

/* Among symbols with one start, the one to prefer comes last. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->range_only != b->range_only ? COMPARE(b->range_only, a->range_only) : COMPARE(b->end, a->end);
}

void symbols_finish(symbol_table *symbols)
{
    for (size_t i = 1; i < symbols->count; i++) {
        if (compare_symbols(&symbols->items[i - 1], &symbols->items[i]) > 0) {
            vector_sort(symbols, compare_symbols);
            break;
        }
    }
    uint64_t reach = 0;
    vector_each (symbol, symbols)
        symbol->reach = reach = MAX(reach, symbol->end);
}

struct symbol *symbols_find(const symbol_table *symbols, uint64_t address)
{
    size_t i;
    vector_count_up_to(i, symbols, start, address);
    while (i-- && symbols->items[i].reach > address)
        if (symbols->items[i].end > address)
            return &symbols->items[i];
    return NULL;
}

struct symbol *symbols_find_latest(const symbol_table *symbols, uint64_t address, uint64_t time)
{
    struct symbol *latest = NULL;
    size_t i;
    vector_count_up_to(i, symbols, start, address);
    while (i-- && symbols->items[i].reach > address) {
        struct symbol *symbol = &symbols->items[i];
        if (symbol->end > address && symbol->since <= time && (!latest || symbol->since > latest->since))
            latest = symbol;
    }
    return latest;
}
