#include "cli/child_output.h"

#include "base/file.h"
#include "cli/console.h"

#include <errno.h>
#include <unistd.h>

#define KEPT_SIZE (64 * KIB)

bool child_output_open(struct child_output *child_output, struct command *command, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, errno, "cannot make a pipe for the command's output");
    *child_output = (struct child_output){ends[0], {open("/dev/null", O_RDONLY | O_CLOEXEC), ends[1]}};
    if (child_output->lent[0] < 0)
        return error_system(err, errno, "cannot open /dev/null");
    fcntl(child_output->fd, F_SETFL, O_NONBLOCK);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            command->stdio[fd] = child_output->lent[fd != STDIN_FILENO];
    return true;
}

void child_output_take(struct child_output *child_output)
{
    struct buffer *text = &child_output->text;
    if (child_output->fd < 0)
        return;
    ssize_t got = read(child_output->fd, buffer_room(text, KEPT_SIZE), KEPT_SIZE);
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
    if (child_output->fd < 0)
        return;
    close(child_output->fd);
    file_close(&child_output->lent[0]);
    close(child_output->lent[1]);
}
