#include "unwind/runtime/python/code.h"

#define MAX_STRING_LENGTH KIB
#define MAX_LINE_TABLE MIB
#define MAX_CACHE_SIZE (16 * MIB)
#define COMPARED_NAME_SIZE 64
#define INSTRUCTION_SIZE 2
#define BATCH (PROCESS_MEMORY_MAX_PIECES / 2)

/* The bits of a string's state. */
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40

/* The forms of an entry in a line table. Those below the first stay on the line. */
enum {
    FORM_SAME_LINE = 10,
    FORM_NO_COLUMNS = 13,
    FORM_LONG,
    FORM_NO_LINE
};

struct code_identity {
    uint64_t length, file, name, lines;
    uint32_t first_line, version;
};

struct line_start {
    uint32_t instruction, line;
};

struct code_object {
    struct code_identity identity;
    uint64_t function;
    VECTOR(struct line_start) lines;

    /* Without a version, a new object can have all its parts where an old one had them. */
    uint64_t name_address;
    size_t name_size;
    uint8_t name[COMPARED_NAME_SIZE];
};

/* What is read of a code object for each sample. */
struct code_view {
    uint8_t header[PYTHON_CODE_SIZE], name[COMPARED_NAME_SIZE];
    size_t name_size; /* 0 unless the object was known before */
};

static bool read_all(const struct python_codes *codes, uint64_t address, void *to, size_t size)
{
    return codes->process->memory.read(&codes->process->memory, address, to, size) == size;
}

static void add_utf8(struct buffer *out, uint32_t character)
{
    if (!character || character > 0x10ffff || character >> 11 == 0xd800 >> 11)
        character = 0xfffd;
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_char(out, (char)(leads[more] | character >> 6 * more));
    while (more--)
        buffer_char(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/* Sets `data` to where the characters are. */
static bool read_string(const struct python_codes *codes, uint64_t address, struct buffer *out,
                        struct address_range *data)
{
    uint8_t header[PYTHON_STRING_STATE + 1], characters[4 * MAX_STRING_LENGTH];
    if (!read_all(codes, address, header, sizeof header))
        return false;
    unsigned state = header[PYTHON_STRING_STATE], width = STRING_WIDTH(state);
    if (!(state & STRING_IS_COMPACT) || (width != 1 && width != 2 && width != 4))
        return false;
    size_t size = width * MIN(load_u64(header + PYTHON_OBJECT_LENGTH), MAX_STRING_LENGTH);
    data->start = address + (state & STRING_IS_ASCII ? codes->layout->ascii_data : codes->layout->wide_data);
    data->end = data->start + size;
    if (!read_all(codes, data->start, characters, size))
        return false;
    for (size_t at = 0; at < size; at += width) {
        uint32_t character = 0;
        memcpy(&character, characters + at, width);
        add_utf8(out, character);
    }
    return true;
}

/* Six bits to a byte, with the sign in the lowest. */
static uint32_t take_line_step(struct cursor *in)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x40; (byte & 0x40) && shift < 32; shift += 6) {
        byte = cursor_u8(in);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? 0 - (value >> 1) : value >> 1;
}

/* Only the first byte of an entry has its top bit set, so columns need no decoding. */
static void decode_lines(struct code_object *code, struct bytes table)
{
    uint32_t instruction = 0, line = code->identity.first_line;
    for (struct cursor in = cursor_over(table); cursor_left(&in);) {
        unsigned first = cursor_u8(&in), form = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += take_line_step(&in);
        else if (form > FORM_SAME_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_SAME_LINE;
        struct line_start start = {instruction, form == FORM_NO_LINE ? 0 : line};
        if (!code->lines.count || vector_last(&code->lines)->line != start.line)
            vector_push(&code->lines, start);
        instruction += (first & 7) + 1;
    }
}

/* A table that is too long leaves its function without lines. */
static bool read_lines(const struct python_codes *codes, struct code_object *code)
{
    uint64_t size;
    if (!read_all(codes, code->identity.lines + PYTHON_OBJECT_LENGTH, &size, sizeof size))
        return false;
    if (size > MAX_LINE_TABLE)
        return true;
    AUTO_FREE uint8_t *table = memory_allocate(size + 1);
    if (!read_all(codes, code->identity.lines + PYTHON_BYTES_DATA, table, size))
        return false;
    decode_lines(code, bytes_of(table, size));
    return true;
}

static bool read_code(const struct python_codes *codes, struct code_object *code)
{
    AUTO_BUFFER struct buffer name = {0}, file = {0};
    struct address_range data;
    if (!read_string(codes, code->identity.file, &file, &data) ||
        !read_string(codes, code->identity.name, &name, &data))
        return false;
    code->name_address = data.start;
    code->name_size = codes->layout->code.version ? 0 : MIN(data.end - data.start, sizeof code->name);
    if (code->name_size && !read_all(codes, data.start, code->name, code->name_size))
        return false;
    code->function = runtime_functions_add(codes->process->functions, LANGUAGE_PYTHON,
                                           buffer_terminate(&name), buffer_terminate(&file));
    return read_lines(codes, code);
}

static struct code_identity identity_of(const struct python_layout *layout, const uint8_t *header)
{
    return (struct code_identity){load_u64(header + PYTHON_OBJECT_LENGTH),
                                  load_u64(header + PYTHON_CODE_FILE),
                                  load_u64(header + PYTHON_CODE_NAME),
                                  load_u64(header + PYTHON_CODE_LINES),
                                  load_u32(header + layout->code.first_line),
                                  layout->code.version ? load_u32(header + layout->code.version) : 0};
}

static const struct code_object *find_code(struct python_codes *codes, uint64_t address,
                                           const struct code_view *view)
{
    if (load_u64(view->header + PYTHON_OBJECT_TYPE) != codes->type)
        return NULL;
    struct code_object fresh = {identity_of(codes->layout, view->header)};
    struct code_object *code = map_get(&codes->by_address, address);
    if (code && memcmp(&code->identity, &fresh.identity, sizeof fresh.identity) == 0 &&
        memcmp(code->name, view->name, view->name_size) == 0)
        return code;
    if (codes->size > 2 * MAX_CACHE_SIZE || !read_code(codes, &fresh))
        return NULL;
    code = map_intern(&codes->by_address, address, sizeof *code);
    vector_free(&code->lines);
    *code = fresh;
    /* Counting the instructions too bounds the work of one sample, whatever its line tables hold. */
    codes->size += sizeof *code + code->lines.capacity * sizeof *code->lines.items +
                   MIN(code->identity.length, MAX_LINE_TABLE);
    return code;
}

static bool name_frame(struct python_codes *codes, const struct python_frame *frame,
                       const struct code_view *view, uint64_t *address)
{
    const struct code_object *code = find_code(codes, frame->code, view);
    if (!code)
        return false;
    const struct python_layout *layout = codes->layout;
    int64_t index =
        (int64_t)(frame->instruction - frame->code - layout->code.instructions) / INSTRUCTION_SIZE;
    if (index < -1 || index > (int64_t)code->identity.length)
        return false;
    /* As in a traceback, a frame that has not begun is left out. The interpreter's own shims never begin. */
    if (!frame->is_generator && index < (int32_t)load_u32(view->header + layout->code.first_traceable))
        return true;
    size_t count;
    vector_count_up_to(count, &code->lines, instruction, MAX(index, 0));
    *address = runtime_function_line(code->function, count ? code->lines.items[count - 1].line : 0);
    return true;
}

/* In recursion, many frames share the first one's view. */
static size_t first_with_code(const struct python_frame *frames, size_t index)
{
    size_t first = 0;
    while (frames[first].code != frames[index].code)
        first++;
    return first;
}

static bool name_batch(struct python_codes *codes, const struct python_frame *frames, size_t count,
                       heap_frames *out)
{
    struct code_view views[BATCH];
    struct memory_piece pieces[2 * BATCH];
    size_t piece_count = 0, header_size = codes->layout->code.first_traceable + sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        if (!frames[i].code || first_with_code(frames, i) != i)
            continue;
        const struct code_object *known = map_get(&codes->by_address, frames[i].code);
        views[i].name_size = known ? known->name_size : 0;
        pieces[piece_count++] = (struct memory_piece){frames[i].code, views[i].header, header_size};
        if (views[i].name_size)
            pieces[piece_count++] =
                (struct memory_piece){known->name_address, views[i].name, known->name_size};
    }
    if (piece_count && !codes->process->memory.gather(&codes->process->memory, pieces, piece_count)) {
        /* An old name may have been unmapped. */
        python_codes_free(codes);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct heap_frame named = {.anchor = frames[i].anchor};
        if (frames[i].code &&
            !name_frame(codes, &frames[i], &views[first_with_code(frames, i)], &named.address))
            return false;
        vector_push(out, named);
    }
    return true;
}

bool python_codes_name(struct python_codes *codes, const struct python_frame *frames, size_t count,
                       heap_frames *out)
{
    if (codes->size > MAX_CACHE_SIZE)
        python_codes_free(codes);
    for (size_t first = 0; first < count; first += BATCH)
        if (!name_batch(codes, frames + first, MIN(count - first, BATCH), out))
            return false;
    return true;
}

void python_codes_free(struct python_codes *codes)
{
    map_each (slot, &codes->by_address) {
        struct code_object *code = slot->value;
        vector_free(&code->lines);
    }
    map_delete_all(&codes->by_address);
    codes->size = 0;
}
