#include "view/web/page_data.h"

#include "base/text.h"
#include "base/thread.h"
#include "binary/elf/locate.h"
#include "view/short_name.h"
#include "view/web/columns.h"

#define NS_PER_TICK 1000
#define LONGEST_SOURCE_LINE 240

/* The largest come first, since they are compressed side by side. */
enum column {
    COLUMN_FRAMES,
    COLUMN_TIMES,
    COLUMN_STACKS,
    COLUMN_WEIGHTS,
    COLUMN_COUNTS,
    COLUMN_SHARED,
    COLUMN_ADDED,
    COLUMN_ABOVE,
    COLUMN_SPAN_THREADS,
    COLUMN_SPAN_STARTS,
    COLUMN_SPAN_LENGTHS,
    COLUMN_SPAN_DEPTHS,
    COLUMN_SPAN_NAMES,
    COLUMN_SPAN_KINDS,
    COLUMNS
};

static const char *const column_names[COLUMNS] = {
    "frames", "times",       "stacks",     "weights",     "counts",     "shared",    "added",
    "above",  "spanThreads", "spanStarts", "spanLengths", "spanDepths", "spanNames", "spanKinds"};

struct writer {
    const struct page_data *data;
    struct json tables;
    u64_vector columns[COLUMNS];
    struct buffer packed[COLUMNS];
    uint64_t frame_count;
};

static void add_printable(struct json *json, const char *text)
{
    AUTO_BUFFER struct buffer printable = {0};
    text_add_printable(&printable, text);
    json_bytes(json, NULL, buffer_bytes(&printable));
}

static void add_texts(struct json *json, const char *key, const struct table *texts)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < table_count(texts); i++)
        add_printable(json, table_key(texts, table_at(texts, i)));
    json_close(json, ']');
}

static uint32_t number_text(struct table *texts, const char *text)
{
    return table_index(table_intern(texts, text, strlen(text), NULL));
}

/* The frames are places for now. */
static void add_stack(struct writer *writer, const struct page_stack *stack, const struct page_stack *before)
{
    const struct page_stacks *stacks = writer->data->stacks;
    uint32_t shared = 0, limit = before ? MIN(stack->depth, before->depth) : 0;
    while (shared < limit &&
           page_stacks_place(stacks, stack, shared) == page_stacks_place(stacks, before, shared))
        shared++;
    vector_push(&writer->columns[COLUMN_SHARED], shared);
    vector_push(&writer->columns[COLUMN_ADDED], stack->depth - shared);
    vector_push(&writer->columns[COLUMN_ABOVE], stack->above);
    for (uint32_t i = shared; i < stack->depth; i++)
        vector_push(&writer->columns[COLUMN_FRAMES], page_stacks_place(stacks, stack, i));
    writer->frame_count += stack->depth;
}

static void add_stacks(struct writer *writer, const page_sample_vector *samples)
{
    const struct page_stacks *stacks = writer->data->stacks;
    AUTO_FREE uint32_t *numbers = memory_zeroed(stacks->all.count, sizeof *numbers);
    vector_each (sample, samples)
        numbers[sample->stack] = true;
    const struct page_stack *before = NULL;
    for (size_t i = 0; i < stacks->all.count; i++) {
        if (!numbers[i])
            continue;
        numbers[i] = (uint32_t)writer->columns[COLUMN_SHARED].count;
        add_stack(writer, &stacks->all.items[i], before);
        before = &stacks->all.items[i];
    }
    vector_each (sample, samples) {
        bool follows = sample > samples->items && sample[-1].lane == sample->lane;
        vector_push(&writer->columns[COLUMN_STACKS],
                    numbers[sample->stack] - (follows ? numbers[sample[-1].stack] : 0));
    }
}

static void add_lanes(struct writer *writer, const page_sample_vector *samples)
{
    struct json *json = &writer->tables;
    json_open(json, "lanes", '[');
    for (size_t first = 0, end = 0; first < samples->count; first = end) {
        for (; end < samples->count && samples->items[end].lane == samples->items[first].lane; end++) {
            const struct page_sample *sample = &samples->items[end];
            if (writer->data->has_times)
                vector_push(&writer->columns[COLUMN_TIMES], sample->time / NS_PER_TICK);
            vector_push(&writer->columns[COLUMN_WEIGHTS], sample->counts.period);
            vector_push(&writer->columns[COLUMN_COUNTS], sample->counts.samples);
        }
        struct page_lane lane = page_lane_of(writer->data->threads, samples->items[first].lane);
        buffer_format(json_value(json, NULL), "[%u,%u,%d,%zu]", lane.thread, lane.group, lane.are_waits,
                      end - first);
    }
    json_close(json, ']');
}

static void add_markers(struct writer *writer)
{
    CLEANUP(table_free) struct table names = {0};
    const struct page_marker *before = NULL;
    vector_each (each, &writer->data->threads->markers) {
        const struct marker *marker = each->marker;
        uint64_t earlier = before && before->thread == each->thread ? before->marker->start : 0;
        uint64_t end = marker->kind == MARKER_UNFINISHED ? writer->data->end : marker->end;
        vector_push(&writer->columns[COLUMN_SPAN_THREADS], each->thread);
        vector_push(&writer->columns[COLUMN_SPAN_STARTS], marker->start - earlier);
        vector_push(&writer->columns[COLUMN_SPAN_LENGTHS], end - marker->start);
        vector_push(&writer->columns[COLUMN_SPAN_DEPTHS], marker->depth);
        vector_push(&writer->columns[COLUMN_SPAN_NAMES], number_text(&names, marker->name));
        vector_push(&writer->columns[COLUMN_SPAN_KINDS], marker->kind);
        before = each;
    }
    add_texts(&writer->tables, "spanNames", &names);
}

static void add_function(struct json *json, const struct function *function)
{
    AUTO_BUFFER struct buffer name = {0}, brief = {0};
    text_add_printable(&name, function->name);
    short_name_add(&brief, buffer_terminate(&name));
    bool is_short = text_equal(buffer_terminate(&brief), buffer_terminate(&name));
    json_open(json, NULL, '[');
    json_bytes(json, NULL, buffer_bytes(&name));
    json_string(json, NULL, is_short ? "" : buffer_terminate(&brief));
    add_printable(json, function->object);
    json_unsigned(json, NULL, function->kind);
    json_unsigned(json, NULL, function->inlined);
    json_close(json, ']');
}

struct used_place {
    uint64_t uses;
    uint32_t place, function; /* the function is numbered as in the page */
};

typedef VECTOR(struct used_place) used_place_vector;

static void add_functions(struct writer *writer, used_place_vector *places)
{
    const struct page_data *data = writer->data;
    uint32_t count = 0, last = NO_ID;
    json_open(&writer->tables, "functions", '[');
    vector_each (used, places) {
        uint32_t function = data->profile->locations.items[data->stacks->places.items[used->place]].function;
        if (function != last) {
            add_function(&writer->tables, profile_function(data->profile, function));
            count++;
        }
        used->function = count - 1;
        last = function;
    }
    json_close(&writer->tables, ']');
}

static struct timespec time_built(struct object *object)
{
    if (!object || object->identity.kind != OBJECT_FILE)
        return (struct timespec){0};
    WITH_LOCK(&object->lock);
    const struct image *image = locate_image(object);
    return image ? image->status.st_mtim : (struct timespec){0};
}

static void add_source_line(struct writer *writer, uint32_t location, struct call call)
{
    const struct page_data *data = writer->data;
    struct timespec built = time_built(data->profile->locations.items[location].object);
    const char *line = source_files_line(data->sources, call.file, call.line, built);
    if (!line)
        return;
    AUTO_FREE char *spaced = memory_string(line + strspn(line, " \t"));
    for (char *tab = spaced; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    AUTO_BUFFER struct buffer text = {0};
    text_add_printable(&text, spaced);
    size_t columns = LONGEST_SOURCE_LINE;
    text.size = text_fit(buffer_terminate(&text), &columns);
    json_bytes(&writer->tables, NULL, buffer_bytes(&text));
}

static void add_locations(struct writer *writer, const used_place_vector *places)
{
    struct json *json = &writer->tables;
    CLEANUP(table_free) struct table files = {0};
    json_open(json, "locations", '[');
    vector_each (used, places) {
        uint32_t location = writer->data->stacks->places.items[used->place];
        struct call call = page_stacks_call(writer->data->profile, location);
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, used->function);
        json_unsigned(json, NULL, call.line ? number_text(&files, call.file) : 0);
        json_unsigned(json, NULL, call.line);
        if (call.line && writer->data->sources)
            add_source_line(writer, location, call);
        json_close(json, ']');
    }
    json_close(json, ']');
    add_texts(json, "files", &files);
}

static int compare_uses(const void *left, const void *right)
{
    const struct used_place *a = left, *b = right;
    return a->uses != b->uses ? COMPARE(b->uses, a->uses) : COMPARE(a->place, b->place);
}

/* The commonest places get the lowest numbers, which have the fewest bytes. */
static void add_places(struct writer *writer)
{
    size_t count = writer->data->stacks->places.count;
    AUTO_FREE uint64_t *uses = memory_zeroed(count, sizeof *uses);
    vector_each (frame, &writer->columns[COLUMN_FRAMES])
        uses[*frame]++;
    AUTO_VECTOR used_place_vector places = {0};
    for (uint32_t place = 0; place < count; place++)
        if (uses[place])
            vector_push(&places, (struct used_place){uses[place], place});
    add_functions(writer, &places);
    vector_sort(&places, compare_uses);
    add_locations(writer, &places);

    AUTO_FREE uint32_t *numbers = memory_zeroed(count, sizeof *numbers);
    for (uint32_t i = 0; i < places.count; i++)
        numbers[places.items[i].place] = i;
    vector_each (frame, &writer->columns[COLUMN_FRAMES])
        *frame = numbers[*frame];
}

static void pack_column(void *context, size_t column)
{
    struct writer *writer = context;
    columns_add_numbers(&writer->packed[column], &writer->columns[column]);
    vector_free(&writer->columns[column]);
}

uint64_t page_data_add(struct json *json, const struct page_data *data, const page_sample_vector *samples)
{
    struct writer writer = {data};
    json_open(&writer.tables, NULL, '{');
    page_threads_add(&writer.tables, data->threads);
    add_lanes(&writer, samples);
    add_stacks(&writer, samples);
    add_places(&writer);
    add_markers(&writer);
    json_close(&writer.tables, '}');
    columns_add_bytes(json_value(json, "tables"), buffer_bytes(&writer.tables.text));
    json_free(&writer.tables);

    thread_for_each(data->profile->jobs, COLUMNS, pack_column, &writer);
    json_open(json, "columns", '{');
    for (size_t column = 0; column < COLUMNS; column++) {
        buffer_add_bytes(json_value(json, column_names[column]), buffer_bytes(&writer.packed[column]));
        buffer_free(&writer.packed[column]);
    }
    json_close(json, '}');
    return writer.frame_count;
}
