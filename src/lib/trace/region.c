#include "lib/trace/region.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#endif

/* The file is sparse, so its size costs nothing; but passing `ulimit -f` would raise SIGXFSZ. */
static uint64_t choose_size(void)
{
    uint64_t size =
        LAYOUT_FIRST_LANE_OFFSET + (uint64_t)LAYOUT_MAX_LANES * layout_lane_size(LAYOUT_MAX_BUFFER_BITS);
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? MIN(size, limit.rlim_cur) : size;
}

static int create_file(void)
{
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    int fd = memfd_create(LAYOUT_FILE_NAME, flags | MFD_NOEXEC_SEAL);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
        fd = memfd_create(LAYOUT_FILE_NAME, flags);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    /* A program whose standard output is closed must not print into its trace. */
    int higher = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return higher;
}

/* Anyone can take the address once the recorder has gone. */
static bool is_trusted(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* The socket keeps the file alive until the recorder takes it, so we need not wait, however soon we die. */
static bool hand_over(int fd, struct layout_invitation invitation)
{
    struct sockaddr_un address;
    socklen_t length = layout_socket_address(&invitation, &address);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&invitation.token, sizeof invitation.token},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    *rights =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);

    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return false;
    bool sent = connect(connection, (struct sockaddr *)&address, length) == 0 && is_trusted(connection) &&
                sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
    close(connection);
    return sent;
}

int region_open(struct region *region, enum layout_clock clock, const struct layout_invitation *invitation)
{
    *region = (struct region){.size = choose_size(), .used = LAYOUT_FIRST_LANE_OFFSET};
    if (region->size < region->used)
        return EFBIG;
    int fd = create_file();
    if (fd < 0)
        return errno;
    struct stat status;
    struct layout_header *header = MAP_FAILED;
    /* The seals spare both sides a SIGBUS. */
    if (ftruncate(fd, (off_t)region->size) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
        fstat(fd, &status) != 0 || !layout_lock(fd, LAYOUT_LOCK_PROGRAM) ||
        (header = mmap(NULL, LAYOUT_UNIT, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
        int code = errno;
        close(fd);
        return code;
    }
    *region = (struct region){header, NULL, fd, status.st_dev, status.st_ino, region->size, region->used};
    header->version = LAYOUT_VERSION;
    header->clock = clock;
    header->pid = (uint32_t)getpid();
    if (invitation)
        header->invitation = *invitation;
    memcpy(header->magic, LAYOUT_MAGIC, sizeof header->magic);
    if (invitation && hand_over(fd, *invitation))
        __atomic_fetch_or(&header->gate, LAYOUT_GATE_RECORDER, __ATOMIC_RELAXED);
    /*
     * The kernel tells recorders of executable mappings. This one is of a hole that nothing maps for writing.
     */
    region->beacon = mmap(NULL, LAYOUT_PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, LAYOUT_BEACON_OFFSET);
    return 0;
}

/* Daemons close descriptors that they did not open, and the number may since have gone to another file. */
static bool still_has_descriptor(const struct region *region)
{
    struct stat status;
    return fstat(region->fd, &status) == 0 && status.st_dev == region->device &&
           status.st_ino == region->inode;
}

void region_close(struct region *region)
{
    if (!region->header)
        return;
    if (still_has_descriptor(region))
        close(region->fd);
    if (region->beacon != MAP_FAILED)
        munmap(region->beacon, LAYOUT_PAGE);
    munmap(region->header, LAYOUT_UNIT);
    region->header = NULL;
}

uint64_t region_allot(struct region *region, size_t size)
{
    uint64_t offset = add_relaxed(&region->used, size);
    return range_within(offset, size, region->size) ? offset : 0;
}

/*
 * Under MCL_FUTURE a new mapping is locked and filled whole, but one that grows from an unlocked page is not.
 */
static uint8_t *grow_unlocked(void *page, size_t size)
{
    if (page == MAP_FAILED)
        return page;
    munlock(page, LAYOUT_PAGE);
    uint8_t *grown = mremap(page, LAYOUT_PAGE, size, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED)
        munmap(page, LAYOUT_PAGE);
    return grown;
}

/* Remapping none of a shared mapping makes a second one. */
static uint8_t *map_without_descriptor(const struct region *region, uint64_t offset, size_t size)
{
    if (offset + size > SIZE_MAX)
        return MAP_FAILED;
    uint8_t *whole =
        grow_unlocked(mremap(region->header, 0, LAYOUT_PAGE, MREMAP_MAYMOVE), (size_t)offset + size);
    if (whole == MAP_FAILED)
        return whole;
    munmap(whole, (size_t)offset);
    return whole + offset;
}

static uint8_t *map_unlocked(const struct region *region, uint64_t offset, size_t size,
                             enum memlock_mode mode)
{
    if (!still_has_descriptor(region))
        return map_without_descriptor(region, offset, size);
    size_t first = mode == MEMLOCK_NONE ? size : LAYOUT_PAGE;
    void *memory = mmap(NULL, first, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd, (off_t)offset);
    return first == size ? memory : grow_unlocked(memory, size);
}

uint8_t *region_map(const struct region *region, uint64_t offset, size_t size, enum memlock_mode mode)
{
    uint8_t *memory = map_unlocked(region, offset, size, mode);
    if (memory == MAP_FAILED)
        return NULL;
    /* A core dump would first fill in every page that was never touched. */
    madvise(memory, size, MADV_DONTDUMP);
    if (mode != MEMLOCK_NONE)
        memlock_apply(memory, size, mode);
    return memory;
}
