/*
 * The fields on one line of `perf script` text. It was made for people, so fields are told apart by their
 * shape and by the widths that perf pads them to. Any thread may call these.
 */
#pragma once

#include "input/text/tokenizer.h"

#define SCRIPT_SIDEBAND_MARK "PERF_RECORD_"

/* The bytes of a thread's name. */
#define SCRIPT_MAX_COMM 15

/* Each digit's value plus one. Nearly all of a text passes through here. */
extern const uint8_t script_hex_values[256];

/* Returns the end of the digits, or NULL if there are none or too many. */
static inline const char *script_take_hex(const char *text, uint64_t *value)
{
    const char *at = text;
    uint64_t sum = 0;
    for (unsigned digit; (digit = script_hex_values[(uint8_t)*at]); at++)
        sum = (sum << 4) + digit - 1;
    *value = sum;
    return at > text && at - text <= 16 ? at : NULL;
}

/*
 * Parses any line as a header, and returns whether it has a time, an event, an address or side-band, which
 * a thread's name alone has not. `first` is the text's first header, or all zeros.
 */
bool script_parse_header(struct token line, const struct text_header *first, struct text_header *out);

/* Looks for the sample's address at the end of the last line of a payload, and takes it off the payload. */
void script_end_payload(struct text_header *header, struct token last_line);

bool script_has_time(struct token line);

/* Whether the line starts with an address. */
bool script_may_be_frame(struct token line);

/* A line of a payload can start with a number too. A frame also has perf's padding, or names a place. */
bool script_is_sure_frame(struct token line);

/* "ADDRESS SYMBOL+OFFSET (OBJECT)", and perhaps a source line under it. */
void script_parse_frame(struct token text, struct text_frame *out);

/* For what -F +srcline puts under a frame: the line without the fields that follow, or an absent token. */
struct token script_source_line(struct token line);

/* Whether the line holds only fields that follow a stack, such as registers or page sizes. */
bool script_is_trailer(struct token line);

/* Where the line's branch record starts, as "0xFROM/0xTO/...", or NULL. */
const char *script_find_branches(struct token line);
