/*
 * Errors as values. A function that can fail returns false or NULL and fills in a struct error.
 *
 * Every setter returns false, so that `return error_set(...)` reports and fails at once. None
 * allocates.
 */
#pragma once

#include "base/macros.h"

struct error {
    char message[1024]; /* what went wrong, where and why */
    char hint[512];     /* what to do next, or empty */
    int code;           /* an errno value, or 0 */
};

PRINTF_LIKE(3) void error_format(struct error *err, int code, const char *format, ...);
PRINTF_LIKE(2) void error_format_hint(struct error *err, const char *format, ...);
PRINTF_LIKE(2) void error_format_prefix(struct error *err, const char *format, ...);

static inline bool error_failed(void)
{
    return false;
}

#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_failed())

/* Appends the text of the errno value `code`. */
#define error_system(err, code, ...) (error_format(err, code, __VA_ARGS__), error_failed())

/* Adds advice to an error that is already set. */
#define error_hint(err, ...) (error_format_hint(err, __VA_ARGS__), error_failed())

/* Puts "context: " before an error that is already set. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_failed())

/* An error at a byte offset of a file. */
#define error_at(err, offset, ...) \
    (error_format(err, 0, __VA_ARGS__), error_prefix(err, "at offset %llu", (unsigned long long)(offset)))
