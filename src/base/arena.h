/* Many small allocations that never move and are freed together. One thread at a time. */
#pragma once

#include "base/macros.h"

/* All zeros is an empty arena. */
struct arena {
    struct arena_block *last;
    char *next;
    size_t left;
};

/* Aligned to 8 bytes, and not zeroed. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_text(struct arena *arena, const char *text, size_t length);
char *arena_string(struct arena *arena, const char *string);
void arena_free(struct arena *arena);
