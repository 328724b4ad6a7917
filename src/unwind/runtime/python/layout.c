#include "unwind/runtime/python/layout.h"

#define TYPE_BASIC_SIZE 32

/* From 3.13, _PyRuntime starts with a table of offsets for debuggers. These are places in that. */
#define TABLE_COOKIE "xdebugpy"
#define TABLE_FREE_THREADED 16
#define TABLE_FIRST_INTERPRETER 40
#define TABLE_NEXT_INTERPRETER 64
#define TABLE_FIRST_THREAD 72

static const struct version {
    uint64_t number;
    struct python_layout layout;
    size_t table_thread_frame, table_frame_owner;
} versions[] = {
    {0x30b, {40, 0, 16, {160, 56, 0}, {8, 16}, {32, 48, 69, 68}, {72, 0, 168, 184}, 48, 72}},
    {0x30c, {40, 0, 72, {144, 56, 0}, {0, 8}, {0, 8, 70, 0}, {68, 92, 176, 192}, 40, 56}},
    {0x30d, {0, 0, 0, {160, 0, 72}, {0}, {0, 8, 70, 0}, {68, 92, 184, 200}, 40, 56}, 184, 264},
    {0x30e, {0, 0, 0, {160, 0, 72}, {0}, {0, 8, 74, 0}, {68, 92, 192, 208}, 40, 56}, 208, 288},
};

static uint64_t word_at(struct bytes bytes, size_t offset)
{
    struct cursor in = cursor_over(bytes);
    cursor_skip(&in, offset);
    return cursor_u64(&in);
}

static bool has_table(const struct python_build *build)
{
    return bytes_start_with(build->runtime, TABLE_COOKIE, strlen(TABLE_COOKIE));
}

bool python_build_is_free_threaded(const struct python_build *build)
{
    return has_table(build) && word_at(build->runtime, TABLE_FREE_THREADED);
}

/* The large structs change between patch releases. The small ones are only checked. */
static bool read_table(const struct python_build *build, const struct version *version,
                       struct python_layout *layout)
{
    layout->first_interpreter = (uint32_t)word_at(build->runtime, TABLE_FIRST_INTERPRETER);
    layout->next_interpreter = (uint32_t)word_at(build->runtime, TABLE_NEXT_INTERPRETER);
    layout->first_thread = (uint32_t)word_at(build->runtime, TABLE_FIRST_THREAD);
    return has_table(build) && word_at(build->runtime, version->table_thread_frame) == layout->thread.frame &&
           word_at(build->runtime, version->table_frame_owner) == layout->frame.owner;
}

bool python_layout_find(const struct python_build *build, struct python_layout *layout)
{
    for (const struct version *version = versions; version < versions + countof(versions); version++) {
        if (version->number != build->version >> 16)
            continue;
        *layout = version->layout;
        if (word_at(build->code_type, TYPE_BASIC_SIZE) != layout->code.instructions)
            return false;
        return !version->table_thread_frame || read_table(build, version, layout);
    }
    return false;
}
