#include "perfdata/write/destination.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "perfdata/format.h"
#include "perfdata/write/occupant.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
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

/* The type of a FIFO, a device or a descriptor's file that the path may be followed to, or 0. */
static mode_t special_type(const struct path *path)
{
    struct stat status;
    if (fstatat(path->folder, path->name, &status, 0) != 0 || path_is_planted(path))
        return 0;
    if ((S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) && !path_is_descriptor(path))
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
    return openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool is_fit(const char *path, bool as_directory, struct error *err)
{
    if (as_directory && destination_is_stream(path))
        return error_set(err, "--threads writes a directory, so it cannot write to %s", path);
    if (destination_is_standard_output(path) && isatty(STDOUT_FILENO))
        return error_set(err, "will not write a recording to a terminal; pipe it, or give -o FILE");
    return true;
}

static bool check_occupant(const struct path *path, enum occupant occupant, struct error *err)
{
    if (occupant != OCCUPANT_FOLDER)
        return true;
    (void)error_set(err, "cannot write %s: it is a directory that holds more than a recording", path->given);
    return error_hint(err, "to record into it, name a file: -o %s/perf.data", path->given);
}

static bool open_draft(struct destination *destination, unsigned parts, struct error *err)
{
    struct draft *draft = &destination->draft;
    const struct path *path = &draft->path;
    if (!check_occupant(path, occupant_of(path->folder, path->name), err))
        return false;
    if (!parts && !path_check_file(path, err))
        return false;
    if (!draft_create(draft, parts ? S_IFDIR | 0700 : 0600))
        return error_system(err, errno, "cannot create %s", path->given);
    /* This tells `repair`, and the next recorder, that the writer is alive. */
    flock(draft->fd, LOCK_EX | LOCK_NB);
    if (!parts)
        vector_push(&destination->files, draft->fd);
    for (unsigned i = 0; i < parts; i++) {
        AUTO_FREE char *name = memory_format(FORMAT_DIRECTORY_PART, i);
        int fd = destination_create_in(draft->fd, name);
        if (fd < 0)
            return error_system(err, errno, "cannot create %s", path->given);
        vector_push(&destination->files, fd);
    }
    return true;
}

bool destination_open(struct destination *destination, const char *given, unsigned parts, struct error *err)
{
    *destination =
        (struct destination){.draft.fd = -1, .is_directory = parts, .location = memory_string(given)};
    struct draft *draft = &destination->draft;
    bool standard = destination_is_standard_output(given);
    if (!is_fit(given, parts, err) || (!standard && !path_open(&draft->path, given, err)))
        return false;
    mode_t type = standard ? S_IFIFO : special_type(&draft->path);
    if (!type)
        return open_draft(destination, parts, err);
    destination->is_stream = true;
    if (type == S_IFBLK)
        return error_system(err, ENOTSUP, "cannot create %s", given);
    draft->fd = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : path_write(&draft->path, O_APPEND, err);
    if (draft->fd < 0)
        return standard ? error_system(err, errno, "cannot create %s", given) : false;
    (void)fcntl(draft->fd, F_SETPIPE_SZ, (int)MIB);
    vector_push(&destination->files, draft->fd);
    return true;
}

/* NAME.old, or if that must stay, the first of NAME.1.old, NAME.2.old and so on that need not. */
static char *choose_old_name(const struct path *path, struct warnings *warnings)
{
    for (unsigned number = 0;; number++) {
        char *name =
            number ? memory_format("%s.%u.old", path->name, number) : memory_format("%s.old", path->name);
        enum occupant occupant = occupant_of(path->folder, name);
        if (occupant != OCCUPANT_NONE && occupant != OCCUPANT_RECORDING) {
            free(name);
            continue;
        }
        if (number && warnings)
            warnings_add(warnings,
                         "%s.old is not a finished recording, so it stays; the previous %s is now %s",
                         path->name, path->name, name);
        return name;
    }
}

static bool move(const struct path *path, const char *from, const char *to, struct error *err)
{
    return renameat(path->folder, from, path->folder, to) == 0 ||
           error_system(err, errno, "cannot replace %s: cannot rename %s", path->given, from);
}

/* Hides what is to be removed, so that it can be put back. */
static bool displace(struct destination *destination, const char *name, struct error *err)
{
    AUTO_FREE char *hidden = memory_format(".ringside.%d.%" PRIx64 ".old", getpid(), thread_now());
    if (!move(&destination->draft.path, name, hidden, err))
        return false;
    destination->displaced = memory_string(hidden);
    return true;
}

static bool make_way(struct destination *destination, struct error *err)
{
    const struct path *path = &destination->draft.path;
    enum occupant occupant = occupant_of(path->folder, path->name);
    if (occupant == OCCUPANT_NONE)
        return true;
    if (occupant == OCCUPANT_EMPTY)
        return displace(destination, path->name, err);
    if (!check_occupant(path, occupant, err))
        return false;
    const char *old = destination->old = choose_old_name(path, destination->warnings);
    if (occupant_of(path->folder, old) == OCCUPANT_RECORDING && !displace(destination, old, err))
        return false;
    return move(path, path->name, old, err);
}

static void forget_replaced(struct destination *destination)
{
    free(destination->old);
    free(destination->displaced);
    destination->old = destination->displaced = NULL;
}

static void move_back(const struct path *path, const char *from, const char *to)
{
    if (from && occupant_of(path->folder, to) == OCCUPANT_NONE)
        renameat(path->folder, from, path->folder, to);
}

/* Undoes as much as make_way() did. */
static void put_back(struct destination *destination)
{
    const struct path *path = &destination->draft.path;
    move_back(path, destination->old, path->name);
    move_back(path, destination->displaced, destination->old ? destination->old : path->name);
    forget_replaced(destination);
}

bool destination_commit(struct destination *destination, struct error *err)
{
    struct draft *draft = &destination->draft;
    if (!draft->is_pending)
        return true;
    if (make_way(destination, err)) {
        if (draft_rename(draft))
            return true;
        (void)error_system(err, errno, "cannot create %s", draft->path.given);
    }
    put_back(destination);
    return false;
}

void destination_keep(struct destination *destination)
{
    if (destination->displaced)
        occupant_remove(destination->draft.path.folder, destination->displaced);
    forget_replaced(destination);
    destination->is_kept = true;
}

static bool has_its_name(const struct draft *draft)
{
    struct stat ours, named;
    return fstat(draft->fd, &ours) == 0 &&
           fstatat(draft->path.folder, draft->path.name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           file_status_is_same(&ours, &named);
}

void destination_close(struct destination *destination)
{
    struct draft *draft = &destination->draft;
    if (draft->is_pending) {
        occupant_remove(draft->path.folder, draft_hidden_name(draft));
    } else if (!destination->is_kept && !destination->is_stream && has_its_name(draft)) {
        occupant_remove(draft->path.folder, draft->path.name);
        put_back(destination);
    }
    destination_keep(destination);
    for (size_t i = 0; destination->is_directory && i < destination->files.count; i++)
        close(destination->files.items[i]);
    vector_free(&destination->files);
    free(destination->location);
    file_close(&draft->fd);
    draft_close(draft);
}

bool destination_check(const char *given, bool as_directory, struct error *err)
{
    if (destination_is_stream(given))
        return is_fit(given, as_directory, err);
    CLEANUP(destination_close) struct destination trial;
    return destination_open(&trial, given, as_directory, err);
}
