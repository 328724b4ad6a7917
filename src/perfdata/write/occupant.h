/* Proves that a file is a recording before it is removed, so that a user's own never is. Any thread. */
#pragma once

#include <stdbool.h>

enum occupant {
    OCCUPANT_NONE,
    OCCUPANT_EMPTY,          /* a file or a directory with nothing in it */
    OCCUPANT_RECORDING,      /* perf.data, or a directory of a header and its parts and nothing else */
    OCCUPANT_LIVE_RECORDING, /* one that a recorder is still writing */
    OCCUPANT_LINK,
    OCCUPANT_FOLDER, /* one that holds anything else */
    OCCUPANT_OTHER,  /* which includes what we may not read */
};

/* What has this name in the folder. No link is followed. */
enum occupant occupant_of(int folder, const char *name);

/* Removes a file, or a directory of a header and its parts. On failure, errno says why. */
bool occupant_remove(int folder, const char *name);
