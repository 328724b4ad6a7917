/*
 * Makes the file or directory for a new recording, private to its owner. What was there becomes PATH.old.
 * Nothing is ever written through a symlink to a file, and base/path.h says which others root follows.
 */
#pragma once

#include "base/path.h"

/* In a directory, where its header is written before it replaces the last. */
#define DESTINATION_HEADER_DRAFT ".header"

/* Expands %h, %p, %r and %%: the host, a pid, and the rank of an MPI or Slurm job. The caller frees the
 * result. */
char *destination_expand(const char *pattern, int pid, struct error *err);

bool destination_is_standard_output(const char *path);

/* Whether it is a FIFO, a device or "-", which cannot seek. */
bool destination_is_stream(const char *path);

struct destination {
    struct path path;
    char *draft; /* the hidden name that it has until it is committed */
    bool is_stream;
};

/* Returns a descriptor, or -1. Close the destination either way. */
int destination_open(struct destination *destination, const char *path, bool as_directory, struct error *err);
int destination_create_in(int directory, const char *name);

/* Gives it its name. Call this once it can be read, so that nothing unreadable ever has that name. */
bool destination_commit(struct destination *destination, struct error *err);

/* Removes what was not committed. It leaves the descriptor open. */
void destination_close(struct destination *destination);

/* Whether opening the path should work. This leaves what is there as it is. */
bool destination_check(const char *path, bool as_directory, struct error *err);

/* For a recording, whether a file or a directory. */
bool destination_rename(const char *from, const char *to, struct error *err);
bool destination_remove(const char *path, struct error *err);
