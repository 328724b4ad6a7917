/*
 * Creates the file or directory for a new recording, private to its owner. What was there becomes PATH.old,
 * and nothing is removed but an older recording or an empty file. Nothing is ever written through a symlink
 * to a file, and base/path.h says which others root follows. For the main thread.
 */
#pragma once

#include "base/draft.h"
#include "base/warnings.h"

/* Expands %h, %p, %r and %%: the host, a pid, and an MPI or Slurm rank. The caller frees the result. */
char *destination_expand(const char *pattern, int pid, struct error *err);

bool destination_is_standard_output(const char *path);

/* Whether it is a FIFO, a device or "-", which cannot seek. */
bool destination_is_stream(const char *path);

struct destination {
    struct draft draft; /* the file, the stream or the directory */
    int_vector files;   /* that take the records: the draft's own descriptor, or the directory's parts */
    char *location;     /* the path at which it was last seen */
    struct warnings *warnings; /* for the caller to set, to hear of an unusual name for the old file */
    bool is_stream, is_directory, is_kept;
    char *old;       /* the name that the previous file was given */
    char *displaced; /* the hidden name of what had to go, until it is removed */
};

/* With `parts`, it is a directory of so many files. Close the destination even after a failure. */
bool destination_open(struct destination *destination, const char *path, unsigned parts, struct error *err);
int destination_create_in(int directory, const char *name);

/* Gives it its name. Call this once it can be read, so that nothing unreadable ever has that name. */
bool destination_commit(struct destination *destination, struct error *err);

/* Makes the commit final. */
void destination_keep(struct destination *destination);

/* Unless it was kept, removes it and leaves the folder as it was found. */
void destination_close(struct destination *destination);

/* Whether opening the path should work. This leaves what is there as it is. */
bool destination_check(const char *path, bool as_directory, struct error *err);
