/* The pieces of code in a jitdump file, with their unwind records. One thread at a time. */
#pragma once

#include "binary/elf/image.h"

struct jit_load {
    uint64_t start, size, time, index;
    uint64_t code_offset, eh_frame_offset, eh_frame_size; /* in the file */
};

/* All zeros is ready for use. */
struct jit_loads {
    VECTOR(struct jit_load) all;
    uint64_t read_until;
    bool monotonic;
    struct jit_load next; /* its unwind record alone */
};

/* Reads the whole entries that have been added since the last call. */
void jit_loads_update(struct jit_loads *loads, int fd);
void jit_loads_free(struct jit_loads *loads);

/* The code that was at an address at a time on CLOCK_MONOTONIC, or NULL. With UINT64_MAX, the last. */
const struct jit_load *jit_loads_find(const struct jit_loads *loads, uint64_t address, uint64_t time);

/* The code and its .eh_frame as a binary, at the addresses that they had. Returns NULL if they cannot be
 * read. */
struct image *jit_load_open(const struct jit_load *load, int fd, const struct arch *arch);
