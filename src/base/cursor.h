/*
 * Bounds-checked reading of binary data in this machine's byte order, at any alignment.
 *
 * A read past the end yields zeros and is remembered, so a parser reads a whole structure and asks
 * cursor_overran() once. Nothing here allocates or locks.
 */
#pragma once

#include "base/macros.h"

#include <string.h>

/* Bytes that someone else owns. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
    return (struct bytes){data, size};
}

static inline bool bytes_start_with(struct bytes bytes, const char *prefix, size_t size)
{
    return bytes.size >= size && memcmp(bytes.data, prefix, size) == 0;
}

struct cursor {
    const uint8_t *start, *at, *end;
    bool overran;
};

static inline struct cursor cursor_over(struct bytes bytes)
{
    const uint8_t *start = bytes.data ? bytes.data : (const uint8_t *)"";
    return (struct cursor){start, start, start + bytes.size, false};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline size_t cursor_offset(const struct cursor *in)
{
    return (size_t)(in->at - in->start);
}

static inline bool cursor_overran(const struct cursor *in)
{
    return in->overran;
}

static inline void cursor_fail(struct cursor *in)
{
    in->overran = true;
    in->end = in->at;
}

static inline struct bytes cursor_bytes(struct cursor *in, uint64_t size)
{
    if (unlikely(size > cursor_left(in))) {
        cursor_fail(in);
        return bytes_of(in->at, 0);
    }
    in->at += size;
    return bytes_of(in->at - size, size);
}

static inline struct bytes cursor_array(struct cursor *in, uint64_t count, size_t item_size)
{
    uint64_t size;
    return cursor_bytes(in, __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

static inline void cursor_skip(struct cursor *in, uint64_t size)
{
    (void)cursor_bytes(in, size);
}

/* load_uN() is for bytes whose bounds the caller has checked. */
#define CURSOR_DEFINE_INTEGER(bits)                                \
    static inline uint##bits##_t load_u##bits(const void *from)    \
    {                                                              \
        uint##bits##_t value;                                      \
        memcpy(&value, from, sizeof value);                        \
        return value;                                              \
    }                                                              \
    static inline uint##bits##_t cursor_u##bits(struct cursor *in) \
    {                                                              \
        if (unlikely(cursor_left(in) < (bits) / 8)) {              \
            cursor_fail(in);                                       \
            return 0;                                              \
        }                                                          \
        in->at += (bits) / 8;                                      \
        return load_u##bits(in->at - (bits) / 8);                  \
    }
CURSOR_DEFINE_INTEGER(8)
CURSOR_DEFINE_INTEGER(16)
CURSOR_DEFINE_INTEGER(32)
CURSOR_DEFINE_INTEGER(64)

static inline void store_u64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

/* An unsigned LEB128 number. */
static inline uint64_t cursor_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    cursor_fail(in);
    return 0;
}

/* A signed one. */
static inline int64_t cursor_signed_varint(struct cursor *in)
{
    const uint8_t *start = in->at;
    uint64_t value = cursor_varint(in);
    size_t bits = 7 * (size_t)(in->at - start);
    return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value);
}

/* A string that ends in NUL, or "" if the data ends first. */
static inline const char *cursor_string(struct cursor *in)
{
    const uint8_t *nul = memchr(in->at, 0, cursor_left(in));
    if (!nul) {
        cursor_fail(in);
        return "";
    }
    return (const char *)cursor_bytes(in, (size_t)(nul - in->at) + 1).data;
}
