#include "binary/elf/build_id.h"

#include "base/file.h"
#include "base/text.h"

#include <elf.h>

struct build_id build_id_from(struct bytes bytes)
{
    const struct build_id none = {0};
    struct build_id id = {.size = (uint8_t)MIN(bytes.size, BUILD_ID_MAX)};
    if (id.size)
        memcpy(id.bytes, bytes.data, id.size);
    return build_id_equal(&id, &none) ? none : id;
}

struct build_id build_id_parse(const char **text)
{
    uint8_t bytes[BUILD_ID_MAX];
    size_t size = 0;
    for (; text_hex_digit((*text)[0]) >= 0 && text_hex_digit((*text)[1]) >= 0; *text += 2)
        if (size < sizeof bytes)
            bytes[size++] = (uint8_t)(text_hex_digit((*text)[0]) << 4 | text_hex_digit((*text)[1]));
    return build_id_from(bytes_of(bytes, size));
}

struct build_id build_id_from_notes(struct bytes notes, size_t alignment)
{
    for (struct cursor in = cursor_over(notes); cursor_left(&in);) {
        uint32_t name_size = cursor_u32(&in), value_size = cursor_u32(&in), type = cursor_u32(&in);
        struct bytes name = cursor_bytes(&in, name_size);
        cursor_skip(&in, -cursor_offset(&in) % alignment);
        struct bytes value = cursor_bytes(&in, value_size);
        if (type == NT_GNU_BUILD_ID && bytes_start_with(name, "GNU", 4))
            return build_id_from(value);
        cursor_skip(&in, -cursor_offset(&in) % alignment);
    }
    return (struct build_id){0};
}

struct build_id build_id_of_kernel(const char *module)
{
    AUTO_FREE char *path = module ? memory_format("/sys/module/%s/notes/.note.gnu.build-id", module)
                                  : memory_string("/sys/kernel/notes");
    AUTO_BUFFER struct buffer notes = {0};
    file_read(AT_FDCWD, path, &notes);
    return build_id_from_notes(buffer_bytes(&notes), 4);
}

struct build_id_text build_id_text(const struct build_id *id)
{
    struct build_id_text out = {0};
    for (size_t i = 0; i < id->size; i++) {
        out.text[2 * i] = "0123456789abcdef"[id->bytes[i] >> 4];
        out.text[2 * i + 1] = "0123456789abcdef"[id->bytes[i] & 15];
    }
    return out;
}
