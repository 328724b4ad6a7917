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

static void add_padded(struct buffer *out, const char *first, const char *end, size_t width, char padding)
{
    size_t length = (size_t)(end - first);
    if (width > length)
        buffer_fill(out, padding, width - length);
    buffer_add(out, first, length);
}

void buffer_decimal(struct buffer *out, int64_t value, size_t width, char padding)
{
    char digits[24], *end = digits + sizeof digits, *first = end;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (value < 0)
        *--first = '-';
    add_padded(out, first, end, width, padding);
}

void buffer_hex(struct buffer *out, uint64_t value, size_t width)
{
    char digits[16], *end = digits + sizeof digits, *first = end;
    do
        *--first = "0123456789abcdef"[value & 15];
    while (value >>= 4);
    add_padded(out, first, end, width, ' ');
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
