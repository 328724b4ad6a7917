#include "capture/descendants.h"

#include "base/file.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

/* An event hangs up once every task that inherited it has gone. Only one with a ring can be polled. */
void descendants_open(struct descendants *descendants, const struct kernel *kernel, int pid)
{
    struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof dummy,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .disabled = 1,
                                    .inherit = 1,
                                    .exclude_kernel = 1};
    int fd = kernel->open_event(&dummy, (struct kernel_place){pid, sched_getcpu(), -1, false});
    *descendants = (struct descendants){0};
    if (fd >= 0 && ring_map(&descendants->ring, fd, (size_t)getpagesize()))
        descendants->fd = fd;
    else
        file_close(&fd);
}

void descendants_close(struct descendants *descendants)
{
    if (!descendants->fd)
        return;
    ring_unmap(&descendants->ring);
    close(descendants->fd);
    *descendants = (struct descendants){0};
}

bool descendants_are_running(const struct descendants *descendants)
{
    struct pollfd state = {.fd = descendants->fd};
    return descendants->fd && poll(&state, 1, 0) == 0;
}
