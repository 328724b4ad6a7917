#include "input/text/script_line.h"

#define MAX_WORDS 32
#define LOWEST_CODE_ADDRESS 0x400000

/* perf's columns, each with the blank before it. Other 64-bit fields have no such blank. */
#define TID_WIDTH 6
#define PERIOD_WIDTH 11
#define NUMBER_WIDTH 16
#define ADDRESS_WIDTH 17

/* These are without it. */
#define MISC_WIDTH 6
#define SECONDS_WIDTH 5

const uint8_t script_hex_values[256] = {['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
                                        12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16};

struct word {
    struct token text;
    size_t width; /* with the blanks before it */
};

struct words {
    struct word items[MAX_WORDS];
    size_t count;
};

static bool take_word(struct token *rest, struct word *out)
{
    const char *start = rest->start;
    while (start < rest->end && is_blank(*start))
        start++;
    const char *end = start;
    while (end < rest->end && !is_blank(*end))
        end++;
    *out = (struct word){{start, end}, (size_t)(end - rest->start)};
    rest->start = end;
    return start < end;
}

static void split_words(struct token line, struct words *words)
{
    words->count = 0;
    while (words->count < MAX_WORDS && take_word(&line, &words->items[words->count]))
        words->count++;
}

static bool ends_in_colon(const struct word *word)
{
    return token_length(word->text) > 1 && word->text.end[-1] == ':';
}

/* The decimals of "12345.678901:", or 0. */
static size_t time_decimals(const struct word *word)
{
    if (!ends_in_colon(word) || !text_is_digit(*word->text.start))
        return 0;
    const char *point = memchr(word->text.start, '.', token_length(word->text));
    if (!point || !token_is_decimal((struct token){word->text.start, point}))
        return 0;
    struct token decimals = {point + 1, word->text.end - 1};
    return token_is_decimal(decimals) ? token_length(decimals) : 0;
}

static bool is_time(const struct word *word)
{
    return time_decimals(word) != 0;
}

/* "[003]" */
static bool is_cpu(const struct word *word)
{
    struct token text = word->text;
    return text.start[0] == '[' && text.end[-1] == ']' &&
           token_is_made_of((struct token){text.start + 1, text.end - 1}, "-" DIGITS);
}

/* "1234", "1234/1236" or "-1" */
static bool is_task(const struct word *word)
{
    struct token text = word->text;
    return token_is_decimal(text) ||
           (text_is_digit(text.end[-1]) && text.start[0] != '/' && token_is_made_of(text, "-/" DIGITS));
}

/* -F +metric prints a header for each metric, which is no sample either. */
static bool is_sideband(const struct word *word)
{
    return token_starts_with(word->text, SCRIPT_SIDEBAND_MARK) ||
           (token_is(word->text, "metric:") && word->width > strlen("metric:") &&
            word->text.start[-1] == '\t');
}

static bool is_padded_number(const struct word *word)
{
    uint64_t value;
    return word->width >= NUMBER_WIDTH && script_take_hex(word->text.start, &value) == word->text.end;
}

static size_t find_word(const struct words *words, size_t from, bool (*test)(const struct word *))
{
    while (from < words->count && !test(&words->items[from]))
        from++;
    return from;
}

/* A name at the front is padded too, and "dd" or "cc1" is hexadecimal. */
static size_t find_address(const struct words *words)
{
    size_t later = find_word(words, MIN(1, words->count), is_padded_number);
    return later < words->count || !words->count || !is_padded_number(words->items) ? later : 0;
}

/* A thread's name can look like a time. Then perf's own time or event follows, where they would not fit. */
static bool is_in_name(const struct words *words, size_t index)
{
    const struct word *word = &words->items[index];
    if (word->text.end - words->items[0].text.start > SCRIPT_MAX_COMM)
        return false;
    size_t next = index;
    do
        next = find_word(words, next + 1, ends_in_colon);
    while (next < words->count &&
           words->items[next].text.end - words->items[0].text.start <= SCRIPT_MAX_COMM &&
           time_decimals(&words->items[next]) < 6);
    if (next == words->count)
        return false;
    return time_decimals(&words->items[next]) >= 6 ||
           (time_decimals(word) < 6 && next > index + 2 && is_task(&words->items[next - 2]));
}

static size_t find_time(const struct words *words)
{
    size_t index = find_word(words, 0, is_time);
    while (index < words->count && is_in_name(words, index))
        index = find_word(words, index + 1, is_time);
    return index;
}

/* In a line with no time, the event follows a number if anything does. A name too can end in a colon. */
static size_t find_event(const struct words *words)
{
    size_t found = words->count, end = find_address(words);
    /* What looks like an address at the front may be a name. */
    for (size_t i = 0; (i = find_word(words, i, ends_in_colon)) < (end ? end : words->count); i++) {
        const struct word *word = &words->items[i];
        if (i && (is_task(word - 1) || is_cpu(word - 1)))
            return i;
        if (i + 1 == end || (end && memchr(word->text.start, ':', token_length(word->text) - 1)))
            found = MIN(found, i);
    }
    return found;
}

bool script_has_time(struct token line)
{
    if (!token_find_last(line, ':'))
        return false;
    struct words words;
    split_words(line, &words);
    return find_word(&words, 0, is_time) < words.count;
}

static const char *without_0x(const char *text)
{
    return text[0] == '0' && text[1] == 'x' ? text + 2 : text;
}

bool script_may_be_frame(struct token line)
{
    uint64_t address;
    const char *end = script_take_hex(without_0x(line.start + strspn(line.start, BLANKS)), &address);
    return end && end <= line.end && (end == line.end || is_blank(*end));
}

const char *script_find_branches(struct token line)
{
    for (const char *at = line.start; (at = memchr(at, 'x', (size_t)(line.end - at))); at++) {
        if (at == line.start || at[-1] != '0' || (at - 1 > line.start && !is_blank(at[-2])))
            continue;
        const char *after = at - 1;
        uint64_t address;
        if (!text_take_hex(&after, &address))
            continue;
        /* With -F +dso an object follows each address, in newer versions after a blank. */
        if (*after == '/' || *after == '(' || text_starts_with(after, " (/") ||
            text_starts_with(after, " (["))
            return at - 1;
    }
    return NULL;
}

/* Cuts off the fields that announce themselves: registers and instruction bytes. */
static struct token without_labelled_fields(struct token text)
{
    static const char *const labels[] = {" ABI", " ilen", " insn"};
    for (const char *colon = text.start; (colon = memchr(colon, ':', (size_t)(text.end - colon))); colon++) {
        struct token before = {text.start, colon};
        for (size_t i = 0; i < countof(labels); i++)
            if (token_ends_with(before, labels[i]) || token_is(before, labels[i] + 1))
                return (struct token){text.start, colon - strlen(labels[i] + 1)};
    }
    return text;
}

static bool is_page_size(struct token word)
{
    return token_is(word, "N/A") || (token_length(word) > 1 && strchr("BKMGT", word.end[-1]) &&
                                     token_is_decimal((struct token){word.start, word.end - 1}));
}

/* The usual case, in which nothing follows. */
static bool ends_in_object(struct token text)
{
    return token_ends_with(text, ")") && !token_find_last(text, '\t');
}

/* -F +brstacksym prints "FROM/TO/P/-/-/0", where each end is a symbol. */
static bool has_named_branches(struct token text)
{
    static const char *const transaction_flags[] = {"/-/-/", "/X/-/", "/-/A/", "/X/A/"};
    for (size_t i = 0; token_find_last(text, '/') && i < countof(transaction_flags); i++)
        if (token_find(text, transaction_flags[i]))
            return true;
    return false;
}

/* Cuts off all that perf can print after the place of a sample, and the blanks before. */
static struct token without_trailer(struct token text)
{
    if (ends_in_object(text))
        return token_trim(text);
    const char *start = text.start, *branches = script_find_branches(text);
    if (branches || has_named_branches(text))
        text.end = branches ? branches : start;
    text = token_trim(without_labelled_fields(text));
    const char *tab = memchr(text.start, '\t', token_length(text));
    if (tab)
        text = token_trim((struct token){text.start, tab});
    for (struct token word; is_page_size(word = token_last_word(text));)
        text = token_trim((struct token){text.start, word.start});
    /* The physical address. */
    struct token last = token_last_word(text), before = token_trim((struct token){text.start, last.start});
    if (token_is_made_of(last, DIGITS "abcdef") &&
        text.end - (token_length(before) ? before.end : start) == NUMBER_WIDTH)
        return before;
    return text;
}

bool script_is_trailer(struct token line)
{
    return !token_is_blank(line) && token_is_blank(without_trailer(line)) && !script_has_time(line);
}

/* For "FILE:LINE": the colon, or NULL. */
static const char *find_line_number(struct token text)
{
    const char *colon = token_find_last(text, ':');
    return colon && token_is_made_of((struct token){colon + 1, text.end}, DIGITS "?") ? colon : NULL;
}

static struct token without_remarks(struct token text)
{
    if (token_ends_with(text, " (inlined)"))
        text.end -= strlen(" (inlined)");
    const char *discriminator = token_find(text, " (discriminator ");
    return (struct token){text.start, discriminator ? discriminator : text.end};
}

/* It is "FILE:LINE", or "OBJECT[ADDRESS]" where there is none. */
struct token script_source_line(struct token line)
{
    bool is_indented = token_starts_with(line, "  ") && line.start[2] != ' ';
    struct token text = without_trailer(line), place = without_remarks(text);
    const char *bracket = token_ends_with(place, "]") ? token_find_last(place, '[') : NULL;
    bool has_shape = find_line_number(place) || (bracket && bracket > place.start && bracket[-1] != ' ');
    if (!has_shape || (!is_indented && token_find_last(place, ' ')) || script_has_time(line))
        return (struct token){0};
    return text;
}

/* The "(" that matches the last ")", if it opens a word. Both symbols and paths can hold parentheses. */
static const char *find_object(struct token text)
{
    if (!token_ends_with(text, ")"))
        return NULL;
    int depth = 0;
    for (const char *at = text.end; at-- > text.start;) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return at == text.start || at[-1] == ' ' ? at : NULL;
    }
    return NULL;
}

/* Takes "+0x1a" off the end. */
static bool take_offset(struct token *text, uint64_t *offset)
{
    const char *plus = token_find_last(*text, '+'), *digits = plus ? plus + 1 : "";
    if (!text_starts_with(digits, "0x") || !text_take_hex(&digits, offset) || digits != text->end)
        return false;
    text->end = plus;
    return true;
}

static void parse_source_line(struct token text, struct text_frame *out)
{
    /* With source lines, this is where perf marks a frame as inlined. */
    out->inlined |= token_ends_with(text, " (inlined)");
    struct token place = token_trim(without_remarks(text));
    const char *colon = find_line_number(place);
    if (colon && colon > place.start && !token_starts_with(place, "??:")) {
        out->file = (struct token){place.start, colon};
        out->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    }
}

/* "libfoo.so+0x1a40" with no offset after it is itself a name. */
static bool is_named_by_offset(struct token symbol, uint64_t offset, struct token object)
{
    size_t length = token_length(symbol);
    if (offset < 0x400 || !object.start || token_length(object) < length)
        return false;
    const char *base = object.end - length;
    return (base == object.start || base[-1] == '/') && memcmp(base, symbol.start, length) == 0;
}

void script_parse_frame(struct token text, struct text_frame *out)
{
    *out = (struct text_frame){0};
    const char *newline = memchr(text.start, '\n', token_length(text));
    if (newline)
        parse_source_line(without_trailer((struct token){newline + 1, text.end}), out);
    struct token symbol = token_trim((struct token){text.start, newline ? newline : text.end});
    const char *after_address = script_take_hex(without_0x(symbol.start), &out->address);
    symbol.start = after_address ? after_address : symbol.end;
    symbol = token_trim(symbol);
    const char *object = find_object(symbol);
    uint64_t offset;
    if (object) {
        out->object = (struct token){object + 1, symbol.end - 1};
        out->inlined |= token_is(out->object, "inlined");
        take_offset(&out->object, &offset);
        symbol = token_trim((struct token){symbol.start, object});
    }
    if (out->inlined)
        out->object = (struct token){0};
    struct token bare = symbol;
    if (take_offset(&bare, &offset) && !is_named_by_offset(bare, offset, out->object)) {
        symbol = bare;
        out->into_symbol = offset;
    }
    /* A bar starts the text of -F +data_src, and a cookie stands for a deferred callchain. */
    if (token_length(symbol) && *symbol.start != '|' && !token_find(symbol, " |OP ") &&
        !token_is(symbol, "[unknown]") && !token_is(symbol, "(cookie)"))
        out->symbol = symbol;
}

/* Data addresses and weights come before it, and a physical address after. Each lacks its leading blank. */
static const char *find_instruction_address(struct token text)
{
    const char *found = NULL;
    text = without_labelled_fields(text);
    for (struct word word; take_word(&text, &word);)
        if (word.width >= ADDRESS_WIDTH && is_padded_number(&word))
            found = word.text.start;
    return found;
}

/* No blank parts a frame from the first of these branches, so only an object or an offset shows its end. */
static const char *end_before_named_branches(struct token names)
{
    const char *object = token_find(names, " (");
    while (object && !strchr("/[", object[2]))
        object = token_find((struct token){object + 1, names.end}, " (");
    const char *close = object ? token_find((struct token){object, names.end}, ")") : NULL;
    if (close)
        return close + 1;
    struct token joined = {names.start, strchr(names.start, '/')};
    const char *offset = token_find(joined, "+0x");
    bool has_own_offset = offset && (offset != token_find_last(joined, '+') || token_ends_with(joined, "]"));
    return has_own_offset ? offset : names.start;
}

/* The frame that starts with the address at `start`. */
static struct token frame_at(const char *start, const char *end)
{
    const char *after_address = start + strcspn(start, BLANKS "\n");
    struct token names = {after_address, end};
    if (!ends_in_object(names) && has_named_branches(names) && !script_find_branches(names))
        names.end = end_before_named_branches(names);
    names = without_trailer(names);
    return (struct token){start, token_length(names) ? names.end : after_address};
}

/* A payload can hold padded numbers and pointers of its own, with any words after them. */
static bool is_frame_after_payload(struct token text)
{
    struct text_frame frame;
    script_parse_frame(text, &frame);
    if (frame.object.start && strchr("/[", *frame.object.start))
        return true;
    bool is_kernel_data = frame.address >> 63 && frame.address >> 32 != UINT32_MAX;
    if (!frame.into_symbol && (is_kernel_data || frame.address < LOWEST_CODE_ADDRESS))
        return false;
    return !(frame.symbol.start && strcspn(frame.symbol.start, " =,\"") < token_length(frame.symbol));
}

bool script_is_sure_frame(struct token line)
{
    if (!script_may_be_frame(line) || script_has_time(line))
        return false;
    const char *address = token_trim(line).start;
    struct token names = {address + strcspn(address, " \n"), line.end};
    if (line.start[0] == '\t' && names.start == line.start + ADDRESS_WIDTH)
        return true;
    struct text_frame frame;
    script_parse_frame(line, &frame);
    return (frame.object.start || frame.into_symbol || frame.inlined) && !find_instruction_address(names);
}

void script_end_payload(struct text_header *header, struct token last_line)
{
    const char *address = find_instruction_address(last_line);
    header->trace.end = last_line.end;
    header->frame = (struct token){0};
    header->fields &= ~(uint64_t)PERF_SAMPLE_IP;
    if (address && is_frame_after_payload(frame_at(address, last_line.end))) {
        header->frame = frame_at(address, last_line.end);
        header->trace.end = address;
        header->fields |= PERF_SAMPLE_IP;
    }
    header->trace = token_trim(header->trace);
}

/* What follows the event: a tracepoint's payload or a data address, and where the sample fell. */
static void read_rest(const struct words *words, size_t next, const char *end, struct text_header *out)
{
    const struct word *first = &words->items[next];
    struct token rest = {first->text.start, end}, after_first = {first->text.end, end};
    bool is_tracepoint = out->event.start && token_find_last(out->event, ':');
    if (script_may_be_frame(rest) &&
        (!is_tracepoint || is_padded_number(first) || token_find_last(rest, '('))) {
        bool has_numbers =
            words->count == MAX_WORDS || find_word(words, next + 1, is_padded_number) < words->count;
        const char *later = has_numbers ? find_instruction_address(after_first) : NULL;
        out->frame = frame_at(later ? later : rest.start, end);
        out->fields |= PERF_SAMPLE_IP;
    } else {
        out->trace = rest;
        out->fields |= PERF_SAMPLE_RAW;
        script_end_payload(out, after_first);
    }
}

static void read_period(const struct word *word, struct text_header *out)
{
    out->period = strtoull(word->text.start, NULL, 10);
    out->fields |= PERF_SAMPLE_PERIOD;
}

/* A name can end in such letters too. But perf fills their column, and then pads the time on its left. */
static bool fills_misc_column(struct token letters)
{
    size_t blanks = strspn(letters.end, " "), digits = strspn(letters.end + blanks, DIGITS);
    size_t padding = SECONDS_WIDTH - MIN(digits, SECONDS_WIDTH);
    return letters.end[blanks + digits] == '.' && token_length(letters) + blanks == MISC_WIDTH + padding &&
           token_length(letters) + 1 < MISC_WIDTH;
}

/* "2026-01-31 12:00:00.123456" from -F +tod, and letters such as "U" from -F +misc, follow the CPU. */
static size_t without_extra_columns(const struct word *items, size_t count)
{
    if (count >= 2 && token_length(items[count - 2].text) == 10 && items[count - 2].text.start[4] == '-' &&
        token_is_made_of(items[count - 2].text, "-" DIGITS) &&
        token_is_made_of(items[count - 1].text, ":." DIGITS))
        count -= 2;
    if (count >= 2 && token_length(items[count - 1].text) <= MISC_WIDTH &&
        token_is_made_of(items[count - 1].text, "KUHGgMESp") &&
        (is_cpu(&items[count - 2]) || is_task(&items[count - 2]) || fills_misc_column(items[count - 1].text)))
        count--;
    return count;
}

/* Reads the first `count` words backwards, since the name at the front can hold anything. */
static void read_task(const struct word *items, size_t count, bool expects_tid, struct text_header *out)
{
    count = without_extra_columns(items, count);
    if (count && is_cpu(&items[count - 1]) && (count == 1 || token_length(items[count - 1].text) >= 5)) {
        out->identity.cpu = (int32_t)strtol(items[--count].text.start + 1, NULL, 10);
        out->fields |= PERF_SAMPLE_CPU;
    }
    const struct word *last = count ? &items[count - 1] : NULL;
    if (last && is_task(last) && (expects_tid || count == 1 || last->width >= TID_WIDTH)) {
        const char *slash = token_find_last(last->text, '/');
        out->identity.pid = (int32_t)strtol(last->text.start, NULL, 10);
        out->identity.tid = slash ? (int32_t)strtol(slash + 1, NULL, 10) : out->identity.pid;
        out->fields |= PERF_SAMPLE_TID;
        count--;
    }
    if (count)
        out->comm = (struct token){items[0].text.start, items[count - 1].text.end};
}

/* Without the event's column, a system call's payload comes next, and starts like "fd: 0x00000003,". */
static bool is_label(const struct words *words, size_t index)
{
    struct token name = words->items[index].text;
    if (index + 1 == words->count || memchr(name.start, ':', token_length(name) - 1))
        return false;
    struct word value = words->items[index + 1];
    return value.width == token_length(value.text) + 1 && text_is_digit(*value.text.start) &&
           (token_ends_with(value.text, ",") || token_starts_with(value.text, "0x0000"));
}

bool script_parse_header(struct token line, const struct text_header *first, struct text_header *out)
{
    *out = TEXT_EMPTY_HEADER;
    struct words words;
    split_words(line, &words);
    const struct word *items = words.items;
    size_t next = find_time(&words), task_words = next;
    bool is_timed = next < words.count;
    if (is_timed) {
        if (!text_to_nanoseconds(items[next].text.start, token_length(items[next].text) - 1,
                                 &out->identity.time))
            return false;
        out->fields |= PERF_SAMPLE_TIME;
        next++;
        if (next < words.count && token_is_decimal(items[next].text) && !is_padded_number(&items[next]))
            read_period(&items[next++], out);
    } else {
        next = MIN(find_event(&words), find_word(&words, 0, is_sideband));
        task_words = next = next < words.count ? next : find_address(&words);
        if (next && token_is_decimal(items[next - 1].text) &&
            items[next - 1].width + (next == 1) >= PERIOD_WIDTH)
            read_period(&items[--task_words], out);
    }
    bool lacks_tid = first->fields && !(first->fields & PERF_SAMPLE_TID);
    bool has_slash = task_words && token_find_last(items[task_words - 1].text, '/');
    read_task(items, task_words, (is_timed || has_slash) && !lacks_tid, out);
    if (next == words.count)
        return is_timed;
    if (is_sideband(&items[next])) {
        out->sideband = (struct token){items[next].text.start, line.end};
        return true;
    }
    if (ends_in_colon(&items[next]) && !is_label(&words, next)) {
        out->event = (struct token){items[next].text.start, items[next].text.end - 1};
        next++;
    }
    if (next < words.count)
        read_rest(&words, next, line.end, out);
    return true;
}
