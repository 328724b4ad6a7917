/*
 * The words that one walk read from a thread's memory, so that another can repeat it after the thread has
 * moved on. One thread at a time.
 */
#pragma once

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
};

struct memory_logger {
    struct extra_memory memory; /* reads the thread's memory, and adds to the log */
    struct memory_log log;
    uint64_t start;
    size_t size;
    uint8_t window[MEMORY_LOGGER_WINDOW];
};

/* Begins an empty log. The last one must have been taken, or freed. */
void memory_logger_start(struct memory_logger *logger, int32_t tid, uint64_t time);

/* In words and frames. */
static inline size_t memory_log_size(const struct memory_log *log)
{
    return log->words.count + log->memory.frames.count;
}

void memory_log_free(struct memory_log *log);
