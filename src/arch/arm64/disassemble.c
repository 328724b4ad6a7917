/*
 * A64 instructions as text, from Capstone.
 *
 * It is loaded on first use: relocating its tables, for every instruction set, would slow the start of each
 * command.
 */
#include "arch/arm64/instructions.h"

#include "base/thread.h"

#include <capstone.h>
#include <dlfcn.h>
#include <stdio.h>

#define TEXT_OF(number) #number
#define SONAME_OF(major) "libcapstone.so." TEXT_OF(major)
#define SONAME SONAME_OF(CS_API_MAJOR)

#if CS_API_MAJOR >= 6
#define CS_ARCH_ARM64 CS_ARCH_AARCH64
#endif

static struct {
    pthread_mutex_t lock;
    csh handle;
    __typeof__(cs_disasm) *disasm; /* NULL until it is loaded */
    __typeof__(cs_free) *free;
} capstone = {PTHREAD_MUTEX_INITIALIZER};

static bool load(struct error *err)
{
    void *library = dlopen(SONAME, RTLD_NOW);
    __typeof__(cs_open) *open = library ? dlsym(library, "cs_open") : NULL;
    if (!open)
        return error_set(err, "arm64 code needs Capstone: %s", dlerror());
    if (open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone.handle) != CS_ERR_OK)
        return error_set(err, SONAME " was built without arm64");
    capstone.disasm = dlsym(library, "cs_disasm");
    capstone.free = dlsym(library, "cs_free");
    return true;
}

static void add_text(uint32_t word, uint64_t address, struct instruction_text *out)
{
    cs_insn *decoded;
    if (!capstone.disasm(capstone.handle, (const uint8_t *)&word, sizeof word, address, 1, &decoded)) {
        snprintf(out->text, sizeof out->text, ".inst 0x%08x", word);
        return;
    }
    /* objdump writes an address without the mark of an immediate. */
    char *mark = out->target || out->datum ? strrchr(decoded->op_str, '#') : NULL;
    if (mark && !strchr(mark, ','))
        memmove(mark, mark + 1, strlen(mark));
    snprintf(out->text, sizeof out->text, "%.31s%s%.159s", decoded->mnemonic, *decoded->op_str ? " " : "",
             decoded->op_str);
    capstone.free(decoded, 1);
}

bool arm64_disassemble(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                       struct instruction_text *out, struct error *err)
{
    if (intel)
        return error_set(err, "-M intel is for x86, and this is arm64 code");
    struct instruction instruction = arm64_decode(arch, code, address);
    *out = (struct instruction_text){MAX(instruction.size, 1), instruction.target, instruction.literal};
    if (!instruction.size) {
        snprintf(out->text, sizeof out->text, ".byte 0x%02x", code.data[0]);
        return true;
    }
    WITH_LOCK(&capstone.lock);
    if (!capstone.disasm && !load(err))
        return false;
    add_text(load_u32(code.data), address, out);
    return true;
}
