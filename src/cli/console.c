#include "cli/console.h"

#include "base/fatal.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_WARNINGS 12

static int failure_status = EXIT_FAILURE;

void console_set_failure_status(int status)
{
    failure_status = status;
}

static void print_line(const char *prefix, const char *text)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_text(&line, prefix);
    text_add_printable(&line, text);
    buffer_char(&line, '\n');
    file_write(STDERR_FILENO, buffer_bytes(&line));
}

void console_say(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("ringside: ", text);
}

int console_fail(const struct error *err)
{
    print_line("ringside: ", err->message);
    if (err->hint[0])
        print_line("  ", err->hint);
    return failure_status;
}

int console_fail_unless_unread(const struct error *err)
{
    struct pollfd output = {STDOUT_FILENO};
    bool reader_has_left = err->code == EPIPE && poll(&output, 1, 0) > 0 && (output.revents & POLLERR);
    return reader_has_left ? 128 + SIGPIPE : console_fail(err);
}

void console_suggest_sudo(int argc, char **argv, struct error *err)
{
    if (err->code != EACCES || err->hint[0] || geteuid() == 0)
        return;
    AUTO_BUFFER struct buffer line = {0};
    for (int i = 0; i < argc; i++)
        buffer_format(&line, strpbrk(argv[i], " \"$&()*;<>?[\\{|") ? " '%s'" : " %s", argv[i]);
    (void)error_hint(err, "try: sudo ringside%s", buffer_terminate(&line));
}

void console_warnings(struct warnings *warnings, bool all)
{
    CLEANUP(string_vector_free) string_vector texts = {0};
    warnings_take(warnings, &texts);
    /* A recording from another machine can lack a hundred binaries. Those must not bury other warnings. */
    size_t nameless = 0;
    vector_each (text, &texts) {
        bool is_about_names =
            strstr(*text, ": no names") || strstr(*text, ": only the recording's own names");
        if (!is_about_names || all || ++nameless <= MAX_WARNINGS)
            console_say("%s", *text);
    }
    if (nameless > MAX_WARNINGS)
        console_say("%zu more objects lack names; -v lists them all", nameless - MAX_WARNINGS);
    warnings_free(warnings);
}

void console_out_of_memory(size_t size)
{
    fatal_run_cleanups();
    char text[96];
    int length = snprintf(text, sizeof text, "ringside: out of memory, asking for %zu bytes\n", size);
    file_write(STDERR_FILENO, bytes_of(text, (size_t)length));
    _exit(failure_status);
}
