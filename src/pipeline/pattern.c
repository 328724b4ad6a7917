#include "pipeline/pattern.h"

#include "base/buffer.h"
#include "base/text.h"

#include <ctype.h>

/* The members of the class that \d, \s or \w stands for, or NULL. */
static const char *class_of(int letter)
{
    switch (letter) {
    case 'd':
        return "0-9";
    case 's':
        return "[:space:]";
    case 'w':
        return "[:alnum:]_";
    default:
        return NULL;
    }
}

static bool add_escape(struct buffer *posix, unsigned char escaped, struct error *err)
{
    const char *class = class_of(tolower(escaped));
    if (class)
        buffer_format(posix, "[%s%s]", isupper(escaped) ? "^" : "", class);
    else if (strchr("bB^.[$()|*+?{\\", escaped))
        buffer_format(posix, "\\%c", escaped);
    else if (isalnum(escaped))
        return error_set(err, "\\%c is not supported", escaped);
    else
        buffer_char(posix, (char)escaped);
    return true;
}

/* POSIX has no escapes between brackets, but any character can be named as [.c.] there. */
static bool add_escape_in_brackets(struct buffer *posix, unsigned char escaped, struct error *err)
{
    if (class_of(escaped))
        buffer_text(posix, class_of(escaped));
    else if (ispunct(escaped))
        buffer_format(posix, "[.%c.]", escaped);
    else if (isalnum(escaped))
        return error_set(err, "\\%c is not supported between brackets", escaped);
    else
        buffer_char(posix, (char)escaped);
    return true;
}

static void copy(struct buffer *posix, const char **at, size_t size)
{
    buffer_add(posix, *at, size);
    *at += size;
}

/* Stops at the closing bracket, or at the end if there is none. */
static bool add_brackets(struct buffer *posix, const char **at, struct error *err)
{
    copy(posix, at, text_starts_with(*at, "[^") ? 2 : 1);
    if (**at == ']')
        copy(posix, at, 1);
    while (**at && **at != ']') {
        const char *class_end = text_starts_with(*at, "[:") ? strstr(*at + 2, ":]") : NULL;
        if (class_end) {
            copy(posix, at, (size_t)(class_end + 2 - *at));
        } else if (**at == '\\' && (*at)[1]) {
            if (!add_escape_in_brackets(posix, (unsigned char)(*at)[1], err))
                return false;
            *at += 2;
        } else {
            copy(posix, at, 1);
        }
    }
    return true;
}

static bool translate(struct buffer *posix, const char *at, struct error *err)
{
    while (*at) {
        if (*at == '[') {
            if (!add_brackets(posix, &at, err))
                return false;
        } else if (*at == '\\' && at[1]) {
            if (!add_escape(posix, (unsigned char)at[1], err))
                return false;
            at += 2;
        } else if (text_starts_with(at, "(?:")) {
            buffer_char(posix, '(');
            at += strlen("(?:");
        } else {
            copy(posix, &at, 1);
        }
    }
    return posix->size || error_set(err, "an empty pattern would match everything");
}

bool pattern_compile(regex_t *compiled, const char *pattern, struct error *err)
{
    bool ignores_case = text_starts_with(pattern, "(?i)");
    AUTO_BUFFER struct buffer posix = {0};
    if (!translate(&posix, pattern + (ignores_case ? strlen("(?i)") : 0), err))
        return false;
    int code = regcomp(compiled, buffer_terminate(&posix),
                       REG_EXTENDED | REG_NOSUB | (ignores_case ? REG_ICASE : 0));
    if (!code)
        return true;
    char cause[128];
    regerror(code, compiled, cause, sizeof cause);
    return error_set(err, "it is not a regular expression: %s", cause);
}

bool pattern_check(const char *pattern, struct error *err)
{
    regex_t compiled;
    if (!pattern_compile(&compiled, pattern, err))
        return false;
    regfree(&compiled);
    return true;
}
