/*
 * Looks in a running process for text that it has replaced with a copy: see process/moved_text.h. The process
 * can show what records cannot: which libraries are still loaded, and, if we `may_read` it, what the memory
 * holds. Any thread may call these.
 */
#pragma once

#include "capture/target/procfs.h"
#include "process/space.h"

/* An MMAP2 of the original file for each copy among all a process's mappings. They must follow the others. */
void text_copies_synthesize(const struct procfs_maps *maps, int pid, bool may_read,
                            const struct sideband_stamp *stamp, struct buffer *out);

/* Whether text that the model takes for moved really is. */
bool text_copies_confirm(int pid, bool may_read, const struct mapping *text, bool is_permanent);
