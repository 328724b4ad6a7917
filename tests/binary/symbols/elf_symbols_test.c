#include "support.h"

#include "base/buffer.h"
#include "binary/symbols/elf_symbols.h"

#define TEXT 0x1000
#define TEXT_SIZE 0x100
#define PLT 0x2000
#define SLOT 0x3000

enum {
    SECTION_TEXT = 1,
    SECTION_PLT,
    SECTION_SYMTAB,
    SECTION_RELA,
    SECTION_STRINGS,
    SECTION_COUNT
};

static const struct {
    const char *name;
    uint8_t binding, type;
    uint16_t section;
    uint64_t address, size;
} entries[] = {
    {""},
    {"puts", STB_GLOBAL, STT_FUNC, SHN_UNDEF},
    {"__read", STB_GLOBAL, STT_FUNC, SECTION_TEXT, TEXT, 0x20},
    {"weak_read", STB_WEAK, STT_FUNC, SECTION_TEXT, TEXT, 0x20},
    {"read", STB_GLOBAL, STT_FUNC, SECTION_TEXT, TEXT, 0x20},
    {"local_read", STB_LOCAL, STT_FUNC, SECTION_TEXT, TEXT, 0x20},
    {"inner_label", STB_LOCAL, STT_NOTYPE, SECTION_TEXT, TEXT + 0x10},
    {"label", STB_LOCAL, STT_NOTYPE, SECTION_TEXT, TEXT + 0x80},
    {"$x", STB_LOCAL, STT_NOTYPE, SECTION_TEXT, TEXT + 0x90},
};

struct file {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    Elf64_Sym symbols[countof(entries)];
    Elf64_Rela relocation;
    uint8_t plt[16];
    char strings[256];
};

static uint32_t add_string(struct file *file, size_t *used, const char *string)
{
    size_t start = *used, size = strlen(string) + 1;
    memcpy(file->strings + start, string, size);
    *used += size;
    return (uint32_t)start;
}

#define PLACE(member) .sh_offset = offsetof(struct file, member), .sh_size = sizeof file.member

static struct image *build_image(uint16_t machine)
{
    struct file file = {
        .header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   ET_DYN,
                   machine,
                   EV_CURRENT,
                   .e_shoff = offsetof(struct file, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = SECTION_COUNT,
                   .e_shstrndx = SECTION_STRINGS},
        .sections = {{0},
                     {0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, TEXT, .sh_size = TEXT_SIZE},
                     {0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PLT, PLACE(plt)},
                     {0, SHT_SYMTAB, PLACE(symbols), .sh_link = SECTION_STRINGS},
                     {0, SHT_RELA, SHF_ALLOC, PLACE(relocation), .sh_link = SECTION_SYMTAB},
                     {0, SHT_STRTAB, PLACE(strings)}},
        .relocation = {SLOT, ELF64_R_INFO(1, R_X86_64_JUMP_SLOT)},
        .plt = {0xff, 0x25, 0xfa, 0x0f}, /* jmp *SLOT(%rip) */
    };
    const char *const names[] = {"", ".text", ".plt", ".symtab", ".rela.plt", ".strtab"};
    size_t used = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        file.sections[i].sh_name = add_string(&file, &used, names[i]);
    for (size_t i = 0; i < countof(entries); i++)
        file.symbols[i] = (Elf64_Sym){add_string(&file, &used, entries[i].name),
                                      (uint8_t)ELF64_ST_INFO(entries[i].binding, entries[i].type),
                                      0,
                                      entries[i].section,
                                      entries[i].address,
                                      entries[i].size};
    return image_from_memory(bytes_of(&file, sizeof file), "built");
}

static void check(uint16_t machine, uint64_t address, const char *name)
{
    struct image *image = build_image(machine);
    CLEANUP(arena_free) struct arena arena = {0};
    symbol_table symbols = {0};
    elf_symbols_read(image, NULL, &symbols, &arena, &(struct warnings){0});
    const struct symbol *symbol = symbols_find(&symbols, address);
    assert_string_equal(symbol ? symbol->name : "", name);
    vector_free(&symbols);
    image_close(image);
}

TEST(of_several_aliases_the_one_that_perf_chooses_is_kept)
{
    check(EM_X86_64, TEXT, "read");
    check(EM_X86_64, TEXT + 0x20, "");
}

TEST(a_label_runs_to_the_end_of_its_section_unless_a_function_covers_it)
{
    check(EM_X86_64, TEXT + 0x10, "read");
    check(EM_X86_64, TEXT + TEXT_SIZE - 1, "label");
    check(EM_X86_64, TEXT + TEXT_SIZE, "");
}

TEST(a_plt_entry_is_named_only_for_a_known_architecture)
{
    check(EM_X86_64, PLT + 15, "puts@plt");
    check(EM_VAX, PLT, "");
    check(EM_VAX, TEXT, "read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_several_aliases_the_one_that_perf_chooses_is_kept),
        cmocka_unit_test(a_label_runs_to_the_end_of_its_section_unless_a_function_covers_it),
        cmocka_unit_test(a_plt_entry_is_named_only_for_a_known_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
