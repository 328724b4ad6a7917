#include "binary/symbols/clone_suffix.h"

#include "base/macros.h"

#include <string.h>

static const struct clone_word {
    const char *text;
    enum clone_kind kind;
} words[] = {
    {"isra"},
    {"constprop"},
    {"llvm"},
    {"clone"},
    {"lto_priv"},
    {"__uniq"},
    {"localalias"},
    {"org"},
    {"specialized"},
    {"argprom"},
    {"argelim"},
    {"part", CLONE_PART},
    {"cold", CLONE_COLD},
    {"warm", CLONE_COLD},
    {"__part", CLONE_COLD},
};

static const struct clone_word *find_word(const char *text, size_t length)
{
    for (size_t i = 0; i < countof(words); i++)
        if (strlen(words[i].text) == length && memcmp(words[i].text, text, length) == 0)
            return &words[i];
    return NULL;
}

static size_t split(const char *name, enum clone_kind *kind)
{
    size_t start = strlen(name);
    *kind = CLONE_WHOLE;
    for (const char *dot; (dot = memrchr(name, '.', start)) && dot != name; start = (size_t)(dot - name)) {
        size_t length = start - (size_t)(dot + 1 - name);
        const struct clone_word *word = find_word(dot + 1, length);
        if (word)
            *kind = MAX(*kind, word->kind);
        else if (!length || strspn(dot + 1, "0123456789") != length)
            break;
    }
    return start;
}

size_t clone_suffix_start(const char *name)
{
    enum clone_kind kind;
    return split(name, &kind);
}

enum clone_kind clone_suffix_kind(const char *name)
{
    enum clone_kind kind;
    split(name, &kind);
    return kind;
}
