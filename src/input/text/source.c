/* Recognises text, and cuts it into blocks of whole samples for the workers. */
#include "input/text/source.h"

#include "base/text.h"
#include "input/text/block.h"
#include "input/text/limits.h"
#include "input/text/parse.h"

#define BLOCK_SIZE (512 * KIB)

struct text_source {
    struct source source;
    struct text_names names;
    pthread_mutex_t lock;
    uint64_t sequence, lines;
    bool ended;
};

static bool refuse_other_formats(struct bytes start, struct error *err)
{
    static const struct {
        const char *magic, *what, *command;
    } others[] = {
        {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc"},
        {"\xfd"
         "7zXZ",
         "compressed with xz", "xz -dc"},
        {"BZh", "compressed with bzip2", "bzip2 -dc"},
        {"PK\x03\x04", "a zip archive", "unzip -p"},
        {"\xff\xfe", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
        {"\xfe\xff", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
    };
    for (size_t i = 0; i < countof(others); i++) {
        if (bytes_start_with(start, others[i].magic, strlen(others[i].magic))) {
            (void)error_set(err, "it is %s", others[i].what);
            return error_hint(err, "try: %s FILE | ringside report -i -", others[i].command);
        }
    }
    if (memchr(start.data, 0, MIN(start.size, KIB)))
        return error_at(err, 0, "it is not perf.data, `perf script` text or folded stacks");
    if (memchr(start.data, '\n', start.size) || !memchr(start.data, '\r', start.size - 1))
        return true;
    (void)error_set(err, "its lines end in a carriage return alone");
    return error_hint(err, "try: tr '\\r' '\\n' < FILE | ringside report -i -");
}

static const char *next_content_line(char **rest)
{
    const char *line;
    while ((line = text_take_line(rest)) && (!line[strspn(line, " \t")] || text_is_comment(line)))
        continue;
    return line;
}

/* Copies the start of the text: enough to hold the first line with content, and the start of the next. */
static bool peek_first_lines(struct stream *input, struct buffer *text, struct error *err)
{
    for (size_t size = 2 * BLOCK_SIZE;; size += text_limits_next_read(size, BLOCK_SIZE)) {
        struct bytes start;
        if (!stream_peek(input, size, &start, err))
            return false;
        text->size = 0;
        buffer_add_bytes(text, start);
        char *rest = buffer_terminate(text);
        next_content_line(&rest);
        bool has_line = rest < (char *)text->data + text->size;
        memcpy(text->data, start.data, start.size);
        if (has_line || start.size < size || size > TEXT_MAX_SAMPLE)
            return true;
    }
}

bool text_source_detect(struct recording *recording, struct error *err)
{
    struct bytes start;
    bool complete;
    if (!stream_peek(&recording->input, 2 * BLOCK_SIZE, &start, err) || !refuse_other_formats(start, err))
        return false;
    size_t mark = bytes_start_with(start, TEXT_BYTE_ORDER_MARK, 3) ? 3 : 0;
    AUTO_BUFFER struct buffer text = {0};
    if (!stream_skip(&recording->input, mark, &complete, err) ||
        !peek_first_lines(&recording->input, &text, err))
        return false;
    char *rest = buffer_terminate(&text);
    const char *first = next_content_line(&rest), *second = next_content_line(&rest);
    if (!first)
        return error_set(err, "it holds no samples");
    uint64_t count;
    bool folded =
        text_folded_count(first, &count) && !text_has_time(first) && first[0] != '\t' &&
        (strchr(first, ';') ||
         (first[0] != ' ' && !(second && text_may_be_frame(second) && !text_folded_count(second, &count))));
    folded &= !(second && second[0] == '\t');
    recording->format = folded ? RECORDING_FOLDED : RECORDING_SCRIPT;
    return true;
}

bool text_source_has_samples(struct stream *input)
{
    struct bytes start;
    if (!stream_peek(input, BLOCK_SIZE, &start, &(struct error){0}) || memchr(start.data, 0, start.size))
        return false;
    AUTO_BUFFER struct buffer text = {0};
    if (!peek_first_lines(input, &text, &(struct error){0}))
        return false;
    char *rest = buffer_terminate(&text);
    const char *first = next_content_line(&rest);
    uint64_t count;
    return first && (text_has_time(first) || (text_folded_count(first, &count) && strchr(first, ';')));
}

/* Whether a sample starts at `line`, which follows a newline and is whole up to `end`. */
static bool starts_sample(const char *block, char *line, char *end)
{
    const char *before = line - 1;
    while (before > block && strchr(" \t\r", before[-1]))
        before--;
    if (before > block && before[-1] == '\n')
        return true;
    char saved = *end;
    *end = '\0';
    bool timed = line[0] != '\t' && text_has_time(line);
    *end = saved;
    return timed;
}

/* How much of a block is whole samples, or 0. */
static size_t whole_part(char *block, size_t size, bool folded)
{
    char *last_end = memrchr(block, '\n', size);
    if (!last_end || folded)
        return last_end ? (size_t)(last_end + 1 - block) : 0;
    bool indented = false;
    for (char *end = last_end, *newline; (newline = memrchr(block, '\n', (size_t)(end - block)));
         end = newline) {
        if (starts_sample(block, newline + 1, end))
            return (size_t)(newline + 1 - block);
        indented |= newline[1] == '\t';
    }
    /*
     * A whole block with no blank lines, times or stacks has a sample on each line. A stack may yet follow
     * the last.
     */
    const char *before_last = memrchr(block, '\n', (size_t)(last_end - block));
    return indented || size < BLOCK_SIZE || !before_last ? 0 : (size_t)(before_last + 1 - block);
}

static bool read_block(struct text_source *text, struct buffer *block, struct batch *batch,
                       struct text_reader *reader, struct error *err)
{
    struct recording *recording = text->names.recording;
    WITH_BUSY_LOCK(&text->lock);
    block->size = 0;
    for (size_t whole = 0, got; !whole && !text->ended;) {
        text->ended = true;
        if (!text_limits_check_block(buffer_bytes(block), text->lines + 1, err))
            return false;
        /*
         * A slow pipe's samples are taken as they come, but a huge one is not searched again for each piece.
         */
        size_t wanted = text_limits_next_read(block->size, BLOCK_SIZE),
               least = block->size < BLOCK_SIZE ? 1 : wanted;
        if (!stream_read(&recording->input, buffer_room(block, wanted), least, wanted, &got, err))
            return false;
        block->size += got;
        text->ended = !got;
        whole = got ? whole_part((char *)block->data, block->size, recording->format == RECORDING_FOLDED) : 0;
        if (whole) {
            stream_unread(&recording->input, bytes_of(block->data + whole, block->size - whole));
            block->size = whole;
        }
    }
    reader->line = text->lines + 1;
    text_block_claim(reader);
    for (size_t i = 0; i < block->size; i++)
        text->lines += block->data[i] == '\n';
    batch->sequence = block->size ? text->sequence++ : 0;
    return true;
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct text_source *text = container_of(source, struct text_source, source);
    AUTO_BUFFER struct buffer block = {0};
    CLEANUP(text_reader_free) struct text_reader reader = {.names = &text->names, .worker = worker};
    while (!worker->pipeline->failed) {
        struct batch batch = {0};
        if (!read_block(text, &block, &batch, &reader, err) || !text_block_read(&reader, &block, err))
            return error_prefix(err, "%s", text->names.recording->name);
        if (!block.size)
            break;
        if (!worker_finish_batch(worker, &batch, err))
            return false;
    }
    return true;
}

bool text_source_run(struct recording *recording, struct pipeline *pipeline, struct error *err)
{
    struct text_source text = {.source.feed = feed, .names = {recording, .events = TABLE_OF(struct event *)}};
    pipeline->source = &text.source;
    bool done = pipeline_run(pipeline, err);
    pipeline->source = NULL;
    table_free(&text.names.events);
    vector_free(&text.names.in_hand);
    return done;
}
