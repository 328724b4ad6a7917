#include "binary/symbols/elf_symbols.h"

#include "base/map.h"
#include "base/sort.h"
#include "base/text.h"
#include "binary/dwarf/unwind_ranges.h"
#include "binary/elf/packed.h"
#include "binary/symbols/go.h"

struct candidate {
    uint64_t start, size, section_end;
    const char *name;
    uint32_t order;
    uint8_t binding;
};

typedef VECTOR(struct candidate) candidate_vector;

/* One symbol table, opened for reading. */
struct symtab {
    Elf_Data *entries;
    struct bytes names;
    size_t count;
};

static struct symtab open_symtab(const struct image *image, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return (struct symtab){0};
    Elf_Data *entries = elf_getdata(section, NULL),
             *names = elf_getdata(elf_getscn(image->elf, header.sh_link), NULL);
    if (!entries || !names || !names->d_buf || !names->d_size ||
        ((const char *)names->d_buf)[names->d_size - 1])
        return (struct symtab){0};
    return (struct symtab){entries, bytes_of(names->d_buf, names->d_size),
                           entries->d_size / gelf_fsize(image->elf, ELF_T_SYM, 1, EV_CURRENT)};
}

/* Returns the symbol's name, or NULL if it has none. */
static const char *symtab_get(const struct symtab *symtab, size_t index, GElf_Sym *symbol)
{
    if (index >= symtab->count || !gelf_getsym(symtab->entries, (int)index, symbol) ||
        symbol->st_name >= symtab->names.size || !symtab->names.data[symbol->st_name])
        return NULL;
    return (const char *)symtab->names.data + symbol->st_name;
}

/* The kernel packs a module's lasting code sections together, in order. Others get UINT64_MAX. */
static void lay_out_module(const struct image *image, u64_vector *bases)
{
    uint64_t next = 0;
    vector_push(bases, UINT64_MAX);
    each_section (section, image) {
        bool lasting_code =
            (section.header.sh_flags & SHF_EXECINSTR) && !text_starts_with(section.name, ".init");
        if (lasting_code)
            next = align_up(next, MAX(section.header.sh_addralign, 1));
        vector_push(bases, lasting_code ? next : UINT64_MAX);
        next += lasting_code ? section.header.sh_size : 0;
    }
}

static bool names_code_or_data(const GElf_Sym *symbol, const char *name, const GElf_Shdr *section)
{
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
        return true;
    case STT_OBJECT:
        return symbol->st_size != 0;
    case STT_NOTYPE: /* an assembler's label, but not Arm's "$x" markers */
        return (section->sh_flags & SHF_EXECINSTR) && name[0] != '$' && !text_starts_with(name, ".L");
    default:
        return false;
    }
}

/* With `copies`, the names outlive the image. */
static void add_candidates(const struct image *image, const char *table, candidate_vector *out,
                           struct arena *copies)
{
    struct symtab symtab = open_symtab(image, image_section(image, table).scn);
    AUTO_VECTOR u64_vector bases = {0};
    vector_reserve(out, out->count + symtab.count);
    if (image->header.e_type == ET_REL)
        lay_out_module(image, &bases);
    for (size_t i = 0; i < symtab.count; i++) {
        GElf_Sym symbol;
        GElf_Shdr section;
        const char *name = symtab_get(&symtab, i, &symbol);
        if (!name || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE ||
            !gelf_getshdr(elf_getscn(image->elf, symbol.st_shndx), &section) ||
            !(section.sh_flags & SHF_ALLOC) || !names_code_or_data(&symbol, name, &section))
            continue;
        uint64_t base = symbol.st_shndx < bases.count ? bases.items[symbol.st_shndx] : 0;
        if (base == UINT64_MAX)
            continue;
        /* On 32-bit Arm, the low bit of a function's value says that it is Thumb code. */
        if (image->header.e_machine == EM_ARM && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            symbol.st_value &= ~UINT64_C(1);
        vector_push(out, (struct candidate){base + symbol.st_value, symbol.st_size,
                                            base + section.sh_addr + section.sh_size,
                                            copies ? arena_string(copies, name) : name, (uint32_t)out->count,
                                            GELF_ST_BIND(symbol.st_info)});
    }
}

static void add_mini_debug_info(const struct image *image, candidate_vector *out, struct arena *arena,
                                struct warnings *warnings)
{
    struct elf_section packed = image_section(image, ".gnu_debugdata");
    if (!packed.scn)
        return;
    struct image *inner = packed_image(packed.bytes, image->path);
    if (inner && !image_is_cut_short(inner))
        add_candidates(inner, ".symtab", out, arena);
    else
        warnings_add(
            warnings,
            "%s: some names are missing, since its MiniDebugInfo is damaged or over the limit of 256 MiB",
            image->path);
    image_close(inner);
}

/* By address, with the alias that perf would choose first, so that reports agree. */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = COMPARE(a->start, b->start);
    if (!order)
        order = COMPARE(a->size == 0, b->size == 0);
    if (!order)
        order = COMPARE(a->binding == STB_WEAK, b->binding == STB_WEAK);
    if (!order)
        order = COMPARE(a->binding != STB_GLOBAL, b->binding != STB_GLOBAL);
    if (!order)
        order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = COMPARE(strlen(b->name), strlen(a->name));
    return order ? order : COMPARE(a->order, b->order);
}

/*
 * A symbol without a size runs to the next symbol or unwind range. In a stripped binary the next symbol
 * says nothing, so there it must start an unwind range.
 */
static uint64_t guess_end(const struct image *image, const struct candidate *candidate, uint64_t next_start,
                          struct unwind_ranges *ranges, bool stripped)
{
    uint64_t end = MIN(next_start, candidate->section_end);
    struct lookup_extent extent = {candidate->start, .end = end};
    const struct symbol *around = unwind_ranges_find(ranges, image, &extent);
    if (around)
        return MIN(end, around->end);
    return stripped ? candidate->start : extent.end;
}

static void choose_among_aliases(const struct image *image, const candidate_vector *candidates, bool stripped,
                                 symbol_table *out)
{
    CLEANUP(unwind_ranges_close) struct unwind_ranges ranges = {0};
    vector_reserve(out, candidates->count);
    uint64_t covered = 0;
    for (size_t i = 0, next; i < candidates->count; i = next) {
        const struct candidate *best = &candidates->items[i];
        for (next = i + 1; next < candidates->count && candidates->items[next].start == best->start;)
            next++;
        uint64_t end = saturating_add(best->start, best->size);
        if (!best->size) {
            if (best->start < covered)
                continue;
            end =
                guess_end(image, best, next < candidates->count ? candidates->items[next].start : UINT64_MAX,
                          &ranges, stripped);
        }
        if (end > best->start)
            vector_push(out, (struct symbol){.start = best->start, .end = end, .name = best->name});
        covered = MAX(covered, end);
    }
}

static bool get_relocation(Elf_Data *data, int index, GElf_Rela *out)
{
    GElf_Rel plain;
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, out) != NULL;
    if (!gelf_getrel(data, index, &plain))
        return false;
    *out = (GElf_Rela){plain.r_offset, plain.r_info, 0};
    return true;
}

void elf_symbols_each_relocation(const struct image *image, elf_relocation_visitor *visit, void *context)
{
    each_section (section, image) {
        const GElf_Shdr *header = &section.header;
        if ((header->sh_type != SHT_RELA && header->sh_type != SHT_REL) || !(header->sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_getdata(section.scn, NULL);
        struct symtab symtab = open_symtab(image, elf_getscn(image->elf, header->sh_link));
        bool is_for_plt = strstr(section.name, "plt");
        GElf_Rela entry;
        for (int i = 0; data && get_relocation(data, i, &entry); i++) {
            size_t index = GELF_R_SYM(entry.r_info);
            const char *name = index == STN_UNDEF ? NULL : symtab_get(&symtab, index, &(GElf_Sym){0});
            visit(context,
                  &(struct elf_relocation){entry.r_offset, (uint64_t)entry.r_addend, name, is_for_plt});
        }
    }
}

struct slot_search {
    const symbol_table *symbols;
    struct map *slots;
};

static void add_slot(void *context, const struct elf_relocation *relocation)
{
    const struct slot_search *search = context;
    const char *name = relocation->name;
    /* An IFUNC is known by the address of its resolver. */
    if (!name && relocation->is_for_plt) {
        const struct symbol *resolver = symbols_find(search->symbols, relocation->addend);
        name = resolver && resolver->start == relocation->addend ? resolver->name : NULL;
    }
    if (name)
        map_put(search->slots, relocation->slot, (void *)name);
}

void elf_symbols_read_slots(const struct image *image, const symbol_table *symbols, struct map *slots)
{
    elf_symbols_each_relocation(image, add_slot, &(struct slot_search){symbols, slots});
}

static void add_plt_entries(const struct image *image, symbol_table *symbols, struct arena *arena)
{
    const struct arch *arch = image->arch;
    uint64_t got = image_got_address(image);
    CLEANUP(map_free) struct map slots = {0};
    elf_symbols_read_slots(image, symbols, &slots);
    each_section (section, image) {
        if (!image_is_plt(section.name))
            continue;
        struct bytes code = section.bytes;
        for (size_t at = 0, size; at < code.size; at += size) {
            size = arch->plt_entry_size(bytes_of(code.data + at, code.size - at), section.header.sh_entsize);
            if (size > code.size - at)
                break;
            uint64_t start = section.header.sh_addr + at;
            const char *target =
                map_get(&slots, arch->plt_slot(arch, bytes_of(code.data + at, size), start, got));
            if (!target)
                continue;
            AUTO_FREE char *stub = memory_format("%.*s@plt", (int)strcspn(target, "@"), target);
            vector_push(symbols, (struct symbol){start, start + size, .name = arena_string(arena, stub)});
        }
    }
}

void elf_symbols_read(const struct image *image, const struct image *debug, symbol_table *out,
                      struct arena *arena, struct warnings *warnings)
{
    AUTO_VECTOR candidate_vector candidates = {0};
    if (debug && debug != image)
        add_candidates(debug, ".symtab", &candidates, NULL);
    if (!candidates.count)
        add_candidates(image, ".symtab", &candidates, NULL);
    if (!candidates.count)
        add_mini_debug_info(image, &candidates, arena, warnings);
    bool stripped = !candidates.count;
    add_candidates(image, ".dynsym", &candidates, NULL);

    vector_sort_by_first_word(&candidates, compare_candidates);
    choose_among_aliases(image, &candidates, stripped, out);
    if (stripped && image->is_go)
        go_read_symbols(image, out);
    symbols_finish(out);
    if (image->arch)
        add_plt_entries(image, out, arena);
    symbols_finish(out);
}

static int compare_entries(const void *left, const void *right)
{
    const struct elf_symbol *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->index, b->index);
}

bool elf_symbols_list(const struct image *image, const char *table, elf_symbol_vector *out)
{
    struct symtab symtab = open_symtab(image, image_section(image, table).scn);
    for (uint32_t i = 0; i < symtab.count; i++) {
        GElf_Sym symbol;
        const char *name = symtab_get(&symtab, i, &symbol);
        if (name && symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
            GELF_ST_TYPE(symbol.st_info) != STT_TLS)
            vector_push(out, (struct elf_symbol){name, symbol.st_value, symbol.st_size, i,
                                                 GELF_ST_TYPE(symbol.st_info), GELF_ST_BIND(symbol.st_info)});
    }
    vector_sort(out, compare_entries);
    return symtab.count != 0;
}

uint64_t elf_symbols_value(const struct image *image, const char *name)
{
    struct symtab symtab = open_symtab(image, image_section(image, ".symtab").scn);
    for (size_t i = 0; i < symtab.count; i++) {
        GElf_Sym symbol;
        const char *found = symtab_get(&symtab, i, &symbol);
        if (found && text_equal(found, name))
            return symbol.st_value;
    }
    return 0;
}
