/* File operations that finish or fail whole. On failure, errno says why. Any thread may call them. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

void file_close(int *fd);
#define AUTO_CLOSE CLEANUP(file_close)

/*
 * Opens an untrusted path for reading, if it is a regular file. Anything else fails with EINVAL and is
 * never opened, since opening a FIFO blocks and opening a device can act on it. `flags` is 0 or
 * O_NOFOLLOW, and `status` may be NULL.
 */
int file_open_regular(int directory, const char *path, int flags, struct stat *status);

/* An unnamed file in $TMPDIR, or else /var/tmp or /tmp. */
int file_open_temporary(void);

/* Reads until `size` bytes or the end of the file, and returns how many, or -1. */
ssize_t file_read_at(int fd, void *data, size_t size, uint64_t offset);

/* Appends the rest of an open file, or the whole of a named one. */
bool file_read_rest(int fd, struct buffer *out);
bool file_read(int directory, const char *path, struct buffer *out);

/* Reads a one-line file, as in /proc and /sys. The caller frees the result, which may be NULL. */
PRINTF_LIKE(2) char *file_read_line(int directory, const char *path_format, ...);

/* Reads a file that holds one decimal number. */
int64_t file_read_number(int directory, const char *path, int64_t fallback);

/* Appends the names in a directory, sorted, leaving out those that start with a dot. */
bool file_list(int directory, const char *path, string_vector *names);

/* The same, leaving out only "." and "..". */
bool file_list_all(int directory, const char *path, string_vector *names);

bool file_write(int fd, struct bytes bytes);
bool file_write_at(int fd, struct bytes bytes, uint64_t offset);

/* Writes the whole of one file at the position of another. */
bool file_copy(int from, int to);

static inline bool file_status_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

bool file_is_same(const char *path, const char *other);

/*
 * Makes a mapped file that shrinks read as zeros, where it would raise SIGBUS. This sets a handler for
 * the whole process, so the program calls it, once.
 */
void file_survive_shrinking_maps(void);
