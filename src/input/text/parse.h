/*
 * The lines of `perf script` text. It was made for people, so fields are told apart by their shape and by
 * the widths that perf pads them to. Any thread may call these.
 *
 * Each parser takes a line without its ending, and cuts it up in place.
 */
#pragma once

#include "event/sample.h"

struct text_frame {
    uint64_t address, into_symbol;
    const char *symbol; /* NULL if unknown */
    const char *object; /* NULL if not given */
    bool inlined;
};

/* Absent strings are NULL. */
struct text_header {
    const char *comm, *event, *trace;
    struct sample_identity identity;
    uint64_t period;
    uint64_t fields; /* those that the line has, as PERF_SAMPLE_* bits */
    char *frame;     /* the rest of a line that also says where the sample fell */
    bool is_sideband;
};

bool text_is_comment(const char *line);

/* Whether the line has a timestamp, which no frame has. */
bool text_has_time(const char *line);

/* Whether the line starts with an address. */
bool text_may_be_frame(const char *line);

/* Whether the text starts with an entry of a branch record: "0xFROM/0xTO/...". */
bool text_is_branch(const char *text);

bool text_parse_frame(char *line, struct text_frame *out);

/* With `frames_follow`, a line that holds nothing but a name is a header too. */
bool text_parse_header(char *line, bool frames_follow, struct text_header *out);

/* For "root;...;leaf COUNT": where the stack ends, or NULL. */
const char *text_folded_count(const char *line, uint64_t *count);
