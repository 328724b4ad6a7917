#include "base/path.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_LINKS 40

static bool is_guarded_link(int folder, const char *name, struct stat *link)
{
    return geteuid() == 0 && fstatat(folder, name, link, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(link->st_mode);
}

static bool holds_descriptors(int folder)
{
    struct statfs system;
    struct stat status, devices;
    return (fstatfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) ||
           (fstat(folder, &status) == 0 && stat("/dev", &devices) == 0 &&
            file_status_is_same(&status, &devices));
}

static bool may_follow(int folder, const struct stat *link, const struct stat *target)
{
    if (S_ISREG(target->st_mode))
        return holds_descriptors(folder);
    return link->st_uid == 0 || link->st_uid == target->st_uid;
}

/* Like openat(). It fails with EPERM, and sets *refused, at a link that must not be followed. */
static int open_guarded(int folder, const char *name, int flags, bool *refused)
{
    struct stat link, target, opened;
    if (!is_guarded_link(folder, name, &link))
        return openat(folder, name, flags | O_CLOEXEC | (geteuid() == 0 ? O_NOFOLLOW : 0), 0666);
    /* Merely opening a device can act on it, so look first, and again in case the link has changed. */
    if (fstatat(folder, name, &target, 0) == 0 && may_follow(folder, &link, &target)) {
        int fd = openat(folder, name, (flags & ~(O_CREAT | O_TRUNC)) | O_CLOEXEC);
        if (fd < 0)
            return -1;
        if (fstat(fd, &opened) == 0 && file_status_is_same(&opened, &target) &&
            (!(flags & O_TRUNC) || !S_ISREG(opened.st_mode) || ftruncate(fd, 0) == 0))
            return fd;
        close(fd);
    }
    *refused = true;
    errno = EPERM;
    return -1;
}

static bool explain(const struct path *path, const char *name, bool refused, struct error *err)
{
    if (!refused)
        return error_system(err, errno, "cannot create %s", path->given);
    (void)error_set(err, "cannot write %s: %s is a symbolic link, which root does not write through",
                    path->given, name);
    return error_hint(err, "give the path that it leads to, if that is what you want");
}

/* Opens the folders of `route`, which starts at `from` unless it is absolute. */
static bool walk(struct path *path, int from, const char *route, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(route, "/", &names);
    const char *bare = *route ? "." : "";
    path->name = memory_string(names.count ? *vector_last(&names) : bare);
    path->folder = openat(from, *route == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool refused = false;
    size_t taken = 0;
    for (; path->folder >= 0 && taken + 1 < names.count; taken++) {
        AUTO_CLOSE int outer = path->folder;
        path->folder = open_guarded(outer, names.items[taken], O_PATH | O_DIRECTORY, &refused);
    }
    return path->folder >= 0 || explain(path, taken ? names.items[taken - 1] : "", refused, err);
}

bool path_open(struct path *path, const char *given, struct error *err)
{
    path->given = given;
    return walk(path, AT_FDCWD, given, err);
}

bool path_follow_links(struct path *path, struct error *err)
{
    for (int links = 0; links < MAX_LINKS; links++) {
        char route[PATH_MAX] = "";
        if (geteuid() == 0 || holds_descriptors(path->folder) ||
            readlinkat(path->folder, path->name, route, sizeof route - 1) < 0)
            return true;
        AUTO_PATH struct path link = *path;
        if (!walk(path, link.folder, route, err))
            return false;
    }
    return error_system(err, ELOOP, "cannot create %s", path->given);
}

void path_close(struct path *path)
{
    if (path->name)
        file_close(&path->folder);
    free(path->name);
    path->name = NULL;
}

bool path_check_file(const struct path *path, struct error *err)
{
    return !text_ends_with(path->given, "/") || error_system(err, EISDIR, "cannot create %s", path->given);
}

bool path_is_descriptor(const struct path *path)
{
    struct stat link;
    return fstatat(path->folder, path->name, &link, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(link.st_mode) &&
           holds_descriptors(path->folder);
}

bool path_is_planted(const struct path *path)
{
    struct stat link, target;
    return is_guarded_link(path->folder, path->name, &link) &&
           (fstatat(path->folder, path->name, &target, 0) != 0 || !may_follow(path->folder, &link, &target));
}

int path_write(const struct path *path, int flags, struct error *err)
{
    bool refused = false;
    int fd = open_guarded(path->folder, path->name, flags | O_WRONLY | O_NOCTTY, &refused);
    if (fd < 0)
        explain(path, "it", refused, err);
    return fd;
}

int path_create(const char *given, int flags, struct error *err)
{
    AUTO_PATH struct path path = {0};
    if (!path_open(&path, given, err) || !path_check_file(&path, err))
        return -1;
    return path_write(&path, flags | O_CREAT, err);
}
