#include "view/web/columns.h"

#include <libdeflate.h>

#define COMPRESSION_LEVEL 2

static void add_base64(struct buffer *out, struct bytes bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        bits = bits << 8 | bytes.data[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            buffer_char(out, digits[bits >> (bit_count - 6) & 63]);
    }
    /* atob() needs no padding. */
    if (bit_count)
        buffer_char(out, digits[bits << (6 - bit_count) & 63]);
}

void columns_add_bytes(struct buffer *out, struct bytes bytes)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        memory_exhausted(MIB);
    size_t room = libdeflate_zlib_compress_bound(compressor, bytes.size);
    AUTO_FREE uint8_t *deflated = memory_allocate(room);
    size_t size = libdeflate_zlib_compress(compressor, bytes.data, bytes.size, deflated, room);
    libdeflate_free_compressor(compressor);
    buffer_char(out, '"');
    add_base64(out, bytes_of(deflated, size));
    buffer_char(out, '"');
}

void columns_add_numbers(struct buffer *out, const u64_vector *numbers)
{
    uint64_t used_bits = 0;
    vector_each (number, numbers)
        used_bits |= *number;
    size_t width = 1;
    while (used_bits >>= 8)
        width++;
    AUTO_BUFFER struct buffer planes = {0};
    uint8_t *next = buffer_room(&planes, width * numbers->count);
    for (size_t plane = 0; plane < width; plane++)
        vector_each (number, numbers)
            *next++ = (uint8_t)(*number >> 8 * plane);
    buffer_format(out, "{\"width\":%zu,\"data\":", width);
    columns_add_bytes(out, bytes_of(planes.data, width * numbers->count));
    buffer_char(out, '}');
}
