/*
 * Rebuilds a library from the memory of a process that has it loaded.
 *
 * Only root can open a mapped file that has been deleted, as every package upgrade leaves behind. What was
 * loaded is still enough for its build ID, unwind rules and exported names.
 */
#pragma once

#include "binary/elf/image.h"

/* The file's `offset` is mapped at `start`. Returns NULL unless the memory is readable 64-bit ELF. */
struct image *loaded_image(int32_t pid, uint64_t start, uint64_t offset, const char *name);
