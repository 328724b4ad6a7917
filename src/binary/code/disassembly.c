#include "binary/code/disassembly.h"

#include "base/buffer.h"
#include "binary/elf/locate.h"
#include "binary/symbols/demangle.h"
#include "binary/symbols/elf_symbols.h"

#include <inttypes.h>

#define MNEMONIC_WIDTH 7

struct reader {
    struct disassembly *out;
    struct object *object;
    const struct image *image;
    struct debug_info *debug_info;
    GElf_Shdr got;
    struct map slots; /* from the address of a word in the GOT to its struct elf_relocation */
};

static bool refuse_kind(const struct object *object, struct error *err)
{
    switch (object->identity.kind) {
    case OBJECT_JIT:
        return error_set(err, "it was compiled at run time, and a recording does not keep such code");
    case OBJECT_KERNEL:
        (void)error_set(err, "a recording does not keep the kernel's code");
        return error_hint(err, "give the kernel's image with --vmlinux FILE, or install its debug package");
    case OBJECT_MODULE:
        return error_set(err, "the code of kernel modules and BPF programs cannot be read");
    case OBJECT_PLAIN:
        return error_set(err, "no file holds its code");
    default:
        (void)error_set(err, "%s is missing, or is not the file that was recorded", object->identity.path);
        return error_hint(err, "put that build under a folder, and give it with --symfs DIR");
    }
}

static bool find_code(struct reader *reader, uint64_t start, uint64_t size, struct bytes *code,
                      struct error *err)
{
    struct object *object = reader->object;
    enum object_kind kind = object->identity.kind;
    WITH_LOCK(&object->lock);
    const struct image *image = reader->image = kind <= OBJECT_KERNEL ? locate_image(object) : NULL;
    if (!image || !image_is_intact(image))
        return refuse_kind(object, err);
    if (!arch_check_decoder(image->arch, image->path, err))
        return false;
    uint64_t *address = &reader->out->address;
    *address = start - object->shift;
    if (kind == OBJECT_KERNEL || image_address_of(image, start, address))
        *code = image_bytes_at(image, *address, 0);
    if (!code->size || code->size < size)
        return error_set(err, "%s does not hold its code", image->path);
    reader->debug_info = object_debug_info(object);
    reader->got = image_section(image, ".got").header;
    reader->out->built = image->status.st_mtim;
    return true;
}

/* Code built with -fno-plt, and all of Rust's, calls through the GOT. */
static void add_slot(void *context, const struct elf_relocation *relocation)
{
    struct reader *reader = context;
    if (relocation->slot - reader->got.sh_addr < reader->got.sh_size)
        map_put(&reader->slots, relocation->slot,
                arena_copy(&reader->out->arena, relocation, sizeof *relocation));
}

static const struct elf_relocation *find_slot(struct reader *reader, uint64_t address)
{
    if (!reader->slots.count && address - reader->got.sh_addr < reader->got.sh_size)
        elf_symbols_each_relocation(reader->image, add_slot, reader);
    return map_get(&reader->slots, address);
}

static void name_address(struct reader *reader, uint64_t address, struct disassembled *instruction)
{
    uint64_t offset = address + reader->object->shift;
    if (reader->object->identity.kind != OBJECT_KERNEL) {
        struct bytes there = image_bytes_at(reader->image, address, 0);
        if (!there.size)
            return;
        offset = (uint64_t)(there.data - reader->image->data);
    }
    const struct symbol *symbol = object_symbol(reader->object, offset, &instruction->into_name);
    instruction->name = symbol ? symbol->name : NULL;
}

static void describe(struct reader *reader, const struct instruction_text *decoded,
                     struct disassembled *instruction)
{
    AUTO_BUFFER struct buffer text = {0};
    int length = (int)strcspn(decoded->text, " ");
    buffer_format(&text, "%-*.*s%s", decoded->text[length] ? MNEMONIC_WIDTH : 0, length, decoded->text,
                  decoded->text + length);
    if (decoded->datum)
        buffer_format(&text, "  # %" PRIx64, decoded->datum);
    instruction->text = arena_string(&reader->out->arena, buffer_terminate(&text));

    const struct elf_relocation *slot = decoded->datum ? find_slot(reader, decoded->datum) : NULL;
    if (slot && slot->name)
        instruction->name = demangle(slot->name, &reader->out->arena);
    else if (decoded->datum || decoded->target)
        name_address(reader, slot ? slot->addend : MAX(decoded->datum, decoded->target), instruction);
}

static const struct source_chain *source_at(struct reader *reader, uint64_t address, uint64_t offset)
{
    struct object *object = reader->object;
    if (!reader->debug_info)
        return object_source(object, offset);
    /* What the recording stored, which that would prefer, covers only the sampled instructions. */
    WITH_LOCK(&object->lock);
    return debug_info_source(reader->debug_info, address, &object->arena);
}

bool disassembly_read(struct disassembly *out, struct object *object, uint64_t start, uint64_t size,
                      bool intel, struct error *err)
{
    struct reader reader = {out, object_with_files(object)};
    struct bytes code = {0};
    if (!find_code(&reader, start, size, &code, err))
        return false;
    AUTO_FREE bool *is_jumped_to = memory_zeroed(size, sizeof *is_jumped_to);
    const struct arch *arch = reader.image->arch;
    uint64_t into = 0;
    while (into < size) {
        uint64_t address = out->address + into;
        struct instruction_text decoded;
        if (!arch->disassemble(arch, bytes_of(code.data + into, size - into), address, intel, &decoded, err))
            break;
        struct disassembled instruction = {into, .source = source_at(&reader, address, start + into)};
        describe(&reader, &decoded, &instruction);
        vector_push(&out->instructions, instruction);
        if (decoded.target && decoded.target - out->address < size)
            is_jumped_to[decoded.target - out->address] = true;
        into += decoded.size;
    }
    vector_each (instruction, &out->instructions)
        instruction->is_jumped_to = is_jumped_to[instruction->into];
    map_free(&reader.slots);
    if (into < size)
        out->instructions.count = 0;
    return into >= size;
}

void disassembly_free(struct disassembly *disassembly)
{
    vector_free(&disassembly->instructions);
    arena_free(&disassembly->arena);
}
