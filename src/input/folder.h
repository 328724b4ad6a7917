/* From a path that the user gave to the recordings that it stands for: itself, or those in a folder. */
#pragma once

#include "base/error.h"
#include "base/warnings.h"

struct member {
    char *path;
    bool found; /* in a folder, and not named by the user, so it may only be a regular file or a directory */
    uint64_t size, device, inode; /* 0 if unknown */
    int spool;                    /* a descriptor to read in place of the path, or 0 */
    bool is_cut;                  /* the spool holds gzip data that ended early */
};

typedef VECTOR(struct member) member_vector;

/* Appends them in the order of their names. What is passed over in a folder is noted. */
bool folder_list(const char *path, member_vector *members, struct warnings *warnings, struct error *err);
void folder_free(member_vector *members);

/* Whether a file is meant to be perf.data, to go by its name. */
bool folder_is_named_like_perf_data(const char *path);

/* Copies a pipe or a device to a temporary file, so that it can be opened more than once. */
bool folder_spool(struct member *member, struct error *err);

/* Whether writing to a path would harm one of them. */
bool folder_holds(const member_vector *members, const char *path);
