/* perf-PID.map and jitdump files. */
#include "fuzzing.h"

#include "base/file.h"
#include "binary/dwarf/cfi.h"
#include "binary/rules/jit_loads.h"
#include "binary/symbols/jit.h"
#include "binary/symbols/v8_name.h"

static void read_unwind_records(int fd, struct arena *arena)
{
    struct jit_loads loads = {0};
    jit_loads_update(&loads, fd);
    vector_each (load, &loads.all) {
        struct image *image = jit_load_open(load, fd, arch_of_elf(EM_X86_64));
        struct cfi cfi = {0};
        if (image)
            cfi_from_eh_frame(&cfi, image, load->start, arena);
        cfi_free(&cfi);
        image_close(image);
    }
    jit_loads_free(&loads);
}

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
    vector_each (symbol, &symbols)
        v8_name_split(symbol, &arena);
    read_unwind_records(fd, &arena);
    vector_free(&symbols);
    arena_free(&arena);
    return 0;
}
