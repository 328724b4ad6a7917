#include "input/text/folded.h"

#include "base/table.h"

#include <inttypes.h>
#include <math.h>

/* Scaling stops before the counts at the start of the text add up to this, so that the rest has room. */
#define MAX_SCALED_SUM 0x1p53L

/* Takes a number such as "12", "1.5" or "2e-3" off the end of a line. */
static bool take_count(struct token *line, long double *count)
{
    struct token text = token_trim(*line), word = token_last_word(text);
    if (token_length(word) <= 19 && token_is_decimal(word)) {
        *count = strtoull(word.start, NULL, 10);
    } else {
        if (!token_is_made_of(word, DIGITS ".eE+-") || strchr("+-", word.start[0]))
            return false;
        char *end;
        *count = strtold(word.start, &end);
        if (end != word.end)
            return false;
    }
    *line = token_trim((struct token){text.start, word.start});
    return true;
}

bool folded_has_count(struct token line)
{
    long double count;
    return take_count(&line, &count);
}

/* Leaves the stack in *line. Of two counts, the second is the profile and the first is its baseline. */
static bool take_counts(const struct text_layout *layout, struct token *line, long double *count)
{
    long double before;
    return take_count(line, count) && (!layout->has_two_counts || take_count(line, &before));
}

/* Decimal fractions are not exact in binary, and are often printed from doubles. */
static bool is_nearly_whole(long double count)
{
    return fabsl(count - roundl(count)) <= count * 1e-15L;
}

static const char *event_name(uint64_t scale)
{
    static const char *const names[] = {"thousandths", "millionths", "billionths"};
    return names[(scale > 1000) + (scale > 1000000)];
}

/* A function's name can end in a number, so there are two counts only if every line has two and its own
 * stack. */
static void learn(struct text_layout *layout, const char *name, struct warnings *warnings)
{
    size_t lines = 0;
    CLEANUP(table_free) struct table with_two = {0};
    long double sum = 0, count, before;
    uint64_t scale = 1;
    for (struct token line = line_at(layout->head); *line.start; line = line_after(line)) {
        struct token rest = line;
        if (line_is_comment(line) || !take_count(&rest, &count))
            continue;
        if (*line.end || !lines) {
            lines++;
            if (take_count(&rest, &before))
                table_intern(&with_two, rest.start, token_length(rest), NULL);
        }
        sum += count;
        while (scale < 1000000000 && !is_nearly_whole(count * (long double)scale))
            scale *= 1000;
    }
    while (scale > 1 && sum * (long double)scale > MAX_SCALED_SUM)
        scale /= 1000;
    layout->scale = scale;
    layout->has_two_counts = lines && table_count(&with_two) == lines;
    if (layout->has_two_counts)
        warnings_add(warnings,
                     "%s: each stack has two counts, as in a differential profile; using the second", name);
    if (scale > 1)
        warnings_add(warnings, "%s: its counts have fractions, so they are shown in %s", name,
                     event_name(scale));
}

static const char *find_boundary(const struct text_layout *layout, struct token lines, bool is_full)
{
    (void)layout;
    (void)is_full;
    return lines.end;
}

static bool trim_tail(const struct text_layout *layout, struct buffer *block, bool is_cut)
{
    const char *text = buffer_terminate(block);
    struct token line = line_ending_at(text, text + block->size), rest = line;
    long double count;
    if (!line_is_comment(line) && (is_cut || !take_counts(layout, &rest, &count)))
        block->size -= token_length(line);
    return true;
}

static bool read_stack(struct tokenizer *in, struct error *err)
{
    const struct text_layout *layout = in->layout;
    struct token stack = in->line;
    long double count;
    if (!take_counts(layout, &stack, &count))
        return error_set(err, "expected \"root;...;leaf %s\"",
                         layout->has_two_counts ? "BEFORE AFTER" : "COUNT");
    count *= (long double)layout->scale;
    if (count > INT64_MAX)
        return error_set(err, "a count is over the limit of %" PRId64, INT64_MAX);
    uint64_t rounded = (uint64_t)(count + 0.5L);
    if (fabsl(count - (long double)rounded) > count * 1e-4L)
        tokenizer_note_oddity(in);
    in->sample.count = in->sample.header.period = rounded;
    if (layout->scale > 1)
        in->sample.header.event = token_of(event_name(layout->scale));
    while (token_length(stack)) {
        const char *separator = token_find_last(stack, ';');
        struct token frame = {separator ? separator + 1 : stack.start, stack.end};
        if (token_length(frame) && !tokenizer_add_frame(in, frame, err))
            return false;
        stack.end = separator ? separator : stack.start;
    }
    in->has_sample = true;
    return true;
}

static bool read_line(struct tokenizer *in, struct error *err)
{
    if (!token_is_blank(in->line) && !line_is_comment(in->line) && !read_stack(in, err))
        return false;
    tokenizer_advance(in);
    return true;
}

static void parse_frame(struct token text, struct text_frame *out)
{
    *out = (struct text_frame){.symbol = text};
}

const struct text_format folded_format = {
    learn,     find_boundary, trim_tail,
    read_line, parse_frame,   "were rounded, since they have finer fractions than its start"};
