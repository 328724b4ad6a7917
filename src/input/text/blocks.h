/* Cuts a text into blocks of whole samples, which workers tokenize in parallel. Lines may end in CR LF. */
#pragma once

#include "input/text/tokenizer.h"
#include "perfdata/read/recording.h"

#define TEXT_HEAD_SIZE MIB

struct text_blocks {
    struct recording *recording;
    const struct text_format *format;
    struct text_layout layout;
    struct buffer head;

    pthread_mutex_t lock; /* for the input, and these */
    struct buffer rest;   /* what has been read beyond the last block */
    uint64_t lines;
    bool has_ended;

    pthread_mutex_t outcome_lock; /* for these */
    uint64_t oddities, first_oddity;
    _Atomic uint64_t failed_line; /* the earliest, or 0 */
    struct error error;
};

struct text_block {
    struct buffer text;
    uint64_t first_line;
};

/* The line, or else the first after it that is neither blank nor a comment. */
struct token text_content_line(struct token line);

/* Copies the start of the text, which includes its first line with content. Drops a byte order mark. */
bool text_peek_head(struct stream *input, struct buffer *head, struct error *err);

void text_blocks_open(struct text_blocks *blocks, struct recording *recording);

/* Returns false at the end, or after any failure. The caller holds the lock. */
bool text_blocks_next(struct text_blocks *blocks, struct text_block *block);

/* Calls `take` for each sample and each line of side-band, until something fails. Any thread may call it. */
bool text_blocks_read(struct text_blocks *blocks, struct text_block *block,
                      bool (*take)(void *context, const struct text_sample *sample, struct error *err),
                      void *context);

/* Fails with the earliest error in the text, if there was any. */
bool text_blocks_close(struct text_blocks *blocks, struct error *err);

/* For text that has no samples, and is read whole. */
bool text_check_line_lengths(const char *text, struct error *err);
