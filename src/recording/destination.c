#include "recording/destination.h"

#include "base/file.h"
#include "base/text.h"
#include "recording/format.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

static bool holds_only_a_recording(const char *path, string_vector *names)
{
    if (!file_list(AT_FDCWD, path, names))
        return false;
    vector_each (name, names)
        if (!text_equal(*name, FORMAT_DIRECTORY_HEADER) &&
            fnmatch(FORMAT_DIRECTORY_HEADER ".[0-9]*", *name, 0) != 0)
            return false;
    return true;
}

static bool remove_old(const char *path, struct error *err)
{
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(string_vector_free) string_vector names = {0};
    if (directory >= 0 && !holds_only_a_recording(path, &names))
        return error_set(err, "cannot replace %s: it is a directory that holds more than a recording", path);
    vector_each (name, &names)
        unlinkat(directory, *name, 0);
    return remove(path) == 0 || errno == ENOENT || error_system(err, errno, "cannot replace %s", path);
}

static bool make_way(const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    CLEANUP(string_vector_free) string_vector names = {0};
    if (S_ISDIR(status.st_mode) && !holds_only_a_recording(path, &names))
        return error_set(err, "cannot write %s: it is a directory that holds more than a recording", path);
    bool empty = S_ISDIR(status.st_mode) ? !names.count : !status.st_size;
    if (empty)
        return remove(path) == 0 || error_system(err, errno, "cannot replace %s", path);

    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    AUTO_FREE char *old = memory_format("%.*s.old", (int)length, path);
    return remove_old(old, err) &&
           (rename(path, old) == 0 || error_system(err, errno, "cannot rename %s to %s", path, old));
}

static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool destination_is_standard_output(const char *path)
{
    return text_equal(path, "-") || text_equal(path, "/dev/stdout") || text_equal(path, "/dev/fd/1");
}

int destination_create_in(int directory, const char *name)
{
    return openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int open_special(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISBLK(status.st_mode))
        return open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    errno = ENOTSUP;
    return -1;
}

int destination_open_stream(const char *path, bool *is_pipe, struct error *err)
{
    bool standard = destination_is_standard_output(path);
    *is_pipe = standard || is_special(path);
    if (standard && isatty(STDOUT_FILENO)) {
        (void)error_set(err, "will not write a recording to a terminal; pipe it, or give -o FILE");
        return -1;
    }
    if (!*is_pipe && !make_way(path, err))
        return -1;
    int fd = standard   ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
             : *is_pipe ? open_special(path)
                        : destination_create_in(AT_FDCWD, path);
    if (fd < 0)
        (void)error_system(err, errno, "cannot create %s", path);
    else if (*is_pipe)
        (void)fcntl(fd, F_SETPIPE_SZ, (int)MIB);
    return fd;
}

int destination_open_directory(const char *path, struct error *err)
{
    if (destination_is_standard_output(path) || is_special(path)) {
        (void)error_set(err, "--threads writes a directory, so it cannot write to %s", path);
        return -1;
    }
    if (!make_way(path, err))
        return -1;
    int fd = mkdir(path, 0700) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0)
        (void)error_system(err, errno, "cannot create %s", path);
    return fd;
}
