/*
 * usage: unpacker MILLISECONDS ARCHIVE START:ENTRY... Maps libraries from where they start in an archive, and
 * calls the function at each one's ENTRY. They must need no relocation.
 */
#include "spin.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROOM (1 << 24)

static char *load(int fd, off_t start)
{
    char *base = mmap(NULL, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const ElfW(Ehdr) *header = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, start);
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++) {
        size_t into_page = segment->p_offset % (size_t)getpagesize();
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            mmap(base + segment->p_vaddr - into_page, segment->p_filesz + into_page, PROT_READ | PROT_EXEC,
                 MAP_PRIVATE | MAP_FIXED, fd, start + (off_t)(segment->p_offset - into_page)) == MAP_FAILED)
            abort();
    }
    return base;
}

KEPT int main(int argc, char **argv)
{
    int fd = open(argv[2], O_RDONLY);
    for (int i = 3; i < argc; i++) {
        char *rest, *base = load(fd, strtol(argv[i], &rest, 10));
        void (*function)(void) = (void (*)(void))(base + strtol(rest + 1, NULL, 10));
        for (double end = cpu_milliseconds() + strtod(argv[1], NULL); cpu_milliseconds() < end;)
            function();
    }
    return 0;
}
