#include "recording/destination.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "recording/format.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* An MPI launcher's own comes first, since inside a Slurm job all of a node's ranks may share one task. */
static const char *const rank_variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK",   "PMI_RANK",
                                             "MV2_COMM_WORLD_RANK",  "PALS_RANKID", "SLURM_PROCID"};

static bool add_rank(struct buffer *out, struct error *err)
{
    for (size_t i = 0; i < countof(rank_variables); i++) {
        const char *value = getenv(rank_variables[i]);
        uint64_t rank;
        if (!value || !*value)
            continue;
        if (!text_to_unsigned(value, &rank))
            return error_set(err, "-o: %%r needs a number in %s, not '%s'", rank_variables[i], value);
        buffer_text(out, value);
        return true;
    }
    buffer_char(out, '0');
    return true;
}

char *destination_expand(const char *pattern, int pid, struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    struct utsname system;
    uname(&system);
    for (const char *at = pattern; *at; at++) {
        int code = at[0] == '%' && at[1] && strchr("hpr%", at[1]) ? *++at : '\0';
        if (code == 'h')
            buffer_text(&out, system.nodename);
        else if (code == 'p')
            buffer_format(&out, "%d", pid);
        else if (code != 'r')
            buffer_char(&out, *at);
        else if (!add_rank(&out, err))
            return NULL;
    }
    return memory_string(buffer_terminate(&out));
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool holds_only_a_recording(int directory, string_vector *names)
{
    if (!file_list(directory, ".", names))
        return false;
    vector_each (name, names)
        if (!text_equal(*name, FORMAT_DIRECTORY_HEADER) &&
            fnmatch(FORMAT_DIRECTORY_HEADER ".[0-9]*", *name, 0) != 0)
            return false;
    return true;
}

/* Whether what has the name plus the suffix, if anything, may be removed. With `removes`, it then is. */
static bool discard(const struct path *path, const char *suffix, bool removes, struct error *err)
{
    AUTO_FREE char *name = memory_format("%s%s", path->name, suffix);
    AUTO_CLOSE int directory = open_folder(path->folder, name);
    CLEANUP(string_vector_free) string_vector parts = {0};
    if (directory >= 0 && !holds_only_a_recording(directory, &parts))
        return error_set(err, "cannot %s %s%s: it is a directory that holds more than a recording",
                         *suffix ? "replace" : "write", path->given, suffix);
    if (!removes)
        return true;
    vector_each (part, &parts)
        unlinkat(directory, *part, 0);
    if (directory >= 0)
        unlinkat(directory, DESTINATION_HEADER_DRAFT, 0);
    return unlinkat(path->folder, name, directory >= 0 ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT ||
           error_system(err, errno, "cannot replace %s%s", path->given, suffix);
}

static bool make_way(const struct path *path, struct error *err)
{
    struct stat status;
    if (fstatat(path->folder, path->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    if (S_ISDIR(status.st_mode) ? unlinkat(path->folder, path->name, AT_REMOVEDIR) == 0 : !status.st_size)
        return discard(path, "", true, err);
    AUTO_FREE char *old = memory_format("%s.old", path->name);
    return discard(path, ".old", true, err) &&
           (renameat(path->folder, path->name, path->folder, old) == 0 ||
            error_system(err, errno, "cannot rename %s to %s", path->given, old));
}

/* The type of a FIFO or a device that the path may be followed to, or 0. */
static mode_t special_type(const struct path *path)
{
    struct stat status;
    if (fstatat(path->folder, path->name, &status, 0) != 0 || S_ISREG(status.st_mode) ||
        S_ISDIR(status.st_mode) || path_is_planted(path))
        return 0;
    return status.st_mode & S_IFMT;
}

bool destination_is_standard_output(const char *path)
{
    return text_equal(path, "-") || text_equal(path, "/dev/stdout") || text_equal(path, "/dev/fd/1");
}

bool destination_is_stream(const char *given)
{
    AUTO_PATH struct path path = {0};
    return destination_is_standard_output(given) ||
           (path_open(&path, given, &(struct error){0}) && special_type(&path));
}

int destination_create_in(int directory, const char *name)
{
    return openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int checked(int fd, const char *path, struct error *err)
{
    if (fd < 0)
        (void)error_system(err, errno, "cannot create %s", path);
    return fd;
}

static bool is_fit(const char *path, bool as_directory, struct error *err)
{
    if (as_directory && destination_is_stream(path))
        return error_set(err, "--threads writes a directory, so it cannot write to %s", path);
    return !destination_is_standard_output(path) || !isatty(STDOUT_FILENO) ||
           error_set(err, "will not write a recording to a terminal; pipe it, or give -o FILE");
}

static bool may_replace(const struct path *path, struct error *err)
{
    struct stat status;
    return fstatat(path->folder, path->name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
           (discard(path, "", false, err) && discard(path, ".old", false, err));
}

static void discard_draft(const struct destination *destination)
{
    struct path draft = {destination->path.folder, destination->draft, destination->draft};
    (void)discard(&draft, "", true, &(struct error){0});
}

static int open_draft(struct destination *destination, bool as_directory, struct error *err)
{
    const struct path *path = &destination->path;
    if ((!as_directory && !path_check_file(path, err)) || !may_replace(path, err))
        return -1;
    /* On a shared file system, a pid is not enough. */
    char *draft = destination->draft = memory_format(".ringside.%d.%" PRIx64, getpid(), thread_now());
    int fd = !as_directory                             ? destination_create_in(path->folder, draft)
             : mkdirat(path->folder, draft, 0700) == 0 ? open_folder(path->folder, draft)
                                                       : -1;
    return checked(fd, path->given, err);
}

static int open_special(const struct path *path, struct error *err)
{
    if (special_type(path) != S_IFBLK)
        return path_write(path, 0, err);
    errno = ENOTSUP;
    return checked(-1, path->given, err);
}

int destination_open(struct destination *destination, const char *given, bool as_directory, struct error *err)
{
    *destination = (struct destination){0};
    bool standard = destination_is_standard_output(given);
    if (!is_fit(given, as_directory, err) || (!standard && !path_open(&destination->path, given, err)))
        return -1;
    if (!standard && !special_type(&destination->path))
        return open_draft(destination, as_directory, err);
    destination->is_stream = true;
    int fd = standard ? checked(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), given, err)
                      : open_special(&destination->path, err);
    if (fd >= 0)
        (void)fcntl(fd, F_SETPIPE_SZ, (int)MIB);
    return fd;
}

bool destination_commit(struct destination *destination, struct error *err)
{
    const struct path *path = &destination->path;
    if (!destination->draft)
        return true;
    if (!make_way(path, err))
        return false;
    if (renameat(path->folder, destination->draft, path->folder, path->name) != 0)
        return error_system(err, errno, "cannot create %s", path->given);
    free(destination->draft);
    destination->draft = NULL;
    return true;
}

void destination_close(struct destination *destination)
{
    if (destination->draft)
        discard_draft(destination);
    free(destination->draft);
    path_close(&destination->path);
}

bool destination_check(const char *given, bool as_directory, struct error *err)
{
    if (destination_is_stream(given))
        return is_fit(given, as_directory, err);
    CLEANUP(destination_close) struct destination trial;
    AUTO_CLOSE int fd = destination_open(&trial, given, as_directory, err);
    return fd >= 0;
}

bool destination_rename(const char *from, const char *to, struct error *err)
{
    AUTO_PATH struct path old = {0};
    AUTO_PATH struct path new = {0};
    return path_open(&old, from, err) && path_open(&new, to, err) &&
           (renameat(old.folder, old.name, new.folder, new.name) == 0 ||
            error_system(err, errno, "cannot rename %s to %s", from, to));
}

bool destination_remove(const char *given, struct error *err)
{
    AUTO_PATH struct path path = {0};
    return path_open(&path, given, err) && discard(&path, "", true, err);
}
