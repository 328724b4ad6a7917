/*
 * Writes JSON, with the commas put in. One thread at a time.
 *
 * A string may hold any bytes. The result is valid UTF-8, and is safe on a terminal and inside an HTML script
 * element. A byte that is not UTF-8 becomes the four characters \xNN, so different names stay different.
 */
#pragma once

#include "base/buffer.h"

/* All zeros is an empty document. The text may be written out and emptied at any point. */
struct json {
    struct buffer text;
    bool after_value;
};

static inline void json_free(struct json *json)
{
    buffer_free(&json->text);
}
#define AUTO_JSON CLEANUP(json_free)

/* In all of these, `key` is a plain ASCII name inside an object, and NULL elsewhere. */

/* Starts a value, for a caller that adds its text itself. */
struct buffer *json_value(struct json *json, const char *key);

/* `bracket` is one of {}[]. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

void json_string(struct json *json, const char *key, const char *text); /* NULL is null */
void json_bytes(struct json *json, const char *key, struct bytes text);
void json_signed(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_fixed(struct json *json, const char *key, double value, int decimals); /* null unless finite */
void json_bool(struct json *json, const char *key, bool value);

/* Ends a document, or a row of JSON Lines. */
void json_end_line(struct json *json);
