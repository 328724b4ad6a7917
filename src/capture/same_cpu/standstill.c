#include "capture/same_cpu/standstill.h"

#include "base/file.h"
#include "base/remote_memory.h"
#include "base/thread.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * A wake-up may take twice as long as the quickest so far, or one of these: on the run queue, or since the
 * sample if the kernel keeps no such count.
 */
#define USUAL_RUN_DELAY (15 * UINT64_C(1000))
#define USUAL_DELAY (60 * UINT64_C(1000))
#define CALIBRATION_WAKEUPS 8

#define MAX_DELAY (500 * UINT64_C(1000))

#define SLICE_NS 100000 /* the shortest that Linux 6.12 takes; earlier kernels ignore it */
#define COMPARED_BYTES 256
#define STAT_SIZE 1024
#define FIELDS_FROM_STATE_TO_CPU 36

/* glibc declares struct sched_attr only from 2.41 on. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* Gives the reader's time on run queues so far, if the kernel counts that. */
static bool read_run_delay(const struct standstill *standstill, uint64_t *out)
{
    char line[STAT_SIZE] = "", *field;
    if (pread(standstill->schedstat, line, sizeof line - 1, 0) <= 0)
        return false;
    (void)strtoull(line, &field, 10);
    *out = strtoull(field, &field, 10);
    uint64_t timeslices = strtoull(field, NULL, 10);
    return timeslices > 0;
}

bool standstill_open(struct standstill *standstill, int cpu)
{
    *standstill = (struct standstill){cpu, open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC),
                                      .least_delay = UINT64_MAX};
    struct scheduling real_time = {sizeof real_time, SCHED_FIFO, .priority = 1};
    struct scheduling short_slice = {sizeof short_slice, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                                     .runtime = SLICE_NS};
    if (syscall(SYS_sched_setattr, 0, &real_time, 0) != 0)
        syscall(SYS_sched_setattr, 0, &short_slice, 0);
    return thread_pin(cpu);
}

static void close_file(struct stat_file *file)
{
    if (file->tid)
        file_close(&file->fd);
    file->tid = 0;
}

void standstill_close(struct standstill *standstill)
{
    for (size_t i = 0; i < STANDSTILL_FILES; i++)
        close_file(&standstill->files[i]);
    file_close(&standstill->schedstat);
}

static long count_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

void standstill_rest(struct standstill *standstill, uint64_t now)
{
    standstill->rests_since = now;
    read_run_delay(standstill, &standstill->run_delay);
}

static bool is_short(struct standstill *standstill, uint64_t delay, uint64_t usual)
{
    standstill->least_delay = MIN(standstill->least_delay, delay);
    bool is_calibrated = ++standstill->wakeups >= CALIBRATION_WAKEUPS;
    return delay <= MAX(is_calibrated ? 2 * standstill->least_delay : 0, usual);
}

/*
 * From a sample until it wakes a resting reader, only interrupt handlers run, however slow a virtual
 * machine's host makes them. So the thread can have run only while the reader was on the run queue.
 */
bool standstill_begin(struct standstill *standstill, uint64_t sampled, uint64_t woke)
{
    standstill->switches = count_switches();
    if (sampled < standstill->rests_since || woke - sampled > MAX_DELAY || sched_getcpu() != standstill->cpu)
        return false;
    uint64_t run_delay;
    if (!read_run_delay(standstill, &run_delay))
        return is_short(standstill, woke - sampled, USUAL_DELAY);
    return is_short(standstill, run_delay - standstill->run_delay, USUAL_RUN_DELAY);
}

static bool is_waiting_here(struct standstill *standstill, int32_t pid, int32_t tid)
{
    struct stat_file *file = &standstill->files[(uint32_t)tid % STANDSTILL_FILES];
    if (file->tid != tid) {
        AUTO_FREE char *path = memory_format("/proc/%d/task/%d/stat", pid, tid);
        close_file(file);
        *file = (struct stat_file){tid, open(path, O_RDONLY | O_CLOEXEC)};
    }
    char line[STAT_SIZE] = "";
    if (pread(file->fd, line, sizeof line - 1, 0) <= 0)
        close_file(file);
    const char *field = strrchr(line, ')');
    if (!field || strncmp(field, ") R", 3) != 0)
        return false;
    for (int i = 0; i <= FIELDS_FROM_STATE_TO_CPU && field; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) == standstill->cpu;
}

bool standstill_prove(struct standstill *standstill, const struct sample *sample, uint64_t stack_pointer)
{
    uint8_t top[COMPARED_BYTES];
    size_t size = MIN(sample->user_stack.size, sizeof top);
    if (size && (remote_memory_read(sample->identity.tid, stack_pointer, top, size) != size ||
                 memcmp(top, sample->user_stack.data, size) != 0))
        return false;
    return is_waiting_here(standstill, sample->identity.pid, sample->identity.tid) &&
           count_switches() == standstill->switches;
}
