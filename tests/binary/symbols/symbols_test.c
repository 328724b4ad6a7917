#include "support.h"

#include "binary/symbols/symbols.h"

#define SPACE 2000

static symbol_table random_symbols(uint64_t seed)
{
    symbol_table symbols = {0};
    for (uint64_t i = 0, count = random_below(&seed, 200); i < count; i++) {
        uint64_t start = random_below(&seed, SPACE), size = 1 + random_below(&seed, i % 16 ? 20 : SPACE);
        vector_push(&symbols, (struct symbol){start, start + size, .since = i});
    }
    symbols_finish(&symbols);
    return symbols;
}

TEST(a_search_finds_what_a_scan_of_every_symbol_finds)
{
    for (uint64_t seed = 1; seed <= 30; seed++) {
        symbol_table symbols = random_symbols(seed);
        for (uint64_t address = 0; address < 2 * SPACE; address++) {
            const struct symbol *innermost = NULL, *latest = NULL;
            uint64_t time = address % 200;
            vector_each (symbol, &symbols) {
                if (address < symbol->start || address >= symbol->end)
                    continue;
                if (!innermost || symbol->start > innermost->start || symbol->end <= innermost->end)
                    innermost = symbol;
                if (symbol->since <= time && (!latest || symbol->since > latest->since))
                    latest = symbol;
            }
            assert_ptr_equal(symbols_find(&symbols, address), innermost);
            assert_ptr_equal(symbols_find_latest(&symbols, address, time), latest);
        }
        vector_free(&symbols);
    }
}

TEST(a_name_is_preferred_to_an_unwind_range_with_the_same_start)
{
    struct symbol items[] = {{16, 64, .name = "f"}, {16, 32, .range_only = true}};
    symbol_table symbols = {items, countof(items)};
    symbols_finish(&symbols);
    assert_string_equal(symbols_find(&symbols, 20)->name, "f");
}

TEST(every_address_of_an_extent_has_the_same_symbol)
{
    size_t widest = 0;
    for (uint64_t seed = 1; seed <= 10; seed++) {
        AUTO_VECTOR symbol_table symbols = random_symbols(seed);
        for (uint64_t address = 0; address < SPACE; address += 3) {
            struct lookup_extent extent = {address, 0, SPACE};
            const struct symbol *symbol = symbols_find_extent(&symbols, &extent);
            assert_in_range(address, extent.start, extent.end - 1);
            for (uint64_t other = extent.start; other < extent.end; other++)
                assert_ptr_equal(symbols_find(&symbols, other), symbol);
            widest = MAX(widest, symbol ? extent.end - extent.start : 0);
        }
    }
    assert_true(widest >= 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_finds_what_a_scan_of_every_symbol_finds),
        cmocka_unit_test(a_name_is_preferred_to_an_unwind_range_with_the_same_start),
        cmocka_unit_test(every_address_of_an_extent_has_the_same_symbol),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
