#include "catalog/tracepoints.h"

#include "base/fault.h"
#include "base/map.h"
#include "base/text.h"
#include "base/thread.h"

#include <event-parse.h>

/* libtraceevent's parser takes a frame of the stack for each bracket. */
#define LONGEST_FORMAT (32 * KIB)
#define MAX_WIDTH_DIGITS 3

/* libtraceevent goes through all of a parser's formats to add one. No kernel has this many. */
#define MAX_FORMATS_OF_PARSER 4096

struct format {
    const char *system;
    struct bytes text;
    bool parsed;
    struct tep_event *event;
};

struct tracepoints {
    struct map formats; /* by id */
    struct bytes strings;
    bool big_endian;
    int long_size;
    VECTOR(struct tep_handle *) parsers; /* made on first use */
    size_t parsed_count;
    struct trace_seq text;
    struct buffer padded;
    tracepoints_namer *namer;
    void *context;
};

/* libtraceevent keeps its tokenizer's state in globals. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

/* The rest of the line that starts with `label`. The caller frees it. */
static char *format_line(struct bytes text, const char *label)
{
    const char *found = memmem(text.data, text.size, label, strlen(label));
    if (!found)
        return NULL;
    found += strlen(label);
    const char *end = memchr(found, '\n', text.size - (size_t)(found - (const char *)text.data));
    return end ? memory_format("%.*s", (int)(end - found), found) : NULL;
}

static void read_formats(struct tracepoints *tracepoints, const char *system, struct cursor *in)
{
    for (uint32_t count = cursor_u32(in); count && !cursor_overran(in); count--) {
        struct bytes text = cursor_bytes(in, cursor_u64(in));
        AUTO_FREE char *number = format_line(text, "\nID: ");
        uint64_t id;
        if (!number || !text_to_unsigned(number, &id) || map_get(&tracepoints->formats, id))
            continue;
        struct format *format = memory_new(struct format);
        *format = (struct format){.system = system, .text = text};
        map_put(&tracepoints->formats, id, format);
    }
}

struct tracepoints *tracepoints_parse(struct bytes data, tracepoints_namer *namer, void *context,
                                      struct error *err)
{
    if (!bytes_start_with(data, TRACEPOINTS_MAGIC, sizeof TRACEPOINTS_MAGIC - 1)) {
        (void)error_set(err, "the tracepoint formats are damaged");
        return NULL;
    }
    struct tracepoints *tracepoints = memory_new(struct tracepoints);
    *tracepoints = (struct tracepoints){.namer = namer, .context = context};
    struct cursor in = cursor_over(data);
    cursor_skip(&in, sizeof TRACEPOINTS_MAGIC - 1);
    cursor_string(&in); /* the version */
    tracepoints->big_endian = cursor_u8(&in);
    tracepoints->long_size = cursor_u8(&in) == 4 ? 4 : 8;
    cursor_u32(&in); /* the page size */
    for (int header = 0; header < 2; header++) {
        cursor_string(&in);
        cursor_skip(&in, cursor_u64(&in));
    }
    read_formats(tracepoints, "ftrace", &in);
    for (uint32_t systems = cursor_u32(&in); systems && !cursor_overran(&in); systems--)
        read_formats(tracepoints, cursor_string(&in), &in);
    cursor_skip(&in, cursor_u32(&in)); /* kallsyms */
    tracepoints->strings = cursor_bytes(&in, cursor_u32(&in));
    if (cursor_overran(&in)) {
        (void)error_set(err, "the tracepoint formats are cut short after %zu bytes", cursor_offset(&in));
        tracepoints_free(tracepoints);
        return NULL;
    }
    return tracepoints;
}

void tracepoints_free(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    map_each (slot, &tracepoints->formats)
        free(slot->value);
    map_free(&tracepoints->formats);
    if (tracepoints->parsers.count)
        trace_seq_destroy(&tracepoints->text);
    vector_each (parser, &tracepoints->parsers)
        tep_free(*parser);
    vector_free(&tracepoints->parsers);
    buffer_free(&tracepoints->padded);
    free(tracepoints);
}

char *tracepoints_name(struct tracepoints *tracepoints, uint64_t id)
{
    const struct format *format = map_get(&tracepoints->formats, id);
    AUTO_FREE char *name = format ? format_line(format->text, "name: ") : NULL;
    return name ? memory_format("%s:%s", format->system, name) : NULL;
}

static char *resolve_function(void *context, unsigned long long *address, char **module)
{
    struct tracepoints *tracepoints = context;
    uint64_t start;
    const char *name = tracepoints->namer(tracepoints->context, *address, &start);
    if (name)
        *address = start;
    *module = NULL;
    return (char *)name;
}

/* Some fields point at the kernel's constant strings, which are listed as `0xADDRESS : "text"`. */
static void register_strings(const struct tracepoints *tracepoints, struct tep_handle *parser)
{
    AUTO_BUFFER struct buffer copy = {0};
    buffer_add_bytes(&copy, tracepoints->strings);
    for (char *rest = buffer_terminate(&copy), *line; (line = text_take_line(&rest));) {
        const char *at = line;
        uint64_t address;
        if (text_take_hex(&at, &address) && text_starts_with(at, " : \"") && strlen(at) > 6)
            tep_register_print_string(parser, at + 3, address);
    }
}

static void start_parser(struct tracepoints *tracepoints)
{
    tep_set_loglevel(TEP_LOG_NONE);
    struct tep_handle *parser = tep_alloc();
    if (!parser)
        memory_exhausted(0);
    if (!tracepoints->parsers.count)
        trace_seq_init(&tracepoints->text);
    vector_push(&tracepoints->parsers, parser);
    tep_set_long_size(parser, tracepoints->long_size);
    tep_set_file_bigendian(parser, tracepoints->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    if (tracepoints->namer)
        tep_set_function_resolver(parser, resolve_function, tracepoints);
    register_strings(tracepoints, parser);
}

static bool fields_fit(const struct tep_format_field *field)
{
    for (; field; field = field->next)
        if (field->offset < 0 || field->size < 0 ||
            !range_within((uint64_t)field->offset, (uint64_t)field->size, UINT16_MAX))
            return false;
    return true;
}

/* A call into libtraceevent, which follows a format wherever it leads. */
struct attempt {
    struct tracepoints *tracepoints;
    struct format *format;
    size_t size;               /* of the format's text, or of the sample */
    struct tep_handle *parser; /* that knows the sample's format */
};

static void attempt_parsing(void *context)
{
    const struct attempt *attempt = context;
    struct format *format = attempt->format;
    /* A print format that it cannot follow still leaves an event, whose fields are printed plainly. */
    tep_parse_format(*vector_last(&attempt->tracepoints->parsers), &format->event,
                     (const char *)format->text.data, attempt->size, format->system);
}

static void attempt_printing(void *context)
{
    const struct attempt *attempt = context;
    struct tracepoints *tracepoints = attempt->tracepoints;
    struct tep_record record = {.data = tracepoints->padded.data, .size = (int)attempt->size};
    trace_seq_reset(&tracepoints->text);
    tep_print_event(attempt->parser, &tracepoints->text, &record, "%s", TEP_PRINT_INFO);
}

/* One number could otherwise be padded to gigabytes. A star is a length in "%.*s" and "%*p". */
static bool has_modest_widths(const char *print_format)
{
    for (const char *at = print_format; at && (at = strchr(at, '%'));) {
        size_t length = strspn(++at, "-+ #.*0123456789");
        bool is_length = at[length] == 'p' || text_starts_with(at, ".*s");
        for (size_t digits = 0; length; length--, at++) {
            digits = text_is_digit(*at) ? digits + 1 : 0;
            if (digits > MAX_WIDTH_DIGITS || (*at == '*' && !is_length))
                return false;
        }
        at += *at == '%';
    }
    return true;
}

static void parse_format(struct tracepoints *tracepoints, struct format *format)
{
    WITH_LOCK(&parser_lock);
    if (tracepoints->parsed_count++ % MAX_FORMATS_OF_PARSER == 0)
        start_parser(tracepoints);
    format->parsed = true;
    struct attempt attempt = {tracepoints, format, format->text.size};
    if (attempt.size > LONGEST_FORMAT || !fault_contain(attempt_parsing, &attempt)) {
        static const char label[] = "\nprint fmt: ";
        const uint8_t *print_format = memmem(format->text.data, attempt.size, label, sizeof label - 1);
        attempt.size = print_format ? (size_t)(print_format - format->text.data) + 1 : 0;
        format->event = NULL;
        if (!attempt.size || attempt.size > LONGEST_FORMAT || !fault_contain(attempt_parsing, &attempt))
            format->event = NULL;
    }
    if (format->event &&
        !(fields_fit(format->event->format.common_fields) && fields_fit(format->event->format.fields)))
        format->event = NULL;
    if (format->event && !has_modest_widths(format->event->print_fmt.format))
        format->event->flags |= (int)TEP_EVENT_FL_FAILED;
}

/* Where the print format fails on a sample, its fields are printed plainly. */
static bool print_sample(struct tracepoints *tracepoints, struct tep_event *event, size_t size)
{
    struct attempt attempt = {tracepoints, NULL, size, event->tep};
    if (fault_contain(attempt_printing, &attempt))
        return true;
    int flags = event->flags;
    event->flags |= (int)TEP_EVENT_FL_FAILED;
    bool printed = fault_contain(attempt_printing, &attempt);
    event->flags = flags;
    return printed;
}

static struct tep_event *find_event(struct tracepoints *tracepoints, uint64_t id)
{
    struct format *format = map_get(&tracepoints->formats, id);
    if (format && !format->parsed)
        parse_format(tracepoints, format);
    return format ? format->event : NULL;
}

bool tracepoints_format(struct tracepoints *tracepoints, uint64_t id, struct bytes raw, struct buffer *out)
{
    struct tep_event *event = find_event(tracepoints, id);
    if (!event || raw.size < sizeof(uint16_t) || load_u16(raw.data) != id)
        return false;

    /* libtraceevent trusts the 16-bit offsets and lengths in the data, so give it zeros to run into. */
    struct buffer *padded = &tracepoints->padded;
    if (!padded->size)
        buffer_fill(padded, 0, 4 * (size_t)UINT16_MAX);
    memcpy(padded->data, raw.data, raw.size);
    bool printed = print_sample(tracepoints, event, raw.size);
    memset(padded->data, 0, raw.size);
    if (!printed)
        return false;

    trace_seq_terminate(&tracepoints->text);
    char *text = tracepoints->text.buffer;
    for (size_t length = strlen(text); length && text[length - 1] == '\n';)
        text[--length] = '\0';
    text_add_printable(out, text);
    return true;
}

struct tracepoint_field tracepoints_field(struct tracepoints *tracepoints, uint64_t id, const char *name)
{
    struct tep_event *event = find_event(tracepoints, id);
    const struct tep_format_field *field = event ? tep_find_any_field(event, name) : NULL;
    if (!field)
        return (struct tracepoint_field){0};
    return (struct tracepoint_field){(uint16_t)field->offset, (uint16_t)field->size,
                                     field->flags & TEP_FIELD_IS_SIGNED, field->flags & TEP_FIELD_IS_DYNAMIC};
}

int64_t tracepoint_field_number(struct tracepoint_field field, struct bytes raw)
{
    if (!range_within(field.offset, field.size, raw.size))
        return 0;
    const uint8_t *at = raw.data + field.offset;
    switch (field.size) {
    case 1:
        return field.is_signed ? (int64_t)(int8_t)*at : *at;
    case 2:
        return field.is_signed ? (int64_t)(int16_t)load_u16(at) : load_u16(at);
    case 4:
        return field.is_signed ? (int64_t)(int32_t)load_u32(at) : load_u32(at);
    default:
        return field.size == 8 ? (int64_t)load_u64(at) : 0;
    }
}

struct bytes tracepoint_field_text(struct tracepoint_field field, struct bytes raw)
{
    size_t offset = field.offset, size = field.size;
    if (field.points_to_text) {
        uint32_t place = (uint32_t)tracepoint_field_number(field, raw);
        offset = place & UINT16_MAX;
        size = place >> 16;
    }
    if (!size || !range_within(offset, size, raw.size))
        return bytes_of("", 0);
    return bytes_of(raw.data + offset, strnlen((const char *)raw.data + offset, size));
}
