#include "base/arena.h"

#include "base/memory.h"

#include <string.h>

#define MIN_BLOCK (1 * KIB)
#define MAX_BLOCK (2 * MIB)

struct arena_block {
    struct arena_block *previous;
    size_t size;
};

static void add_block(struct arena *arena, size_t needed)
{
    size_t size = arena->last ? MIN(arena->last->size * 2, MAX_BLOCK) : MIN_BLOCK;
    size = MAX(size, needed + sizeof(struct arena_block));
    struct arena_block *block = memory_large(size);
    *block = (struct arena_block){arena->last, size};
    *arena = (struct arena){block, (char *)(block + 1), size - sizeof *block};
}

void *arena_allocate(struct arena *arena, size_t size)
{
    size = align_up(size, 8);
    if (unlikely(size >= arena->left))
        add_block(arena, size);
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = memcpy(arena_allocate(arena, length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_text(arena, string, strlen(string));
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->last, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *arena = (struct arena){0};
}
