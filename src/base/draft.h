/*
 * The one way to replace a file: write a draft beside it under a hidden name, and rename that on success.
 *
 * Until then the old file is untouched. A draft is removed if it is closed first, or if the process dies as
 * base/fatal.h describes. For the main thread.
 */
#pragma once

#include "base/path.h"

#include <sys/types.h>

/* All zeros is one that is closed. */
struct draft {
    struct path path; /* what it replaces */
    int fd;
    struct draft_name *name; /* NULL if it has none, or has been renamed */
    bool is_pending;         /* what is written has yet to reach the path */
};

/*
 * Starts new contents for a path, which keeps its mode, owner and links. A symlink is followed as base/path.h
 * allows. A device, a FIFO or a link to a descriptor is written to directly. Close the draft even after a
 * failure.
 */
bool draft_open(struct draft *draft, const char *given, struct error *err);

/* Puts it in place. The descriptor stays open. */
bool draft_commit(struct draft *draft, struct error *err);

/* Whether opening one should work. This leaves what is there as it is. */
bool draft_check(const char *given, struct error *err);

void draft_close(struct draft *draft);
#define AUTO_DRAFT CLEANUP(draft_close)

/*
 * The steps alone, for a draft whose path is open. On failure, errno says why. With S_IFDIR in the mode it is
 * a directory, which the caller must remove if it is not renamed.
 */
bool draft_create(struct draft *draft, mode_t mode);
bool draft_rename(struct draft *draft);

/* The name that it has in the path's folder until it is renamed. */
const char *draft_hidden_name(const struct draft *draft);
