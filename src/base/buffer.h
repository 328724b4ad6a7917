/* A growable run of bytes, for building binary data and text. One thread at a time. */
#pragma once

#include "base/cursor.h"

/* All zeros is an empty buffer. */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

void buffer_grow(struct buffer *out, size_t extra);
void buffer_free(struct buffer *out);
#define AUTO_BUFFER CLEANUP(buffer_free)

/* Returns room for `extra` bytes after the contents, without counting them yet. */
static inline uint8_t *buffer_room(struct buffer *out, size_t extra)
{
    if (unlikely(extra >= out->capacity - out->size))
        buffer_grow(out, extra);
    return out->data + out->size;
}

static inline void buffer_add(struct buffer *out, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_room(out, size), data, size);
    out->size += size;
}

static inline void buffer_add_bytes(struct buffer *out, struct bytes bytes)
{
    buffer_add(out, bytes.data, bytes.size);
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_of(buffer->data, buffer->size);
}

static inline void buffer_char(struct buffer *out, char value)
{
    buffer_add(out, &value, sizeof value);
}

static inline void buffer_u32(struct buffer *out, uint32_t value)
{
    buffer_add(out, &value, sizeof value);
}

static inline void buffer_u64(struct buffer *out, uint64_t value)
{
    buffer_add(out, &value, sizeof value);
}

/* Adds a string without its NUL. */
static inline void buffer_text(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text));
}

/* Adds a string with its NUL. */
static inline void buffer_string(struct buffer *out, const char *string)
{
    buffer_add(out, string, strlen(string) + 1);
}

void buffer_varint(struct buffer *out, uint64_t value);
void buffer_fill(struct buffer *out, char byte, size_t count);
PRINTF_LIKE(2) void buffer_format(struct buffer *out, const char *format, ...);

/* Numbers padded on the left to `width`. These are several times faster than buffer_format(). */
void buffer_decimal(struct buffer *out, int64_t value, size_t width, char padding);
void buffer_hex(struct buffer *out, uint64_t value, size_t width);

/* Two digits for each byte. */
void buffer_hex_bytes(struct buffer *out, struct bytes bytes);

/* A count with commas between the thousands. */
void buffer_grouped(struct buffer *out, uint64_t value);

/* Removes the first `size` bytes. */
void buffer_drop_front(struct buffer *buffer, size_t size);

/* The contents as a string, valid until the next change. */
char *buffer_terminate(struct buffer *buffer);
