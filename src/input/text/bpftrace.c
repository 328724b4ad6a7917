#include "input/text/bpftrace.h"

#include "input/text/script_line.h"

#include <ctype.h>

/* For a line that starts with "@name[": the bracket. Otherwise NULL. */
static const char *find_keys(struct token line)
{
    if (line.start[0] != '@')
        return NULL;
    const char *at = line.start + 1;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return *at == '[' ? at : NULL;
}

/* For a line that ends an entry: its "]:". Otherwise NULL. */
static const char *find_value(struct token line)
{
    const char *bracket = token_find_last(line, ']');
    return bracket && bracket[1] == ':' ? bracket : NULL;
}

bool bpftrace_recognizes(struct token line)
{
    line = token_trim(line);
    if (token_starts_with(line, "Attaching ") || token_starts_with(line, "Attached "))
        return text_is_digit(strchr(line.start, ' ')[1]) && token_find(line, " probe") &&
               !token_find_last(line, ';');
    return find_keys(line) && (find_value(line) || strchr("[,", line.end[-1]));
}

/* The first key that is text is taken for the thread's name. Returns whether a key is empty. */
static bool read_keys(struct token keys, struct text_header *header)
{
    bool has_empty = false;
    for (const char *comma = keys.start; comma; keys.start = comma ? comma + 1 : NULL) {
        comma = memchr(keys.start, ',', token_length(keys));
        struct token key = token_trim((struct token){keys.start, comma ? comma : keys.end});
        has_empty |= !token_length(key);
        if (!header->comm.start && token_length(key) && !token_is_made_of(key, "-" DIGITS))
            header->comm = key;
    }
    return has_empty;
}

static bool is_kernel_entry(struct token frame)
{
    static const char *const starts[] = {"entry_SYS", "entry_INT", "asm_", "ret_from_", "el0"};
    const char *text = token_trim(frame).start;
    uint64_t address;
    /* On arm64 a user's address starts with ffff too, but is shorter. */
    if (script_may_be_frame(frame) && text_take_hex(&text, &address))
        return address >> 63;
    for (size_t i = 0; i < countof(starts); i++)
        if (token_starts_with(token_trim(frame), starts[i]))
            return true;
    return false;
}

static void reverse(struct token *first, struct token *end)
{
    for (; first + 1 < end; first++) {
        struct token swapped = *first;
        *first = *--end;
        *end = swapped;
    }
}

/* Reads the frames under the line, up to the one that goes on with the keys. */
static bool read_stack(struct tokenizer *in, struct error *err)
{
    size_t earlier = in->sample.frames.count;
    for (tokenizer_advance(in); !strchr(",]", in->line.start[0]); tokenizer_advance(in)) {
        if (find_keys(in->line))
            break;
        if (!token_is_blank(in->line) && !tokenizer_add_frame(in, in->line, err))
            return false;
    }
    if (in->line.start[0] != ',' && in->line.start[0] != ']')
        return error_set(err, "expected \"]: COUNT\" after the stack above");
    /* The kernel's frames are the inner ones, even in @[ustack, kstack]. */
    struct token *frames = in->sample.frames.items;
    size_t count = in->sample.frames.count;
    if (earlier && count > earlier && is_kernel_entry(frames[count - 1])) {
        reverse(frames, frames + earlier);
        reverse(frames + earlier, frames + count);
        reverse(frames, frames + count);
    }
    return true;
}

static bool read_entry(struct tokenizer *in, const char *bracket, struct error *err)
{
    struct text_sample *sample = &in->sample;
    if (bracket > in->line.start + 1)
        sample->header.event = (struct token){in->line.start + 1, bracket};
    struct token keys = {bracket + 1, in->line.end};
    const char *value;
    while (!(value = find_value(keys))) {
        read_keys(keys, &sample->header);
        if (!read_stack(in, err))
            return false;
        keys = in->line;
    }
    /* An empty stack is an empty key. */
    in->has_sample = read_keys((struct token){keys.start, value}, &sample->header) || sample->frames.count;
    if (!in->has_sample) {
        tokenizer_note_oddity(in);
        return true;
    }
    AUTO_FREE char *count =
        memory_format("%.*s", TOKEN_ARGS(token_trim((struct token){value + 2, keys.end})));
    if (!text_to_unsigned(count, &sample->count))
        return error_set(
            err, "the value of a stack must be a count or a sum that is not negative, as from count()");
    sample->header.period = sample->count;
    return true;
}

/* All else is what the script printed. */
static bool read_line(struct tokenizer *in, struct error *err)
{
    const char *bracket = find_keys(in->line);
    if (bracket && !read_entry(in, bracket, err))
        return false;
    tokenizer_advance(in);
    return true;
}

static const char *find_boundary(const struct text_layout *layout, struct token lines, bool is_full)
{
    (void)layout;
    (void)is_full;
    for (struct token line = {lines.end}; line.start > lines.start;) {
        line = line_ending_at(lines.start, line.start - 1);
        if (line.start[0] == '@')
            return line.start > lines.start ? line.start : NULL;
    }
    return lines.end;
}

static bool trim_tail(const struct text_layout *layout, struct buffer *block, bool is_cut)
{
    (void)layout;
    const char *text = buffer_terminate(block);
    for (struct token line = line_ending_at(text, text + block->size);;
         line = line_ending_at(text, line.start - 1)) {
        const char *value = strchr("@,]", line.start[0]) ? find_value(line) : NULL;
        if (value && (*line.end || (!is_cut && !token_is_blank((struct token){value + 2, line.end}))))
            break;
        if (line.start[0] == '@' && (find_keys(line) || !token_find_last(line, ':')))
            block->size = (size_t)(line.start - text);
        if (line.start[0] == '@' || line.start == text)
            break;
    }
    return true;
}

/* "name+12", with "@file:line" if there is debug information; an address; or "ADDRESS name+12 (OBJECT)". */
static void parse_frame(struct token text, struct text_frame *out)
{
    *out = (struct text_frame){.symbol = token_trim(text)};
    bool is_address = text.start[0] == '\t' || token_starts_with(out->symbol, "0x") ||
                      strcspn(out->symbol.start, DIGITS) < strcspn(out->symbol.start, " \n");
    if (script_may_be_frame(text) && is_address)
        script_parse_frame(text, out);
    struct token *symbol = &out->symbol;
    if (!symbol->start)
        return;
    if (token_starts_with(*symbol, "[inlined] ")) {
        symbol->start += strlen("[inlined] ");
        out->inlined = true;
    }
    const char *at = token_find_last(*symbol, '@'), *colon = token_find_last(*symbol, ':');
    if (at && colon && colon > at && token_is_decimal((struct token){colon + 1, symbol->end})) {
        out->file = (struct token){at + 1, colon};
        out->line = (uint32_t)strtoul(colon + 1, NULL, 10);
        symbol->end = at;
    }
    const char *plus = token_find_last(*symbol, '+');
    if (plus && token_is_made_of((struct token){plus + 1, symbol->end}, DIGITS "xabcdef"))
        symbol->end = plus;
    if (!token_length(*symbol) || token_starts_with(*symbol, "0x"))
        *symbol = (struct token){0};
}

const struct text_format bpftrace_format = {NULL,        find_boundary,
                                            trim_tail,   read_line,
                                            parse_frame, "were passed over, since their maps have no stacks"};
