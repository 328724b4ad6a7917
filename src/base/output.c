#include "base/output.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct output output_standard(void)
{
    struct output output = {STDOUT_FILENO, "standard output"};
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        output.columns = size.ws_col ? size.ws_col : 80;
        output.lines = size.ws_row ? size.ws_row : 24;
    } else {
        (void)fcntl(STDOUT_FILENO, F_SETPIPE_SZ, (int)MIB);
    }
    return output;
}

bool output_create(struct output *output, const char *path, struct error *err)
{
    if (!path || text_equal(path, "-")) {
        *output = output_standard();
        return true;
    }
    *output = (struct output){.name = path};
    if (!draft_open(&output->draft, path, err)) {
        draft_close(&output->draft);
        return false;
    }
    output->fd = output->draft.fd;
    return true;
}

bool output_finish(struct output *output, bool written, struct error *err)
{
    if (output->fd == STDOUT_FILENO)
        return written;
    AUTO_DRAFT struct draft draft = output->draft;
    output->draft = (struct draft){0};
    return written && draft_commit(&draft, err);
}

bool output_write(const struct output *output, struct buffer *text, struct error *err)
{
    struct bytes bytes = buffer_bytes(text);
    text->size = 0;
    return file_write(output->fd, bytes) || error_system(err, errno, "cannot write to %s", output->name);
}

bool output_write_some(const struct output *output, struct buffer *text, struct error *err)
{
    return text->size < 256 * KIB || output_write(output, text, err);
}
