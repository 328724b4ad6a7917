#include "capture/usertrace/trace_socket.h"

#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Anyone may connect, so those who never send are not kept for ever. */
#define MAX_CALLERS 256

void trace_socket_open(struct trace_socket *trace_socket, size_t buffer_size, bool invites)
{
    *trace_socket = (struct trace_socket){{.buffer_size = buffer_size}, -1};
    uint64_t random[2];
    if (getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random)
        return;
    trace_socket->invitation = (struct layout_invitation){random[0], random[1], buffer_size};
    struct sockaddr_un address;
    socklen_t length = layout_socket_address(&trace_socket->invitation, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0)
        file_close(&fd);
    trace_socket->fd = fd;
    AUTO_FREE char *value = memory_format("%016" PRIx64 ":%016" PRIx64 ":%zx", random[0], random[1], buffer_size);
    if (invites && fd >= 0)
        setenv(LAYOUT_VARIABLE, value, 1);
}

void trace_socket_close(struct trace_socket *trace_socket)
{
    file_close(&trace_socket->fd);
    vector_each (caller, &trace_socket->callers)
        close(*caller);
    vector_free(&trace_socket->callers);
}

/* Returns false if the caller has yet to send. Otherwise *file is its file, or -1 if it was not invited. */
static bool receive(const struct trace_socket *trace_socket, int caller, int *file, int *pid)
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
    *file = -1;
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof *file))
        memcpy(file, CMSG_DATA(rights), sizeof *file);
    struct ucred peer = {0};
    socklen_t peer_size = sizeof peer;
    if (token != trace_socket->invitation.token ||
        getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0)
        file_close(file);
    *pid = peer.pid;
    return true;
}

bool trace_socket_take(struct trace_socket *trace_socket, int *file, int *pid)
{
    int_vector *callers = &trace_socket->callers;
    if (callers->count == MAX_CALLERS) {
        close(callers->items[0]);
        vector_drop_front(callers, 1);
    }
    for (size_t i = 0, turns = 0; trace_socket->fd >= 0 && i < MAX_CALLERS && turns < 2 * MAX_CALLERS;
         turns++) {
        if (i == callers->count) {
            int caller = accept4(trace_socket->fd, NULL, NULL, SOCK_CLOEXEC);
            if (caller < 0)
                break;
            vector_push(callers, caller);
        }
        if (!receive(trace_socket, callers->items[i], file, pid)) {
            i++;
            continue;
        }
        close(callers->items[i]);
        callers->items[i] = callers->items[--callers->count];
        if (*file >= 0)
            return true;
    }
    return false;
}
