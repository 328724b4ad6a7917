#include "catalog/tracepoints.h"

#include "base/map.h"
#include "base/table.h"
#include "base/text.h"
#include "base/thread.h"
#include "catalog/print_format.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* libtraceevent's parser takes a frame of the stack for each bracket. */
#define LONGEST_FORMAT (32 * KIB)
#define MAX_TRIAL_SECONDS 2

/* A fork costs as much as parsing about this many formats. */
#define FORMATS_PER_TRIAL 128

/* libtraceevent goes through all of a parser's formats to add one. No kernel has this many. */
#define MAX_FORMATS_OF_PARSER 4096

struct format {
    uint64_t id;
    const char *system;
    struct bytes text;
    size_t usable_size;      /* of `text`: all of it, or only its fields, or 0 */
    bool is_tried;           /* libtraceevent has survived that much in a child */
    bool is_parsed, is_safe; /* the latter for any sample */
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

/* libtraceevent keeps its tokenizer's state in globals, so this is held to parse and to fork. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

/* The texts that it has survived in a child, so that no other worker tries them again. Under that lock. */
static struct table survivors;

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

/* Gives up its print format, so that its fields are printed plainly; or, failing that, all of it. */
static void shorten(struct format *format)
{
    static const char label[] = "\nprint fmt: ";
    const uint8_t *found =
        memmem(format->text.data, MIN(format->usable_size, LONGEST_FORMAT), label, sizeof label - 1);
    format->usable_size = found ? (size_t)(found - format->text.data) + 1 : 0;
}

static void read_formats(struct tracepoints *tracepoints, const char *system, struct cursor *in)
{
    for (uint32_t count = cursor_u32(in); count && !cursor_overran(in); count--) {
        struct bytes text = cursor_bytes(in, cursor_u64(in));
        AUTO_FREE char *number = format_line(text, "\nID: ");
        uint64_t id;
        if (!number || !text_to_unsigned(number, &id) || map_get(&tracepoints->formats, id))
            continue;
        struct format *format = map_intern(&tracepoints->formats, id, sizeof *format);
        *format = (struct format){id, system, text, text.size};
        if (text.size > LONGEST_FORMAT)
            shorten(format);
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
    map_delete_all(&tracepoints->formats);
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
    const char *name = tracepoints->namer ? tracepoints->namer(tracepoints->context, *address, &start) : NULL;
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
    if (!tracepoints->parsers.count) {
        trace_seq_init(&tracepoints->text);
        buffer_fill(&tracepoints->padded, 0, PRINT_FORMAT_BUFFER_SIZE);
    }
    vector_push(&tracepoints->parsers, parser);
    tep_set_long_size(parser, tracepoints->long_size);
    tep_set_file_bigendian(parser, tracepoints->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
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

static void parse_format(struct tracepoints *tracepoints, struct format *format)
{
    if (tracepoints->parsed_count++ % MAX_FORMATS_OF_PARSER == 0)
        start_parser(tracepoints);
    format->is_parsed = true;
    /* A print format that it cannot follow still leaves an event, whose fields are printed plainly. */
    struct tep_event *event = NULL;
    AUTO_BUFFER struct buffer text = {0};
    print_format_translate(bytes_of(format->text.data, format->usable_size), &text);
    if (text.size)
        tep_parse_format(*vector_last(&tracepoints->parsers), &event, buffer_terminate(&text), text.size,
                         format->system);
    if (!event || !fields_fit(event->format.common_fields) || !fields_fit(event->format.fields))
        return;
    if (!print_format_has_modest_widths(event))
        event->flags |= (int)TEP_EVENT_FL_FAILED;
    format->event = event;
    format->is_safe = print_format_is_safe(event, bytes_of(NULL, 0));
}

static void print_sample(struct tracepoints *tracepoints, const struct tep_event *event, struct bytes raw)
{
    struct tep_record record = {.data = memcpy(tracepoints->padded.data, raw.data, raw.size),
                                .size = (int)raw.size};
    trace_seq_reset(&tracepoints->text);
    tep_print_event(event->tep, &tracepoints->text, &record, "%s", TEP_PRINT_INFO);
    memset(record.data, 0, raw.size);
}

/* Work that may crash libtraceevent: parsing some formats, or printing a sample with one that is parsed. */
struct trial {
    struct format *formats[FORMATS_PER_TRIAL];
    size_t count;
    struct bytes raw;
};

static void try_format(struct tracepoints *tracepoints, struct format *format, struct bytes raw)
{
    if (format->is_parsed) {
        print_sample(tracepoints, format->event, raw);
        return;
    }
    parse_format(tracepoints, format);
    const uint16_t blank[256] = {(uint16_t)format->id};
    raw = bytes_of(blank, sizeof blank);
    if (format->event && print_format_is_safe(format->event, raw))
        print_sample(tracepoints, format->event, raw);
}

static void end_trial_for_memory(size_t size)
{
    (void)size;
    _exit(ENOMEM);
}

/* Other threads' locks stay locked in the child, so it uses only libtraceevent and malloc(). */
static _Noreturn void run_trial(struct tracepoints *tracepoints, const struct trial *trial,
                                volatile size_t *survived)
{
    /* A crash must leave no core or message, and run none of the parent's cleanups. */
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    memory_set_exhaustion_handler(end_trial_for_memory);
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    /* Damage may also leave it in a loop. A sound trial takes milliseconds. */
    setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_TRIAL_SECONDS, MAX_TRIAL_SECONDS});
    tracepoints->namer = NULL;
    for (; *survived < trial->count; ++*survived)
        try_format(tracepoints, trial->formats[*survived], trial->raw);
    _exit(EXIT_SUCCESS);
}

/* Returns how many of the formats a child got through. If none can be started, they are taken on trust. */
static size_t try_in_child(struct tracepoints *tracepoints, const struct trial *trial)
{
    size_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        memory_exhausted(sizeof *shared);
    pid_t child = fork();
    if (child == 0)
        run_trial(tracepoints, trial, shared);
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    /* That is no fault of the format's, so it must not be printed any less. */
    if (WIFEXITED(status) && WEXITSTATUS(status) == ENOMEM)
        memory_exhausted(LONGEST_FORMAT);
    size_t survived = child > 0 ? *shared : trial->count;
    munmap(shared, sizeof *shared);
    return survived;
}

static bool needs_trial(struct format *format)
{
    if (!format->is_tried)
        format->is_tried =
            !format->usable_size || table_find(&survivors, format->text.data, format->usable_size);
    return !format->is_tried;
}

static void parse_after_trial(struct tracepoints *tracepoints, struct format *format)
{
    WITH_LOCK(&parser_lock);
    while (needs_trial(format)) {
        struct trial trial = {{format}, 1};
        map_each (slot, &tracepoints->formats) {
            struct format *other = slot->value;
            if (other != format && trial.count < FORMATS_PER_TRIAL && needs_trial(other))
                trial.formats[trial.count++] = other;
        }
        size_t survived = try_in_child(tracepoints, &trial);
        for (size_t i = 0; i < trial.count && i < survived; i++)
            table_intern(&survivors, trial.formats[i]->text.data, trial.formats[i]->usable_size, NULL);
        /* Any other may have crashed for the damage that one before it did, so it gets a trial of its own. */
        if (!survived)
            shorten(format);
    }
    parse_format(tracepoints, format);
}

static bool survives_printing(struct tracepoints *tracepoints, struct format *format, struct bytes raw)
{
    WITH_LOCK(&parser_lock);
    return try_in_child(tracepoints, &(struct trial){{format}, 1, raw}) == 1;
}

bool tracepoints_format(struct tracepoints *tracepoints, uint64_t id, struct bytes raw, struct buffer *out)
{
    struct format *format = map_get(&tracepoints->formats, id);
    if (format && !format->is_parsed)
        parse_after_trial(tracepoints, format);
    struct tep_event *event = format ? format->event : NULL;
    if (!event || raw.size < sizeof(uint16_t) || load_u16(raw.data) != id)
        return false;

    /* Where the print format fails on a sample, its fields are printed plainly. */
    int flags = event->flags;
    if (!format->is_safe && !print_format_is_safe(event, raw) && !survives_printing(tracepoints, format, raw))
        event->flags |= (int)TEP_EVENT_FL_FAILED;
    print_sample(tracepoints, event, raw);
    event->flags = flags;

    trace_seq_terminate(&tracepoints->text);
    char *text = tracepoints->text.buffer;
    for (size_t length = strlen(text); length && text[length - 1] == '\n';)
        text[--length] = '\0';
    text_add_printable(out, text);
    return true;
}

/* Takes a line of a format, if it declares a field. The name is left in the line. */
static const char *read_field(char *line, struct tracepoint_field *field)
{
    int start = 0, end = 0;
    unsigned offset, size, is_signed = 0;
    if (sscanf(line, " field:%n%*[^;]%n; offset:%5u; size:%5u; signed:%1u", &start, &end, &offset, &size,
               &is_signed) < 2 ||
        !range_within(offset, size, UINT16_MAX))
        return NULL;
    char *declaration = line + start;
    line[end] = '\0';
    bool is_pointer = strchr(declaration, '*'), has_bounds = strchr(declaration, '[');
    bool is_text = has_bounds && !is_pointer && strstr(declaration, "char") &&
                   !strstr(declaration, "unsigned char") && !text_starts_with(declaration, "__rel_loc");
    *field = (struct tracepoint_field){
        (uint16_t)offset, (uint16_t)size,         is_signed, text_starts_with(declaration, "__data_loc"),
        is_text,          has_bounds && !is_text, is_pointer};
    /* A declaration ends in the name, or in that and an array's bounds. */
    if (has_bounds && text_ends_with(declaration, "]"))
        *strrchr(declaration, '[') = '\0';
    const char *name = declaration + strlen(declaration);
    while (name > declaration && !strchr(" *", name[-1]))
        name--;
    return name > declaration ? name : NULL;
}

static char *copy_format(const struct tracepoints *tracepoints, uint64_t id, struct buffer *copy)
{
    const struct format *format = map_get(&tracepoints->formats, id);
    if (format)
        buffer_add(copy, format->text.data, format->usable_size);
    return buffer_terminate(copy);
}

/* Whether a print format has "NAME=0x%" or "NAME=%p". */
static bool prints_in_hex(const char *format, const char *name)
{
    for (const char *at = format; (at = strstr(at, name)); at++) {
        const char *after = at + strlen(name);
        if (at > format && strchr(" \"", at[-1]) &&
            (text_starts_with(after, "=0x%") || text_starts_with(after, "=%p")))
            return true;
    }
    return false;
}

/* This does without libtraceevent, so that a recorder never has to fork for it. */
struct tracepoint_field tracepoints_field(struct tracepoints *tracepoints, uint64_t id, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    for (char *rest = copy_format(tracepoints, id, &text), *line; (line = text_take_line(&rest));) {
        struct tracepoint_field field;
        const char *declared = read_field(line, &field);
        if (declared && *name && text_equal(declared, name)) {
            field.is_hex |= prints_in_hex(rest, name);
            return field;
        }
    }
    return (struct tracepoint_field){0};
}

void tracepoints_field_names(struct tracepoints *tracepoints, uint64_t id, string_vector *names)
{
    AUTO_BUFFER struct buffer text = {0};
    for (char *rest = copy_format(tracepoints, id, &text), *line; (line = text_take_line(&rest));) {
        const char *name = read_field(line, &(struct tracepoint_field){0});
        if (name && !text_starts_with(name, "common_"))
            vector_push(names, memory_string(name));
    }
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
