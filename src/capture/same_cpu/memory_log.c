#include "capture/same_cpu/memory_log.h"

#include "base/remote_memory.h"

#define SMALLEST_PAGE (4 * KIB)
#define FIRST_READ (2 * KIB)

/* A frame's return address is read first, and then the registers that were saved below it. */
#define READ_BELOW 256

#define MIN_DEEP_WORDS 64
#define MAX_DEEP_SIZE (2 * MIB)
#define MAX_DEEP_USES 256 /* before another walk shows whether the stack still ends there */

static bool recall(struct extra_memory *memory, uint64_t address, unsigned word_size, uint64_t *value)
{
    struct memory_log *log = container_of(memory, struct memory_log, memory);
    if (stack_copy_read(&(struct stack_copy){log->rest_start, buffer_bytes(&log->rest), word_size}, address,
                        value))
        return true;
    for (size_t tries = 0; tries < log->words.count; tries++) {
        const struct logged_word *word = &log->words.items[log->next++ % log->words.count];
        if (word->address == address) {
            *value = word->value;
            return true;
        }
    }
    return false;
}

/* A walk up a deep stack gets ever larger reads. */
static void move_window(struct memory_logger *logger, uint64_t address)
{
    bool climbs = address - logger->start < logger->size + SMALLEST_PAGE;
    size_t size = climbs ? MIN(MAX(4 * logger->size, FIRST_READ), sizeof logger->window) : FIRST_READ;
    logger->start = address - MIN(address % SMALLEST_PAGE, READ_BELOW);
    logger->size = remote_memory_read(logger->log.tid, logger->start, logger->window, size);
}

static bool read_and_log(struct extra_memory *memory, uint64_t address, unsigned word_size, uint64_t *value)
{
    struct memory_logger *logger = container_of(memory, struct memory_logger, memory);
    if (!range_within(address - logger->start, word_size, logger->size))
        move_window(logger, address);
    struct stack_copy window = {logger->start, bytes_of(logger->window, logger->size), word_size};
    if (!stack_copy_read(&window, address, value))
        return false;
    vector_push(&logger->log.words, (struct logged_word){address, *value});
    return true;
}

void memory_logger_start(struct memory_logger *logger, int32_t tid, uint64_t time)
{
    logger->memory.read = read_and_log;
    logger->log = (struct memory_log){{recall}, tid, time};
    logger->start = logger->size = 0;
}

void memory_logger_learn(struct memory_logger *logger, const struct stack_copy *copy)
{
    uint64_t highest = 0;
    vector_each (word, &logger->log.words) {
        if (word->address - copy->start >= MAX_DEEP_SIZE)
            return;
        highest = MAX(highest, word->address);
    }
    if (logger->log.words.count < MIN_DEEP_WORDS)
        return;
    logger->deep_tid = logger->log.tid;
    logger->deep_end = highest + sizeof highest;
    logger->deep_uses = 0;
}

bool memory_logger_read_rest(struct memory_logger *logger, const struct stack_copy *copy)
{
    struct memory_log *log = &logger->log;
    uint64_t depth = logger->deep_end - copy->start;
    if (log->tid != logger->deep_tid || depth > MAX_DEEP_SIZE || depth <= copy->bytes.size ||
        logger->deep_uses == MAX_DEEP_USES)
        return false;
    logger->deep_uses++;
    size_t copied = copy->bytes.size - copy->bytes.size % sizeof(uint64_t), size = depth - copied;
    log->rest_start = copy->start + copied;
    log->rest.size = remote_memory_read(log->tid, log->rest_start, buffer_room(&log->rest, size), size);
    return true;
}

void memory_log_drop_words(struct memory_log *log)
{
    vector_free(&log->words);
    buffer_free(&log->rest);
}

void memory_log_free(struct memory_log *log)
{
    memory_log_drop_words(log);
    vector_free(&log->memory.frames);
}
