#include "view/text/diff.h"

#include "base/json.h"
#include "base/text.h"
#include "view/amounts.h"
#include "view/short_name.h"

#include <math.h>

#define MIN_SHARE_OF_NOISE 0.005
#define MAX_CALLERS 15
#define NEARLY_ALL 0.98
#define WIDEST_OBJECT 24

enum {
    CELL_OLD,
    CELL_NEW,
    CELL_DIFFERENCE,
    CELL_RATIO,
    CELL_VERDICT,
    CELL_OBJECT,
    CELL_FUNCTION,
    CELLS
};

struct diff_line {
    uint32_t function;
    struct change change;
    bool is_aside; /* it goes after the others */
    const char *cells[CELLS];
};

struct diff_table {
    const struct comparison *comparison;
    const struct function_sums *sums;
    bool shortens;
    VECTOR(struct diff_line) lines;
    size_t hidden;
    struct arena arena;
};

/* Real changes by their size, and then the rest by theirs. */
static int compare_lines(const void *left, const void *right)
{
    const struct diff_line *first = left, *second = right;
    struct change a = first->change, b = second->change;
    int order = COMPARE(first->is_aside, second->is_aside);
    if (!order)
        order = COMPARE(abs(change_direction(b)), abs(change_direction(a)));
    if (!order)
        order = change_direction(a) ? COMPARE(fabs(b.new - b.old), fabs(a.new - a.old))
                                    : COMPARE(b.new + b.old, a.new + a.old);
    return order ? order : COMPARE(first->function, second->function);
}

/* Whether a function's total changed in a way that neither its self time nor the whole already shows. */
static bool tells_more(struct change total, struct change self, struct change whole)
{
    bool is_self =
        change_direction(self) && fabs(total.new - total.old - (self.new - self.old)) <= total.noise;
    bool is_whole = total.old >= NEARLY_ALL * whole.old && total.new >= NEARLY_ALL *whole.new;
    return change_direction(total) && !is_self && !is_whole;
}

static void gather_lines(struct diff_table *table, bool totals, struct diff_style style)
{
    const struct comparison *comparison = table->comparison;
    struct change whole = change_of_whole(comparison, style.max_growth);
    double min_size =
        (style.min_share < 0 ? MIN_SHARE_OF_NOISE : style.min_share) * MAX(whole.old, whole.new);
    bool only_callers = totals && style.self;
    for (uint32_t id = 0; id < table_count(&comparison->profile.functions); id++) {
        struct change self = change_of_part(comparison, &table->sums[id].self);
        struct change total = change_of_part(comparison, &table->sums[id].total);
        struct change change = totals ? total : self;
        double size = MAX(change.old, change.new);
        if (size <= 0 || (only_callers && !tells_more(total, self, whole)))
            continue;
        bool is_aside =
            only_callers && !function_kind_is_own(profile_function(&comparison->profile, id)->kind);
        if (size >= min_size || (style.min_share < 0 && change_direction(change)))
            vector_push(&table->lines, (struct diff_line){id, change, is_aside});
        else
            table->hidden++;
    }
    vector_sort(&table->lines, compare_lines);
    if (only_callers && style.min_share < 0 && table->lines.count > MAX_CALLERS) {
        table->hidden += table->lines.count - MAX_CALLERS;
        table->lines.count = MAX_CALLERS;
    }
}

static const char *take_cell(struct diff_table *table, struct buffer *text)
{
    const char *cell = arena_string(&table->arena, buffer_terminate(text));
    text->size = 0;
    return cell;
}

static void fill_cells(struct diff_table *table, struct diff_line *line)
{
    const struct function *function = profile_function(&table->comparison->profile, line->function);
    AUTO_BUFFER struct buffer text = {0};
    amounts_add(&text, table->comparison, line->change.old);
    line->cells[CELL_OLD] = take_cell(table, &text);
    amounts_add(&text, table->comparison, line->change.new);
    line->cells[CELL_NEW] = take_cell(table, &text);
    amounts_add_difference(&text, table->comparison, line->change);
    line->cells[CELL_DIFFERENCE] = take_cell(table, &text);
    amounts_add_ratio(&text, line->change);
    line->cells[CELL_RATIO] = take_cell(table, &text);
    line->cells[CELL_VERDICT] = amounts_verdict(table->comparison, change_direction(line->change));
    text_add_printable(&text, function->object);
    line->cells[CELL_OBJECT] = take_cell(table, &text);
    text_add_printable(&text, function->name);
    line->cells[CELL_FUNCTION] = take_cell(table, &text);
    if (table->shortens) {
        short_name_add(&text, line->cells[CELL_FUNCTION]);
        line->cells[CELL_FUNCTION] = take_cell(table, &text);
    }
}

static void add_cells(struct buffer *out, const char *const cells[CELLS], const size_t widths[CELLS])
{
    for (size_t i = 0; i < CELLS; i++) {
        if (!widths[i])
            continue;
        size_t padding = widths[i] - MIN(text_width(cells[i]), widths[i]);
        buffer_fill(out, ' ', 2 + (i < CELL_VERDICT ? padding : 0));
        buffer_text(out, cells[i]);
        buffer_fill(out, ' ', i == CELL_VERDICT || i == CELL_OBJECT ? padding : 0);
    }
    buffer_char(out, '\n');
}

static void add_table(struct buffer *out, struct diff_table *table, const char *title)
{
    static const char *const headings[CELLS] = {"Old", "New", "Change", "%", "Verdict", "Object", "Function"};
    size_t widths[CELLS] = {0};
    vector_each (line, &table->lines) {
        fill_cells(table, line);
        for (size_t i = 0; i < CELLS; i++)
            if (line->cells[i][0])
                widths[i] = MAX(widths[i], MAX(text_width(line->cells[i]), strlen(headings[i])));
    }
    widths[CELL_OBJECT] = MIN(widths[CELL_OBJECT], WIDEST_OBJECT);
    buffer_format(out, "\n%s\n", title);
    if (table->lines.count)
        add_cells(out, headings, widths);
    vector_each (line, &table->lines)
        add_cells(out, line->cells, widths);
    if (table->hidden) {
        buffer_text(out, "  and ");
        buffer_grouped(out, table->hidden);
        buffer_text(out, " smaller; --percent-limit 0 shows all\n");
    }
}

static void add_summary(struct buffer *out, const struct comparison *comparison, struct change whole)
{
    buffer_text(out, "Old    ");
    amounts_add_side(out, comparison, SIDE_OLD);
    buffer_text(out, "\nNew    ");
    amounts_add_side(out, comparison, SIDE_NEW);
    buffer_text(out, "\nTotal  ");
    amounts_add_change(out, comparison, whole);
    if (change_direction(whole))
        buffer_format(out, "; %s explains up to ", whole.is_spread ? "the spread of the runs" : "sampling");
    else
        buffer_text(out, " of up to ");
    amounts_add(out, comparison, whole.noise);
    buffer_char(out, '\n');
}

bool diff_print(const struct comparison *comparison, struct diff_style style, const struct output *output,
                struct error *err)
{
    AUTO_FREE struct function_sums *sums = comparison_sum_functions(comparison);
    AUTO_BUFFER struct buffer out = {0};
    add_summary(&out, comparison, change_of_whole(comparison, style.max_growth));
    const char *of_totals =
        style.self ? "Changes that include what a function calls" : "In each function and what it calls";
    for (int totals = !style.self; totals <= style.total; totals++) {
        struct diff_table table = {comparison, sums, .shortens = output->columns != 0};
        gather_lines(&table, totals, style);
        if (table.lines.count || table.hidden)
            add_table(&out, &table, totals ? of_totals : "In each function itself");
        vector_free(&table.lines);
        arena_free(&table.arena);
    }
    return output_write(output, &out, err);
}

static void add_json_change(struct json *json, const char *key, const struct comparison *comparison,
                            struct change change)
{
    json_open(json, key, '{');
    json_fixed(json, "old", change.old, 0);
    json_fixed(json, "new", change.new, 0);
    json_fixed(json, "change", change.new - change.old, 0);
    json_fixed(json, "percent", change.old > 0 ? 100 * (change.new - change.old) / change.old : NAN, 4);
    json_fixed(json, "noise", change.noise, 0);
    json_string(json, "verdict", amounts_verdict(comparison, change_direction(change)));
    json_close(json, '}');
}

static void add_json_side(struct json *json, const char *key, const struct comparison *comparison,
                          enum side which)
{
    const struct comparison_side *side = &comparison->sides[which];
    json_open(json, key, '{');
    json_string(json, "input", side->name);
    json_string(json, "event", side->event);
    json_unsigned(json, "samples", side->counts.samples);
    json_unsigned(json, "runs", comparison_runs(comparison, which));
    json_unsigned(json, "lost", side->lost);
    json_close(json, '}');
}

/* Every function has one row, in the order of the text's first table. */
static void add_json_functions(struct json *json, const struct comparison *comparison,
                               struct diff_style style)
{
    AUTO_FREE struct function_sums *sums = comparison_sum_functions(comparison);
    struct change whole = change_of_whole(comparison, style.max_growth);
    AUTO_VECTOR VECTOR(struct diff_line) lines = {0};
    for (uint32_t id = 0; id < table_count(&comparison->profile.functions); id++) {
        struct change self = change_of_part(comparison, &sums[id].self),
                      total = change_of_part(comparison, &sums[id].total);
        double size = style.total ? MAX(total.old, total.new) : MAX(self.old, self.new);
        if (size > 0 && size >= style.min_share * MAX(whole.old, whole.new))
            vector_push(&lines, (struct diff_line){id, style.self ? self : total});
    }
    vector_sort(&lines, compare_lines);
    json_open(json, "functions", '[');
    vector_each (line, &lines) {
        const struct function *function = profile_function(&comparison->profile, line->function);
        json_open(json, NULL, '{');
        json_string(json, "symbol", function->name);
        json_string(json, "dso", function->object);
        if (style.self)
            add_json_change(json, "self", comparison, line->change);
        if (style.total)
            add_json_change(json, "total", comparison,
                            change_of_part(comparison, &sums[line->function].total));
        json_close(json, '}');
    }
    json_close(json, ']');
}

bool diff_print_json(const struct comparison *comparison, struct diff_style style,
                     const struct output *output, struct error *err)
{
    static const char *const units[] = {
        [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_EVENTS] = "count", [UNIT_SAMPLES] = "samples"};
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    json_string(&json, "unit", units[comparison->sides[SIDE_NEW].unit]);
    add_json_side(&json, "old", comparison, SIDE_OLD);
    add_json_side(&json, "new", comparison, SIDE_NEW);
    add_json_change(&json, "total", comparison, change_of_whole(comparison, style.max_growth));
    add_json_functions(&json, comparison, style);
    json_close(&json, '}');
    json_end_line(&json);
    return output_write(output, &json.text, err);
}
