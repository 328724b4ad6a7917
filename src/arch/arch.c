#include "arch/arch.h"

#include <elf.h>
#include <fnmatch.h>

extern const struct arch arch_arm64, arch_x86_64;

/* A 64-bit kernel gives a 32-bit recorder the 32-bit name, so both lead to the same place. */
static const struct {
    const char *uname_glob;
    const struct arch *arch;
} known[] = {
    {"x86_64", &arch_x86_64},
    {"i[3-6]86", &arch_x86_64},
    {"aarch64", &arch_arm64},
    {"arm64", &arch_arm64},
};

const struct arch *arch_of_elf(unsigned e_machine)
{
    for (size_t i = 0; i < countof(known); i++)
        for (const struct arch *arch = known[i].arch; arch; arch = arch->compat)
            if (arch->elf_machine == e_machine)
                return arch;
    return NULL;
}

const struct arch *arch_of_uname(const char *machine)
{
    for (size_t i = 0; i < countof(known); i++)
        if (fnmatch(known[i].uname_glob, machine, 0) == 0)
            return known[i].arch;
    return NULL;
}

const struct arch *arch_of_host(void)
{
    /* The linker's name for this program's own ELF header, whose e_machine is at one place in both classes.
     */
    extern const Elf32_Ehdr own_header __asm__("__ehdr_start");
    const struct arch *arch = arch_of_elf(own_header.e_machine);
    return arch && arch->sample_regs_user ? arch : NULL;
}

bool arch_check_decoder(const struct arch *arch, const char *file, struct error *err)
{
    if (!arch)
        return error_set(err, "%s is for another architecture, and only x86 and arm64 code can be decoded",
                         file);
    return arch->decode || error_set(err, "%s is x86 code, and this ringside was built without Zydis", file);
}
