/*
 * The file is 32-bit words. After a header come records, each with a tag and a length in bytes. A string
 * has its length first, and is not padded.
 */
#include "pgo/gcda/notes.h"

#include "base/text.h"

#define MAGIC_GCNO 0x67636e6f
#define TAG_BLOCKS 0x01410000
#define TAG_ARCS 0x01430000
#define TAG_LINES 0x01450000
#define OLDEST_GCC 12

file_line file_line_of(const char *path, uint32_t line)
{
    const char *name = path ? text_base_name(path) : "";
    return table_hash(name, strlen(name)) << 32 | line;
}

/* Where a line is, or belongs. */
static size_t line_index(const line_set *set, file_line line)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle] < line)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool line_set_has(const line_set *set, file_line line)
{
    size_t index = line_index(set, line);
    return index < set->count && set->items[index] == line;
}

void line_set_add(line_set *set, file_line line)
{
    size_t index = line_index(set, line);
    if (index == set->count || set->items[index] != line)
        vector_insert(set, index, line);
}

/* Returns "" for none. */
static const char *read_string(struct cursor *in)
{
    struct bytes bytes = cursor_bytes(in, cursor_u32(in));
    if (bytes.size && bytes.data[bytes.size - 1])
        cursor_fail(in);
    return bytes.size && !cursor_overran(in) ? (const char *)bytes.data : "";
}

/* Returns the tag, and a cursor over the record's body. */
static uint32_t read_record(struct cursor *in, struct cursor *body)
{
    uint32_t tag = cursor_u32(in);
    *body = cursor_over(cursor_bytes(in, cursor_u32(in)));
    return tag;
}

static void read_heading(struct gcov_function *function, struct cursor *in)
{
    function->lineno_checksum = cursor_u32(in);
    function->cfg_checksum = cursor_u32(in);
    function->name = memory_string(read_string(in));
    bool is_artificial = cursor_u32(in);
    const char *path = read_string(in);
    function->start = file_line_of(path, cursor_u32(in));
    const char *suffix = strrchr(text_base_name(path), '.');
    function->is_own = !is_artificial && suffix && (suffix[1] == 'c' || suffix[1] == 'C');
}

/* Each block but the exit has a record of arcs, which bounds their number. */
static void read_blocks(struct gcov_function *function, struct cursor *in, size_t bytes_left)
{
    uint32_t count = cursor_u32(in);
    if (function->blocks.count || count > bytes_left / sizeof(uint64_t) + 1)
        cursor_fail(in);
    while (!cursor_overran(in) && function->blocks.count < count)
        vector_push(&function->blocks, (struct gcov_block){0});
}

static uint32_t read_block_number(const struct gcov_function *function, struct cursor *in)
{
    uint32_t number = cursor_u32(in);
    if (number >= function->blocks.count)
        cursor_fail(in);
    return number;
}

static void add_arc(struct gcov_function *function, struct gcov_arc arc)
{
    uint32_t number = (uint32_t)function->arcs.count;
    struct gcov_block *from = &function->blocks.items[arc.from];
    vector_push(&function->arcs, arc);
    vector_push(&function->blocks.items[arc.to].in, number);
    if (!(arc.flags & ARC_FAKE)) {
        vector_insert(&from->out, from->real_out++, number);
        return;
    }
    vector_push(&from->out, number);
    if (arc.from == ENTRY_BLOCK)
        function->has_fake_entries = true;
    else
        from->ends_in_call = true;
}

static void read_arcs(struct gcov_function *function, struct cursor *in)
{
    uint32_t from = read_block_number(function, in);
    while (cursor_left(in)) {
        uint32_t to = read_block_number(function, in), flags = cursor_u32(in);
        if (!cursor_overran(in))
            add_arc(function, (struct gcov_arc){from, to, flags});
    }
}

/* Line numbers, where 0 comes before the name of their file. No name ends the list. */
static void read_lines(struct gcov_function *function, struct cursor *in)
{
    uint32_t number = read_block_number(function, in);
    const char *path = "";
    while (cursor_left(in)) {
        uint32_t line = cursor_u32(in);
        if (!line) {
            path = read_string(in);
            continue;
        }
        line_set_add(&function->blocks.items[number].lines, file_line_of(path, line));
        line_set_add(&function->lines, file_line_of(path, line));
    }
}

static bool read_graph(struct gcov_function *function, struct cursor *in)
{
    while (cursor_left(in)) {
        struct cursor body;
        uint32_t tag = read_record(in, &body);
        if (tag == TAG_BLOCKS)
            read_blocks(function, &body, cursor_left(in));
        else if (tag == TAG_ARCS)
            read_arcs(function, &body);
        else if (tag == TAG_LINES)
            read_lines(function, &body);
        if (cursor_overran(&body))
            return false;
    }
    if (function->blocks.count <= EXIT_BLOCK)
        return false;
    add_arc(function, (struct gcov_arc){EXIT_BLOCK, ENTRY_BLOCK, ARC_ON_TREE});
    return true;
}

/* Takes the records up to the next function's. */
static struct cursor take_graph(struct cursor *in)
{
    const uint8_t *start = in->at;
    struct cursor ahead = *in, body;
    while (cursor_left(&ahead) && read_record(&ahead, &body) != GCOV_TAG_FUNCTION)
        *in = ahead;
    return cursor_over(bytes_of(start, (size_t)(in->at - start)));
}

static bool read_function(struct notes *notes, struct gcov_unit *unit, struct cursor *in)
{
    struct cursor heading;
    uint32_t tag = read_record(in, &heading), ident = cursor_u32(&heading);
    struct cursor graph = take_graph(in);
    if (tag != GCOV_TAG_FUNCTION || cursor_overran(&heading) || cursor_overran(in))
        return false;
    bool added;
    struct gcov_function *function =
        table_intern(&notes->functions, heading.at, (size_t)(in->at - heading.at), &added);
    vector_push(&unit->members, (struct gcov_member){ident, function});
    if (!added)
        return true;
    function->ident = ident;
    function->unit = (size_t)(unit - notes->units.items);
    read_heading(function, &heading);
    if (cursor_overran(&heading) || !read_graph(function, &graph))
        return false;
    function->next_on_line = map_get(&notes->by_line, (uint32_t)function->start);
    map_put(&notes->by_line, (uint32_t)function->start, function);
    return true;
}

/* gcc 12.2 is "B22*": its tens as a letter, its units, its minor version and its kind of release. */
static int major_version(uint32_t version)
{
    return 10 * ((int)(version >> 24) - 'A') + (int)(version >> 16 & 0xff) - '0';
}

bool notes_read(struct notes *notes, const char *path, struct bytes contents, struct error *err)
{
    struct cursor in = cursor_over(contents);
    if (cursor_u32(&in) != MAGIC_GCNO)
        return error_set(err, "it is not a file of gcc's notes");
    vector_push(&notes->units, (struct gcov_unit){memory_string(path)});
    struct gcov_unit *unit = vector_last(&notes->units);
    unit->version = cursor_u32(&in);
    unit->stamp = cursor_u32(&in);
    if (!cursor_overran(&in) && major_version(unit->version) < OLDEST_GCC)
        return error_set(err, "it is not from gcc %d or later", OLDEST_GCC);
    cursor_u32(&in);  /* a checksum */
    read_string(&in); /* the compiler's folder */
    cursor_u32(&in);  /* whether gcov may mark blocks that never ran */
    if (cursor_overran(&in))
        return error_at(err, 0, "its header is damaged or cut short");
    while (cursor_left(&in)) {
        size_t offset = cursor_offset(&in);
        if (!read_function(notes, unit, &in))
            return error_at(err, offset, "a function's records are damaged or cut short");
    }
    return true;
}

void notes_free(struct notes *notes)
{
    table_each (struct gcov_function, function, &notes->functions) {
        vector_each (block, &function->blocks) {
            vector_free(&block->in);
            vector_free(&block->out);
            vector_free(&block->lines);
        }
        vector_each (call, &function->indirect_calls)
            vector_free(&call->targets);
        vector_free(&function->indirect_calls);
        vector_free(&function->blocks);
        vector_free(&function->arcs);
        vector_free(&function->lines);
        free(function->name);
    }
    vector_each (unit, &notes->units) {
        vector_free(&unit->members);
        free(unit->path);
    }
    vector_free(&notes->units);
    table_free(&notes->functions);
    map_free(&notes->by_line);
}

/* Other programs may have a header's functions too, so those count only in a unit that has no others. */
static bool is_linked(const struct gcov_unit *unit)
{
    bool has_own = false, has_shared = false;
    vector_each (member, &unit->members) {
        const struct gcov_function *function = member->function;
        if (function->is_linked && function->is_own)
            return true;
        has_own |= function->is_own;
        has_shared |= function->is_linked;
    }
    return has_shared && !has_own;
}

unit_vector notes_linked_units(const struct notes *notes)
{
    unit_vector units = {0};
    vector_each (unit, &notes->units)
        if (is_linked(unit))
            vector_push(&units, unit);
    return units;
}

uint64_t notes_greatest_count(const struct notes *notes)
{
    uint64_t greatest = 0;
    table_each (const struct gcov_function, function, &notes->functions)
        vector_each (arc, &function->arcs)
            greatest = MAX(greatest, arc->count);
    return greatest;
}
