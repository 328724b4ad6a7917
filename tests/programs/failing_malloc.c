/*
 * For LD_PRELOAD: fails allocation number $FAIL_AT, counting from 1 once the libraries have started. With 0,
 * it fails none, and prints how many there were.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_long count;
static long fail_at = -1;

__attribute__((constructor)) static void start(void)
{
    const char *text = getenv("FAIL_AT");
    fail_at = text ? strtol(text, NULL, 10) : 0;
}

__attribute__((destructor)) static void finish(void)
{
    if (!fail_at)
        fprintf(stderr, "%ld allocations\n", count);
}

static bool fails(void)
{
    if (fail_at < 0 || ++count != fail_at)
        return false;
    errno = ENOMEM;
    return true;
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

void *malloc(size_t size)
{
    return fails() ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : NEXT(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails() ? NULL : NEXT(realloc)(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : NEXT(aligned_alloc)(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return fails() ? ENOMEM : NEXT(posix_memalign)(memptr, alignment, size);
}
