#include "capture/cmdlines.h"

#include "base/file.h"
#include "capture/procfs.h"
#include "capture/tracker.h"

#include <unistd.h>

/* An exec is reported a little before its arguments are in place. */
#define RETRY_MS 1
#define PATIENCE (100 * NS_PER_MS)

struct unread_exec {
    uint64_t time;        /* 0 for a process that was already running */
    uint64_t first_round; /* in which it was tried, or 0 */
    bool has_exited;

    /* Of the latest try. */
    struct buffer words;
    int32_t parent_pid;
    uint64_t read_at;
};

struct cmdline_reader {
    struct producer producer;
    pthread_mutex_t lock;
    struct map unread; /* by pid */
};

static void forget(struct cmdline_reader *reader, int32_t pid)
{
    struct unread_exec *exec = map_get(&reader->unread, (uint32_t)pid);
    if (!exec)
        return;
    buffer_free(&exec->words);
    map_delete(&reader->unread, (uint32_t)pid);
}

/* A later exec, or a new process with the pid, makes what was read doubtful, and so it is dropped. */
static void see_task(struct producer *producer, const struct record *record, uint64_t time)
{
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    struct sideband_comm comm;
    struct sideband_task task;
    WITH_LOCK(&reader->lock);
    if (record->type == PERF_RECORD_COMM) {
        sideband_decode_comm(record, &comm);
        /* Until its exec, a command has our own arguments. */
        bool was_running = !time && comm.pid == comm.tid && !target_is_command(producer->capture->target);
        const struct unread_exec *known = map_get(&reader->unread, (uint32_t)comm.pid);
        if (!(comm.exec || was_running) || (known && known->time > time))
            return;
        forget(reader, comm.pid);
        ((struct unread_exec *)map_intern(&reader->unread, (uint32_t)comm.pid, sizeof *known))->time = time;
        return;
    }
    sideband_decode_task(record, &task);
    struct unread_exec *exec = map_get(&reader->unread, (uint32_t)task.pid);
    /* Rings are read one after another, so a process's fork may come after its exec. */
    if (!exec || task.pid != task.tid || time < exec->time)
        return;
    if (record->type == PERF_RECORD_FORK)
        forget(reader, task.pid);
    else
        exec->has_exited = true;
}

/* What is too long keeps one byte more than is stored, to show that it was cut. */
static void read_words(int32_t pid, struct buffer *words)
{
    AUTO_FREE char *path = memory_format("/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[SIDEBAND_MAX_ARGUMENTS + 1];
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text);
    /* One that sets its title pads it with zeros. */
    while (size > 2 && !text[size - 1] && !text[size - 2] && !text[size - 3])
        size--;
    buffer_add(words, text, (size_t)MAX(size, 0));
}

struct tried_exec {
    int32_t pid;
    uint64_t time;
};

/* The read waits for the process's memory map, so the lock is not held meanwhile. */
static void try_reading(struct cmdline_reader *reader, struct tried_exec tried)
{
    struct capture *capture = reader->producer.capture;
    AUTO_BUFFER struct buffer words = {0};
    read_words(tried.pid, &words);
    int32_t parent_pid = words.size && !tried.time ? procfs_parent_of(tried.pid) : 0;
    WITH_LOCK(&reader->lock);
    struct unread_exec *exec = map_get(&reader->unread, (uint32_t)tried.pid);
    if (!exec || exec->time != tried.time)
        return;
    buffer_add_bytes(&exec->words, buffer_bytes(&words));
    exec->parent_pid = MAX(parent_pid, 0);
    exec->read_at = capture_now(capture);
    exec->first_round = exec->first_round ? exec->first_round : capture->round;
}

static void add_record(struct capture *capture, int32_t pid, const struct unread_exec *exec,
                       struct buffer *out)
{
    struct sideband_arguments arguments = {
        bytes_of(exec->words.data, MIN(exec->words.size, SIDEBAND_MAX_ARGUMENTS)), exec->parent_pid,
        exec->words.size > SIDEBAND_MAX_ARGUMENTS};
    model_set_cmdline(capture->model, pid, exec->time, &arguments);
    /* Once a round has ended, a record as old as the exec would break its promise. */
    bool is_late = exec->time && exec->first_round != capture->round;
    struct sideband_stamp stamp = capture_stamp(capture, is_late ? exec->read_at : exec->time);
    stamp.identity.pid = stamp.identity.tid = pid;
    const char *name = model_find_comm(capture->model, pid, stamp.identity.time);
    sideband_encode_comm(out, &(struct sideband_comm){pid, pid, name, .arguments = arguments}, &stamp);
}

static void settle(struct cmdline_reader *reader, struct tried_exec tried, struct buffer *out)
{
    WITH_LOCK(&reader->lock);
    const struct unread_exec *exec = map_get(&reader->unread, (uint32_t)tried.pid);
    if (!exec || exec->time != tried.time)
        return;
    if (exec->words.size)
        add_record(reader->producer.capture, tried.pid, exec, out);
    if (exec->words.size || exec->has_exited || !exec->time || exec->read_at > exec->time + PATIENCE)
        forget(reader, tried.pid);
}

static bool drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    (void)last;
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    AUTO_VECTOR VECTOR(struct tried_exec) tries = {0};
    pthread_mutex_lock(&reader->lock);
    map_each (slot, &reader->unread)
        vector_push(&tries,
                    (struct tried_exec){(int32_t)slot->key, ((struct unread_exec *)slot->value)->time});
    pthread_mutex_unlock(&reader->lock);
    if (!tries.count)
        return true;
    vector_each (tried, &tries)
        try_reading(reader, *tried);
    /* If those were the arguments of a later exec, its record is in a ring by now. */
    if (!tracker_catch_up(producer->capture->tracker, worker, err))
        return false;
    AUTO_BUFFER struct buffer records = {0};
    vector_each (tried, &tries)
        settle(reader, *tried, &records);
    return capture_deliver(producer->capture, worker, &records, "/proc", err);
}

static int timeout(struct producer *producer, int longest)
{
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    WITH_LOCK(&reader->lock);
    return reader->unread.count ? MIN(longest, RETRY_MS) : longest;
}

static bool open_reader(struct producer *producer, struct error *err)
{
    (void)err;
    /* Another namespace's /proc would give the arguments of other processes. */
    if (!procfs_has_our_pids())
        producer->see_task = NULL;
    return true;
}

static void close_reader(struct producer *producer)
{
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    map_each (slot, &reader->unread)
        buffer_free(&((struct unread_exec *)slot->value)->words);
    map_delete_all(&reader->unread);
    free(reader);
}

struct producer *cmdlines_new(void)
{
    struct cmdline_reader *reader = memory_new(struct cmdline_reader);
    reader->producer = (struct producer){
        .open = open_reader, .close = close_reader, .drain = drain, .timeout = timeout, .see_task = see_task};
    return &reader->producer;
}
