#include "input/text/blocks.h"

#include <inttypes.h>

#define BLOCK_SIZE (256 * KIB)

/* The line that follows a sample shows where it ends, so a block may have to hold both. */
#define MAX_BLOCK_SIZE (2 * TEXT_MAX_SAMPLE + MIB)

static uint64_t count_newlines(const char *start, const char *end)
{
    uint64_t count = 0;
    for (const char *at = start; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

/* Removes the CR of each CR LF whose LF lies at `from` or later. */
static void strip_returns(struct buffer *text, size_t from)
{
    char *start = buffer_terminate(text), *end = start + text->size;
    from -= from > 0;
    char *to = memchr(start + from, '\r', text->size - from);
    if (!to)
        return;
    for (const char *at = to; at < end; *to++ = *at++)
        while (*at == '\n' && to > start && to[-1] == '\r')
            to--;
    text->size = (size_t)(to - start);
}

struct token text_content_line(struct token line)
{
    while (*line.start &&
           (token_is_blank(line) || (line_is_comment(line) && line_after(line).start[0] != '\t')))
        line = line_after(line);
    return line;
}

bool text_peek_head(struct stream *input, struct buffer *head, struct error *err)
{
    struct bytes start;
    bool complete;
    if (!stream_peek(input, 3, &start, err) ||
        (bytes_start_with(start, TEXT_BYTE_ORDER_MARK, 3) && !stream_skip(input, 3, &complete, err)))
        return false;
    for (size_t size = TEXT_HEAD_SIZE; stream_peek(input, size, &start, err); size *= 2) {
        head->size = 0;
        buffer_add_bytes(head, start);
        strip_returns(head, 0);
        const char *text = buffer_terminate(head);
        if (start.size < size && token_ends_with((struct token){text, text + head->size}, "\r"))
            head->size--;
        if (start.size < size || size > TEXT_MAX_SAMPLE)
            return true;
        if (*text_content_line(line_at(text)).end || strlen(text) < head->size) {
            head->size -= token_length(line_ending_at(text, text + head->size));
            return true;
        }
    }
    return false;
}

/* Line 0 stands for an error that has no line, which comes after any that has. */
static bool fail(struct text_blocks *blocks, uint64_t line, const struct error *err)
{
    WITH_LOCK(&blocks->outcome_lock);
    if (blocks->failed_line && (!line || line >= blocks->failed_line))
        return false;
    blocks->failed_line = line ? line : UINT64_MAX;
    blocks->error = *err;
    return line && error_prefix(&blocks->error, "line %" PRIu64, line);
}

void text_blocks_open(struct text_blocks *blocks, struct recording *recording)
{
    static const struct text_format *const formats[] = {[RECORDING_SCRIPT] = &script_format,
                                                        [RECORDING_FOLDED] = &folded_format,
                                                        [RECORDING_BPFTRACE] = &bpftrace_format};
    *blocks = (struct text_blocks){recording, formats[recording->format]};
    struct error err;
    if (!text_peek_head(&recording->input, &blocks->head, &err))
        fail(blocks, 0, &err);
    blocks->layout.head = buffer_terminate(&blocks->head);
    if (blocks->format->learn)
        blocks->format->learn(&blocks->layout, recording->name, recording->model->warnings);
}

static void finish_text(struct text_blocks *blocks, struct buffer *text)
{
    struct recording *recording = blocks->recording;
    while (text->size && text->data[text->size - 1] == '\r')
        text->size--;
    const char *start = buffer_terminate(text);
    struct token last = line_ending_at(start, start + text->size);
    size_t end = text->size - (token_is_made_of(last, " ") ? token_length(last) : 0);
    bool is_sure = blocks->format->trim_tail(&blocks->layout, text, recording->input.is_cut);
    if (text->size < end)
        warnings_add(recording->model->warnings, "%s: its last %s is cut short, and was left out",
                     recording->name, start + text->size == last.start ? "line" : "sample");
    else if (!is_sure)
        warnings_add(recording->model->warnings, "%s: it may be cut short: no blank line ends its last stack",
                     recording->name);
    blocks->has_ended = true;
}

/* Reads on into a block that holds no whole sample yet. */
static bool read_more(struct text_blocks *blocks, struct buffer *text)
{
    struct error err;
    const char *start = buffer_terminate(text), *end = start + text->size;
    struct token last = line_ending_at(start, end);
    bool is_long_line = token_length(last) - token_ends_with(last, "\r") > TEXT_MAX_SAMPLE;
    if (is_long_line || text->size >= MAX_BLOCK_SIZE) {
        (void)error_set(&err, TEXT_OVER_LIMIT);
        return fail(blocks, blocks->lines + 1 + (is_long_line ? count_newlines(start, end) : 0), &err);
    }
    /* A slow pipe's samples are taken as they come. A huge one doubles, so that it is not searched too often.
     */
    size_t before = text->size, wanted = MAX(BLOCK_SIZE, MIN(before, MAX_BLOCK_SIZE - before)), got;
    if (!stream_read(&blocks->recording->input, buffer_room(text, wanted), before < BLOCK_SIZE ? 1 : wanted,
                     wanted, &got, &err))
        return fail(blocks, 0, &err);
    text->size += got;
    const char *nul = memchr(text->data + before, 0, got);
    if (nul) {
        (void)error_set(&err, "it holds a NUL byte, so it is not text");
        return fail(blocks, blocks->lines + 1 + count_newlines((char *)text->data, nul), &err);
    }
    strip_returns(text, before);
    if (!got)
        finish_text(blocks, text);
    return true;
}

bool text_blocks_next(struct text_blocks *blocks, struct text_block *block)
{
    struct buffer *text = &block->text;
    if (blocks->has_ended || blocks->failed_line)
        return false;
    text->size = 0;
    buffer_add_bytes(text, buffer_bytes(&blocks->rest));
    const char *start, *boundary = NULL;
    while (!boundary) {
        if (!read_more(blocks, text))
            return false;
        start = buffer_terminate(text);
        struct token lines = {start, line_ending_at(start, start + text->size).start};
        if (blocks->has_ended)
            boundary = start + text->size;
        else if (token_length(lines))
            boundary = blocks->format->find_boundary(&blocks->layout, lines, text->size >= BLOCK_SIZE);
    }
    blocks->rest.size = 0;
    buffer_add(&blocks->rest, boundary, (size_t)(start + text->size - boundary));
    text->size = (size_t)(boundary - start);
    block->first_line = blocks->lines + 1;
    blocks->lines += count_newlines(start, boundary);
    return true;
}

bool text_blocks_read(struct text_blocks *blocks, struct text_block *block,
                      bool (*take)(void *context, const struct text_sample *sample, struct error *err),
                      void *context)
{
    const char *text = buffer_terminate(&block->text);
    CLEANUP(tokenizer_free) struct tokenizer in = {&blocks->layout, line_at(text)};
    struct error err;
    while (*in.line.start) {
        const char *start = in.line.start;
        if (!tokenizer_read(&in, blocks->format, &err))
            return fail(blocks, block->first_line + count_newlines(text, in.line.start), &err);
        if (in.sample.branches.start)
            start = in.sample.branches.start;
        if (in.has_sample && !take(context, &in.sample, &err))
            return fail(blocks, block->first_line + count_newlines(text, start), &err);
    }
    if (in.oddities) {
        uint64_t line = block->first_line + count_newlines(text, in.first_oddity);
        WITH_LOCK(&blocks->outcome_lock);
        blocks->first_oddity = blocks->oddities ? MIN(blocks->first_oddity, line) : line;
        blocks->oddities += in.oddities;
    }
    return true;
}

bool text_blocks_close(struct text_blocks *blocks, struct error *err)
{
    const struct recording *recording = blocks->recording;
    buffer_free(&blocks->head);
    buffer_free(&blocks->rest);
    if (blocks->failed_line) {
        *err = blocks->error;
        return error_prefix(err, "%s", recording->name);
    }
    if (blocks->oddities)
        warnings_add(recording->model->warnings, "%s: lines that %s: %" PRIu64 ", from line %" PRIu64 " on",
                     recording->name, blocks->format->oddity, blocks->oddities, blocks->first_oddity);
    recording_warn_if_cut(recording);
    return true;
}

bool text_check_line_lengths(const char *text, struct error *err)
{
    for (struct token line = line_at(text); *line.start; line = line_after(line))
        if (token_length(line) - token_ends_with(line, "\r") > TEXT_MAX_SAMPLE)
            return error_set(err, "line %" PRIu64 " is over the limit of 64 MiB",
                             1 + count_newlines(text, line.start));
    return true;
}
