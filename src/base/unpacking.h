/* How far compressed input may expand, so that a small file cannot fill the memory or the disk. */
#pragma once

#include "base/macros.h"

/* So much is allowed whatever the ratio. */
#define UNPACKING_ALLOWANCE (64 * MIB)

/* Ratios above what real data reaches. Records with stack copies, which are mostly unused, pack best. */
#define UNPACKING_RATIO_OF_RECORDS 8192
#define UNPACKING_RATIO_OF_GZIP 512
#define UNPACKING_RATIO_OF_SECTIONS 256

#define UNPACKING_LIMIT_TEXT "over the limit of 64 MiB plus %d times its size"

static inline bool unpacking_is_allowed(uint64_t unpacked, uint64_t packed, unsigned ratio)
{
    return unpacked <= UNPACKING_ALLOWANCE || (unpacked - UNPACKING_ALLOWANCE) / ratio <= packed;
}
