#include "perfdata/write/occupant.h"

#include "base/file.h"
#include "base/text.h"
#include "perfdata/format.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

static int open_directory(int folder, const char *name)
{
    return openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_perf_data(int fd)
{
    char magic[FORMAT_MAGIC_SIZE];
    return file_read_at(fd, magic, sizeof magic, 0) == sizeof magic &&
           format_has_magic(bytes_of(magic, sizeof magic));
}

/* A part has no magic. It is empty, or starts with a record, whose type no text could spell. */
static bool is_part(int directory, unsigned number)
{
    AUTO_FREE char *name = memory_format(FORMAT_DIRECTORY_PART, number);
    AUTO_CLOSE int fd = file_open_regular(directory, name, O_NOFOLLOW, NULL);
    struct perf_event_header first;
    ssize_t got = fd < 0 ? -1 : file_read_at(fd, &first, sizeof first, 0);
    return got == 0 || (got == sizeof first && first.type && first.type < FORMAT_RECORD_TYPES &&
                        first.size >= sizeof first);
}

/* Hidden entries count. Returns -1 on failure. */
static int count_entries(int directory)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    if (!file_list_all(directory, ".", &names))
        return -1;
    int count = 0;
    vector_each (name, &names)
        count += !text_equal(*name, FORMAT_DIRECTORY_HEADER_DRAFT);
    return count;
}

/* A recorder holds a lock for as long as it lives. */
static enum occupant kind_of_recording(int fd)
{
    bool is_locked = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    return is_locked ? OCCUPANT_LIVE_RECORDING : OCCUPANT_RECORDING;
}

static enum occupant occupant_of_directory(int directory)
{
    int count = count_entries(directory);
    if (count <= 0)
        return count ? OCCUPANT_FOLDER : OCCUPANT_EMPTY;
    AUTO_CLOSE int header = file_open_regular(directory, FORMAT_DIRECTORY_HEADER, O_NOFOLLOW, NULL);
    if (header < 0 || !is_perf_data(header))
        return OCCUPANT_FOLDER;
    for (unsigned number = 0; number < (unsigned)count - 1; number++)
        if (!is_part(directory, number))
            return OCCUPANT_FOLDER;
    return kind_of_recording(directory);
}

enum occupant occupant_of(int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return OCCUPANT_NONE;
    if (S_ISLNK(status.st_mode))
        return OCCUPANT_LINK;
    if (S_ISDIR(status.st_mode)) {
        AUTO_CLOSE int directory = open_directory(folder, name);
        return directory < 0 ? OCCUPANT_OTHER : occupant_of_directory(directory);
    }
    if (S_ISREG(status.st_mode) && !status.st_size)
        return OCCUPANT_EMPTY;
    AUTO_CLOSE int fd = file_open_regular(folder, name, O_NOFOLLOW, NULL);
    return fd >= 0 && is_perf_data(fd) ? kind_of_recording(fd) : OCCUPANT_OTHER;
}

bool occupant_remove(int folder, const char *name)
{
    AUTO_CLOSE int directory = open_directory(folder, name);
    if (directory < 0)
        return unlinkat(folder, name, 0) == 0;
    for (unsigned number = 0;; number++) {
        AUTO_FREE char *part = memory_format(FORMAT_DIRECTORY_PART, number);
        if (unlinkat(directory, part, 0) != 0)
            break;
    }
    unlinkat(directory, FORMAT_DIRECTORY_HEADER, 0);
    unlinkat(directory, FORMAT_DIRECTORY_HEADER_DRAFT, 0);
    return unlinkat(folder, name, AT_REMOVEDIR) == 0;
}
