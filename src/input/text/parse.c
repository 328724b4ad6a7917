#include "input/text/parse.h"

#include "base/text.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define MAX_WORDS 32

/* perf's columns, each with the blank before it. */
#define TID_WIDTH 6
#define PERIOD_WIDTH 11
#define ADDRESS_WIDTH 16

struct word {
    char *start;
    size_t length;
    size_t width; /* with the blanks before it */
};

struct words {
    struct word items[MAX_WORDS];
    size_t count;
};

static void split_words(char *line, struct words *words)
{
    for (words->count = 0; words->count < MAX_WORDS; words->count++) {
        size_t blanks = strspn(line, BLANKS), length = strcspn(line + blanks, BLANKS);
        if (!length)
            break;
        words->items[words->count] = (struct word){line + blanks, length, blanks + length};
        line += blanks + length;
    }
}

static bool is_made_of(const struct word *word, const char *characters)
{
    return strspn(word->start, characters) >= word->length;
}

/* "12345.678901:" */
static bool is_time(const struct word *word)
{
    size_t whole = strspn(word->start, DIGITS);
    return whole && word->start[whole] == '.' && word->length >= whole + 3 &&
           word->start[word->length - 1] == ':' &&
           strspn(word->start + whole + 1, DIGITS) == word->length - whole - 2;
}

/* "[003]" */
static bool is_cpu(const struct word *word)
{
    return word->length > 2 && word->start[0] == '[' && word->start[word->length - 1] == ']' &&
           strspn(word->start + 1, "-" DIGITS) == word->length - 2;
}

/* "1234", "1234/1236" or "-1" */
static bool is_task(const struct word *word)
{
    return is_made_of(word, "-/" DIGITS) && text_is_digit(word->start[word->length - 1]) &&
           word->start[0] != '/';
}

static bool is_event(const struct word *word)
{
    return word->length > 1 && word->start[word->length - 1] == ':';
}

static bool is_sideband(const struct word *word)
{
    return text_starts_with(word->start, "PERF_RECORD_");
}

static bool is_padded_address(const struct word *word)
{
    return word->width >= ADDRESS_WIDTH && word->length <= 16 && is_made_of(word, HEX_DIGITS);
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
    size_t later = find_word(words, MIN(1, words->count), is_padded_address);
    return later < words->count || !words->count || !is_padded_address(words->items) ? later : 0;
}

bool text_is_comment(const char *line)
{
    return line[0] == '#' && (!line[1] || strchr(BLANKS "=#", line[1]));
}

bool text_has_time(const char *line)
{
    for (const char *colon = line; (colon = strchr(colon, ':')); colon++) {
        if (colon == line || !text_is_digit(colon[-1]) || (colon[1] && !strchr(BLANKS, colon[1])))
            continue;
        const char *start = colon;
        while (start > line && !strchr(BLANKS, start[-1]))
            start--;
        if (is_time(&(struct word){(char *)start, (size_t)(colon + 1 - start), 0}))
            return true;
    }
    return false;
}

bool text_may_be_frame(const char *line)
{
    uint64_t address;
    line += strspn(line, BLANKS);
    return text_take_hex(&line, &address) && (!*line || strchr(BLANKS, *line));
}

bool text_is_branch(const char *text)
{
    uint64_t from;
    text += strspn(text, BLANKS);
    return text_starts_with(text, "0x") && text_take_hex(&text, &from) && (*text == '/' || *text == '(');
}

static char *trim_end(const char *start, char *end)
{
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
    return end;
}

/* The "(" that matches a line's last ")", if it opens a word. Both symbols and paths can hold parentheses. */
static char *find_object(char *start, char *end)
{
    if (end == start || end[-1] != ')')
        return NULL;
    int depth = 0;
    for (char *at = end; at-- > start;) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return at == start || at[-1] == ' ' ? at : NULL;
    }
    return NULL;
}

bool text_parse_frame(char *line, struct text_frame *out)
{
    *out = (struct text_frame){0};
    const char *after = line + strspn(line, BLANKS);
    if (!text_may_be_frame(line) || !text_take_hex(&after, &out->address))
        return false;
    char *symbol = line + (after - line) + strspn(after, BLANKS), *end = symbol;
    while (*end && !(*end == '0' && (end == symbol || end[-1] == ' ') && text_is_branch(end)))
        end++;
    end = trim_end(symbol, end);
    char *object = find_object(symbol, end);
    if (object) {
        end[-1] = '\0';
        out->inlined = text_equal(object + 1, "inlined");
        out->object = out->inlined ? NULL : object + 1;
        trim_end(symbol, object);
    }
    char *plus = strrchr(symbol, '+');
    const char *digits = plus ? plus + 1 : "";
    uint64_t into;
    if (text_starts_with(digits, "0x") && text_take_hex(&digits, &into) && !*digits) {
        *plus = '\0';
        /* "libfoo.so+0x1a40" with no offset after it is itself a name. */
        if (out->object && text_equal(symbol, text_base_name(out->object)) && into >= 0x400)
            *plus = '+';
        else
            out->into_symbol = into;
    }
    out->symbol = *symbol && !text_equal(symbol, "[unknown]") ? symbol : NULL;
    return true;
}

static void read_period(const struct word *word, struct text_header *out)
{
    out->period = strtoull(word->start, NULL, 10);
    out->fields |= PERF_SAMPLE_PERIOD;
}

/* Reads the first `count` words backwards, since the name at the front can hold anything. */
static void read_task(const struct words *words, size_t count, bool sure_of_tid, struct text_header *out)
{
    const struct word *items = words->items;
    if (count && is_cpu(&items[count - 1]) && (count == 1 || items[count - 1].length >= 5)) {
        out->identity.cpu = (int32_t)strtol(items[--count].start + 1, NULL, 10);
        out->fields |= PERF_SAMPLE_CPU;
    }
    const struct word *last = count ? &items[count - 1] : NULL;
    const char *slash = last ? memchr(last->start, '/', last->length) : NULL;
    if (last && is_task(last) && (sure_of_tid || slash || count == 1 || last->width >= TID_WIDTH)) {
        out->identity.pid = (int32_t)strtol(last->start, NULL, 10);
        out->identity.tid = slash ? (int32_t)strtol(slash + 1, NULL, 10) : out->identity.pid;
        out->fields |= PERF_SAMPLE_TID;
        count--;
    }
    if (count) {
        items[count - 1].start[items[count - 1].length] = '\0';
        out->comm = items[0].start;
    }
}

/* "2026-01-31 12:00:00.123456" from -F +tod, and letters such as "U" from -F +misc, stand before the time. */
static size_t without_extra_columns(const struct word *items, size_t count)
{
    if (count > 2 && items[count - 2].length == 10 && is_made_of(&items[count - 2], "-" DIGITS) &&
        items[count - 2].start[4] == '-' && is_made_of(&items[count - 1], ":." DIGITS))
        count -= 2;
    if (count > 1 && items[count - 1].length <= 6 && is_made_of(&items[count - 1], "KUHGgMESp") &&
        (is_cpu(&items[count - 2]) || is_task(&items[count - 2])))
        count--;
    return count;
}

/* In a line with no time, the event follows a number if anything does. A name too can end in a colon. */
static size_t find_event(const struct words *words)
{
    size_t found = words->count, end = find_address(words);
    for (size_t i = 0; (i = find_word(words, i, is_event)) < end; i++) {
        if (i && (is_task(&words->items[i - 1]) || is_cpu(&words->items[i - 1])))
            return i;
        size_t next = i + 1;
        if (next == end || memchr(words->items[i].start, ':', words->items[i].length - 1))
            found = MIN(found, i);
    }
    return found;
}

/* What follows the event: a tracepoint's fields, a data address, and where the sample fell. */
static void read_rest(const struct words *words, size_t first, struct text_header *out)
{
    if (first == words->count)
        return;
    char *rest = words->items[first].start, *frame = NULL;
    bool has_fields =
        !text_may_be_frame(rest) || (out->event && strchr(out->event, ':') &&
                                     !is_padded_address(&words->items[first]) && !strchr(rest, '('));
    if (!has_fields)
        frame = rest;
    /* With a data address there are two padded addresses, and the later one is the instruction's. */
    for (char *at = rest + words->items[first].length; *at;) {
        size_t blanks = strspn(at, BLANKS), length = strcspn(at + blanks, BLANKS);
        if (length && is_padded_address(&(struct word){at + blanks, length, blanks + length}))
            frame = at + blanks;
        at += blanks + length;
    }
    out->frame = frame;
    if (frame)
        out->fields |= PERF_SAMPLE_IP;
    if (has_fields) {
        trim_end(rest, frame ? frame - 1 : rest + strlen(rest));
        out->trace = rest;
        out->fields |= PERF_SAMPLE_RAW;
    }
}

bool text_parse_header(char *line, bool frames_follow, struct text_header *out)
{
    *out = (struct text_header){.identity = {.pid = -1, .tid = -1, .cpu = -1}, .period = 1};
    struct words words;
    split_words(line, &words);
    const struct word *items = words.items;
    size_t next = find_word(&words, 0, is_time), task_words = next;
    bool timed = next < words.count;
    if (timed) {
        if (!text_to_nanoseconds(items[next].start, items[next].length - 1, &out->identity.time))
            return false;
        out->fields |= PERF_SAMPLE_TIME;
        task_words = without_extra_columns(items, task_words);
        next++;
        if (next < words.count && is_made_of(&items[next], DIGITS) && !is_padded_address(&items[next]))
            read_period(&items[next++], out);
    } else {
        next = MIN(find_event(&words), find_word(&words, 0, is_sideband));
        task_words = next = next < words.count ? next : find_address(&words);
        if (next == words.count && !frames_follow)
            return false;
        if (next && is_made_of(&items[next - 1], DIGITS) &&
            items[next - 1].width + (next == 1) >= PERIOD_WIDTH)
            read_period(&items[--task_words], out);
    }
    if (next < words.count && is_sideband(&items[next])) {
        out->is_sideband = true;
        return true;
    }
    if (next < words.count && is_event(&items[next])) {
        out->event = items[next].start;
        items[next].start[items[next].length - 1] = '\0';
        next++;
    }
    read_rest(&words, next, out);
    read_task(&words, task_words, timed, out);
    return true;
}

const char *text_folded_count(const char *line, uint64_t *count)
{
    const char *end = line + strlen(line), *digits;
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    for (digits = end; digits > line && text_is_digit(digits[-1]);)
        digits--;
    if (digits == end || end - digits > 19 || digits == line || !strchr(BLANKS, digits[-1]))
        return NULL;
    *count = strtoull(digits, NULL, 10);
    while (digits > line && strchr(BLANKS, digits[-1]))
        digits--;
    return digits;
}
