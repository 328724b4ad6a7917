/* Which code object a mapping record stands for. Any thread may call this. */
#pragma once

#include "event/sideband.h"
#include "process/space.h"

/* What kind of object the record maps, going by its path and flags. */
enum object_kind classify_kind(const struct sideband_mmap *mmap);

struct mapping classify_mapping(struct objects *objects, const struct sideband_mmap *mmap);

/* Whether it maps memory of a kind that programs copy their text to. */
bool classify_may_be_copy(const struct sideband_mmap *mmap);

/* Whether this is a JIT compiler announcing its jitdump file by mapping it. */
bool classify_is_jit_dump(const struct sideband_mmap *mmap);
