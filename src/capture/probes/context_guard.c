#include "capture/probes/context_guard.h"

#include "capture/target/procfs.h"

#include <errno.h>
#include <unistd.h>

/* An inherited event that reads its counter forbids the swap. Any that is not inherited does for one step. */
static int open_event(const struct context_guard *guard, const struct kernel *kernel, int tid)
{
    const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attr,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
                                         .disabled = 1,
                                         .inherit = !guard->is_shallow,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    return kernel->open_event(&attr, (struct kernel_place){tid, -1, -1, false});
}

static bool guard_thread(struct context_guard *guard, const struct kernel *kernel, int tid, struct error *err)
{
    int fd = open_event(guard, kernel, tid);
    if (fd == -EINVAL && !guard->is_shallow) {
        guard->is_shallow = true;
        fd = open_event(guard, kernel, tid);
    }
    if (fd >= 0)
        vector_push(&guard->fds, fd);
    return fd >= 0 || fd == -ESRCH || error_system(err, -fd, "cannot open an event on thread %d", tid);
}

bool context_guard_open(struct context_guard *guard, const struct kernel *kernel, const struct target *target,
                        struct error *err)
{
    context_guard_close(guard);
    if (!target_inherits(target))
        return true;
    AUTO_VECTOR int_vector tids = {0};
    if (target->command_pid)
        vector_push(&tids, target->command_pid);
    vector_each (pid, &target->pids)
        procfs_threads(*pid, &tids);
    vector_each (tid, &target->tids)
        vector_push(&tids, *tid);
    vector_each (tid, &tids)
        if (!guard_thread(guard, kernel, *tid, err))
            return false;
    return true;
}

void context_guard_close(struct context_guard *guard)
{
    vector_each (fd, &guard->fds)
        close(*fd);
    vector_free(&guard->fds);
}
