#include "binary/rules/jit_loads.h"

#include "base/buffer.h"
#include "binary/symbols/jitdump.h"

#define MAX_PIECE_SIZE (16 * MIB)

/* As much of an entry as holds its fixed fields. */
#define ENTRY_START_SIZE 64

static void take_unwinding(struct jit_loads *loads, struct cursor *in, uint64_t at, uint32_t size)
{
    uint64_t whole_size = cursor_u64(in), header_size = cursor_u64(in);
    cursor_u64(in); /* how much of it is mapped */
    /* .eh_frame comes first, and then .eh_frame_hdr. */
    if (cursor_overran(in) || header_size > whole_size || whole_size > size - cursor_offset(in))
        return;
    loads->next = (struct jit_load){.eh_frame_offset = at + cursor_offset(in),
                                    .eh_frame_size = whole_size - header_size};
}

static void take_load(struct jit_loads *loads, struct cursor *in, uint64_t time, uint64_t at, uint32_t size)
{
    struct jit_load load = loads->next;
    loads->next = (struct jit_load){0};
    cursor_skip(in, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and the mapping's address */
    load.time = time;
    load.start = cursor_u64(in);
    load.size = cursor_u64(in);
    load.index = cursor_u64(in);
    load.code_offset = at + size - load.size; /* after the name */
    if (!cursor_overran(in) && load.size <= size - cursor_offset(in))
        vector_push(&loads->all, load);
}

static void take_move(struct jit_loads *loads, struct cursor *in, uint64_t time)
{
    cursor_skip(in, 2 * sizeof(uint32_t) + 2 * sizeof(uint64_t)); /* also where it was */
    uint64_t start = cursor_u64(in);
    cursor_u64(in); /* its size */
    uint64_t index = cursor_u64(in);
    for (size_t i = loads->all.count; i-- && !cursor_overran(in);) {
        struct jit_load moved = loads->all.items[i];
        if (moved.index != index)
            continue;
        moved.start = start;
        moved.time = time;
        vector_push(&loads->all, moved);
        return;
    }
}

void jit_loads_update(struct jit_loads *loads, int fd)
{
    struct jitdump_header header;
    struct stat status;
    if (fstat(fd, &status) != 0 || loads->read_until == (uint64_t)status.st_size ||
        !jitdump_read_header(fd, &header))
        return;
    loads->monotonic = header.monotonic;
    for (uint64_t at = MAX(loads->read_until, header.size);; loads->read_until = at) {
        uint8_t start[ENTRY_START_SIZE];
        ssize_t got = file_read_at(fd, start, sizeof start, at);
        uint32_t size = got >= JITDUMP_ENTRY_HEADER_SIZE ? load_u32(start + 4) : 0;
        if (size < JITDUMP_ENTRY_HEADER_SIZE || !range_within(at, size, (uint64_t)status.st_size))
            return;
        struct cursor in = cursor_over(bytes_of(start, MIN((size_t)got, size)));
        uint32_t kind = cursor_u32(&in);
        cursor_u32(&in);
        uint64_t time = cursor_u64(&in);
        if (kind == JITDUMP_UNWINDING_INFO)
            take_unwinding(loads, &in, at, size);
        else if (kind == JITDUMP_CODE_LOAD)
            take_load(loads, &in, time, at, size);
        else if (kind == JITDUMP_CODE_MOVE)
            take_move(loads, &in, time);
        at += size;
    }
}

void jit_loads_free(struct jit_loads *loads)
{
    vector_free(&loads->all);
}

const struct jit_load *jit_loads_find(const struct jit_loads *loads, uint64_t address, uint64_t time)
{
    for (size_t i = loads->all.count; i--;) {
        const struct jit_load *load = &loads->all.items[i];
        if (address - load->start < load->size && (load->time <= time || !loads->monotonic))
            return load;
    }
    return NULL;
}

static const char section_names[] = "\0.eh_frame\0.shstrtab";

struct elf_headers {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Shdr sections[3];
    char names[(sizeof section_names + 7) / 8 * 8];
};

/* libdw reads CFI only from an ELF file. The addresses in it assume that it follows the code, aligned to 8.
 */
static struct elf_headers make_headers(const struct jit_load *load, const struct arch *arch)
{
    uint64_t code_room = align_up(load->size, 8);
    struct elf_headers headers = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_DYN,
         .e_machine = arch->elf_machine,
         .e_version = EV_CURRENT,
         .e_phoff = offsetof(struct elf_headers, segment),
         .e_shoff = offsetof(struct elf_headers, sections),
         .e_ehsize = sizeof headers.file,
         .e_phentsize = sizeof headers.segment,
         .e_phnum = 1,
         .e_shentsize = sizeof *headers.sections,
         .e_shnum = countof(headers.sections),
         .e_shstrndx = 2},
        {PT_LOAD, PF_R | PF_X, sizeof headers, load->start, .p_filesz = load->size, .p_memsz = load->size},
        {{0},
         {1, SHT_PROGBITS, SHF_ALLOC, load->start + code_room, sizeof headers + code_room,
          load->eh_frame_size},
         {sizeof "\0.eh_frame", SHT_STRTAB, .sh_offset = offsetof(struct elf_headers, names),
          .sh_size = sizeof section_names}},
    };
    memcpy(headers.names, section_names, sizeof section_names);
    return headers;
}

struct image *jit_load_open(const struct jit_load *load, int fd, const struct arch *arch)
{
    if (arch->word_size != 8 || load->size > MAX_PIECE_SIZE || load->eh_frame_size > MAX_PIECE_SIZE)
        return NULL;
    struct elf_headers headers = make_headers(load, arch);
    size_t eh_frame_at = headers.sections[1].sh_offset, size = eh_frame_at + load->eh_frame_size;
    uint8_t *data = memcpy(memory_zeroed(1, size), &headers, sizeof headers);
    if (file_read_at(fd, data + sizeof headers, load->size, load->code_offset) == (ssize_t)load->size &&
        file_read_at(fd, data + eh_frame_at, load->eh_frame_size, load->eh_frame_offset) ==
            (ssize_t)load->eh_frame_size)
        return image_adopt(data, size, "JIT code");
    free(data);
    return NULL;
}
