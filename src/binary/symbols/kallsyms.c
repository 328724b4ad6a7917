#include "binary/symbols/kallsyms.h"

#include "base/file.h"
#include "base/text.h"

#include <endian.h>
#include <unistd.h>

/* The last symbol of a run has no neighbour to end it, so it gets the rest of its page and one more. */
#define LAST_SYMBOL_PAGE UINT64_C(4096)

#define SKIP_SIZE 1024

struct entry {
    uint64_t address;
    char type;
    const char *name, *module;
    size_t name_length;
};

/* All at once: each byte becomes its digit's value, and then neighbours are packed together. */
static uint64_t eight_hex_digits(const char *text)
{
    uint64_t bytes = be64toh(load_u64(text));
    bytes = (bytes & 0x0f0f0f0f0f0f0f0f) + 9 * (bytes >> 6 & 0x0101010101010101);
    bytes = (bytes | bytes >> 4) & 0x00ff00ff00ff00ff;
    bytes = (bytes | bytes >> 8) & 0x0000ffff0000ffff;
    return (bytes | bytes >> 16) & 0xffffffff;
}

/* "ffffffffc0a01000 t name\t[module]". There are over 100,000 of these, so this is written for speed. */
static bool parse_start(const char *line, const char *end, struct entry *entry)
{
    size_t digits = end - line > 8 && line[8] == ' ' ? 8 : 16;
    const char *at = line + digits;
    if (end - line < (ptrdiff_t)digits + 4 || at[0] != ' ' || at[2] != ' ')
        return false;
    entry->address =
        digits == 8 ? eight_hex_digits(line) : eight_hex_digits(line) << 32 | eight_hex_digits(line + 8);
    entry->type = at[1];
    entry->name = at + 3;
    return true;
}

/* This ends the name and the module with NULs. */
static bool parse_entry(const char *line, char *end, struct entry *entry)
{
    if (!parse_start(line, end, entry))
        return false;
    entry->module = NULL;
    char *tag = end[-1] == ']' ? memrchr(entry->name, '[', (size_t)(end - entry->name)) : NULL;
    if (tag) {
        entry->module = tag + 1;
        end[-1] = '\0';
        for (end = tag; end > entry->name && (end[-1] == '\t' || end[-1] == ' ');)
            end--;
    }
    *end = '\0';
    entry->name_length = (size_t)(end - entry->name);
    return true;
}

static bool is_code_or_data(const struct entry *entry)
{
    char type = (char)(entry->type | 0x20);
    return (type == 't' || type == 'w' || type == 'd' || type == 'b' || type == 'r') && entry->name[0] != '$';
}

/* Steps over lines, by so many bytes at a time, to a symbol of the kernel's at or below an address. */
static char *skip_up_to(char *line, char *end, uint64_t address)
{
    while (end - line > SKIP_SIZE) {
        char *before = memchr(line + SKIP_SIZE, '\n', (size_t)(end - line - SKIP_SIZE));
        char *after = before ? memchr(before + 1, '\n', (size_t)(end - before - 1)) : NULL;
        struct entry entry;
        if (!after || !parse_start(before + 1, after, &entry) || after[-1] == ']' ||
            entry.address > address || !is_code_or_data(&entry))
            break;
        line = before + 1;
    }
    return line;
}

/*
 * The kernel spends 40 ms formatting the whole list, so a visitor may stop it by returning false. In a sorted
 * list, it may also set *skip to the next address that it cares about.
 */
static bool visit_entries(const char *path, bool (*visit)(void *context, const struct entry *entry),
                          void *context, uint64_t *skip)
{
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, NULL);
    AUTO_BUFFER struct buffer text = {0};
    while (fd >= 0) {
        ssize_t got = read(fd, buffer_room(&text, 64 * KIB), 64 * KIB);
        if (got <= 0)
            return got == 0;
        text.size += (size_t)got;
        char *start = buffer_terminate(&text), *line = start;
        uint64_t skipped_to = 0;
        for (char *end; (end = memchr(line, '\n', text.size - (size_t)(line - start)));) {
            struct entry entry;
            if (parse_entry(line, end - (end > line && end[-1] == '\r'), &entry) && !visit(context, &entry))
                return true;
            line = end + 1;
            if (skip && *skip != skipped_to) {
                skipped_to = *skip;
                line = skip_up_to(line, start + text.size, skipped_to);
            }
        }
        buffer_drop_front(&text, (size_t)(line - start));
    }
    return false;
}

struct reader {
    const struct kallsyms_query *query;
    symbol_table *symbols;
    struct arena *arena;
    uint64_t reference; /* its address in this list */
    bool hidden, unsorted;

    /* With a list of wanted addresses, a symbol waits here until the next one shows where it ends. */
    const uint64_t *wanted, *wanted_end;
    uint64_t next_wanted; /* as the list has it; or 0 */
    uint64_t pending_start;
    struct buffer pending_name;
};

static uint64_t shift_of(const struct reader *reader)
{
    return reader->query->recorded_reference && reader->reference
               ? reader->query->recorded_reference - reader->reference
               : 0;
}

static void add_symbol(struct reader *reader, uint64_t start, uint64_t end, const char *name, size_t length)
{
    vector_push(reader->symbols, (struct symbol){.start = start,
                                                 .end = end,
                                                 .since = reader->symbols->count,
                                                 .name = arena_text(reader->arena, name, length)});
}

static void end_pending(struct reader *reader, uint64_t end)
{
    bool needed = false;
    for (uint64_t shift = shift_of(reader);
         reader->wanted < reader->wanted_end && *reader->wanted - shift < end; reader->wanted++)
        needed |= *reader->wanted - shift >= reader->pending_start;
    if (needed && reader->pending_name.size)
        add_symbol(reader, reader->pending_start, end, (const char *)reader->pending_name.data,
                   reader->pending_name.size);
    reader->pending_name.size = 0;
}

/* The kernel's own symbols come first, in order. Returns false once no more are needed. */
static bool keep_if_wanted(struct reader *reader, const struct entry *entry)
{
    reader->unsorted = entry->address < reader->pending_start;
    end_pending(reader, entry->address);
    reader->pending_start = entry->address;
    buffer_add(&reader->pending_name, entry->name, entry->name_length);
    if (reader->unsorted || reader->wanted == reader->wanted_end)
        return false;
    reader->next_wanted = *reader->wanted - shift_of(reader);
    return true;
}

static bool read_entry(void *context, const struct entry *entry)
{
    struct reader *reader = context;
    const struct kallsyms_query *query = reader->query;
    if (!reader->reference && !entry->module) {
        bool is_reference = text_equal(entry->name, query->reference);
        reader->reference = is_reference ? entry->address : 0;
        reader->hidden = !entry->address && (is_reference || text_equal(entry->name, "_stext"));
        if (reader->hidden)
            return false;
    }
    /* Code that the kernel made at run time is listed like a module, and is only there in the same boot. */
    bool belongs = query->module ? entry->module && text_equal(entry->module, query->module)
                                 : !entry->module || (!shift_of(reader) &&
                                                      (text_equal(entry->module, "bpf") ||
                                                       text_starts_with(entry->module, "__builtin__")));
    if (!belongs || !is_code_or_data(entry))
        return true;
    if (reader->wanted && reader->reference && !entry->module)
        return keep_if_wanted(reader, entry);
    add_symbol(reader, entry->address, 0, entry->name, entry->name_length);
    return true;
}

static int compare_listed(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->since, b->since);
}

/* Ends each symbol at the next. Of several at one address the last stays, as in perf. */
static void give_sizes(symbol_table *symbols, uint64_t shift)
{
    for (size_t i = 1; i < symbols->count; i++) {
        if (symbols->items[i - 1].start > symbols->items[i].start) {
            vector_sort(symbols, compare_listed);
            break;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < symbols->count; i++) {
        struct symbol symbol = symbols->items[i];
        uint64_t next = i + 1 < symbols->count ? symbols->items[i + 1].start : UINT64_MAX;
        if (next == symbol.start)
            continue;
        next = symbol.end ? MIN(symbol.end, next) : next;
        bool last_of_run = next - symbol.start > MIB;
        symbol.end =
            (last_of_run ? align_up(symbol.start, LAST_SYMBOL_PAGE) + LAST_SYMBOL_PAGE : next) + shift;
        symbol.start += shift;
        symbol.since = 0;
        symbols->items[kept++] = symbol;
    }
    symbols->count = kept;
    symbols_finish(symbols);
}

enum kallsyms_result kallsyms_read(const char *path, const struct kallsyms_query *query, symbol_table *out,
                                   struct arena *arena)
{
    struct reader reader = {query, out, arena};
    if (query->wanted && !query->module) {
        reader.wanted = query->wanted->items;
        reader.wanted_end = reader.wanted + query->wanted->count;
    }
    enum kallsyms_result result = KALLSYMS_READ;
    if (!visit_entries(path, read_entry, &reader, query->is_sorted ? &reader.next_wanted : NULL))
        result = KALLSYMS_UNREADABLE;
    else if (reader.hidden)
        result = KALLSYMS_HIDDEN;
    end_pending(&reader, UINT64_MAX);
    buffer_free(&reader.pending_name);
    if (reader.unsorted) {
        out->count = 0;
        return kallsyms_read(
            path, &(struct kallsyms_query){query->module, query->reference, query->recorded_reference}, out,
            arena);
    }
    uint64_t shift = shift_of(&reader);
    if (shift && query->module)
        result = KALLSYMS_MOVED;
    if (result == KALLSYMS_READ)
        give_sizes(out, shift);
    else
        out->count = 0;
    return result;
}

static bool find_text(void *context, const struct entry *entry)
{
    struct kallsyms_text *text = context;
    if (text->name && entry->address != text->address)
        return false;
    if (text_equal(entry->name, "_text"))
        *text = (struct kallsyms_text){"_text", entry->address};
    else if (!text->name && text_equal(entry->name, "_stext"))
        *text = (struct kallsyms_text){"_stext", entry->address};
    return !text->name || text->address;
}

struct kallsyms_text kallsyms_text(void)
{
    struct kallsyms_text text = {0};
    visit_entries(KALLSYMS_PATH, find_text, &text, NULL);
    return text.address ? text : (struct kallsyms_text){"_text"};
}

struct lookup_extent_search {
    const char *reference;
    uint64_t start, end;
    bool has_start, has_end;
};

static bool find_extent(void *context, const struct entry *entry)
{
    struct lookup_extent_search *search = context;
    if (entry->address == search->start)
        search->has_start |= text_equal(entry->name, search->reference);
    /* Which of these perf takes for the end depends on its version. */
    if (entry->address == search->end)
        search->has_end |= text_equal(entry->name, "_etext") || text_equal(entry->name, "_edata");
    return !search->has_start || !search->has_end;
}

bool kallsyms_has_extent(const char *reference, uint64_t start, uint64_t end)
{
    struct lookup_extent_search search = {reference, start, end};
    if (start)
        visit_entries(KALLSYMS_PATH, find_extent, &search, NULL);
    return search.has_start && search.has_end;
}

void kallsyms_modules(module_vector *modules)
{
    AUTO_BUFFER struct buffer text = {0};
    file_read(AT_FDCWD, "/proc/modules", &text);
    /* "name size users dependencies state address" */
    for (char *rest = buffer_terminate(&text), *line; (line = text_take_line(&rest));) {
        CLEANUP(string_vector_free) string_vector words = {0};
        struct kallsyms_module module = {0};
        text_split(line, " ", &words);
        if (words.count >= 6 && strlen(words.items[0]) < sizeof module.name &&
            text_to_unsigned(words.items[1], &module.size) &&
            text_to_unsigned(words.items[5], &module.start) && module.start) {
            memcpy(module.name, words.items[0], strlen(words.items[0]));
            vector_push(modules, module);
        }
    }
}
