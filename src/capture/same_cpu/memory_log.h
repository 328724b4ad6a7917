/*
 * The words that one walk read from a thread's memory, so that another can repeat it after the thread has
 * moved on. One thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "unwind/registers.h"

#define MEMORY_LOGGER_WINDOW (64 * KIB)

struct logged_word {
    uint64_t address, value;
};

struct memory_log {
    struct extra_memory memory; /* gives the words back, and owns the heap frames */
    int32_t tid;
    uint64_t time; /* of the sample */
    VECTOR(struct logged_word) words;
    size_t next; /* they are asked for in much the same order */

    /* Or else, in one piece, the part of the stack that lies beyond the copy. */
    uint64_t rest_start;
    struct buffer rest;
};

struct memory_logger {
    struct extra_memory memory; /* reads the thread's memory, and adds to the log */
    struct memory_log log;
    uint64_t start;
    size_t size;

    /* Where the last long walk of a thread ended. */
    int32_t deep_tid;
    uint64_t deep_end;
    unsigned deep_uses;

    uint8_t window[MEMORY_LOGGER_WINDOW];
};

/* Begins an empty log. The last one must have been taken, or freed. */
void memory_logger_start(struct memory_logger *logger, int32_t tid, uint64_t time);

/* After a walk that was whole: remembers how far a deep stack went beyond its copy. */
void memory_logger_learn(struct memory_logger *logger, const struct stack_copy *copy);

/*
 * Reads that far in one piece, which takes a tenth of the time of walking it. Returns false if this copy is
 * not of such a stack.
 */
bool memory_logger_read_rest(struct memory_logger *logger, const struct stack_copy *copy);

/* In words and frames. */
static inline size_t memory_log_size(const struct memory_log *log)
{
    return log->words.count + log->rest.size / sizeof(struct logged_word) + log->memory.frames.count;
}

/* Forgets the memory, and keeps the heap frames. */
void memory_log_drop_words(struct memory_log *log);
void memory_log_free(struct memory_log *log);
