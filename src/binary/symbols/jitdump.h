/* The jitdump format: a header, and entries that each start with their kind, size and time. */
#pragma once

#include "base/file.h"

#define JITDUMP_MAGIC 0x4A695444
#define JITDUMP_HEADER_SIZE 40
#define JITDUMP_FLAG_CPU_COUNTER 1
#define JITDUMP_ENTRY_HEADER_SIZE 16

enum {
    JITDUMP_CODE_LOAD = 0,
    JITDUMP_CODE_MOVE = 1,
    JITDUMP_UNWINDING_INFO = 4, /* for the next load */
};

struct jitdump_header {
    uint32_t size;
    bool monotonic; /* its times are CLOCK_MONOTONIC's, and not the CPU's own counter */
};

/* Returns false if it is not a jitdump file in this machine's byte order. */
static inline bool jitdump_read_header(int fd, struct jitdump_header *out)
{
    uint8_t header[JITDUMP_HEADER_SIZE];
    if (file_read_at(fd, header, sizeof header, 0) != sizeof header || load_u32(header) != JITDUMP_MAGIC)
        return false;
    *out = (struct jitdump_header){load_u32(header + 8), !(load_u64(header + 32) & JITDUMP_FLAG_CPU_COUNTER)};
    return true;
}
