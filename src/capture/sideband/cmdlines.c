#include "capture/sideband/cmdlines.h"

#include "base/file.h"
#include "capture/sideband/tracker.h"
#include "capture/target/procfs.h"

#include <unistd.h>

/* An exec is reported a little before its arguments are in place. */
#define RETRY_MS 1
#define PATIENCE (100 * NS_PER_MS)

#define MAX_EMPTY_ARGUMENTS 2

struct unread_exec {
    bool is_seen;         /* rings are read one after another, so an exit may come before its exec */
    uint64_t time;        /* 0 for a process that was already running */
    uint64_t first_round; /* in which it was tried, or 0 */
    uint64_t changed_at;  /* the latest fork or exit with this pid */

    /* Of the latest try. */
    struct buffer words;
    char *cgroup;
    int32_t parent_pid;
    uint64_t read_at;
};

struct cmdline_reader {
    struct producer producer;
    bool keeps_arguments;
    pthread_mutex_t lock;
    struct map unread; /* by pid */
};

static void free_exec(struct unread_exec *exec)
{
    buffer_free(&exec->words);
    free(exec->cgroup);
}

static void forget(struct cmdline_reader *reader, int32_t pid)
{
    struct unread_exec *exec = map_get(&reader->unread, (uint32_t)pid);
    if (!exec)
        return;
    free_exec(exec);
    map_delete(&reader->unread, (uint32_t)pid);
}

static struct unread_exec *intern_exec(struct cmdline_reader *reader, int32_t pid)
{
    return map_intern(&reader->unread, (uint32_t)pid, sizeof(struct unread_exec));
}

/* A later exec makes what was read doubtful, and so it is dropped. */
static void see_comm(struct cmdline_reader *reader, const struct record *record, uint64_t time)
{
    struct sideband_comm comm;
    sideband_decode_comm(record, &comm);
    /* Until its exec, a command has our own arguments. */
    bool was_running = !time && comm.pid == comm.tid && !target_is_command(reader->producer.capture->target);
    if (!comm.exec && !was_running)
        return;
    struct unread_exec *exec = intern_exec(reader, comm.pid);
    if (exec->time > time)
        return;
    free_exec(exec);
    *exec = (struct unread_exec){true, time, .changed_at = exec->changed_at};
}

static void see_task(struct producer *producer, const struct record *record, uint64_t time)
{
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    WITH_LOCK(&reader->lock);
    if (record->type == PERF_RECORD_COMM) {
        see_comm(reader, record, time);
        return;
    }
    struct sideband_task task;
    sideband_decode_task(record, &task);
    if (task.pid != task.tid)
        return;
    struct unread_exec *exec = intern_exec(reader, task.pid);
    exec->changed_at = MAX(exec->changed_at, time);
}

/* What is too long keeps one byte more than is stored, to show that it was cut. */
static void read_words(int32_t pid, struct buffer *words)
{
    AUTO_FREE char *path = memory_format("/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[SIDEBAND_MAX_ARGUMENTS + 1];
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text);
    size_t size = (size_t)MAX(got, 0), used = size;
    while (used && !text[used - 1])
        used--;
    /* One that sets its title pads it with zeros. Otherwise they are empty arguments. */
    bool is_title =
        !memchr(text, '\0', used) && (memchr(text, ' ', used) || size - used > MAX_EMPTY_ARGUMENTS + 1);
    buffer_add(words, text, is_title ? MIN(used + 1, size) : size);
}

struct tried_exec {
    int32_t pid;
    bool is_seen;
    uint64_t time;
};

/* Returns NULL if another has taken its place. */
static struct unread_exec *find_tried(const struct cmdline_reader *reader, struct tried_exec tried)
{
    struct unread_exec *exec = map_get(&reader->unread, (uint32_t)tried.pid);
    return exec && exec->is_seen == tried.is_seen && exec->time == tried.time ? exec : NULL;
}

/* The read waits for the process's memory map, so the lock is not held meanwhile. */
static void try_reading(struct cmdline_reader *reader, struct tried_exec tried)
{
    struct capture *capture = reader->producer.capture;
    AUTO_BUFFER struct buffer words = {0};
    read_words(tried.pid, &words);
    AUTO_FREE char *cgroup = procfs_cgroup_of(tried.pid);
    uint64_t read_at = capture_now(capture);
    int32_t parent_pid = words.size && !tried.time ? procfs_parent_of(tried.pid) : 0;
    WITH_LOCK(&reader->lock);
    struct unread_exec *exec = find_tried(reader, tried);
    if (!exec)
        return;
    buffer_add_bytes(&exec->words, buffer_bytes(&words));
    free(exec->cgroup);
    exec->cgroup = cgroup ? memory_string(cgroup) : NULL;
    exec->parent_pid = MAX(parent_pid, 0);
    exec->read_at = read_at;
    exec->first_round = exec->first_round ? exec->first_round : capture->round;
}

static void add_record(const struct cmdline_reader *reader, int32_t pid, const struct unread_exec *exec,
                       struct buffer *out)
{
    struct capture *capture = reader->producer.capture;
    size_t size = reader->keeps_arguments ? exec->words.size : 0;
    struct sideband_arguments arguments = {bytes_of(exec->words.data, MIN(size, SIDEBAND_MAX_ARGUMENTS)),
                                           exec->parent_pid, size > SIDEBAND_MAX_ARGUMENTS, exec->cgroup};
    if (!sideband_has_arguments(&arguments))
        return;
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
    const struct unread_exec *exec = find_tried(reader, tried);
    if (!exec)
        return;
    /* After an exit the pid may be another's. A set-uid program seems to exit, and may then exec unseen. */
    bool has_ended = exec->changed_at > exec->time;
    if (exec->words.size && !(has_ended && exec->changed_at <= exec->read_at))
        add_record(reader, tried.pid, exec, out);
    if (exec->words.size || has_ended || !exec->time || exec->read_at > exec->time + PATIENCE)
        forget(reader, tried.pid);
}

static bool drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    (void)last;
    struct cmdline_reader *reader = container_of(producer, struct cmdline_reader, producer);
    AUTO_VECTOR VECTOR(struct tried_exec) tries = {0};
    pthread_mutex_lock(&reader->lock);
    map_each (slot, &reader->unread) {
        const struct unread_exec *exec = slot->value;
        vector_push(&tries, (struct tried_exec){(int32_t)slot->key, exec->is_seen, exec->time});
    }
    pthread_mutex_unlock(&reader->lock);
    if (!tries.count)
        return true;
    vector_each (tried, &tries)
        if (tried->is_seen)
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
        free_exec(slot->value);
    map_delete_all(&reader->unread);
    free(reader);
}

struct producer *cmdlines_new(bool keeps_arguments)
{
    struct cmdline_reader *reader = memory_new(struct cmdline_reader);
    reader->producer = (struct producer){
        .open = open_reader, .close = close_reader, .drain = drain, .timeout = timeout, .see_task = see_task};
    reader->keeps_arguments = keeps_arguments;
    return &reader->producer;
}
