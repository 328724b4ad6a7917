#include "capture/usertrace/listener.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/clocks.h"
#include "capture/usertrace/traced.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Writers make no system call, so nothing wakes us: look often while there have been events lately. */
#define BUSY_INTERVAL_MS 1
#define IDLE_INTERVAL_MS 10
#define BUSY_FOR_NS (200 * NS_PER_MS)

#define LIFE_CHECK_NS (50 * NS_PER_MS)

/* Anyone may connect, so those who never send are not kept for ever. */
#define MAX_CALLERS 256

#define DEFAULT_BUFFER_SIZE (8 * MIB + LAYOUT_SIZE_IS_DEFAULT)

struct beacon {
    int pid;
    uint64_t start, end, inode; /* or zeros, for any trace that the process has open */
};

typedef VECTOR(struct beacon) beacon_vector;

struct listener {
    struct producer producer;
    struct layout_invitation invitation;
    int socket;         /* -1 where sockets are forbidden */
    int_vector callers; /* connected, but yet to send */

    pthread_mutex_t lock;
    beacon_vector beacons;

    VECTOR(struct traced *) programs;
    struct ticks_scale scales[LAYOUT_CLOCKS];
    struct buffer samples;
    uint64_t checked_at, active_at;

    /* Of the latest drain. */
    struct worker *worker;
    struct error *err;
    unsigned batches;
};

static bool listener_open(struct producer *producer, struct error *err)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    clockid_t target = producer->capture->sampling->clock;
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++)
        ticks_scale_open(&listener->scales[clock], clock, target == CLOCKS_PERF ? CLOCK_MONOTONIC : target);
    vector_push(&producer->fds, listener->socket);
    /* A security module may have denied a program its beacon. */
    AUTO_VECTOR int_vector pids = {0};
    bool exist = target_processes(producer->capture->target, &pids, err);
    vector_each (pid, &pids)
        vector_push(&listener->beacons, (struct beacon){*pid});
    return exist;
}

static void listener_close(struct producer *producer)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    vector_each (program, &listener->programs)
        traced_close(*program);
    vector_free(&listener->programs);
    vector_free(&listener->beacons);
    buffer_free(&listener->samples);
    file_close(&listener->socket);
    vector_each (caller, &listener->callers)
        close(*caller);
    vector_free(&listener->callers);
    free(listener);
}

static void see_mapping(struct producer *producer, const struct sideband_mmap *mmap)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    /* Recording whole CPUs must not change what every program on them does. */
    if (producer->capture->target->whole_cpus || !text_equal(mmap->path, LAYOUT_PATH))
        return;
    WITH_LOCK(&listener->lock);
    vector_push(&listener->beacons,
                (struct beacon){mmap->pid, mmap->start, mmap->start + mmap->size, mmap->inode});
}

static bool is_known(const struct listener *listener, uint64_t inode)
{
    vector_each (program, &listener->programs)
        if ((*program)->inode == inode)
            return true;
    return false;
}

static void admit(struct listener *listener, int file, int pid, bool invited)
{
    struct stat status;
    if (fstat(file, &status) != 0 || is_known(listener, status.st_ino))
        return;
    struct traced *program =
        traced_open(file, pid, &listener->invitation, invited, listener->producer.capture->model->warnings);
    if (program)
        vector_push(&listener->programs, program);
    listener->active_at = thread_now();
}

static bool admit_by_link(struct listener *listener, const char *link, int pid)
{
    char target[sizeof LAYOUT_PATH + 1] = "";
    if (readlink(link, target, sizeof target - 1) < 0 || !text_equal(target, LAYOUT_PATH))
        return false;
    AUTO_CLOSE int file = file_open_regular(AT_FDCWD, link, 0, NULL);
    if (file >= 0)
        admit(listener, file, pid, false);
    return file >= 0;
}

/* Only root may open a mapping. Its owner can open the program's descriptor instead. */
static void follow(struct listener *listener, const struct beacon *beacon)
{
    AUTO_FREE char *mapping =
        memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, beacon->pid, beacon->start, beacon->end);
    if (beacon->inode && (is_known(listener, beacon->inode) || admit_by_link(listener, mapping, beacon->pid)))
        return;
    AUTO_FREE char *folder = memory_format("/proc/%d/fd", beacon->pid);
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, folder, &names);
    bool found = false;
    vector_each (name, &names) {
        AUTO_FREE char *link = memory_format("%s/%s", folder, *name);
        found |= admit_by_link(listener, link, beacon->pid);
    }
    struct stat status;
    if (!found && beacon->inode && lstat(mapping, &status) == 0)
        warnings_add(
            listener->producer.capture->model->warnings,
            "process %d: its trace is left out: it has closed the descriptor, so only root can open it",
            beacon->pid);
}

/* Returns false if the caller has yet to send. Otherwise *file is its file, or -1 if it was not invited. */
static bool receive(const struct listener *listener, int caller, int *file, int *pid)
{
    uint64_t token = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *file)];
    /* This length has room for one descriptor only, and the kernel closes any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){&token, sizeof token},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof *file)};
    ssize_t size = recvmsg(caller, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN)
        return false;
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof *file))
        memcpy(file, CMSG_DATA(rights), sizeof *file);
    struct ucred peer = {0};
    socklen_t peer_size = sizeof peer;
    if (token != listener->invitation.token ||
        getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0)
        file_close(file);
    *pid = peer.pid;
    return true;
}

/* What is queued at the socket outlives its sender, so even the shortest program is seen. */
static void admit_callers(struct listener *listener)
{
    int_vector *callers = &listener->callers;
    if (callers->count == MAX_CALLERS) {
        close(callers->items[0]);
        vector_drop_front(callers, 1);
    }
    for (size_t i = 0, refused = 0; listener->socket >= 0 && i < MAX_CALLERS && refused < MAX_CALLERS;) {
        if (i == callers->count) {
            int caller = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
            if (caller < 0)
                break;
            vector_push(callers, caller);
        }
        AUTO_CLOSE int file = -1;
        int pid;
        if (!receive(listener, callers->items[i], &file, &pid)) {
            i++;
            continue;
        }
        close(callers->items[i]);
        callers->items[i] = callers->items[--callers->count];
        if (file >= 0)
            admit(listener, file, pid, true);
        else
            refused++;
    }
}

static beacon_vector take_beacons(struct listener *listener)
{
    WITH_LOCK(&listener->lock);
    beacon_vector beacons = listener->beacons;
    listener->beacons = (beacon_vector){0};
    return beacons;
}

/* A program connects to the trace socket before it maps its beacon, so in this order the socket wins. */
static void find_programs(struct listener *listener)
{
    AUTO_VECTOR beacon_vector beacons = take_beacons(listener);
    admit_callers(listener);
    vector_each (beacon, &beacons)
        follow(listener, beacon);
}

static bool deliver(void *context)
{
    struct listener *listener = context;
    listener->batches += listener->samples.size != 0;
    return capture_deliver(listener->producer.capture, listener->worker, &listener->samples,
                           "a program's trace", listener->err);
}

/* Finds out first, so that the clock is read after a dead program's last event. */
static void find_the_dead(struct listener *listener)
{
    if (thread_now() - listener->checked_at < LIFE_CHECK_NS)
        return;
    listener->checked_at = thread_now();
    vector_each (program, &listener->programs)
        (*program)->dead = !traced_is_alive(*program);
}

/* Programs keep their order, so a thread's events before an exec precede those after it. */
static void close_finished(struct listener *listener, bool all)
{
    size_t kept = 0;
    vector_each (program, &listener->programs) {
        if (all || (*program)->dead)
            traced_close(*program);
        else
            listener->programs.items[kept++] = *program;
    }
    listener->programs.count = kept;
}

static bool listener_drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    const struct capture *capture = producer->capture;
    find_programs(listener);
    if (!listener->programs.count)
        return true;
    find_the_dead(listener);
    struct trace_pass pass = {&listener->samples, capture_stamp(capture, 0), capture->target,
                              .since = capture->started_at};
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++) {
        ticks_scale_update(&listener->scales[clock]);
        if (capture->sampling->clock == CLOCKS_PERF)
            listener->scales[clock].latest.time = capture_now(capture);
    }
    listener->worker = worker;
    listener->err = err;
    listener->batches = 0;
    vector_each (program, &listener->programs) {
        pass.scale = &listener->scales[(*program)->clock];
        pass.last = last || (*program)->dead;
        pass.runs_on = last && traced_is_alive(*program);
        if (!traced_read(*program, pass, deliver, listener))
            return false;
    }
    bool delivered = deliver(listener);
    close_finished(listener, last);
    if (listener->batches)
        listener->active_at = thread_now();
    return delivered;
}

static int listener_timeout(struct producer *producer, int longest)
{
    const struct listener *listener = container_of(producer, struct listener, producer);
    if (!listener->programs.count)
        return listener->callers.count ? MIN(longest, IDLE_INTERVAL_MS) : longest;
    if (listener->batches > 1)
        return 0;
    return MIN(longest,
               thread_now() - listener->active_at < BUSY_FOR_NS ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS);
}

static int open_socket(struct layout_invitation *invitation)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random)
        return -1;
    invitation->address = random[0];
    invitation->token = random[1];
    struct sockaddr_un address;
    socklen_t length = layout_socket_address(invitation, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0))
        file_close(&fd);
    return fd;
}

struct producer *listener_new(size_t buffer_size, bool invites)
{
    struct listener *listener = memory_new(struct listener);
    listener->producer = (struct producer){listener_open, listener_close, .drain = listener_drain,
                                           .timeout = listener_timeout, .see_mapping = see_mapping};
    struct layout_invitation *invitation = &listener->invitation;
    invitation->buffer_size = buffer_size ? buffer_size : DEFAULT_BUFFER_SIZE;
    listener->socket = open_socket(invitation);
    AUTO_FREE char *value = memory_format("%016" PRIx64 ":%016" PRIx64 ":%" PRIx64, invitation->address,
                                          invitation->token, invitation->buffer_size);
    if (invites && listener->socket >= 0)
        setenv(LAYOUT_VARIABLE, value, 1);
    return &listener->producer;
}
