/* Finding a recording that was moved while it was being written, and saving one that was removed. */
#pragma once

#include "perfdata/write/destination.h"

/*
 * Commits the destination for good, and sets its `location` to where it is now. One that has been removed is
 * copied to a path that is free, and its descriptors then refer to the copy. A directory's header is not
 * copied.
 */
bool rescue_recording(struct destination *destination, struct error *err);

/* Appends the places to try for a recording that cannot be at `path`: beside it, here, and in /var/tmp. */
void rescue_add_paths(const char *path, string_vector *paths);
