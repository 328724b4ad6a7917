#include "profile/likeness.h"

#include "base/text.h"
#include "binary/symbols/clone_suffix.h"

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
