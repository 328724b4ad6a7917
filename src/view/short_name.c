#include "view/short_name.h"

#include "base/text.h"

#include <ctype.h>

#define LONGEST_KEPT_WHOLE 32
#define ANONYMOUS "(anonymous namespace)::"
#define OPERATOR "operator"

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* The length of an operator's name, such as "operator<<", whose brackets open nothing; or 0. */
static size_t operator_length(const char *name, const char *at)
{
    if (*at != 'o' || !text_starts_with(at, OPERATOR) || (at > name && is_in_word(at[-1])))
        return 0;
    const char *symbol = at + strlen(OPERATOR);
    return strlen(OPERATOR) + (text_starts_with(symbol, "()") ? 2 : strspn(symbol, "<>=-"));
}

/* The bracket that closes the one at `at`, or NULL. */
static const char *find_closing(const char *name, const char *at)
{
    char opening = *at, closing = opening == '<' ? '>' : ')';
    for (size_t depth = 0; *at;) {
        size_t skipped = text_starts_with(at, "->") ? 2 : operator_length(name, at);
        depth += *at == opening;
        if (*at == closing && !--depth)
            return at;
        at += MAX(skipped, 1);
    }
    return NULL;
}

/* Arguments follow a name. Other brackets are part of one: Go's "main.(*T).f", and Rust's "<T as U>::f". */
static bool opens_arguments(const char *name, const char *at)
{
    if ((*at != '<' && *at != '(') || at == name)
        return false;
    /* "operator< <int>" needs its space. */
    bool follows_less = at - name > 2 && (at[-1] == '<' || (at[-1] == ' ' && at[-2] == '<'));
    return is_in_word(at[-1]) || strchr(">)]=", at[-1]) || follows_less;
}

void short_name_add(struct buffer *out, const char *name)
{
    const char *at = name;
    bool is_long = strlen(name) > LONGEST_KEPT_WHOLE;
    while (is_long && *at) {
        if (text_starts_with(at, ANONYMOUS)) {
            at += strlen(ANONYMOUS);
        } else if (opens_arguments(name, at)) {
            const char *closing = find_closing(name, at);
            if (!closing)
                break;
            buffer_format(out, "%c%s%c", *at, closing > at + 1 ? "…" : "", *closing);
            at = closing + 1;
        } else {
            size_t length = operator_length(name, at);
            length = length ? length : 1 + strcspn(at + 1, "<(o");
            buffer_add(out, at, length);
            at += length;
        }
    }
    buffer_text(out, at);
}
