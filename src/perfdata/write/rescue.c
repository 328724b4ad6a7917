#include "perfdata/write/rescue.h"

#include "base/file.h"
#include "base/text.h"
#include "perfdata/write/occupant.h"

#include <errno.h>
#include <unistd.h>

static bool is_unlinked(const struct destination *destination)
{
    struct stat status;
    vector_each (fd, &destination->files)
        if (fstat(*fd, &status) == 0 && !status.st_nlink)
            return true;
    return false;
}

/* Returns the path that it has, for the caller to free, or NULL. */
static char *find(const struct destination *destination)
{
    struct stat ours, named;
    if (fstat(destination->draft.fd, &ours) == 0 && stat(destination->location, &named) == 0 &&
        file_status_is_same(&ours, &named))
        return memory_string(destination->location);
    AUTO_FREE char *descriptor = memory_format("/proc/self/fd/%d", destination->draft.fd);
    AUTO_FREE char *path = realpath(descriptor, NULL);
    /* NFS renames a file that is removed while it is open, and removes it when it is closed. */
    return path && !text_starts_with(text_base_name(path), ".nfs") ? memory_string(path) : NULL;
}

static bool copy_to(struct destination *destination, const char *path, struct error *err)
{
    CLEANUP(destination_close) struct destination copy;
    const int_vector *files = &destination->files;
    if (!destination_open(&copy, path, destination->is_directory ? (unsigned)files->count : 0, err))
        return false;
    for (size_t i = 0; i < files->count; i++)
        if (!file_copy(files->items[i], copy.files.items[i]))
            return error_system(err, errno, "cannot write %s", path);
    if (!destination_commit(&copy, err))
        return false;
    destination_keep(&copy);
    for (size_t i = 0; i < files->count; i++)
        dup3(copy.files.items[i], files->items[i], O_CLOEXEC);
    dup3(copy.draft.fd, destination->draft.fd, O_CLOEXEC);
    return true;
}

void rescue_add_paths(const char *path, string_vector *paths)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(path, "/", &names);
    const char *base = names.count ? *vector_last(&names) : "";
    if (names.count > 1)
        vector_push(paths, memory_format("%s.%d", path, getpid()));
    vector_push(paths, memory_format("%s.%d", base, getpid()));
    vector_push(paths, memory_format("/var/tmp/%s.%d", base, getpid()));
}

/* Takes the first path that is free. */
static char *save(struct destination *destination, struct error *err)
{
    const char *own = destination->location;
    CLEANUP(string_vector_free) string_vector paths = {0};
    vector_push(&paths, memory_string(own));
    rescue_add_paths(own, &paths);
    (void)error_set(err, "every other name is taken");
    vector_each (path, &paths)
        if (occupant_of(AT_FDCWD, *path) == OCCUPANT_NONE && copy_to(destination, *path, err))
            return memory_string(*path);
    (void)error_prefix(err, "%s was removed while it was being recorded, and cannot be saved", own);
    return NULL;
}

bool rescue_recording(struct destination *destination, struct error *err)
{
    if (destination->is_stream)
        return true;
    bool is_removed = is_unlinked(destination);
    if (!is_removed && !destination_commit(destination, err))
        return false;
    destination_keep(destination);
    char *path = is_removed ? NULL : find(destination);
    if (!path)
        path = save(destination, err);
    if (!path)
        return false;
    free(destination->location);
    destination->location = path;
    return true;
}
