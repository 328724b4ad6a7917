#include "cli/progress.h"

#include "base/file.h"
#include "base/text.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PATIENCE_MS 1000
#define REDRAW_MS 100
#define BAR_WIDTH 24
#define NEARLY_ALL 0.995 /* what follows the records is read beforehand */
#define CLEAR_TO_LINE_END "\033[K"

/* The cursor is left at the line's start, so that a message takes the bar's place. */
static void show(struct buffer *line)
{
    struct winsize size = {0};
    if (tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
        line->size = MIN(line->size, size.ws_col - 1U);
    buffer_text(line, CLEAR_TO_LINE_END "\r");
    file_write(STDERR_FILENO, buffer_bytes(line));
}

static void *draw(void *argument)
{
    struct progress *progress = argument;
    struct pollfd stop = {progress->stop, POLLIN, 0};
    int64_t elapsed_ms = (int64_t)((thread_now() - progress->began) / NS_PER_MS);
    AUTO_BUFFER struct buffer line = {0};
    for (int wait = (int)MAX(PATIENCE_MS - elapsed_ms, 0); poll(&stop, 1, wait) <= 0; wait = REDRAW_MS) {
        double share = MIN((double)progress->done / (double)progress->total, 1.0);
        size_t filled = (size_t)(share * BAR_WIDTH + 0.5);
        line.size = 0;
        buffer_char(&line, '[');
        buffer_fill(&line, '#', filled);
        buffer_fill(&line, '.', BAR_WIDTH - filled);
        buffer_format(&line, "] %3.0f%% of %.1f MB, %.0f s%s%s", 100 * share, (double)progress->total / 1e6,
                      (double)(thread_now() - progress->began) / NS_PER_SECOND,
                      share < NEARLY_ALL ? "" : "; ", share < NEARLY_ALL ? "" : progress->afterwards);
        show(&line);
    }
    if (line.size) {
        line.size = 0;
        show(&line);
    }
    return NULL;
}

void progress_start(struct progress *progress, const member_vector *inputs, const char *afterwards)
{
    const char *terminal = getenv("TERM");
    *progress = (struct progress){.began = thread_now(), .afterwards = afterwards};
    if (!isatty(STDERR_FILENO) || (terminal && text_equal(terminal, "dumb")))
        return;
    vector_each (input, inputs) {
        if (!input->size)
            return;
        progress->total += input->size;
    }
    progress->stop = eventfd(0, EFD_CLOEXEC);
    progress->shown =
        progress->stop >= 0 && progress->total && thread_start(&progress->thread, draw, progress) == 0;
    if (!progress->shown)
        file_close(&progress->stop);
}

void progress_stop(struct progress *progress)
{
    if (!progress->shown)
        return;
    eventfd_write(progress->stop, 1);
    pthread_join(progress->thread, NULL);
    file_close(&progress->stop);
    progress->shown = false;
}
