#include "input/text/detect.h"

#include "input/text/blocks.h"
#include "input/text/bpftrace.h"
#include "input/text/folded.h"
#include "input/text/script.h"

#define MAX_LINES 256

static bool refuse_other_formats(struct bytes start, struct error *err)
{
    static const struct {
        const char *magic, *what, *command;
    } others[] = {
        {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc"},
        {"\3757zXZ", "compressed with xz", "xz -dc"},
        {"BZh", "compressed with bzip2", "bzip2 -dc"},
        {"PK\x03\x04", "a zip archive", "unzip -p"},
        {"\xff\xfe", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
        {"\xfe\xff", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
        {"heap profile: ", "a profile in Go's text format", "go tool pprof -proto"},
        {"goroutine profile: ", "a profile in Go's text format", "go tool pprof -proto"},
        {"threadcreate profile: ", "a profile in Go's text format", "go tool pprof -proto"},
        {"--- contention:\n", "a profile in Go's text format", "go tool pprof -proto"},
        {"--- mutex:\n", "a profile in Go's text format", "go tool pprof -proto"},
    };
    for (size_t i = 0; i < countof(others); i++) {
        if (bytes_start_with(start, others[i].magic, strlen(others[i].magic))) {
            (void)error_set(err, "it is %s", others[i].what);
            return error_hint(err, "try: %s FILE | ringside report -i -", others[i].command);
        }
    }
    if (memchr(start.data, 0, MIN(start.size, KIB)))
        return error_at(err, 0, "it is not perf.data, pprof, or text of samples or stacks");
    if (memchr(start.data, '\n', start.size) || !memchr(start.data, '\r', start.size - 1))
        return true;
    (void)error_set(err, "its lines end in a carriage return alone");
    return error_hint(err, "try: tr '\\r' '\\n' < FILE | ringside report -i -");
}

/* Lines of `perf script` can end in a number too, as with -F comm,tid or -F ip. */
static bool has_perfs_padding(struct token line)
{
    if (line.start[0] == '\t')
        return token_is_decimal(token_trim(line));
    if (line.end[-1] == ' ' && token_is_decimal(token_trim(line)))
        return true;
    return line.start[0] == ' ' &&
           (line.end[-1] == ' ' || (token_length(line) > SCRIPT_MAX_COMM + 1 && token_find(line, "   ")));
}

static enum recording_format guess_format(struct token first, bool *is_sure)
{
    bool all_counted = true, all_padded = true;
    struct token line = first;
    for (size_t count = 0; *line.start && count < MAX_LINES;
         count++, line = text_content_line(line_after(line))) {
        all_counted &= folded_has_count(line) && !(script_has_time(line) && token_find(line, "  "));
        all_padded &= has_perfs_padding(line);
        *is_sure = true;
        if (bpftrace_recognizes(line))
            return RECORDING_BPFTRACE;
        if (all_counted && token_find_last(line, ';'))
            return RECORDING_FOLDED;
        *is_sure = script_has_time(first);
        if (script_has_time(line) ||
            (!all_counted && *line.end && (script_recognizes(line) || script_may_be_frame(line))))
            return RECORDING_SCRIPT;
    }
    bool is_padded = all_counted ? all_padded : has_perfs_padding(first);
    return folded_has_count(first) && !is_padded ? RECORDING_FOLDED : RECORDING_SCRIPT;
}

bool text_detect(struct recording *recording, struct error *err)
{
    struct bytes start;
    AUTO_BUFFER struct buffer head = {0};
    if (!stream_peek(&recording->input, TEXT_HEAD_SIZE, &start, err) || !refuse_other_formats(start, err) ||
        !text_peek_head(&recording->input, &head, err))
        return false;
    struct token first = text_content_line(line_at(buffer_terminate(&head)));
    if (!*first.start)
        return error_set(err, "it holds no samples");
    bool is_sure;
    recording->format = guess_format(first, &is_sure);
    return true;
}

bool text_has_samples(struct stream *input)
{
    AUTO_BUFFER struct buffer head = {0};
    if (!text_peek_head(input, &head, &(struct error){0}) || strlen(buffer_terminate(&head)) < head.size)
        return false;
    struct token first = text_content_line(line_at(buffer_terminate(&head)));
    bool is_sure = false;
    if (*first.start)
        guess_format(first, &is_sure);
    return is_sure;
}
