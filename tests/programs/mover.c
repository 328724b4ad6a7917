/*
 * A library that replaces code with a copy at the same address, as $MOVE says: "HOW PART [LIBRARY]".
 *
 * Without a library it does that to the program, when it is preloaded. With one, its enter() loads that,
 * moves its code and calls it. PART is the text, its head or its tail, or all of the binary. With $FORK, a
 * child goes on in the program's place.
 */
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CODE (PROT_READ | PROT_EXEC)
#define DATA (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

void enter(double milliseconds);

static char how[32], part[32], library[4096];
static char *start, *end;

static int is(const char *word, const char *other)
{
    return strcmp(word, other) == 0;
}

static void require(int condition)
{
    if (!condition)
        abort();
}

static int find_range(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    (void)context;
    if (!is(info->dlpi_name, library))
        return 0;
    uintptr_t page = (uintptr_t)getpagesize();
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t address = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(is(part, "all") || (segment->p_flags & PF_X)))
            continue;
        if (!start)
            start = (char *)(address & -page);
        end = (char *)((address + segment->p_memsz + page - 1) & -page);
    }
    start += is(part, "tail") ? page : 0;
    end -= is(part, "head") ? page : 0;
    return 1;
}

static void map_file(const char *copy, size_t size)
{
    int fd = is(how, "memfd") ? memfd_create("text", 0) : open("text", O_RDWR | O_CREAT | O_TRUNC, 0700);
    require(write(fd, copy, size) == (ssize_t)size);
    unlink("text");
    require(mmap(start, size, CODE, MAP_PRIVATE | MAP_FIXED, fd, 0) == start);
}

static void move(void)
{
    size_t size = (size_t)(end - start);
    char *copy = mmap(NULL, size, DATA, ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    if (is(how, "memfd") || is(how, "file")) {
        map_file(copy, size);
        return;
    }
    int protection = is(how, "writable") ? CODE | PROT_WRITE : DATA;
    if (is(how, "mremap")) {
        require(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    } else {
        require(mmap(start, size, protection, ANONYMOUS | MAP_FIXED, -1, 0) == start);
        memcpy(start, copy, size);
    }
    if (protection == DATA)
        require(mprotect(start, size, is(part, "all") ? CODE | PROT_WRITE : CODE) == 0);
}

KEPT __attribute__((no_stack_protector)) static void count(void)
{
    for (volatile int i = 0; i < SPIN_STEP; i++)
        continue;
}

/* Runs other code at the address of the library's function. */
static void generate(char *function, double milliseconds)
{
    size_t size = (size_t)(end - start);
    require(mmap(start, size, DATA, ANONYMOUS | MAP_FIXED, -1, 0) == start);
    memset(start, 0x55, size);
    memcpy(function, (const void *)count, 128);
    __builtin___clear_cache(start, end);
    require(mprotect(start, size, CODE) == 0);
    while (cpu_milliseconds() < milliseconds)
        ((void (*)(void))function)();
    _exit(0);
}

__attribute__((constructor)) static void begin(void)
{
    const char *words = getenv("MOVE");
    require(words && sscanf(words, "%31s %31s %4095s", how, part, library) >= 2);
    if (*library)
        return;
    dl_iterate_phdr(find_range, NULL);
    move();
    if (getenv("FORK") && fork() > 0)
        _exit(wait(NULL) < 0);
}

KEPT void enter(double milliseconds)
{
    void *handle = dlopen(library, RTLD_NOW);
    require(handle != NULL);
    void (*function)(double) = (void (*)(double))dlsym(handle, "enter");
    dl_iterate_phdr(find_range, NULL);
    if (is(how, "generate")) {
        dlclose(handle);
        generate((char *)function, milliseconds);
    }
    move();
    function(milliseconds);
}
