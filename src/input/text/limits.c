#include "input/text/limits.h"

#include "unwind/stack.h"

#include <inttypes.h>

bool text_limits_check_sample(size_t size, struct error *err)
{
    return size <= TEXT_MAX_SAMPLE || error_set(err, "a sample is over the limit of 64 MiB");
}

bool text_limits_check_frames(size_t count, struct error *err)
{
    return count <= STACK_MAX_FRAMES ||
           error_set(err, "a stack is over the limit of %d frames", STACK_MAX_FRAMES);
}

bool text_limits_check_lines(const char *text, struct error *err)
{
    for (uint64_t line = 1; *text; line++) {
        if (strcspn(text, "\r\n") > TEXT_MAX_SAMPLE)
            return error_set(err, "line %" PRIu64 " is over the limit of 64 MiB", line);
        text = strchrnul(text, '\n');
        text += *text != '\0';
    }
    return true;
}

bool text_limits_check_block(struct bytes block, uint64_t line, struct error *err)
{
    if (block.size <= TEXT_MAX_SAMPLE)
        return true;
    const uint8_t *newline = memrchr(block.data, '\n', block.size);
    size_t whole = newline ? (size_t)(newline + 1 - block.data) : 0;
    size_t unfinished = block.size - whole - (block.data[block.size - 1] == '\r');
    if (!text_limits_check_sample(unfinished, err)) {
        for (size_t i = 0; i < whole; i++)
            line += block.data[i] == '\n';
        return error_prefix(err, "line %" PRIu64, line);
    }
    return block.size < TEXT_MAX_BLOCK || text_limits_check_sample(block.size, err) ||
           error_prefix(err, "line %" PRIu64, line);
}
