/* What an ELF file tells the dynamic loader about itself. One thread at a time for each image. */
#pragma once

#include "binary/elf/image.h"

struct dynamic {
    char *soname; /* or NULL */
    string_vector needed;
    bool is_executable;
    bool never_unloads; /* it was linked with -z nodelete */
};

struct dynamic dynamic_read(const struct image *image);
void dynamic_free(struct dynamic *dynamic);

/* The address of a symbol that it exports, or 0. */
uint64_t dynamic_symbol(const struct image *image, const char *name);
