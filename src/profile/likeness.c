#include "profile/likeness.h"

#include "base/spelling.h"
#include "base/text.h"
#include "binary/symbols/clone_suffix.h"
#include "binary/symbols/demangle.h"

static bool is_same_name(const char *name, const char *typed)
{
    static const char *const marks[] = {"@@", "@GLIBC", " [clone ", "[abi:"};
    if (!text_starts_with(name, typed))
        return false;
    const char *rest = name + strlen(typed);
    for (size_t i = 0; i < countof(marks); i++)
        if (text_starts_with(rest, marks[i]))
            return true;
    return !*rest || (*rest == '.' && !text_is_digit(rest[1]) && name + clone_suffix_start(name) <= rest);
}

static bool ends_in_name(const char *name, const char *typed)
{
    for (const char *at = name; (at = strstr(at, typed)); at++)
        if ((at == name || at[-1] == ':' || at[-1] == '.') && is_same_name(at, typed))
            return true;
    return false;
}

static const char *without_templates(struct buffer *out, const char *name)
{
    out->size = 0;
    for (int depth = 0; *name; name++) {
        depth += *name == '<';
        if (!depth)
            buffer_char(out, *name);
        depth -= depth && *name == '>';
    }
    return buffer_terminate(out);
}

enum likeness likeness_of(const char *name, const char *typed)
{
    if (is_same_name(name, typed))
        return LIKENESS_SAME;
    AUTO_BUFFER struct buffer bare = {0};
    bool is_shortened = ends_in_name(name, typed) ||
                        (strchr(name, '<') && ends_in_name(without_templates(&bare, name), typed));
    return is_shortened ? LIKENESS_SHORTENED : LIKENESS_NONE;
}

void likeness_spell(const char *typed, struct arena *arena, const char *spellings[LIKENESS_SPELLINGS])
{
    /* Names here have no parameters, but one copied from nm or gdb does. */
    const char *parameters = strrchr(typed, '(');
    spellings[0] = demangle(typed, arena);
    spellings[1] =
        parameters && parameters > typed ? arena_text(arena, typed, (size_t)(parameters - typed)) : typed;
}

bool likeness_suggest(const char *typed, const char *const *names, size_t count, struct error *err)
{
    struct spelling spelling = {typed};
    CLEANUP(string_vector_free) string_vector alike = {0};
    for (size_t i = 0; i < count; i++) {
        spelling_consider(&spelling, names[i]);
        if (strcasestr(names[i], typed) && alike.count < LIKENESS_SUGGESTIONS &&
            !string_vector_has(&alike, names[i]))
            vector_push(&alike, memory_string(names[i]));
    }
    if (!alike.count && spelling.nearest)
        vector_push(&alike, memory_string(spelling.nearest));
    if (!alike.count)
        return false;
    AUTO_BUFFER struct buffer list = {0};
    vector_each (name, &alike)
        buffer_format(&list, "%s'%.150s'", list.size ? " or " : "", *name);
    (void)error_hint(err, "did you mean %s?", buffer_terminate(&list));
    return true;
}
