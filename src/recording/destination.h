/*
 * Makes the file or directory for a new recording, private to its owner. What was there becomes PATH.old.
 * Nothing is ever written through a symlink to a file, and base/path.h says which others root follows.
 */
#pragma once

#include "base/error.h"

/* Expands %h, %p, %r and %%: the host, a pid, and the rank of an MPI or Slurm job. The caller frees the
 * result. */
char *destination_expand(const char *pattern, int pid, struct error *err);

bool destination_is_standard_output(const char *path);

/* Whether it is a FIFO, a device or "-", which cannot seek. */
bool destination_is_stream(const char *path);

/* These return a descriptor, or -1. */
int destination_open_stream(const char *path, bool *is_pipe, struct error *err);
int destination_open_directory(const char *path, struct error *err);
int destination_create_in(int directory, const char *name);

/* Whether opening the path should work. This leaves it as it is, and tries `draft` beside it. */
bool destination_check(const char *path, bool as_directory, const char *draft, struct error *err);

/* For a recording, whether a file or a directory. */
bool destination_rename(const char *from, const char *to, struct error *err);
bool destination_remove(const char *path, struct error *err);
