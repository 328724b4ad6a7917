#include "binary/elf/vdso.h"

#include "base/file.h"

#include <errno.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM_ADDRESS 0x100000
#define MAX_VDSO_SIZE (64 * KIB)

struct image *vdso_open(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    return image_from_memory(
        bytes_of(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize), "[vdso]");
}

static bool write_program(int fd, const struct arch *arch)
{
    struct headers {
        Elf32_Ehdr file;
        Elf32_Phdr segment;
    } headers = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_EXEC,
         .e_machine = arch->elf_machine,
         .e_version = EV_CURRENT,
         .e_entry = PROGRAM_ADDRESS + sizeof headers,
         .e_phoff = offsetof(struct headers, segment),
         .e_ehsize = sizeof headers.file,
         .e_phentsize = sizeof headers.segment,
         .e_phnum = 1},
        {.p_type = PT_LOAD, .p_vaddr = PROGRAM_ADDRESS, .p_flags = PF_R | PF_X},
    };
    struct bytes code = arch->vdso_printer;
    headers.segment.p_filesz = headers.segment.p_memsz = (Elf32_Word)(sizeof headers + code.size);
    return write(fd, &headers, sizeof headers) == sizeof headers &&
           write(fd, code.data, code.size) == (ssize_t)code.size;
}

static void run_program(int program, int output)
{
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", program);
    char *arguments[] = {path, NULL}, *environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    if (posix_spawn(&child, path, &actions, NULL, arguments, environment) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    posix_spawn_file_actions_destroy(&actions);
}

struct image *vdso_open_compat(void)
{
    const struct arch *host = arch_of_host(), *arch = host ? host->compat : NULL;
    if (!arch)
        return NULL;
    AUTO_CLOSE int program = memfd_create("print-vdso", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("vdso", MFD_CLOEXEC);
    if (program < 0 || output < 0 || !write_program(program, arch))
        return NULL;
    run_program(program, output);
    AUTO_FREE uint8_t *contents = memory_allocate(MAX_VDSO_SIZE);
    ssize_t size = file_read_at(output, contents, MAX_VDSO_SIZE, 0);
    return size > 0 ? image_from_memory(bytes_of(contents, (size_t)size), "[vdso]") : NULL;
}
