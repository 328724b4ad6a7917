/* Strict parsing of small pieces of text, and safe printing of untrusted text. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Like strcmp(), where NULL comes last. */
static inline int text_compare(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : COMPARE(!a, !b);
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The value of a hexadecimal digit, or -1. */
static inline int text_hex_digit(char c)
{
    if (text_is_digit(c))
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool text_ends_with(const char *text, const char *suffix);

/* The part of a path after its last slash. */
const char *text_base_name(const char *path);

/* These take the whole string or fail. An unsigned number is decimal, or hexadecimal after "0x". */
bool text_to_unsigned(const char *text, uint64_t *value);
bool text_to_signed(const char *text, int64_t *value);
bool text_to_double(const char *text, double *value);

/* A number with an optional unit: B, K, M or G. `has_unit` may be NULL. */
bool text_to_size(const char *text, uint64_t *bytes, bool *has_unit);

/* Seconds with up to nine decimals, exactly. */
bool text_to_nanoseconds(const char *text, size_t length, uint64_t *nanoseconds);

/* A number, perhaps with decimals, and its unit: ns, us, ms, s, m, h or d. */
bool text_to_duration(const char *text, uint64_t *nanoseconds);

/* Appends the numbers of a list such as "0-3,8" that are not there yet. */
bool text_to_numbers(const char *text, int_vector *numbers);

/* Reads hexadecimal digits at *text, after an optional "0x", and steps past them. */
bool text_take_hex(const char **text, uint64_t *value);

/* Cuts the next line off *text, in place and without its CR or LF. Returns NULL at the end. */
char *text_take_line(char **text);

/* Appends the pieces between any of the separators, leaving out empty ones. */
void text_split(const char *text, const char *separators, string_vector *pieces);

size_t text_decode_wide(const uint8_t *at, size_t size, uint32_t *code);

/* The length of the UTF-8 character that starts `size` bytes, or 0 if it is not valid. */
static inline size_t text_decode(const uint8_t *at, size_t size, uint32_t *code)
{
    *code = *at;
    return likely(*at < 0x80) ? 1 : text_decode_wide(at, size, code);
}

/* With those that end a line in Unicode, or turn the direction of the text that follows. */
static inline bool text_is_control(uint32_t code)
{
    if (likely(code < 0xa0))
        return code < 0x20 || code >= 0x7f;
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Adds text with control characters and invalid UTF-8 written as \xNN, so it stays on its line. */
void text_add_printable(struct buffer *out, const char *text);

/* In what was added since `start`, puts one character in place of each that a separator starts with. */
void text_replace_separator(struct buffer *out, size_t start, const char *separator, char other);

/* The terminal columns that printable text takes. */
size_t text_width(const char *text);

/* The bytes of its longest start that fits in so many columns. Those that it takes are subtracted. */
size_t text_fit(const char *text, size_t *columns);
