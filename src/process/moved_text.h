/*
 * Finds the text of a binary that a process has replaced with a copy at the same address, as databases and
 * runtimes do to put it on huge pages. For the model's writer.
 *
 * The kernel reports no munmap(), so the same records could mean JIT code where a library once was. They
 * cannot if the binary is one that is never unloaded.
 */
#pragma once

#include "event/sideband.h"
#include "process/space.h"

typedef VECTOR(struct mapping) mapping_vector;

/* The pages of a segment, loaded at `bias`, that lie in a range. It has no object, and may end before it
 * starts. */
struct mapping moved_text_clip(const GElf_Phdr *segment, uint64_t bias, struct address_range range);

/* Appends the text that a new mapping covers, if that could be a copy. `space` is as it was before. */
void moved_text_find_under(const struct space *space, const struct sideband_mmap *mmap, mapping_vector *out);

/* The same for a mapping that perf listed from /proc, where only the rest of the text is left, beside the
 * copy. */
void moved_text_find_beside(const struct space *space, const struct sideband_mmap *mmap,
                            const struct mapping *mapping, mapping_vector *out);

/* Whether text that was found is of the program, of a library that it was linked with, or marked to stay. */
bool moved_text_is_permanent(const struct space *space, const struct mapping *text);
