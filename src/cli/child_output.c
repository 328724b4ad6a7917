#include "cli/child_output.h"

#include "base/file.h"
#include "cli/console.h"

#include <errno.h>
#include <unistd.h>

#define KEPT_SIZE (64 * KIB)

bool child_output_prepare_command(struct child_output *child_output, struct command *command,
                                  char *const *argv, struct error *err)
{
    int ends[2], saved[STDERR_FILENO + 1];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, errno, "cannot start %s", argv[0]);
    child_output->fd = ends[0];
    fcntl(child_output->fd, F_SETFL, O_NONBLOCK);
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

void child_output_take(struct child_output *child_output)
{
    struct buffer *text = &child_output->text;
    if (child_output->fd < 0)
        return;
    ssize_t got = read(child_output->fd, buffer_room(text, KEPT_SIZE), KEPT_SIZE);
    if (got == 0)
        file_close(&child_output->fd);
    text->size += (size_t)MAX(got, 0);
    if (text->size > 2 * KEPT_SIZE) {
        const uint8_t *from = text->data + text->size - KEPT_SIZE, *line_end = memchr(from, '\n', KEPT_SIZE);
        buffer_drop_front(text, (size_t)((line_end ? line_end + 1 : from) - text->data));
        child_output->is_cut = true;
    }
}

void child_output_show(struct child_output *child_output)
{
    child_output_take(child_output);
    if (child_output->is_cut)
        console_say("only the end of the command's output was kept; redirect it to keep all");
    file_write(STDOUT_FILENO, buffer_bytes(&child_output->text));
    child_output->text.size = 0;
    child_output->is_cut = false;
}

void child_output_close(struct child_output *child_output)
{
    buffer_free(&child_output->text);
    file_close(&child_output->fd);
}
