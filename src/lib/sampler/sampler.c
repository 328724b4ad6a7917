/* Opening, controlling and closing a thread's own events. */
#include "lib/sampler/sampler.h"

#include "base/sized.h"
#include "lib/trace/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_FREQUENCY 999
#define DEFAULT_RING (64 * KIB)
#define MAX_RING (1024 * MIB)
#define STACK_COPIES_IN_RING 8

/* With these on every event, all records end alike and start with their event's id. */
#define COMMON_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

static int copy_attr(const struct ringside_sampler_options *options, size_t index,
                     struct perf_event_attr *attr)
{
    if (!options->event_count) {
        *attr = (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .freq = 1,
                                         .sample_freq =
                                             options->frequency ? options->frequency : DEFAULT_FREQUENCY,
                                         .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN};
        return 0;
    }
    const struct perf_event_attr *given = options->events[index];
    if (!given)
        return -EINVAL;
    /* As for the kernel, a size of 0 is the first version's. */
    if (!sized_copy(attr, sizeof *attr, given, given->size ? given->size : PERF_ATTR_SIZE_VER0))
        return -E2BIG;
    return attr->inherit || attr->write_backward ? -EINVAL : 0;
}

/* The kernel lowers this by itself when samples take too long. */
static uint64_t max_frequency(void)
{
    char text[24] = "";
    int fd = open("/proc/sys/kernel/perf_event_max_sample_rate", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return UINT64_MAX;
    bool has_read = read(fd, text, sizeof text - 1) > 0;
    close(fd);
    return has_read ? strtoull(text, NULL, 10) : UINT64_MAX;
}

static int open_event(struct ringside_sampler *sampler, const struct ringside_sampler_options *options)
{
    struct sampler_event *leader = sampler->events, *event = leader + sampler->event_count;
    struct perf_event_attr *attr = &event->attr;
    int result = copy_attr(options, sampler->event_count, attr);
    if (result < 0)
        return result;
    attr->size = sizeof *attr;
    uint64_t most = attr->freq ? max_frequency() : UINT64_MAX;
    attr->sample_freq = MIN(attr->sample_freq, most);
    attr->sample_type |= COMMON_FIELDS | (attr->freq ? PERF_SAMPLE_PERIOD : 0);
    attr->read_format = SAMPLER_READ_FORMAT;
    attr->sample_id_all = 1;
    attr->disabled = event == leader;
    attr->context_switch = event == leader && (options->switches || attr->context_switch);
    attr->clockid = leader->attr.use_clockid ? leader->attr.clockid : CLOCK_MONOTONIC;
    attr->use_clockid = 1;

    struct kernel_place place = {.pid = 0, .cpu = -1, .group_fd = event == leader ? -1 : leader->fd};
    event->fd = kernel_open_adapting(&kernel_real, attr, place,
                                     (struct kernel_leeway){.kernel_mode = !attr->exclude_user});
    if (event->fd < 0)
        return event->fd;
    sampler->event_count++;
    return ioctl(event->fd, PERF_EVENT_IOC_ID, &event->id) == 0 ? 0 : -errno;
}

static int map_ring(struct ringside_sampler *sampler, size_t asked)
{
    size_t wanted = asked ? asked : DEFAULT_RING, least = (size_t)getpagesize();
    for (size_t i = 0; i < sampler->event_count; i++) {
        const struct perf_event_attr *attr = &sampler->events[i].attr;
        size_t copied = attr->sample_type & PERF_SAMPLE_STACK_USER ? attr->sample_stack_user : 0;
        if (asked && asked <= copied)
            return -EINVAL;
        wanted = MAX(wanted, asked ? 0 : STACK_COPIES_IN_RING * copied);
        least = MAX(least, 2 * copied);
    }
    size_t size = (size_t)getpagesize();
    while (size < wanted)
        size *= 2;
    for (; !ring_map(&sampler->ring, sampler->events[0].fd, size); size /= 2)
        if (asked || errno != EPERM || size / 2 < least)
            return -errno;
    return 0;
}

static int connect_event(const struct ringside_sampler *sampler, size_t index, int signal)
{
    int fd = sampler->events[index].fd;
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};
    if (index && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampler->events[0].fd) != 0)
        return -errno;
    if (signal && sampler->events[index].attr.sample_period &&
        (fcntl(fd, F_SETOWN_EX, &owner) != 0 || fcntl(fd, F_SETSIG, signal) != 0 ||
         fcntl(fd, F_SETFL, O_ASYNC) != 0))
        return -errno;
    return 0;
}

int ringside_sampler_open(struct ringside_sampler **out, const struct ringside_sampler_options *given)
{
    WITHOUT_CANCELLATION;
    *out = NULL;
    struct ringside_sampler_options options;
    if (!sized_take_options(&options, sizeof options, (const size_t *)given) ||
        options.event_count > RINGSIDE_SAMPLER_MAX_EVENTS || options.ring_size > MAX_RING ||
        (options.event_count && (!options.events || options.frequency)))
        return -EINVAL;
    struct ringside_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return -ENOMEM;
    sampler->pid = getpid();
    int result = 0;
    while (result == 0 && sampler->event_count < MAX(options.event_count, 1))
        result = open_event(sampler, &options);
    if (result == 0)
        result = map_ring(sampler, options.ring_size);
    for (size_t i = 0; result == 0 && i < sampler->event_count; i++)
        result = connect_event(sampler, i, options.signal);
    if (result == 0)
        *out = sampler;
    else
        ringside_sampler_close(sampler);
    return result;
}

void ringside_sampler_close(struct ringside_sampler *sampler)
{
    if (!sampler)
        return;
    WITHOUT_CANCELLATION;
    /* A child has the descriptors but not the mapping, and would keep the parent's events running. */
    if (sampler->pid != getpid())
        sampler->ring.control = NULL;
    else if (sampler->event_count)
        ringside_sampler_stop(sampler);
    ring_unmap(&sampler->ring);
    while (sampler->event_count)
        close(sampler->events[--sampler->event_count].fd);
    free(sampler);
}

static int control(const struct ringside_sampler *sampler, unsigned request)
{
    int saved_errno = errno, result = ioctl(sampler->events[0].fd, request, 0) == 0 ? 0 : -errno;
    errno = saved_errno;
    return result;
}

int ringside_sampler_start(struct ringside_sampler *sampler)
{
    return control(sampler, PERF_EVENT_IOC_ENABLE);
}

int ringside_sampler_stop(struct ringside_sampler *sampler)
{
    return control(sampler, PERF_EVENT_IOC_DISABLE);
}

int ringside_sampler_read(struct ringside_sampler *sampler, struct ringside_counter *counters, size_t count)
{
    uint64_t values[SAMPLER_READ_HEADER_WORDS + RINGSIDE_SAMPLER_MAX_EVENTS];
    int saved_errno = errno;
    /* read() is a cancellation point, which would end a signal handler's thread wherever it was. */
    long size = syscall(SYS_read, sampler->events[0].fd, values, sizeof values);
    /* A pinned group that could not get onto the PMU reads as empty. */
    int code = size < 0 ? errno : EBUSY;
    errno = saved_errno;
    return size > 0 ? (int)sampler_decode_counters(bytes_of(values, (size_t)size), counters, count) : -code;
}

const struct ringside_sampler_totals *ringside_sampler_get_totals(const struct ringside_sampler *sampler)
{
    return &sampler->totals;
}

int ringside_sampler_fd(const struct ringside_sampler *sampler)
{
    return sampler->events[0].fd;
}
