/*
 * Tells whether `perf script` text was cut short. Editors drop the last newline and blank line of a whole
 * text too, so its end is compared with the samples at its start.
 */
#include "input/text/script.h"

static bool has_whole_branches(struct token line)
{
    struct token word = token_last_word(line);
    const char *slash = memchr(word.start, '/', token_length(word));
    return word.start[0] != '0' || (slash && slash != token_find_last(word, '/'));
}

static bool is_balanced(struct token text)
{
    int depth = 0;
    for (const char *at = text.start; at < text.end; at++)
        depth += (*at == '(') - (*at == ')');
    return depth == 0;
}

static bool is_whole_frame(const struct text_layout *layout, struct token text)
{
    struct text_frame frame;
    script_parse_frame(text, &frame);
    if (frame.object.start || frame.inlined)
        return is_balanced(text);
    if (strstr(layout->head, ")\n"))
        return false;
    AUTO_FREE char *ending = memory_format(" %.*s\n", TOKEN_ARGS(token_last_word(token_trim(text))));
    bool has_peers = strchr(layout->head, '\n') != strrchr(layout->head, '\n');
    if (frame.into_symbol || !has_peers || strstr(layout->head, ending))
        return true;
    /* An address may stand alone if the first one does. */
    const char *tab = strchr(layout->head, '\t');
    struct token first = tab ? token_trim(line_at(tab)) : layout->first.frame;
    return !frame.symbol.start && (!first.start || token_last_word(first).start == first.start);
}

/* Whether a whole line has it, or the text has no other line. */
static bool is_known_event(const struct text_layout *layout, struct token event)
{
    AUTO_FREE char *label = memory_format("%.*s:", TOKEN_ARGS(event));
    for (const char *at = layout->head; (at = strstr(at, label)); at++)
        if (strchr(BLANKS "\n", at[strlen(label)]) && (strchr(at, '\n') || !strchr(layout->head, '\n')))
            return true;
    return false;
}

/* For a last line that has no newline. */
static bool is_whole_line(const struct text_layout *layout, struct token line)
{
    if (script_find_branches(line))
        return has_whole_branches(line);
    if (token_starts_with(token_last_word(line), "0") && script_find_branches(token_of(layout->head)))
        return false;
    if (line.start[0] == '\t')
        return script_may_be_frame(line) && is_whole_frame(layout, line);
    if (line_is_comment(line) || script_is_trailer(line) || script_source_line(line).start)
        return true;
    struct text_header header;
    const struct text_header *first = &layout->first;
    script_parse_header(line, first, &header);
    if (header.sideband.start)
        return !token_find(line, "_MMAP") && !token_find(line, "_FORK");
    bool may_lack_tab = !first->frame.start && !strstr(layout->head, "\n\t");
    if (may_lack_tab && script_may_be_frame(line) && !(header.fields & PERF_SAMPLE_TIME))
        return is_whole_frame(layout, line);
    if ((first->fields & PERF_SAMPLE_TIME & ~header.fields) || (first->event.start && !header.event.start))
        return false;
    if (header.frame.start)
        return is_whole_frame(layout, header.frame);
    return !first->frame.start && (!header.event.start || is_known_event(layout, header.event));
}

static bool is_same_token(struct token a, struct token b)
{
    return token_length(a) == token_length(b) &&
           (!a.start || !b.start || memcmp(a.start, b.start, token_length(a)) == 0);
}

static bool is_same_function(struct token text, const struct text_frame *other)
{
    struct text_frame frame;
    script_parse_frame(text, &frame);
    return is_same_token(frame.symbol, other->symbol) &&
           (frame.symbol.start || frame.address == other->address);
}

/* What the samples at the start of the text say about one whose stack runs to its end. */
struct precedents {
    bool has_stacks; /* of the same event */
    bool as_root;    /* its outermost function is the outermost of another */
    bool as_callee;  /* or has a caller in another */
    size_t min_depth;
};

static struct precedents find_precedents(const struct text_layout *layout, const struct text_sample *last)
{
    struct precedents found = {.min_depth = SIZE_MAX};
    struct text_frame outermost = {0};
    if (last->frames.count)
        script_parse_frame(*vector_last(&last->frames), &outermost);
    CLEANUP(tokenizer_free) struct tokenizer in = {layout, line_at(layout->head)};
    struct error ignored;
    while (!found.as_root && tokenizer_read(&in, &script_format, &ignored) && *in.line.start &&
           *in.line.end) {
        if (!in.sample.frames.count)
            continue;
        found.min_depth = MIN(found.min_depth, in.sample.frames.count);
        found.has_stacks |= is_same_token(in.sample.header.event, last->header.event);
        vector_each (frame, &in.sample.frames)
            if (last->frames.count && is_same_function(*frame, &outermost))
                *(frame == vector_last(&in.sample.frames) ? &found.as_root : &found.as_callee) = true;
    }
    return found;
}

bool script_trim_tail(const struct text_layout *layout, struct buffer *block, bool is_cut)
{
    const char *text = buffer_terminate(block);
    struct token line = line_ending_at(text, text + block->size);
    if (!layout->is_recognized)
        return true;
    if (token_is_made_of(line, " ")) {
        block->size -= token_length(line);
    } else if (token_length(line) && (is_cut || !is_whole_line(layout, line))) {
        block->size -= token_length(line);
        /* The start of a header shows that the sample before it is whole. */
        if (!is_blank(line.start[0]) && !script_may_be_frame(line))
            return true;
        is_cut = true;
    }

    CLEANUP(tokenizer_free) struct tokenizer in = {layout, line_at(buffer_terminate(block))};
    const char *start = text;
    for (struct error ignored; *in.line.start;) {
        start = in.line.start;
        if (!tokenizer_read(&in, &script_format, &ignored))
            return true;
    }
    const struct text_sample *last = &in.sample;
    line = line_ending_at(text, text + block->size - (block->size && text[block->size - 1] == '\n'));
    if (last->header.frame.start && !last->frames.count)
        return true;
    if (!in.has_sample || last->header.sideband.start || last->branches.start || script_is_trailer(line))
        return true;
    struct precedents precedents = find_precedents(layout, last);
    bool is_shallow = precedents.has_stacks && last->frames.count < precedents.min_depth;
    bool lacks_callers = is_cut || (!precedents.as_root && (precedents.as_callee || is_shallow));
    if (last->frames.count ? lacks_callers : precedents.has_stacks) {
        block->size = (size_t)(start - text);
        return true;
    }
    return precedents.as_root || !precedents.has_stacks;
}
