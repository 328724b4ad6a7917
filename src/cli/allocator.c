/*
 * Makes a failed allocation in any library end the program, as one of our own does.
 *
 * libdw uses some blocks unchecked, and reports other failures just as it does a missing entry. libtraceevent
 * prints less, and qsort() changes to an unstable sort. The program's own malloc() comes first in the
 * loader's search, so all of them call these, which pass each request on to the next definition.
 */
#include "base/memory.h"
#include "cli/console.h"

#include <dlfcn.h>
#include <errno.h>

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
} next;

/*
 * This runs before there is a second thread, since starting one allocates. Before glibc 2.34, dlsym() itself
 * calls calloc(), and can do without: then this returns false.
 */
static bool find_next(void)
{
    static volatile bool started;
    if (started)
        return false;
    started = true;
    /* Libraries allocate before main() runs. */
    memory_set_exhaustion_handler(console_out_of_memory);
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    return true;
}

/* A size that no machine could supply comes of damaged input, and is left for the library to refuse. */
static void *checked(void *block, size_t size)
{
    if (!block && size && size <= PTRDIFF_MAX)
        memory_exhausted(size);
    return block;
}

void *malloc(size_t size)
{
    if (!next.malloc && !find_next())
        return NULL;
    return checked(next.malloc(size), size);
}

void *calloc(size_t nmemb, size_t size)
{
    if (!next.calloc && !find_next())
        return NULL;
    size_t total;
    if (__builtin_mul_overflow(nmemb, size, &total))
        total = SIZE_MAX;
    return checked(next.calloc(nmemb, size), total);
}

void *realloc(void *ptr, size_t size)
{
    if (!next.realloc && !find_next())
        return NULL;
    return checked(next.realloc(ptr, size), size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    if (!next.posix_memalign && !find_next())
        return ENOMEM;
    int code = next.posix_memalign(memptr, alignment, size);
    if (code == ENOMEM)
        checked(NULL, size);
    return code;
}
