#include "lib/trace/memlock.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t find_limit(void)
{
    struct rlimit limit;
    if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    return limit.rlim_cur;
}

/* The kernel refuses to discard a locked page. */
static enum memlock_mode mode_of_fresh(void *page, size_t size)
{
    unsigned char resident = 0;
    if (madvise(page, size, MADV_DONTNEED) == 0 || errno != EINVAL)
        return MEMLOCK_NONE;
    mincore(page, size, &resident);
    return resident & 1 ? MEMLOCK_RESIDENT : MEMLOCK_ON_FAULT;
}

void *memlock_map_private(size_t size, enum memlock_mode *mode)
{
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    *mode = mode_of_fresh(page, size);
    return page;
}

void memlock_apply(const uint8_t *memory, size_t size, enum memlock_mode mode)
{
    if (find_limit() == UINT64_MAX)
        mlock2(memory, size, mode == MEMLOCK_ON_FAULT ? MLOCK_ONFAULT : 0);
    for (size_t at = 0; mode == MEMLOCK_RESIDENT && at < size; at += (size_t)getpagesize())
        (void)*(const volatile uint8_t *)(memory + at);
}

static bool imports_mlockall(const ElfW(Dyn) * dynamic, uintptr_t bias)
{
    static const char name[] = "mlockall";
    uintptr_t strings = 0;
    size_t size = 0;
    for (; dynamic->d_tag != DT_NULL; dynamic++) {
        if (dynamic->d_tag == DT_STRTAB)
            strings = dynamic->d_un.d_ptr;
        if (dynamic->d_tag == DT_STRSZ)
            size = dynamic->d_un.d_val;
    }
    /* Some loaders have relocated the address, and some have not. */
    return strings &&
           memmem((const char *)(strings < bias ? strings + bias : strings), size, name, sizeof name);
}

static bool executable_calls_mlockall(void)
{
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)getauxval(AT_PHDR);
    /* In a dynamic executable, PT_PHDR comes first. */
    if (!headers || headers->p_type != PT_PHDR)
        return false;
    uintptr_t bias = (uintptr_t)headers - headers->p_vaddr;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
        if (headers[i].p_type == PT_DYNAMIC)
            return imports_mlockall((const ElfW(Dyn) *)(bias + headers[i].p_vaddr), bias);
    return false;
}

uint64_t memlock_address_space_limit(void)
{
    uint64_t limit = find_limit();
    return limit != UINT64_MAX && executable_calls_mlockall() ? limit : UINT64_MAX;
}
