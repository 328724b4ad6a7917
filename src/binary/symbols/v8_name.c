#include "binary/symbols/v8_name.h"

#include "base/table.h"
#include "base/text.h"

#define FILE_URL "file://"

/* What follows the kind of code and the mark of its tier, or NULL. */
static const char *skip_kind(const char *name)
{
    static const char *const kinds[] = {
        "JS:", "Script:", "Eval:", "Function:", "LazyCompile:", "InterpretedFunction:"};
    for (size_t i = 0; i < countof(kinds); i++) {
        if (!text_starts_with(name, kinds[i]))
            continue;
        name += strlen(kinds[i]);
        return name + strspn(name, "~^+*'");
    }
    return NULL;
}

/* Cuts ":NUMBER" off the end. */
static bool cut_number(char *text, uint64_t *number)
{
    char *colon = strrchr(text, ':');
    if (!colon || !text_to_unsigned(colon + 1, number))
        return false;
    *colon = '\0';
    return true;
}

/* Both a name and a path may have spaces, so this goes by how a script's name starts. */
static char *find_gap(char *text)
{
    for (char *space = text; (space = strchr(space, ' ')); space++)
        if (space[1] == '/' || text_starts_with(space + 1, FILE_URL))
            return space;
    return strrchr(text, ' ');
}

struct source_chain *v8_name_split(struct symbol *symbol, struct arena *arena)
{
    const char *rest = skip_kind(symbol->name);
    if (!rest)
        return NULL;
    AUTO_FREE char *name = memory_string(rest);
    uint64_t line, column;
    if (!cut_number(name, &column) || !cut_number(name, &line))
        return NULL;
    char *gap = find_gap(name);
    if (!gap)
        return NULL;
    *gap = '\0';
    const char *file = gap[1] ? gap + 1 : "[eval]";
    if (text_starts_with(file, FILE_URL))
        file += strlen(FILE_URL);
    const char *place = rest + (gap - name);
    symbol->definition = (uint32_t)table_hash(place, strlen(place)) | 1;
    AUTO_FREE char *anonymous = memory_format("anonymous@%s:%u", text_base_name(file), (uint32_t)line);
    symbol->name = arena_string(arena, *name ? name : anonymous);
    struct source_chain *source = arena_allocate(arena, sizeof *source + sizeof *source->places);
    source->count = 1;
    source->places[0] = (struct source_place){NULL, arena_string(arena, file), (uint32_t)line};
    return source;
}

bool v8_is_node_path(const char *path)
{
    const char *name = text_base_name(path);
    return text_equal(name, "node") || text_equal(name, "nodejs") || text_starts_with(name, "libnode.so");
}
