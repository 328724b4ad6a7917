/*
 * Takes hold of a running process's files while they can still be reached: it may be in a container,
 * and it or its binaries may be gone by the time names are wanted.
 */
#pragma once

#include "binary/object.h"

/* A mapping of a live process. The file is known by its build ID, or else by its inode. */
struct running_mapping {
    int32_t pid;
    uint64_t start, end, offset;
    const char *path;
    struct build_id build_id;
    uint64_t inode;
};

/* Appends the paths that may lead to the file. */
void running_list_paths(const struct running_mapping *mapping, string_vector *paths);

/* Opens the very file that is mapped, or failing that what was loaded of it, or returns NULL. */
struct image *running_open(const struct running_mapping *mapping);

/* Gives the object its image, which it takes over unless it has one. */
void running_capture(struct object *object, struct image *image, int32_t pid);

/*
 * Says where the object's file is mapped, without waiting for the object's lock or for any file. One thread
 * at a time. If it returns true, the caller is to have the file opened soon.
 */
bool running_announce(struct object *object, const struct running_mapping *mapping);

/* Opens and captures that file, unless that has been done. The caller has the lock. */
void running_open_announced(struct object *object);

/* Learns where a process's JIT files will be, and whose. */
void running_capture_jit(struct object *object, int32_t pid);

/* Gives a process's JIT object the open map that we had Node write. The object closes it. */
void running_adopt_node_map(struct object *object, int fd);

/* A process's pid as it sees it, and a time shortly before it started. Each is 0 if it is not known. */
int32_t running_inner_pid(int32_t pid);
time_t running_start_time(int32_t pid);
