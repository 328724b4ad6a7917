#include "lib/trace/layout.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

_Static_assert(offsetof(struct layout_header, invitation) == 32 &&
                   offsetof(struct layout_header, laneless) == 64 &&
                   offsetof(struct layout_header, lanes) == 4096 && sizeof(struct layout_buffer) == 64,
               "docs/format.md gives these");

unsigned layout_socket_address(const struct layout_invitation *invitation, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){AF_UNIX, "\0ringside-"};
    char *at = out->sun_path + sizeof "ringside-";
    for (int shift = 60; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[invitation->address >> shift & 15];
    return (unsigned)(at - (char *)out);
}

bool layout_lock(int fd, int byte)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = byte, .l_len = 1}) == 0;
}

bool layout_is_locked_elsewhere(int fd, int byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}
