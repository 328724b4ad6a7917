#include "capture/doorway.h"

#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Anyone may connect, so those who never send are not kept for ever. */
#define MOST_CALLERS 256

void doorway_open(struct doorway *doorway, size_t buffer_size)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random[0] = random[1] = 0;
    *doorway = (struct doorway){{random[0], random[1], buffer_size}};
    struct sockaddr_un address;
    socklen_t length = layout_socket_address(&doorway->invitation, &address);
    doorway->fd = random[1] ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    doorway->is_open = doorway->fd >= 0 && bind(doorway->fd, (struct sockaddr *)&address, length) == 0 &&
                       listen(doorway->fd, SOMAXCONN) == 0;
    if (!doorway->is_open)
        file_close(&doorway->fd);
}

void doorway_close(struct doorway *doorway)
{
    if (doorway->is_open)
        close(doorway->fd);
    vector_each (caller, &doorway->callers)
        close(*caller);
    vector_free(&doorway->callers);
    doorway->is_open = false;
}

void doorway_invite_children(const struct doorway *doorway)
{
    const struct layout_invitation *invitation = &doorway->invitation;
    AUTO_FREE char *value = memory_format("%016" PRIx64 ":%016" PRIx64 ":%" PRIx64, invitation->address,
                                          invitation->token, invitation->buffer_size);
    if (doorway->is_open)
        setenv(LAYOUT_VARIABLE, value, 1);
}

/* Returns false if the caller has yet to send. Otherwise *file is its file, or -1 if it was not invited. */
static bool receive(const struct doorway *doorway, int caller, int *file, int *pid)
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
    if (token != doorway->invitation.token ||
        getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0)
        file_close(file);
    *pid = peer.pid;
    return true;
}

bool doorway_take(struct doorway *doorway, int *file, int *pid)
{
    int_vector *callers = &doorway->callers;
    if (callers->count == MOST_CALLERS) {
        close(callers->items[0]);
        vector_drop_front(callers, 1);
    }
    for (size_t i = 0, turns = 0; doorway->is_open && i < MOST_CALLERS && turns < 2 * MOST_CALLERS; turns++) {
        if (i == callers->count) {
            int caller = accept4(doorway->fd, NULL, NULL, SOCK_CLOEXEC);
            if (caller < 0)
                break;
            vector_push(callers, caller);
        }
        if (!receive(doorway, callers->items[i], file, pid)) {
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
