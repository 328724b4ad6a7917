#include "base/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

struct buffer *json_value(struct json *json, const char *key)
{
    struct buffer *out = &json->text;
    if (json->after_value)
        buffer_char(out, ',');
    json->after_value = true;
    if (key) {
        buffer_char(out, '"');
        buffer_text(out, key);
        buffer_add(out, "\":", 2);
    }
    return out;
}

void json_open(struct json *json, const char *key, char bracket)
{
    buffer_char(json_value(json, key), bracket);
    json->after_value = false;
}

void json_close(struct json *json, char bracket)
{
    buffer_char(&json->text, bracket);
    json->after_value = true;
}

/* Without a '<', nothing can end a script element or start a comment in one. */
static bool stands_for_itself(uint32_t code)
{
    return !text_is_control(code) && code != '"' && code != '\\' && code != '<';
}

void json_bytes(struct json *json, const char *key, struct bytes text)
{
    struct buffer *out = json_value(json, key);
    buffer_char(out, '"');
    size_t copied = 0;
    for (size_t at = 0, length; at < text.size; at += length) {
        uint32_t code;
        length = text_decode(text.data + at, text.size - at, &code);
        if (likely(length && stands_for_itself(code)))
            continue;
        buffer_add(out, text.data + copied, at - copied);
        if (!length) {
            buffer_format(out, "\\\\x%02x", text.data[at]);
            length = 1;
        } else if (code == '"' || code == '\\') {
            buffer_add(out, (char[]){'\\', (char)code}, 2);
        } else if (code == '<') {
            buffer_text(out, "\\u003c");
        } else {
            buffer_format(out, "\\u%04x", code);
        }
        copied = at + length;
    }
    if (copied < text.size)
        buffer_add(out, text.data + copied, text.size - copied);
    buffer_char(out, '"');
}

void json_string(struct json *json, const char *key, const char *text)
{
    if (text)
        json_bytes(json, key, bytes_of(text, strlen(text)));
    else
        buffer_text(json_value(json, key), "null");
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    buffer_decimal(json_value(json, key), value, 0, ' ');
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
    if (value <= INT64_MAX)
        json_signed(json, key, (int64_t)value);
    else
        buffer_format(json_value(json, key), "%" PRIu64, value);
}

void json_fixed(struct json *json, const char *key, double value, int decimals)
{
    if (isfinite(value))
        buffer_format(json_value(json, key), "%.*f", decimals, value);
    else
        json_string(json, key, NULL);
}

void json_bool(struct json *json, const char *key, bool value)
{
    buffer_text(json_value(json, key), value ? "true" : "false");
}

void json_end_line(struct json *json)
{
    buffer_char(&json->text, '\n');
    json->after_value = false;
}
