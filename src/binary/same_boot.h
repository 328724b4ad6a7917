/*
 * Tells whether a recording that does not name its kernel was made under the one that is running. A perf that
 * is killed leaves such a file, since it writes the kernel's release and build ID last.
 *
 * Any thread may call this, once there has been a sample.
 */
#pragma once

#include "binary/object.h"

#include <time.h>

/* Notes when the recording's file was being written, by the clock of its samples as that runs in this boot.
 */
void same_boot_date_file(struct object_origin *origin, int fd, clockid_t clock);

/* The first sample must fall in that time, and the kernel's code must start and end where it does now. */
bool same_boot_is_proven(struct objects *objects);
