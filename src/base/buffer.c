#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_grow(struct buffer *out, size_t extra)
{
    size_t needed = MAX(saturating_add(out->size + 1, extra), 64);
    out->data = vector_grow(out->data, &out->capacity, needed, 1);
}

void buffer_free(struct buffer *out)
{
    free(out->data);
    *out = (struct buffer){0};
}

void buffer_varint(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_char(out, (char)(value | 0x80));
    buffer_char(out, (char)value);
}

void buffer_fill(struct buffer *out, char byte, size_t count)
{
    memset(buffer_room(out, count), byte, count);
    out->size += count;
}

void buffer_format(struct buffer *out, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer_room(out, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            out->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

/* Adds padding and room for a number of `length` characters, and returns the end of that. */
static inline uint8_t *add_field(struct buffer *out, size_t length, size_t width, char padding)
{
    size_t size = MAX(length, width);
    uint8_t *field = buffer_room(out, size + 16);
    /* A fixed size needs no call. */
    if (likely(width <= 16))
        memset(field, padding, 16);
    else
        memset(field, padding, width);
    out->size += size;
    return field + size;
}

void buffer_decimal(struct buffer *out, int64_t value, size_t width, char padding)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    size_t digits = 1;
    for (uint64_t limit = 10; magnitude >= limit; limit *= 10)
        digits++;
    uint8_t *at = add_field(out, digits + (value < 0), width, padding);
    for (; digits--; magnitude /= 10)
        *--at = (uint8_t)('0' + magnitude % 10);
    if (value < 0)
        *--at = '-';
}

void buffer_hex(struct buffer *out, uint64_t value, size_t width)
{
    size_t digits = (size_t)(67 - __builtin_clzll(value | 1)) / 4;
    for (uint8_t *at = add_field(out, digits, width, ' '); digits--; value >>= 4)
        *--at = (uint8_t) "0123456789abcdef"[value & 15];
}

void buffer_hex_bytes(struct buffer *out, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        buffer_hex(out, bytes.data[i] >> 4, 0);
        buffer_hex(out, bytes.data[i] & 15, 0);
    }
}

void buffer_grouped(struct buffer *out, uint64_t value)
{
    if (value >= 1000) {
        buffer_grouped(out, value / 1000);
        buffer_char(out, ',');
    }
    buffer_decimal(out, (int64_t)(value % 1000), value >= 1000 ? 3 : 0, '0');
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

char *buffer_terminate(struct buffer *buffer)
{
    *buffer_room(buffer, 1) = '\0';
    return (char *)buffer->data;
}
