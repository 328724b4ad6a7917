#include "binary/elf/sdt.h"

#include "base/text.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define NOTE_ALIGNMENT 4

static uint64_t take_address(struct cursor *in, bool is_64_bit)
{
    return is_64_bit ? cursor_u64(in) : cursor_u32(in);
}

static struct bytes take_padded(struct cursor *in, uint32_t size)
{
    struct bytes bytes = cursor_bytes(in, size);
    cursor_skip(in, MIN(align_up(size, NOTE_ALIGNMENT) - size, cursor_left(in)));
    return bytes;
}

static bool parse_note(struct bytes description, bool is_64_bit, uint64_t base, struct sdt_note *note)
{
    struct cursor in = cursor_over(description);
    uint64_t address = take_address(&in, is_64_bit);
    uint64_t linked_base = take_address(&in, is_64_bit);
    uint64_t semaphore = take_address(&in, is_64_bit);
    /* prelink moves a file's sections, and leaves its notes as they were. */
    uint64_t shift = base && linked_base ? base - linked_base : 0;
    note->address = address ? address + shift : 0;
    note->semaphore = semaphore ? semaphore + shift : 0;
    note->provider = cursor_string(&in);
    note->name = cursor_string(&in);
    note->arguments = cursor_left(&in) ? cursor_string(&in) : "";
    return !cursor_overran(&in);
}

bool sdt_parse(struct bytes notes, bool is_64_bit, uint64_t base, sdt_note_vector *out, struct error *err)
{
    for (struct cursor in = cursor_over(notes); cursor_left(&in);) {
        size_t start = cursor_offset(&in);
        uint32_t owner_size = cursor_u32(&in);
        uint32_t size = cursor_u32(&in);
        uint32_t type = cursor_u32(&in);
        struct bytes owner = take_padded(&in, owner_size);
        struct bytes description = take_padded(&in, size);
        bool is_probe = type == NOTE_TYPE && bytes_start_with(owner, NOTE_OWNER, sizeof NOTE_OWNER);
        struct sdt_note note;
        if (cursor_overran(&in) || (is_probe && !parse_note(description, is_64_bit, base, &note)))
            return error_set(err, "the note at offset %zu of .note.stapsdt is cut short", start);
        /* The linker keeps the notes of functions that it drops, without their addresses. */
        if (is_probe && note.address)
            vector_push(out, note);
    }
    return true;
}

bool sdt_read(const struct image *image, sdt_note_vector *out, struct error *err)
{
    return sdt_parse(image_section(image, ".note.stapsdt").bytes,
                     image->header.e_ident[EI_CLASS] == ELFCLASS64,
                     image_section(image, ".stapsdt.base").header.sh_addr, out, err) ||
           error_prefix(err, "%s", image->path);
}

/* Spaces divide the arguments, except between brackets. Returns none after the last. */
static struct bytes take_argument(const char **text)
{
    const char *start = *text + strspn(*text, " "), *end = start;
    for (int depth = 0; *end && (*end != ' ' || depth > 0); end++)
        depth += (*end == '[' || *end == '(') - (*end == ']' || *end == ')');
    *text = end;
    return bytes_of(start, (size_t)(end - start));
}

unsigned sdt_argument_count(const struct sdt_note *note)
{
    unsigned count = 0;
    for (const char *rest = note->arguments; take_argument(&rest).size;)
        count++;
    return count;
}

bool sdt_argument(const struct sdt_note *note, const struct probe_abi *abi, unsigned number,
                  struct sdt_operand *operand, const char **type, struct error *err)
{
    struct bytes found = {0};
    const char *rest = note->arguments;
    for (unsigned i = 0; i < number; i++)
        found = take_argument(&rest);
    if (!found.size)
        return error_set(err, "the probe has only %u", sdt_argument_count(note));

    /* "SIZE@" comes first, except in the oldest notes. It is negative for a signed type. */
    AUTO_FREE char *text = memory_format("%.*s", (int)found.size, (const char *)found.data);
    char *end;
    uint64_t size = strtoull(text + (*text == '-'), &end, 10);
    const char *place = text;
    *type = "x64";
    if (*end == '@' || text_starts_with(end, "f@")) {
        *type = *end == '@' ? fetch_integer_type(*text == '-' ? 's' : 'u', size) : NULL;
        place = strchr(end, '@') + 1;
    }
    return abi->parse_operand(place, operand) ||
           error_set(err, "it is in %s, which a probe cannot read", place);
}
