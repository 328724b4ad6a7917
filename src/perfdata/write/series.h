/*
 * The files that one recorder leaves, named as perf names them: PATH.TIMESTAMP. A file is written under
 * another name, and gets that one only when it is complete. One thread at a time.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

struct series {
    char *path;
    char *draft;    /* a hidden name beside it */
    size_t most;    /* files to keep, or 0 for all */
    uint64_t stamp; /* of the latest, in hundredths of a second */
    char *latest;
    string_vector kept;
};

void series_open(struct series *series, const char *path, size_t most);
void series_close(struct series *series);

/* Gives the recording at `from` the next name. Returns that, which is valid until the next call; or NULL. */
const char *series_publish(struct series *series, const char *from, struct error *err);

/* Counts a published file among those to keep, and removes the oldest of them if there are now too many. */
void series_retain(struct series *series, const char *name);
