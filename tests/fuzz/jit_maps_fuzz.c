/* perf-PID.map and jitdump files. */
#include "fuzzing.h"

#include "base/file.h"
#include "binary/symbols/jit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(bytes_of(data, size));
    struct arena arena = {0};
    symbol_table symbols = {0};
    struct error err;
    if (!jit_read_dump(fd, NULL, &symbols, &arena, &(struct jit_dump_state){0}, &err))
        (void)jit_read_map(fd, NULL, &symbols, &arena, &err);
    vector_each (symbol, &symbols)
        if (symbol->end < symbol->start || strlen(symbol->name) > size)
            abort();
    vector_free(&symbols);
    arena_free(&arena);
    return 0;
}
