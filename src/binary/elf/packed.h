/* ELF files that are compressed whole with xz, zstd or gzip, as kernel modules and MiniDebugInfo are. */
#pragma once

#include "binary/elf/image.h"

/* Returns NULL, with errno set to EBADMSG if the data is damaged or unpacks to over 256 MiB. */
struct image *packed_image(struct bytes packed, const char *name);

/* Like image_open(), for a file that may be compressed. */
struct image *packed_open(const char *path);
