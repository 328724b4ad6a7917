#include "capture/off_cpu/wakers.h"

#include "base/file.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <sys/ioctl.h>

/* The bits of a tracepoint's common_flags for a hard or soft interrupt, or an NMI. */
#define IN_INTERRUPT 0x58

/* A task can be renamed, and its number reused. */
#define NAME_LIFETIME NS_PER_SECOND

struct waker_fd {
    int fd, cpu;
};

static bool find_fields(struct wakers *wakers, int tracefs)
{
    char *names[] = {"sched:sched_waking", "sched:sched_process_exit", "sched:sched_switch"};
    AUTO_BUFFER struct buffer formats = {0};
    struct error ignored;
    if (!tracefs_describe(tracefs, &(string_vector){names, countof(names)}, &formats, &ignored))
        return false;
    struct tracepoints *tracepoints = tracepoints_parse(buffer_bytes(&formats), NULL, NULL, &ignored);
    if (!tracepoints)
        return false;
    wakers->waking_id = tracefs_id(tracefs, names[0]);
    wakers->exit_id = tracefs_id(tracefs, names[1]);
    wakers->switch_id = tracefs_id(tracefs, names[2]);
    wakers->type = tracepoints_field(tracepoints, (uint64_t)wakers->waking_id, "common_type");
    wakers->flags = tracepoints_field(tracepoints, (uint64_t)wakers->waking_id, "common_flags");
    wakers->woken_tid = tracepoints_field(tracepoints, (uint64_t)wakers->waking_id, "pid");
    wakers->exiting_name = tracepoints_field(tracepoints, (uint64_t)wakers->exit_id, "comm");
    wakers->leaving_tid = tracepoints_field(tracepoints, (uint64_t)wakers->switch_id, "prev_pid");
    tracepoints_free(tracepoints);
    return wakers->type.size && wakers->woken_tid.size && wakers->leaving_tid.size;
}

/* An offline CPU is no error. */
static bool open_on_cpu(struct wakers *wakers, const struct kernel *kernel, const struct cpu_ring *ring,
                        struct error *err)
{
    const int64_t ids[] = {wakers->waking_id, wakers->exit_id};
    struct perf_event_attr attr = wakers->attr;
    for (size_t i = 0; i < countof(ids); i++) {
        attr.config = (uint64_t)ids[i];
        int fd = kernel->open_event(&attr, (struct kernel_place){-1, ring->cpu, -1});
        if (fd == -ENODEV)
            break;
        if (fd >= 0)
            vector_push(&wakers->fds, (struct waker_fd){fd, ring->cpu});
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
            return error_system(err, fd < 0 ? -fd : errno, "cannot record wake-ups on CPU %d", ring->cpu);
    }
    return true;
}

bool wakers_open(struct wakers *wakers, struct catalog *catalog, const struct sampling *sampling,
                 const ring_vector *rings, struct error *err)
{
    *wakers = (struct wakers){sampling_dummy_attr(sampling), .names = TABLE_OF(struct waker)};
    struct perf_event_attr *attr = &wakers->attr;
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->sample_type |= PERF_SAMPLE_RAW;
    attr->read_format = attr->exclude_kernel = 0;
    attr->disabled = 1;
    int tracefs = catalog_tracefs(catalog, &(struct error){0});
    if (tracefs < 0 || !find_fields(wakers, tracefs))
        return true;
    vector_each (ring, rings)
        if (!open_on_cpu(wakers, catalog->kernel, ring, err))
            return !wakers->fds.count;
    return true;
}

bool wakers_reopen(struct wakers *wakers, const struct kernel *kernel, const struct cpu_ring *ring,
                   struct error *err)
{
    if (!wakers->fds.count)
        return true;
    for (size_t i = wakers->fds.count; i--;) {
        if (wakers->fds.items[i].cpu == ring->cpu) {
            file_close(&wakers->fds.items[i].fd);
            vector_remove(&wakers->fds, i);
        }
    }
    return open_on_cpu(wakers, kernel, ring, err);
}

void wakers_start(const struct wakers *wakers)
{
    vector_each (event, &wakers->fds)
        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void wakers_close(struct wakers *wakers)
{
    vector_each (event, &wakers->fds)
        file_close(&event->fd);
    vector_free(&wakers->fds);
    table_free(&wakers->names);
}

static struct waker waker_named(int32_t tid, struct bytes name)
{
    struct waker waker = {tid};
    if (name.size)
        memcpy(waker.name, name.data, MIN(name.size, sizeof waker.name - 1));
    return waker;
}

/* Leaves the name empty if the model does not have it. */
static struct waker find_waker(const struct wakers *wakers, struct locator *locator,
                               const struct sample *sample)
{
    const struct sample_identity *identity = &sample->identity;
    if (tracepoint_field_number(wakers->flags, sample->raw) & IN_INTERRUPT)
        return (struct waker){0, "[interrupt]"};
    if (identity->tid <= 0)
        return (struct waker){0, "[unknown]"};
    const char *comm = locator_choose(locator, identity->pid, identity->tid, identity->time)->comm;
    return waker_named(identity->tid, bytes_of(comm, comm && *comm != ':' ? strlen(comm) : 0));
}

void wakers_take_sample(struct wakers *wakers, const struct record *record, struct locator *locator,
                        struct waits *waits)
{
    struct sample sample;
    if (!sample_decode(&wakers->attr, record, &sample))
        return;
    int32_t tid = sample.identity.tid;
    if (tracepoint_field_number(wakers->type, sample.raw) == wakers->exit_id)
        *(struct waker *)table_intern(&wakers->names, &tid, sizeof tid, NULL) =
            waker_named(tid, tracepoint_field_text(wakers->exiting_name, sample.raw));
    else
        waits_add(waits,
                  (struct task_event){sample.identity.time, TASK_WAKING,
                                      .tid = (int32_t)tracepoint_field_number(wakers->woken_tid, sample.raw),
                                      .waker = find_waker(wakers, locator, &sample)});
}

/* One that has gone from /proc left its name as it exited. */
static struct waker name_outsider(struct wakers *wakers, int32_t tid)
{
    bool added;
    struct waker *waker = table_intern(&wakers->names, &tid, sizeof tid, &added);
    if (added) {
        AUTO_FREE char *line = file_read_line(AT_FDCWD, "/proc/%d/comm", tid);
        const char *name = line && *line ? line : "[unknown]";
        *waker = waker_named(tid, bytes_of(name, strlen(name)));
    }
    return *waker;
}

void wakers_name_outsiders(struct wakers *wakers, struct waits *waits, uint64_t now)
{
    vector_each (event, &waits->events)
        if (event->kind == TASK_WAKING && !event->waker.name[0])
            event->waker = name_outsider(wakers, event->waker.tid);
    if (now - wakers->named_at > NAME_LIFETIME) {
        table_free(&wakers->names);
        wakers->named_at = now;
    }
}
