#include "base/file.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

void file_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int file_open_regular(int directory, const char *path, int flags, struct stat *status)
{
    struct stat unwanted;
    if (!status)
        status = &unwanted;
    if (fstatat(directory, path, status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) != 0)
        return -1;
    if (S_ISREG(status->st_mode)) {
        /* The path may have been swapped since, so do not block, and look again. */
        int fd = openat(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags);
        if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
            return fd;
        close(fd);
    }
    errno = EINVAL;
    return -1;
}

int file_open_temporary(void)
{
    const char *directories[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < countof(directories); i++) {
        if (!directories[i])
            continue;
        AUTO_FREE char *path = memory_format("%s/ringside-XXXXXX", directories[i]);
        int fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0) {
            unlink(path);
            return fd;
        }
    }
    return -1;
}

ssize_t file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}

bool file_read_rest(int fd, struct buffer *out)
{
    for (;;) {
        uint8_t *room = buffer_room(out, 4 * KIB);
        ssize_t got = read(fd, room, out->capacity - out->size - 1);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return false;
        out->size += (size_t)MAX(got, 0);
    }
}

bool file_read(int directory, const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = file_open_regular(directory, path, 0, NULL);
    return fd >= 0 && file_read_rest(fd, out);
}

char *file_read_line(int directory, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer contents = {0};
    if (!file_read(directory, path, &contents))
        return NULL;
    if (contents.size && contents.data[contents.size - 1] == '\n')
        contents.size--;
    return memory_string(buffer_terminate(&contents));
}

int64_t file_read_number(int directory, const char *path, int64_t fallback)
{
    AUTO_FREE char *line = file_read_line(directory, "%s", path);
    int64_t number;
    return line && text_to_signed(line, &number) ? number : fallback;
}

static bool list(int directory, const char *path, const char *unwanted, string_vector *names)
{
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        file_close(&fd);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!text_equal(entry->d_name, ".") && fnmatch(unwanted, entry->d_name, 0) != 0)
            vector_push(names, memory_string(entry->d_name));
    closedir(listing);
    string_vector_sort(names);
    return true;
}

bool file_list(int directory, const char *path, string_vector *names)
{
    return list(directory, path, ".*", names);
}

bool file_list_all(int directory, const char *path, string_vector *names)
{
    return list(directory, path, "..", names);
}

/* A negative offset stands for the file's own position. */
static bool write_all(int fd, struct bytes bytes, off_t offset)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = offset < 0 ? write(fd, bytes.data + done, bytes.size - done)
                                   : pwrite(fd, bytes.data + done, bytes.size - done, offset + (off_t)done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(wrote, 0);
    }
    return true;
}

bool file_write(int fd, struct bytes bytes)
{
    return write_all(fd, bytes, -1);
}

bool file_write_at(int fd, struct bytes bytes, uint64_t offset)
{
    return write_all(fd, bytes, (off_t)offset);
}

bool file_copy(int from, int to)
{
    for (off_t offset = 0;;) {
        ssize_t sent = sendfile(to, from, &offset, 1024 * MIB);
        if (sent == 0)
            return true;
        if (sent < 0 && errno != EINTR)
            return false;
    }
}

static void replace_lost_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    size_t page_size = getauxval(AT_PAGESZ);
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
    if (info->si_code != BUS_ADRERR || mmap(page, page_size, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

void file_survive_shrinking_maps(void)
{
    struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}

bool file_is_same(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && file_status_is_same(&a, &b);
}
