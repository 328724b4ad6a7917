/*
 * Paths that are about to be written. Root may be working in a folder that others can change, so as root:
 *
 * - a link that another user made is followed only to something of that user's own;
 * - no link is followed to a regular file, except those of /dev and /proc that stand for descriptors.
 *
 * Any thread may call these.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* A name in a folder that is held open, so that nothing on the way to it can be swapped afterwards. */
struct path {
    int folder;
    char *name;
    const char *given; /* for messages */
};

/* `given` must outlive the path. Close it even after a failure. */
bool path_open(struct path *path, const char *given, struct error *err);
void path_close(struct path *path);
#define AUTO_PATH CLEANUP(path_close)

/* Fails if the path ends in a slash, and so cannot be a file's. */
bool path_check_file(const struct path *path, struct error *err);

/* Makes it the path that its name finally leads to, unless we are root or that is a descriptor. */
bool path_follow_links(struct path *path, struct error *err);

/* Whether it stands for a descriptor, as /dev/stdout and /dev/fd/3 do. */
bool path_is_descriptor(const struct path *path);

/* Whether the name is a link that must not be followed. */
bool path_is_planted(const struct path *path);

/* Opens the name for writing, with further flags such as O_CREAT and O_TRUNC. Returns -1 on failure. */
int path_write(const struct path *path, int flags, struct error *err);

/* Both steps at once, with O_CREAT. */
int path_create(const char *given, int flags, struct error *err);
