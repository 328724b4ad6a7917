#include "base/draft.h"

#include "base/fatal.h"
#include "base/file.h"
#include "base/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define PERMISSIONS (S_IRWXU | S_IRWXG | S_IRWXO)

/* These are never freed, since a signal handler on any thread may be reading them. */
struct draft_name {
    struct draft_name *next;
    atomic_bool is_used;
    int folder;
    char text[48];
};

static struct draft_name *_Atomic names;

static void remove_all(void)
{
    for (const struct draft_name *name = names; name; name = name->next)
        if (name->is_used)
            unlinkat(name->folder, name->text, 0);
}

static struct draft_name *take_name(int folder)
{
    struct draft_name *name = names;
    while (name && name->is_used)
        name = name->next;
    if (!name) {
        name = memory_new(struct draft_name);
        name->next = names;
        names = name;
        fatal_add_cleanup(remove_all);
    }
    /* On a shared file system, a pid is not enough. */
    snprintf(name->text, sizeof name->text, ".ringside.%d.%" PRIx64, getpid(), thread_now());
    name->folder = folder;
    name->is_used = true;
    return name;
}

static void release_name(struct draft *draft)
{
    draft->name->is_used = false;
    draft->name = NULL;
}

static void remove_name(struct draft *draft)
{
    unlinkat(draft->path.folder, draft->name->text, 0);
    release_name(draft);
}

const char *draft_hidden_name(const struct draft *draft)
{
    return draft->name->text;
}

static int create_directory(int folder, const char *name, mode_t mode)
{
    if (mkdirat(folder, name, mode) != 0)
        return -1;
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        unlinkat(folder, name, AT_REMOVEDIR);
    return fd;
}

bool draft_create(struct draft *draft, mode_t mode)
{
    int folder = draft->path.folder;
    draft->name = take_name(folder);
    const char *name = draft->name->text;
    draft->fd = S_ISDIR(mode) ? create_directory(folder, name, mode & PERMISSIONS)
                              : openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (draft->fd < 0)
        release_name(draft);
    draft->is_pending = draft->fd >= 0;
    return draft->is_pending;
}

bool draft_rename(struct draft *draft)
{
    if (renameat(draft->path.folder, draft->name->text, draft->path.folder, draft->path.name) != 0)
        return false;
    release_name(draft);
    draft->is_pending = false;
    return true;
}

/* Whether a failure may leave the file itself writable, as in a folder that is not ours. */
static bool may_write_in_place(int code)
{
    return code == EACCES || code == EPERM || code == EROFS || code == EBUSY;
}

/* Returns whether the draft can take the old file's place and differ from it in nothing but contents. */
static bool copy_attributes(const struct draft *draft, const struct stat *old)
{
    if (old->st_nlink > 1 || fchown(draft->fd, old->st_uid, old->st_gid) != 0)
        return false;
    (void)fchmod(draft->fd, old->st_mode & PERMISSIONS); /* some file systems have no modes */
    return true;
}

/* A draft without a name will be copied into the old file. */
static bool create_like(struct draft *draft, const struct stat *old)
{
    if (faccessat(draft->path.folder, draft->path.name, W_OK, AT_EACCESS) != 0)
        return false;
    if (draft_create(draft, 0600)) {
        if (!copy_attributes(draft, old))
            remove_name(draft);
        return true;
    }
    if (may_write_in_place(errno))
        draft->fd = file_open_temporary();
    draft->is_pending = draft->fd >= 0;
    return draft->is_pending;
}

bool draft_open(struct draft *draft, const char *given, struct error *err)
{
    *draft = (struct draft){.fd = -1};
    struct path *path = &draft->path;
    if (!path_open(path, given, err) || !path_check_file(path, err) || !path_follow_links(path, err))
        return false;
    struct stat old;
    bool exists = fstatat(path->folder, path->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists && errno != ENOENT)
        return error_system(err, errno, "cannot create %s", given);
    if (exists && !S_ISREG(old.st_mode)) {
        /* The shell has emptied what /dev/stdout stands for, unless the user asked it not to. */
        draft->fd = path_write(path, O_APPEND, err);
        return draft->fd >= 0;
    }
    bool created = exists ? create_like(draft, &old) : draft_create(draft, 0666);
    return created || error_system(err, errno, "cannot create %s", given);
}

/* It makes sure of the room first, and lets no signal in, so that the old contents go only for the new. */
static bool overwrite(int from, int to)
{
    struct stat status;
    if (fstat(from, &status) != 0)
        return false;
    if (status.st_size && fallocate(to, FALLOC_FL_KEEP_SIZE, 0, status.st_size) != 0 && errno != EOPNOTSUPP)
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool copied = file_copy(from, to) && ftruncate(to, status.st_size) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return copied;
}

/* The path is looked up afresh, since its folder may have been removed and made again. */
static bool copy_into_place(struct draft *draft, struct error *err)
{
    AUTO_CLOSE int fd = path_create(draft->path.given, 0, err);
    if (fd < 0)
        return false;
    if (!overwrite(draft->fd, fd))
        return error_system(err, errno, "cannot write to %s", draft->path.given);
    dup3(fd, draft->fd, O_CLOEXEC);
    draft->is_pending = false;
    return true;
}

bool draft_commit(struct draft *draft, struct error *err)
{
    /* NFS reports a full disk only when a descriptor is closed. */
    int copy = dup(draft->fd);
    if (copy >= 0 && close(copy) != 0)
        return error_system(err, errno, "cannot write to %s", draft->path.given);
    if (!draft->is_pending || (draft->name && draft_rename(draft)))
        return true;
    /* With ENOENT, someone has removed the draft. */
    if (draft->name && errno != ENOENT && !may_write_in_place(errno))
        return error_system(err, errno, "cannot replace %s", draft->path.given);
    return copy_into_place(draft, err);
}

bool draft_check(const char *given, struct error *err)
{
    struct stat status;
    /* Opening and closing a FIFO would end its reader. */
    if (stat(given, &status) == 0 && S_ISFIFO(status.st_mode))
        return true;
    AUTO_DRAFT struct draft trial;
    return draft_open(&trial, given, err);
}

void draft_close(struct draft *draft)
{
    if (draft->name)
        remove_name(draft);
    if (draft->path.name)
        file_close(&draft->fd);
    path_close(&draft->path);
}
