/*
 * This process's shared memory file, and how recorders come to know of it. All of it is signal-safe, but only
 * region_allot() and region_map() may run on several threads at once.
 */
#pragma once

#include "lib/trace/layout.h"
#include "lib/trace/memlock.h"

#include <sys/types.h>

struct region {
    struct layout_header *header; /* NULL if there is no file */
    void *beacon;
    int fd;
    dev_t device;
    ino_t inode;
    uint64_t size, used;
};

/* Makes the file, and hands it to the recorder if `invitation` is not NULL. Returns 0 or an errno value. */
int region_open(struct region *region, enum layout_clock clock, const struct layout_invitation *invitation);

/* Lanes are the caller's to unmap. */
void region_close(struct region *region);

/* Returns the offset of a new part of the file, or 0 if there is no room. */
uint64_t region_allot(struct region *region, size_t size);

/* Returns NULL on failure. */
uint8_t *region_map(const struct region *region, uint64_t offset, size_t size, enum memlock_mode mode);
