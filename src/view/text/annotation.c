#include "view/text/annotation.h"

#include "base/text.h"
#include "view/short_name.h"

#include <inttypes.h>

#define TAB_WIDTH 8
#define LONGEST_SOURCE_LINE 200
#define PLACE_WIDTH 24

/* A run of lines without code that is longer than this is left out. */
#define LONGEST_GAP 3

/* As in perf. */
#define HOT_SHARE 0.05
#define WARM_SHARE 0.005

#define RED "\033[31m"
#define GREEN "\033[32m"
#define CYAN "\033[36m"
#define BOLD "\033[1m"
#define PLAIN "\033[m"

/* An instruction, or a place that has samples. */
struct annotation_row {
    struct disassembled code;
    struct counts counts;
    int depth; /* in its source, of the annotated function's own line; those before were inlined into it */
};

struct annotation_line {
    struct source_place place;
    struct counts counts;
};

typedef VECTOR(struct annotation_line) line_vector;

struct page {
    struct buffer *out;
    const struct annotation *annotation;
    VECTOR(struct annotation_row) rows;
};

static void add_row(struct page *page, struct annotation_row row)
{
    const struct source_chain *source = row.code.source;
    const char *inlined = page->annotation->function->inlined;
    if (inlined)
        row.depth = hotspots_depth_of(source, inlined);
    else if (source)
        row.depth = (int)source->count - 1;
    if (row.depth < 0 && row.counts.samples)
        row.depth = 0;
    if (row.depth >= 0)
        vector_push(&page->rows, row);
}

static void gather_rows(struct page *page)
{
    const struct hot_function *function = page->annotation->function;
    const struct hotspot *spot = function->spots.items, *end = spot + function->spots.count;
    const struct disassembly *code = page->annotation->code;
    vector_each (instruction, &code->instructions) {
        struct annotation_row row = {*instruction};
        bool is_last = instruction == vector_last(&code->instructions);
        for (; spot < end && (is_last || spot->into < instruction[1].into); spot++)
            counts_add(&row.counts, spot->counts);
        add_row(page, row);
    }
    while (spot < end) {
        struct annotation_row row = {{spot->into, "", .source = spot->source}};
        for (; spot < end && spot->into == row.code.into; spot++)
            counts_add(&row.counts, spot->counts);
        add_row(page, row);
    }
}

static void set_colour(const struct page *page, const char *colour)
{
    if (page->annotation->coloured)
        buffer_text(page->out, colour);
}

static void end_line(const struct page *page)
{
    while (page->out->data[page->out->size - 1] == ' ')
        page->out->size--;
    set_colour(page, PLAIN);
    buffer_char(page->out, '\n');
}

/* It sets the colour for the rest of the line. */
static void add_share(const struct page *page, struct counts counts)
{
    const struct annotation *annotation = page->annotation;
    double share = counts_share(counts, annotation->function->counts);
    if (share >= WARM_SHARE)
        set_colour(page, share >= HOT_SHARE ? RED : GREEN);
    if (!counts.samples)
        buffer_fill(page->out, ' ', annotation->show_samples ? 17 : 8);
    else
        buffer_format(page->out, annotation->show_samples ? "%7.2f%% %8" PRIu64 : "%7.2f%%", 100 * share,
                      counts.samples);
    buffer_text(page->out, "  ");
}

static void add_heading(const struct page *page, const char *what, const char *name)
{
    buffer_char(page->out, '\n');
    set_colour(page, BOLD);
    buffer_format(page->out, "   Share%s  %s", page->annotation->show_samples ? "  Samples" : "", what);
    text_add_printable(page->out, name);
    end_line(page);
}

static const char *text_of(const struct page *page, struct source_place place)
{
    return source_files_line(page->annotation->sources, place.file, place.line,
                             page->annotation->code->built);
}

static void add_source_text(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer spaced = {0};
    for (; *text && (spaced.size < LONGEST_SOURCE_LINE || (*text & 0xc0) == 0x80); text++) {
        if (*text == '\t')
            buffer_fill(&spaced, ' ', TAB_WIDTH - spaced.size % TAB_WIDTH);
        else
            buffer_char(&spaced, *text);
    }
    text_add_printable(out, buffer_terminate(&spaced));
    buffer_text(out, *text ? "..." : "");
}

static void add_short_name(struct buffer *out, const char *name)
{
    AUTO_BUFFER struct buffer shortened = {0};
    short_name_add(&shortened, name);
    text_add_printable(out, buffer_terminate(&shortened));
}

static void add_place(const struct page *page, struct source_place place, bool is_inlined)
{
    struct buffer *out = page->out;
    size_t start = out->size;
    text_add_printable(out, text_base_name(place.file));
    buffer_format(out, ":%u", place.line);
    buffer_fill(out, ' ', 2 + PLACE_WIDTH - MIN(out->size - start, PLACE_WIDTH));
    const char *text = text_of(page, place);
    if (text)
        add_source_text(out, text + strspn(text, " \t"));
    if (is_inlined && place.function) {
        buffer_text(out, text ? "  [inlined " : "[inlined ");
        add_short_name(out, place.function);
        buffer_char(out, ']');
    }
    end_line(page);
}

static int compare_places(const void *left, const void *right)
{
    const struct source_place *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : COMPARE(a->line, b->line);
}

static int compare_heat(const void *left, const void *right)
{
    const struct annotation_line *a = left, *b = right;
    return a->counts.period != b->counts.period ? COMPARE(b->counts.period, a->counts.period)
                                                : compare_places(a, b);
}

/*
 * The function's own lines, or the innermost of those that were inlined into it and have samples. In order.
 */
static line_vector sum_lines(const struct page *page, bool inlined)
{
    line_vector lines = {0};
    vector_each (row, &page->rows) {
        const struct source_place *place =
            row->code.source ? &row->code.source->places[inlined ? 0 : row->depth] : NULL;
        if (place && place->file && place->line && (!inlined || (row->depth && row->counts.samples)))
            vector_push(&lines, (struct annotation_line){*place, row->counts});
    }
    vector_sort(&lines, compare_places);
    size_t kept = 0;
    vector_each (line, &lines) {
        if (kept && compare_places(line, &lines.items[kept - 1]) == 0)
            counts_add(&lines.items[kept - 1].counts, line->counts);
        else
            lines.items[kept++] = *line;
    }
    lines.count = kept;
    return lines;
}

static void add_numbered_line(const struct page *page, struct annotation_line line)
{
    const char *text = text_of(page, line.place);
    if (!text && !line.counts.samples)
        return;
    add_share(page, line.counts);
    buffer_format(page->out, "%6u  ", line.place.line);
    add_source_text(page->out, text ? text : "");
    end_line(page);
}

static void add_own_lines(const struct page *page)
{
    line_vector lines = sum_lines(page, false);
    vector_each (line, &lines) {
        struct source_place before = line == lines.items ? (struct source_place){.file = ""} : line[-1].place;
        if (!text_equal(before.file, line->place.file)) {
            add_heading(page, "  Line  ", line->place.file);
        } else if (line->place.line - before.line <= LONGEST_GAP + 1) {
            while (++before.line < line->place.line)
                add_numbered_line(page, (struct annotation_line){before});
        } else if (text_of(page, before)) {
            add_share(page, (struct counts){0});
            buffer_text(page->out, "   ...");
            end_line(page);
        }
        add_numbered_line(page, *line);
    }
    vector_free(&lines);
}

static void add_inlined_lines(const struct page *page)
{
    line_vector lines = sum_lines(page, true);
    vector_sort(&lines, compare_heat);
    if (lines.count)
        add_heading(page, "Lines inlined into those", "");
    vector_each (line, &lines) {
        add_share(page, line->counts);
        add_place(page, line->place, true);
    }
    vector_free(&lines);
}

static void add_instructions(const struct page *page)
{
    const struct annotation *annotation = page->annotation;
    const struct disassembly *code = annotation->code;
    add_heading(page, code->instructions.count ? "Instructions" : "Offsets", "");
    struct source_place last = {.file = ""};
    vector_each (row, &page->rows) {
        const struct source_place *place = row->code.source ? row->code.source->places : NULL;
        if (annotation->sources && place && place->file && place->line && compare_places(place, &last)) {
            last = *place;
            add_share(page, (struct counts){0});
            set_colour(page, CYAN);
            add_place(page, last, row->depth);
        }
        add_share(page, row->counts);
        if (code->instructions.count)
            buffer_format(page->out, "  %c %" PRIx64 ":  ", row->code.is_jumped_to ? '>' : ' ',
                          code->address + row->code.into);
        else
            buffer_format(page->out, "    +0x%" PRIx64, row->code.into);
        text_add_printable(page->out, row->code.text);
        if (row->code.name) {
            buffer_text(page->out, " <");
            add_short_name(page->out, row->code.name);
            buffer_format(page->out, row->code.into_name ? "+0x%" PRIx64 ">" : ">", row->code.into_name);
        }
        end_line(page);
    }
}

static void add_title(const struct page *page)
{
    const struct annotation *annotation = page->annotation;
    const struct hot_function *function = annotation->function;
    struct buffer *out = page->out;
    set_colour(page, BOLD);
    if (function->inlined) {
        text_add_printable(out, function->inlined);
        buffer_text(out, ", inlined into ");
    }
    text_add_printable(out, function->name);
    buffer_text(out, " in ");
    text_add_printable(out, function->object->name);
    buffer_text(out, ": ");
    buffer_grouped(out, function->counts.samples);
    buffer_format(out, " sample%s, %.2f%% of ", function->counts.samples == 1 ? "" : "s",
                  100 * counts_share(function->counts, annotation->overall));
    text_add_printable(out, annotation->event);
    end_line(page);
}

void annotation_add(struct buffer *out, const struct annotation *annotation)
{
    struct page page = {out, annotation};
    gather_rows(&page);
    add_title(&page);
    if (annotation->sources) {
        add_own_lines(&page);
        add_inlined_lines(&page);
    }
    add_instructions(&page);
    vector_free(&page.rows);
}
