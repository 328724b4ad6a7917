/* Turns a block of text samples into resolved samples. Each worker has a reader; they share the names. */
#pragma once

#include "input/input.h"

struct text_names {
    struct recording *recording;
    pthread_mutex_t lock; /* guards the rest, and the recording's events and counts */
    pthread_cond_t block_done;
    struct table events; /* of struct event *, by name */
    u64_vector in_hand;  /* by worker: the first line of the block that it is reading, or UINT64_MAX */
};

struct text_reader {
    struct text_names *names;
    struct worker *worker;
    uint64_t line; /* the number of the block's first line */

    struct table frames, comms, events; /* by their text */
    struct buffer scratch;
};

/* Says that the reader has the block at reader->line. Blocks must be claimed in order, and then read. */
void text_block_claim(struct text_reader *reader);

/* Changes the block's text. */
bool text_block_read(struct text_reader *reader, struct buffer *block, struct error *err);
void text_reader_free(struct text_reader *reader);
