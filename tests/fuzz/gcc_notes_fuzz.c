/* gcc's .gcno files. Whatever graph is read and whatever its counts, they must come out as a flow. */
#include "fuzzing.h"

#include "pgo/gcda/counters.h"
#include "pgo/gcda/flow.h"

static void check_repair(struct gcov_function *function, struct bytes counts)
{
    for (size_t i = 0; i < function->arcs.count; i++)
        function->arcs.items[i].count = counts.data[i % counts.size];
    flow_repair(function);
    vector_each (block, &function->blocks) {
        uint64_t excess = 0;
        vector_each (arc, &block->in)
            excess += function->arcs.items[*arc].count;
        vector_each (arc, &block->out)
            excess -= function->arcs.items[*arc].count;
        if (excess)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(notes_free) struct notes notes = NOTES_EMPTY;
    struct error err;
    if (!notes_read(&notes, "input.gcno", bytes_of(data, size), &err))
        return 0;
    table_each (struct gcov_function, function, &notes.functions)
        check_repair(function, bytes_of(data, size));
    AUTO_BUFFER struct buffer counts = {0};
    counters_write(notes.units.items, notes_greatest_count(&notes), &counts);
    if (!counters_are_ours(buffer_bytes(&counts)))
        abort();
    return 0;
}
