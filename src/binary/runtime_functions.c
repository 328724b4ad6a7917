#include "binary/runtime_functions.h"

#include "base/buffer.h"
#include "base/map.h"
#include "base/table.h"
#include "base/thread.h"

/* Each line has two addresses, since a caller's is looked up one byte early. */
#define FUNCTION_BITS 24
#define FUNCTION_SIZE (UINT64_C(1) << FUNCTION_BITS)
#define MAX_FUNCTIONS (1 << 20)

struct runtime_function {
    struct symbol symbol;
    const char *file;
};

struct runtime_functions {
    pthread_mutex_t lock;
    struct table by_text;
    struct map sources; /* by address, halved */
    struct arena arena;
};

const char *language_object_path(enum language language)
{
    static const char *const paths[LANGUAGES] = {
        [LANGUAGE_PYTHON] = "[python]", [LANGUAGE_JAVA] = "[java]", [LANGUAGE_JAVASCRIPT] = "[javascript]"};
    return paths[language];
}

struct runtime_functions *runtime_functions_new(void)
{
    struct runtime_functions *functions = memory_new(struct runtime_functions);
    functions->by_text = TABLE_OF(struct runtime_function);
    return functions;
}

void runtime_functions_free(struct runtime_functions *functions)
{
    table_free(&functions->by_text);
    map_free(&functions->sources);
    arena_free(&functions->arena);
    free(functions);
}

/* The key is the language's number, and then the name and the file as strings. */
static struct runtime_function *intern(struct runtime_functions *functions, enum language language,
                                       const char *name, const char *file)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_char(&key, (char)language);
    buffer_string(&key, name);
    buffer_text(&key, file ? file : "");
    struct runtime_function *function = table_find(&functions->by_text, key.data, key.size);
    if (function)
        return function;
    if (table_count(&functions->by_text) >= MAX_FUNCTIONS && file)
        return intern(functions, language, "[too many functions]", NULL);
    function = table_intern(&functions->by_text, key.data, key.size, NULL);
    const char *kept = (const char *)table_key(&functions->by_text, function) + 1;
    uint64_t start = (uint64_t)(LANGUAGE_ADDRESS_PREFIX + language) << LANGUAGE_ADDRESS_SHIFT |
                     (uint64_t)table_index(function) << FUNCTION_BITS;
    *function = (struct runtime_function){{start, start + FUNCTION_SIZE, .name = kept, .readable = true},
                                          file && *file ? kept + strlen(kept) + 1 : NULL};
    return function;
}

uint64_t runtime_functions_add(struct runtime_functions *functions, enum language language, const char *name,
                               const char *file)
{
    WITH_BUSY_LOCK(&functions->lock);
    return intern(functions, language, name, file ? file : "")->symbol.start + 1;
}

uint64_t runtime_function_line(uint64_t function, int64_t line)
{
    return function + (line > 0 && line < (int64_t)FUNCTION_SIZE / 2 ? 2 * (uint64_t)line : 0);
}

static const struct runtime_function *find(const struct runtime_functions *functions, uint64_t address)
{
    size_t index = (uint32_t)(address >> FUNCTION_BITS) % (1U << (LANGUAGE_ADDRESS_SHIFT - FUNCTION_BITS));
    const struct runtime_function *function =
        index < table_count(&functions->by_text) ? table_at(&functions->by_text, index) : NULL;
    return function && address - function->symbol.start < FUNCTION_SIZE ? function : NULL;
}

const struct symbol *runtime_functions_symbol(struct runtime_functions *functions, uint64_t address)
{
    WITH_BUSY_LOCK(&functions->lock);
    const struct runtime_function *function = find(functions, address);
    return function ? &function->symbol : NULL;
}

const struct source_chain *runtime_functions_source(struct runtime_functions *functions, uint64_t address)
{
    WITH_BUSY_LOCK(&functions->lock);
    const struct runtime_function *function = find(functions, address);
    struct source_chain *source = map_get(&functions->sources, address / 2);
    if (source || !function || !function->file)
        return source;
    source = arena_allocate(&functions->arena, sizeof *source + sizeof *source->places);
    source->count = 1;
    source->places[0] = (struct source_place){NULL, function->file, (uint32_t)(address % FUNCTION_SIZE / 2)};
    map_put(&functions->sources, address / 2, source);
    return source;
}
