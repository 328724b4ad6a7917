#include "process/cmdline.h"

struct cmdline *cmdline_new(const struct sideband_arguments *arguments, uint64_t serial)
{
    size_t cgroup_size = arguments->cgroup ? strlen(arguments->cgroup) + 1 : 0;
    struct cmdline *cmdline = memory_allocate(sizeof *cmdline + arguments->words.size + cgroup_size);
    char *rest = (char *)(cmdline + 1);
    *cmdline = (struct cmdline){1, serial, *arguments};
    cmdline->arguments.words.data = memcpy(rest, arguments->words.data, arguments->words.size);
    if (cgroup_size)
        cmdline->arguments.cgroup = memcpy(rest + arguments->words.size, arguments->cgroup, cgroup_size);
    return cmdline;
}

void cmdline_release(struct cmdline *cmdline)
{
    if (cmdline && --cmdline->references == 0)
        free(cmdline);
}

void cmdline_split(const struct sideband_arguments *arguments, string_vector *words)
{
    const char *text = (const char *)arguments->words.data;
    for (size_t at = 0, size = arguments->words.size; at < size;) {
        size_t length = strnlen(text + at, size - at);
        vector_push(words, memory_format("%.*s", (int)length, text + at));
        at += length + 1;
    }
}

static void add_quoted(struct buffer *out, const char *word)
{
    buffer_char(out, '\'');
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? strlen("'\\''") : 1);
    buffer_char(out, '\'');
}

void cmdline_add_text(struct buffer *out, const string_vector *words, bool is_cut)
{
    vector_each (word, words) {
        /* A daemon may have put a whole title in its first. */
        bool is_first = word == words->items;
        if (!is_first)
            buffer_char(out, ' ');
        if (is_first || (**word && !strpbrk(*word, " \t\n")))
            buffer_text(out, *word);
        else
            add_quoted(out, *word);
    }
    if (is_cut)
        buffer_text(out, "...");
}
