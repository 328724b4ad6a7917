/*
 * Cuts the text into blocks of whole samples. Blocks are read in parallel, except that one with side-band in
 * it waits for those before it, and holds up those after it.
 */
#include "input/text/branches.h"

#include "base/text.h"
#include "input/text/branch_lines.h"
#include "input/text/limits.h"

#define BLOCK_SIZE (256 * KIB)

struct branch_stream {
    struct recording *recording;
    struct text_mappings mappings;
    const int_vector *pids;
    pthread_rwlock_t mappings_lock;

    pthread_mutex_t lock; /* for the rest */
    uint64_t lines;
    bool ended;
    uint64_t without_pid, with_stack, with_stray_stack;
    uint64_t failed_at; /* the first line of the earliest block that failed, or 0 */
    struct error error;
};

static bool has_sideband(const char *text, size_t size)
{
    /* Of the mark's characters, only this one is rare among branches. */
    size_t before = strcspn(TEXT_SIDEBAND_MARK, "_");
    for (const char *at = text + MIN(before, size); (at = memchr(at, '_', (size_t)(text + size - at))); at++)
        if (bytes_start_with(bytes_of(at - before, (size_t)(text + size - at) + before), TEXT_SIDEBAND_MARK,
                             strlen(TEXT_SIDEBAND_MARK)))
            return true;
    return false;
}

/* How much of a block is whole samples, or 0. */
static size_t whole_part(char *block, size_t size)
{
    char *after_blank = NULL, *after_plain = NULL;
    bool stacks = false;
    for (char *end = memrchr(block, '\n', size), *before; end; end = before) {
        before = memrchr(block, '\n', (size_t)(end - block));
        char *line = before ? before + 1 : block;
        if (branch_lines_find_record(line, end) || has_sideband(line, (size_t)(end - line)))
            return (size_t)(end + 1 - block);
        stacks |= *line == '\t' || end[1] == '\t';
        if (!after_blank && line + strspn(line, " \r") == end)
            after_blank = end + 1;
        if (!after_plain && line + strspn(line, "0123456789\r") != end)
            after_plain = end + 1;
    }
    if (after_blank)
        return (size_t)(after_blank - block);
    return after_plain && !stacks && size >= BLOCK_SIZE ? (size_t)(after_plain - block) : 0;
}

/* perf ends every line, so a last line without an end may have lost digits. */
static void finish_input(struct branch_stream *stream, struct buffer *block)
{
    const char *text = buffer_terminate(block), *newline = memrchr(text, '\n', block->size);
    size_t whole = newline ? (size_t)(newline + 1 - text) : 0;
    const char *blank = memrchr(text + whole, ' ', block->size - whole),
               *word = blank ? blank + 1 : text + whole;
    const char *slash = strchr(word, '/');
    if (word[0] == '0' && (!word[1] || word[1] == 'x') && (!slash || !strchr(slash + 1, '/'))) {
        warnings_add(stream->recording->model->warnings, "%s: its last line is cut short, and was left out",
                     stream->recording->name);
        block->size = whole;
    }
    if (block->size > whole)
        buffer_char(block, '\n');
}

static bool read_block(struct branch_stream *stream, struct buffer *block, struct error *err)
{
    struct stream *input = &stream->recording->input;
    for (size_t got;;) {
        if (!text_limits_check_block(buffer_bytes(block), stream->lines + 1, err))
            return false;
        size_t wanted = text_limits_next_read(block->size, BLOCK_SIZE);
        if (!stream_read(input, buffer_room(block, wanted), wanted, wanted, &got, err))
            return false;
        block->size += got;
        if (!got) {
            stream->ended = true;
            finish_input(stream, block);
            return true;
        }
        size_t whole = whole_part(buffer_terminate(block), block->size);
        if (whole) {
            stream_unread(input, bytes_of(block->data + whole, block->size - whole));
            block->size = whole;
            return true;
        }
    }
}

static void fail(struct branch_stream *stream, uint64_t line, const struct error *err)
{
    stream->ended = true;
    if (!stream->failed_at || line < stream->failed_at) {
        stream->failed_at = line;
        stream->error = *err;
    }
}

/* On success the caller holds the lock on the mappings. */
static bool take_block(struct branch_stream *stream, struct buffer *block, uint64_t *first_line)
{
    WITH_BUSY_LOCK(&stream->lock);
    struct error err;
    block->size = 0;
    *first_line = stream->lines + 1;
    if (stream->ended)
        return false;
    if (!read_block(stream, block, &err)) {
        fail(stream, *first_line, &err);
        return false;
    }
    const char *text = (const char *)block->data;
    for (const char *at = text; (at = memchr(at, '\n', (size_t)(text + block->size - at))); at++)
        stream->lines++;
    if (has_sideband(text, block->size))
        pthread_rwlock_wrlock(&stream->mappings_lock);
    else
        pthread_rwlock_rdlock(&stream->mappings_lock);
    return true;
}

static void work(void *context, size_t index)
{
    struct branch_stream *stream = context;
    AUTO_BUFFER struct buffer block = {0};
    CLEANUP(branch_reader_free)
    struct branch_reader reader = {&stream->mappings, stream->pids, (unsigned)index};
    struct error err;
    bool fine = true;
    while (fine && take_block(stream, &block, &reader.line)) {
        fine = branch_lines_read(&reader, (char *)block.data, block.size, &err);
        pthread_rwlock_unlock(&stream->mappings_lock);
    }
    WITH_LOCK(&stream->lock);
    if (!fine)
        fail(stream, reader.line, &err);
    stream->without_pid += reader.without_pid;
    stream->with_stack += reader.with_stack;
    stream->with_stray_stack += reader.with_stray_stack;
}

static void note_doubts(const struct branch_stream *stream)
{
    struct warnings *warnings = stream->recording->model->warnings;
    const char *name = stream->recording->name;
    if (stream->without_pid && stream->mappings.contested && !stream->pids->count)
        warnings_add(
            warnings,
            "%s: samples have no pid, so where %s and other processes' code lie is ambiguous, and the "
            "latest mapping wins; add pid to `perf script -F`",
            name, stream->mappings.contested->name);
    if (stream->with_stray_stack > stream->with_stack / 2 && stream->mappings.consumer->needs_whole_stacks)
        warnings_add(
            warnings,
            "%s: its stacks hold offsets into objects that it does not name, so contexts reach only as far "
            "as each branch record; add dso to `perf script -F`, or use --perfdata",
            name);
}

bool text_branches_run(struct recording *recording, struct branch_consumer *consumer, const int_vector *pids,
                       unsigned jobs, struct error *err)
{
    if (recording->format == RECORDING_FOLDED)
        return error_set(err, "%s: folded stacks hold no addresses", recording->name);
    struct branch_stream stream = {
        recording, {recording->model->objects, consumer}, pids, PTHREAD_RWLOCK_INITIALIZER};
    thread_for_each(jobs, jobs, work, &stream);
    if (!stream.failed_at)
        note_doubts(&stream);
    text_mappings_free(&stream.mappings);
    if (!stream.failed_at)
        return true;
    *err = stream.error;
    return error_prefix(err, "%s", recording->name);
}
