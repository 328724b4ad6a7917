#include "view/short_command.h"

#include "base/text.h"

#define ELLIPSIS "\xe2\x80\xa6"

static size_t length_of_word(const char *word)
{
    const char *end = *word == '\'' ? strstr(word + 1, "' ") : NULL;
    if (*word == '\'')
        return end ? (size_t)(end + 1 - word) : strlen(word);
    return strcspn(word, " ");
}

static bool looks_like_file(const char *word)
{
    const char *dot = strrchr(word, '.');
    return dot && dot > word && dot[1] && !text_is_digit(dot[1]);
}

/* What tells two runs of a compiler apart is a file's name, somewhere among its options and their values. */
static void keep_operands(const char *command, string_vector *kept)
{
    bool follows_option = false;
    for (const char *at = command; *at; at += strspn(at, " ")) {
        AUTO_FREE char *word = memory_format("%.*s", (int)length_of_word(at), at);
        bool is_quoted = *word == '\'', is_option = *word == '-';
        const char *name = is_quoted ? word : text_base_name(word);
        bool is_operand = !is_option && *name && (!follows_option || is_quoted || looks_like_file(name));
        if (at == command || (is_operand && !string_vector_has(kept, name)))
            vector_push(kept, memory_string(name));
        follows_option = is_option;
        at += strlen(word);
    }
}

void short_command_add(struct buffer *out, const char *command, size_t width)
{
    if (text_width(command) <= width) {
        buffer_text(out, command);
        return;
    }
    CLEANUP(string_vector_free) string_vector words = {0};
    AUTO_BUFFER struct buffer text = {0};
    keep_operands(command, &words);
    vector_each (word, &words)
        buffer_format(&text, "%s ", *word);
    size_t room = width - 1, length = text_fit(buffer_terminate(&text), &room);
    buffer_add(out, text.data, length);
    buffer_text(out, ELLIPSIS);
}
