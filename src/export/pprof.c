#include "export/pprof.h"

#include "base/tags.h"
#include "base/text.h"
#include "binary/object.h"
#include "input/pprof/source.h"
#include "profile/rewrite.h"

#include <libdeflate.h>

#define COMPRESSION_LEVEL 1
#define PAGE 4096

/*
 * Frames hold offsets, so each file is given a place of its own from here up, with its offset 0 at the start.
 */
#define FIRST_MAPPING UINT64_C(0x100000000)

/* The field numbers of profile.proto. */
enum {
    FIELD_SAMPLE_TYPE = 1,
    FIELD_SAMPLE,
    FIELD_MAPPING,
    FIELD_LOCATION,
    FIELD_FUNCTION,
    FIELD_STRING,
    FIELD_TIME = 9,
    FIELD_DURATION,
    FIELD_PERIOD_TYPE,
    FIELD_PERIOD,
    FIELD_COMMENT
};
enum {
    TYPE_NAME = 1,
    TYPE_UNIT
};
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES,
    SAMPLE_LABEL
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER
};
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_PATH,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINES
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_ADDRESS,
    LOCATION_LINE
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME,
    FUNCTION_FILE = 4
};

struct encoding {
    const struct profile *profile;
    const struct pprof_style *style;
    struct buffer out, message, inner, name;
    struct table strings, functions;
    uint64_t
        *samples_at; /* by location: how many samples pass through it, and at least 1 if any stack does */
    uint64_t next_start;
    bool derives_time; /* the weights are cycles, and each sample's clock rate is known */
    uint64_t time;     /* the sum of what was derived */
};

/* The locations of one object. */
struct stretch {
    size_t first, end;
};

static void add_number(struct buffer *out, unsigned field, uint64_t value)
{
    if (value) {
        buffer_varint(out, field << 3);
        buffer_varint(out, value);
    }
}

static void add_bytes(struct buffer *out, unsigned field, struct bytes bytes)
{
    buffer_varint(out, field << 3 | 2);
    buffer_varint(out, bytes.size);
    buffer_add_bytes(out, bytes);
}

/* Empties the message. */
static void add_message(struct buffer *out, unsigned field, struct buffer *message)
{
    add_bytes(out, field, buffer_bytes(message));
    message->size = 0;
}

/* Protocol buffers demand UTF-8, and pprof prints names as they are. */
static uint32_t string_number(struct encoding *encoding, const char *text)
{
    encoding->name.size = 0;
    text_add_printable(&encoding->name, text ? text : "");
    return table_index(
        table_intern(&encoding->strings, buffer_terminate(&encoding->name), encoding->name.size, NULL));
}

static void add_type(struct encoding *encoding, unsigned field, const char *name, const char *unit)
{
    add_number(&encoding->message, TYPE_NAME, string_number(encoding, name));
    add_number(&encoding->message, TYPE_UNIT, string_number(encoding, unit));
    add_message(&encoding->out, field, &encoding->message);
}

/* Pyroscope and Parca know a CPU profile by these very words. */
static char *name_of_weight(const struct event *event)
{
    if (!event || event_is_clock(&event->attr))
        return memory_string(event && event->wall ? "wall" : "cpu");
    if (text_equal(event->weight ? event->weight : event->name, "samples"))
        return memory_string("events");
    if (event->weight)
        return memory_string(event->weight);
    return memory_format("%.*s", (int)event_bare_length(event), event->name);
}

static void add_types(struct encoding *encoding, struct counts total)
{
    const struct event *event = encoding->style->event;
    bool is_time = !event || event_is_clock(&event->attr);
    AUTO_FREE char *name = name_of_weight(event);
    const char *unit = is_time ? "nanoseconds" : "count";
    add_type(encoding, FIELD_SAMPLE_TYPE, "samples", "count");
    if (encoding->derives_time) {
        add_type(encoding, FIELD_SAMPLE_TYPE, "cpu", "nanoseconds");
        add_number(&encoding->out, FIELD_COMMENT, string_number(encoding, PPROF_DERIVED_TIME));
    }
    add_type(encoding, FIELD_SAMPLE_TYPE, name, unit);
    if (encoding->derives_time) {
        add_type(encoding, FIELD_PERIOD_TYPE, "cpu", "nanoseconds");
        total.period = encoding->time;
    } else {
        add_type(encoding, FIELD_PERIOD_TYPE, name, unit);
    }
    add_number(&encoding->out, FIELD_PERIOD, MIN(total.period / MAX(total.samples, 1), INT64_MAX));
    add_number(&encoding->out, FIELD_TIME, encoding->style->start);
    add_number(&encoding->out, FIELD_DURATION, encoding->style->duration);
}

static void add_label(struct encoding *encoding, struct buffer *labels, const char *key, const char *text,
                      int32_t number)
{
    if (text ? !*text : number <= 0)
        return;
    add_number(&encoding->inner, LABEL_KEY, string_number(encoding, key));
    add_number(&encoding->inner, text ? LABEL_TEXT : LABEL_NUMBER,
               text ? string_number(encoding, text) : (uint32_t)number);
    add_message(labels, SAMPLE_LABEL, &encoding->inner);
}

static void add_labels(struct encoding *encoding, struct buffer *out, const struct labels *labels)
{
    add_label(encoding, out, "host", labels->host, 0);
    add_label(encoding, out, "comm", labels->comm, 0);
    add_label(encoding, out, "pid", NULL, labels->pid);
    add_label(encoding, out, "tid", NULL, labels->tid);
    add_label(encoding, out, "span", labels->span, 0);
    if (encoding->style->event->wall)
        add_label(encoding, out, "state", wait_state_name(labels->state), 0);
    struct tag tag;
    for (const char *tags = labels->tags; tags_next(&tags, &tag);) {
        AUTO_FREE char *key = memory_format("%.*s", (int)tag.key.size, tag.key.data);
        AUTO_FREE char *value = memory_format("%.*s", (int)tag.value.size, tag.value.data);
        if (!text_equal(key, TAG_HOST))
            add_label(encoding, out, key, value, 0);
    }
}

static bool is_hidden(const struct encoding *encoding, uint32_t location)
{
    const struct profile *profile = encoding->profile;
    return !encoding->style->with_inlines &&
           profile_function(profile, profile->locations.items[location].function)->inlined;
}

static double cycle_time(const struct profile *profile, uint32_t labels_id)
{
    const struct labels *labels = profile_labels(profile, labels_id);
    return clock_rates_cycle_time(&profile->clock_rates, labels->host, labels->event);
}

static bool knows_clock_rates(const struct profile *profile)
{
    vector_each (item, &profile->samples)
        if ((item == profile->samples.items || (*item)->labels != item[-1]->labels) &&
            cycle_time(profile, (*item)->labels) <= 0)
            return false;
    return profile->samples.count;
}

static void add_time(struct encoding *encoding, struct buffer *values, double nanoseconds)
{
    uint64_t time = nanoseconds < 0x1p63 ? (uint64_t)(nanoseconds + 0.5) : INT64_MAX;
    buffer_varint(values, time);
    encoding->time = saturating_add(encoding->time, time);
}

/* pprof numbers locations from 1. */
static struct counts add_samples(struct encoding *encoding)
{
    struct buffer *packed = &encoding->inner;
    AUTO_BUFFER struct buffer labels = {0};
    struct counts total = {0};
    double time_of_cycle = 0;
    vector_each (item, &encoding->profile->samples) {
        const struct profile_sample *sample = *item;
        if (item == encoding->profile->samples.items || sample->labels != item[-1]->labels) {
            labels.size = 0;
            add_labels(encoding, &labels, profile_labels(encoding->profile, sample->labels));
            time_of_cycle = cycle_time(encoding->profile, sample->labels);
        }
        for (const uint32_t *id = sample->stack; id < sample->stack + sample->depth; id++) {
            if (is_hidden(encoding, *id))
                continue;
            buffer_varint(packed, *id + 1);
            encoding->samples_at[*id] =
                saturating_add(encoding->samples_at[*id], MAX(sample->counts.samples, 1));
        }
        add_message(&encoding->message, SAMPLE_LOCATIONS, packed);
        buffer_varint(packed, MIN(sample->counts.samples, INT64_MAX));
        if (encoding->derives_time)
            add_time(encoding, packed, time_of_cycle * (double)sample->counts.period);
        buffer_varint(packed, MIN(sample->counts.period, INT64_MAX));
        add_message(&encoding->message, SAMPLE_VALUES, packed);
        buffer_add_bytes(&encoding->message, buffer_bytes(&labels));
        add_message(&encoding->out, FIELD_SAMPLE, &encoding->message);
        counts_add(&total, sample->counts);
    }
    return total;
}

/* With no system name, pprof leaves the name alone, and does not strip a C++ function to its namesakes. */
static void add_line(struct encoding *encoding, const char *name, const struct call *call)
{
    const uint32_t key[] = {string_number(encoding, name), string_number(encoding, call->file)};
    bool added;
    uint32_t id = table_index(table_intern(&encoding->functions, key, sizeof key, &added)) + 1;
    if (added) {
        add_number(&encoding->inner, FUNCTION_ID, id);
        add_number(&encoding->inner, FUNCTION_NAME, key[0]);
        add_number(&encoding->inner, FUNCTION_FILE, key[1]);
        add_message(&encoding->out, FIELD_FUNCTION, &encoding->inner);
    }
    add_number(&encoding->inner, LINE_FUNCTION, id);
    add_number(&encoding->inner, LINE_NUMBER, call->line);
    add_message(&encoding->message, LOCATION_LINE, &encoding->inner);
}

static void add_object(struct encoding *encoding, const struct stretch *stretch, uint64_t id)
{
    const struct profile *profile = encoding->profile;
    struct object *object = profile->locations.items[stretch->first].object;
    bool is_file = object->identity.kind == OBJECT_FILE || object->identity.kind == OBJECT_VDSO;
    uint64_t shift = is_file ? encoding->next_start : 0, lowest = UINT64_MAX, highest = 0;
    bool has_functions = false, has_lines = false;
    struct buffer *message = &encoding->message;
    for (size_t place = stretch->first; place < stretch->end; place++) {
        if (!encoding->samples_at[place])
            continue;
        const struct location *location = &profile->locations.items[place];
        uint64_t address = shift + location->offset - location->is_return;
        lowest = MIN(lowest, address);
        highest = MAX(highest, address);
        add_number(message, LOCATION_ID, place + 1);
        add_number(message, LOCATION_MAPPING, id);
        add_number(message, LOCATION_ADDRESS, address);
        for (uint32_t i = encoding->style->with_inlines ? 0 : location->call_count - 1;
             i < location->call_count; i++) {
            const struct call *call = &profile->calls.items[location->first_call + i];
            const char *name = profile_function(profile, call->function)->name;
            if (!name)
                break;
            add_line(encoding, name, call);
            has_functions = true;
            has_lines |= call->line != 0;
        }
        add_message(&encoding->out, FIELD_LOCATION, message);
    }
    struct build_id build_id = object_known_build_id(object);
    add_number(message, MAPPING_ID, id);
    add_number(message, MAPPING_START, is_file ? shift : lowest);
    add_number(message, MAPPING_LIMIT, saturating_add(highest, PAGE - highest % PAGE));
    add_number(message, MAPPING_PATH, string_number(encoding, object->identity.path));
    add_number(message, MAPPING_BUILD_ID, string_number(encoding, build_id_text(&build_id).text));
    add_number(message, MAPPING_HAS_FUNCTIONS, has_functions);
    add_number(message, MAPPING_HAS_FILES, has_lines);
    add_number(message, MAPPING_HAS_LINES, has_lines);
    add_number(message, MAPPING_HAS_INLINES, has_lines && encoding->style->with_inlines);
    add_message(&encoding->out, FIELD_MAPPING, message);
    if (is_file)
        encoding->next_start = align_up(highest + PAGE, FIRST_MAPPING) + FIRST_MAPPING;
}

static bool is_program(const struct object *object)
{
    return object->identity.kind == OBJECT_FILE && !strstr(object->name, ".so");
}

/* pprof takes the first mapping for the program, so that is the busiest one. */
static void add_objects(struct encoding *encoding)
{
    const struct location *locations = encoding->profile->locations.items;
    size_t truncated = encoding->profile->locations.count - 1;
    VECTOR(struct stretch) stretches = {0};
    size_t main = 0;
    uint64_t max_samples = 0;
    for (size_t first = 0, end; first < truncated; first = end) {
        struct object *object = locations[first].object;
        uint64_t samples = 0;
        for (end = first; profile_compare_objects(object, locations[end].object) == 0; end++)
            samples = saturating_add(samples, encoding->samples_at[end]);
        if (is_program(object) && samples > max_samples) {
            max_samples = samples;
            main = stretches.count;
        }
        if (samples)
            vector_push(&stretches, (struct stretch){first, end});
    }
    for (size_t i = 0; i < stretches.count; i++)
        add_object(encoding, &stretches.items[(main + i) % stretches.count], i + 1);
    vector_free(&stretches);
    if (encoding->samples_at[truncated]) {
        add_number(&encoding->message, LOCATION_ID, truncated + 1);
        add_line(encoding, PROFILE_TRUNCATED, &(struct call){0});
        add_message(&encoding->out, FIELD_LOCATION, &encoding->message);
    }
}

static void gzip(struct bytes plain, struct buffer *out)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        memory_exhausted(MIB);
    size_t room = libdeflate_gzip_compress_bound(compressor, plain.size);
    out->size = libdeflate_gzip_compress(compressor, plain.data, plain.size, buffer_room(out, room), room);
    libdeflate_free_compressor(compressor);
}

bool pprof_print(const struct profile *profile, const struct pprof_style *style, const struct output *output,
                 struct error *err)
{
    AUTO_FREE uint64_t *samples_at = memory_zeroed(profile->locations.count, sizeof *samples_at);
    struct encoding encoding = {profile, style, .samples_at = samples_at, .next_start = FIRST_MAPPING,
                                .derives_time = knows_clock_rates(profile)};
    string_number(&encoding, "");
    add_types(&encoding, add_samples(&encoding));
    add_objects(&encoding);
    for (size_t i = 0; i < table_count(&encoding.strings); i++) {
        const void *entry = table_at(&encoding.strings, i);
        add_bytes(&encoding.out, FIELD_STRING,
                  bytes_of(table_key(&encoding.strings, entry), table_key_size(entry)));
    }
    AUTO_BUFFER struct buffer packed = {0};
    gzip(buffer_bytes(&encoding.out), &packed);
    buffer_free(&encoding.out);
    buffer_free(&encoding.message);
    buffer_free(&encoding.inner);
    buffer_free(&encoding.name);
    table_free(&encoding.strings);
    table_free(&encoding.functions);
    return output_write(output, &packed, err);
}
