/* The memory of a CPython process. The first byte picks a version, and the rest is mapped from address 0. */
#include "fuzzing.h"

#include "unwind/runtime/python/threads.h"

#define OLDEST_MINOR 11
#define MINORS 4
#define CODE_TYPE 1024

/* seeds.py lays out its images to match. _PyRuntime is at 0, and the stack starts just above this. */
#define STACK_POINTER 4000

static struct bytes image;

static size_t read_image(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
    (void)memory;
    if (address >= image.size)
        return 0;
    size = MIN(size, image.size - address);
    memcpy(to, image.data + address, size);
    return size;
}

static bool gather_image(const struct process_memory *memory, const struct memory_piece *pieces, size_t count)
{
    if (count > PROCESS_MEMORY_MAX_PIECES)
        abort();
    for (size_t i = 0; i < count; i++)
        if (read_image(memory, pieces[i].address, pieces[i].to, pieces[i].size) != pieces[i].size)
            return false;
    return true;
}

static void check_frames(struct python_threads *threads)
{
    AUTO_VECTOR heap_frames frames = {0};
    struct stack_copy stack = {STACK_POINTER};
    if (!python_threads_read(threads, 1, &stack, &frames))
        return;
    vector_each (frame, &frames)
        if (!frame->anchor ||
            (frame->address && !runtime_functions_symbol(threads->codes.process->functions, frame->address)))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= CODE_TYPE)
        return 0;
    image = bytes_of(data + 1, size - 1);
    struct python_build build = {3 << 24 | (OLDEST_MINOR + data[0] % MINORS) << 16, image,
                                 bytes_of(image.data + CODE_TYPE, image.size - CODE_TYPE)};
    struct python_layout layout;
    if (!python_layout_find(&build, &layout))
        return 0;
    struct runtime_process process = {.memory = {read_image, .gather = gather_image},
                                      .functions = runtime_functions_new()};
    struct python_threads threads = {{&process, &layout, CODE_TYPE}};
    /* The second read has the first one's caches, and the third finds that memory has gone. */
    check_frames(&threads);
    check_frames(&threads);
    image.size -= image.size / 8;
    check_frames(&threads);
    python_threads_free(&threads);
    runtime_functions_free(process.functions);
    return 0;
}
