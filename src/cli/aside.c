#include "cli/aside.h"

#include "base/file.h"
#include "cli/console.h"

#include <errno.h>
#include <unistd.h>

#define KEPT_SIZE (64 * KIB)

bool aside_prepare_command(struct aside *aside, struct command *command, char *const *argv, struct error *err)
{
    int ends[2], saved[STDERR_FILENO + 1];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, errno, "cannot start %s", argv[0]);
    aside->fd = ends[0];
    fcntl(aside->fd, F_SETFL, O_NONBLOCK);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        saved[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (saved[fd] >= 0)
            dup2(fd == STDIN_FILENO ? nothing : ends[1], fd);
    }
    bool prepared = command_prepare(command, argv, false, err);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (saved[fd] >= 0)
            dup2(saved[fd], fd);
        file_close(&saved[fd]);
    }
    close(ends[1]);
    return prepared;
}

void aside_take(struct aside *aside)
{
    struct buffer *text = &aside->text;
    if (aside->fd < 0)
        return;
    ssize_t got = read(aside->fd, buffer_room(text, KEPT_SIZE), KEPT_SIZE);
    if (got == 0)
        file_close(&aside->fd);
    text->size += (size_t)MAX(got, 0);
    if (text->size > 2 * KEPT_SIZE) {
        const uint8_t *from = text->data + text->size - KEPT_SIZE, *line_end = memchr(from, '\n', KEPT_SIZE);
        buffer_drop_front(text, (size_t)((line_end ? line_end + 1 : from) - text->data));
        aside->is_cut = true;
    }
}

void aside_show(struct aside *aside)
{
    aside_take(aside);
    if (aside->is_cut)
        console_say("only the end of the command's output was kept; redirect it to keep all");
    file_write(STDOUT_FILENO, buffer_bytes(&aside->text));
    aside->text.size = 0;
    aside->is_cut = false;
}

void aside_close(struct aside *aside)
{
    buffer_free(&aside->text);
    file_close(&aside->fd);
}
