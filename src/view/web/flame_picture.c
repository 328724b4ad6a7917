#include "view/web/flame.h"

#include "base/text.h"
#include "profile/compare/flame.h"
#include "view/amounts.h"
#include "view/short_name.h"
#include "view/web/embedded.h"

#include <math.h>

/* In pixels. */
#define WIDTH 1200
#define MARGIN 16
#define GRAPH_WIDTH (WIDTH - 2 * MARGIN)
#define ROW_HEIGHT 18
#define TITLE_HEIGHT 40
#define LEGEND_HEIGHT 40
#define PADDING 4
#define CHARACTER_WIDTH 6.65

#define MAX_BOXES 50000
#define LONGEST_TITLE 60
#define FEWEST_CHARACTERS 4
#define NEARLY_ALL 0.95

/*
 * A picture cannot scroll away a thin tower of recursion, so rows beyond the first need a share to be drawn.
 */
#define FREE_ROWS 48
#define MAX_ROWS 1024
#define MIN_SHARE_OF_ROW 0.1

struct placed {
    double left, next_left; /* its own, and its next child's */
};

struct picture {
    struct buffer *out;
    const struct comparison *comparison;
    struct flame flame;
    struct placed *places; /* by box */
    double scale;
    unsigned bottom;
};

/* XML has no way to write U+FFFE and U+FFFF, even as references. */
static void add_escaped(struct buffer *out, const char *printable)
{
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&\"'", *at)) {
            buffer_format(out, "&#%d;", *at);
        } else if (text_starts_with(at, "\xef\xbf\xbe") || text_starts_with(at, "\xef\xbf\xbf")) {
            buffer_format(out, "\\xef\\xbf\\x%02x", (uint8_t)at[2]);
            at += 2;
        } else {
            buffer_char(out, *at);
        }
    }
}

/* Writes a line of printable text, and empties it. */
static void add_text(struct buffer *out, const char *attributes, double x, unsigned y, struct buffer *text)
{
    buffer_format(out, "<text%s x=\"%.1f\" y=\"%u\">", attributes, x, y);
    add_escaped(out, buffer_terminate(text));
    buffer_text(out, "</text>");
    text->size = 0;
}

static double width_of(const struct picture *picture, size_t box)
{
    return (double)picture->flame.boxes.items[box].counts[SIDE_NEW].period * picture->scale;
}

static uint32_t deepest_row(const struct comparison *comparison)
{
    uint64_t ending[MAX_ROWS + 1] = {0}, reaching = 0;
    vector_each (sample, &comparison->profile.samples)
        if (profile_labels(&comparison->profile, (*sample)->labels)->side == SIDE_NEW)
            ending[MIN((*sample)->depth, MAX_ROWS)] += (*sample)->counts.period;
    double enough = MIN_SHARE_OF_ROW * (double)comparison->sides[SIDE_NEW].counts.period;
    uint32_t depth = MAX_ROWS;
    while (depth > FREE_ROWS && (double)(reaching += ending[depth]) <= enough)
        depth--;
    return depth;
}

/* Returns the number of rows. */
static unsigned place_boxes(struct picture *picture)
{
    const struct flame *flame = &picture->flame;
    struct placed *places = picture->places;
    unsigned rows = 1;
    places[0].left = places[0].next_left = MARGIN;
    for (size_t i = 1; i < flame->boxes.count; i++) {
        const struct flame_box *box = &flame->boxes.items[i];
        places[i].left = places[i].next_left = places[box->parent].next_left;
        places[box->parent].next_left += width_of(picture, i);
        if (width_of(picture, i) > 0)
            rows = MAX(rows, box->depth + 1);
    }
    return rows;
}

/* Namespaces go first, since the end of a name says most. */
static void add_label(struct buffer *out, const char *name, size_t room)
{
    AUTO_BUFFER struct buffer brief = {0};
    short_name_add(&brief, name);
    char *start = buffer_terminate(&brief);
    size_t width = text_width(start);
    for (char *colons; width > room && (colons = strstr(start, "::")); start = colons + strlen("::")) {
        *colons = '\0';
        width -= text_width(start) + strlen("::");
    }
    if (width <= room) {
        buffer_text(out, start);
        return;
    }
    room--;
    buffer_format(out, "%.*s…", (int)text_fit(start, &room), start);
}

static const char *const change_names[] = {"shrank", "other", "grew"};
static const char *const kind_names[] = {
    [FUNCTION_PROGRAM] = "program", [FUNCTION_LIBRARY] = "library", [FUNCTION_KERNEL] = "kernel",
    [FUNCTION_PYTHON] = "Python",   [FUNCTION_JAVA] = "Java",       [FUNCTION_JAVASCRIPT] = "JavaScript",
    [FUNCTION_WAITING] = "waiting", [FUNCTION_OTHER] = "other"};

/* Adds the figures for a box to `text`, and gives its class and opacity. */
static const char *describe_box(const struct picture *picture, size_t box, const struct function *function,
                                struct buffer *text, double *opacity)
{
    const struct comparison *comparison = picture->comparison;
    const struct flame_box *sums = &picture->flame.boxes.items[box];
    if (comparison->has_two_sides) {
        struct change change = change_between(comparison, sums->counts, sums->standard_error,
                                              box ? CHANGE_NOISE_OF_PART : CHANGE_NOISE_OF_WHOLE);
        int direction = change_direction(change);
        double size = fabs(change.new - change.old) / MAX(change.new, change.old);
        amounts_add_change(text, comparison, change);
        *opacity = direction ? 0.4 + 0.6 * MIN(1.5 * size, 1) : 0.8;
        return change_names[direction + 1];
    }
    amounts_add(text, comparison, (double)sums->counts[SIDE_NEW].period);
    buffer_format(text, ", %.2f%%", 100 * width_of(picture, box) / GRAPH_WIDTH);
    *opacity = 0.76 + 0.08 * (double)(table_hash(function->name, strlen(function->name)) % 4);
    bool waits = (double)sums->waiting >= NEARLY_ALL * (double)sums->counts[SIDE_NEW].period &&
                 function->kind != FUNCTION_OTHER;
    return kind_names[waits ? FUNCTION_WAITING : function->kind];
}

static const struct function *function_of(const struct picture *picture, const struct flame_box *box)
{
    static const struct function all = {"all", "", .kind = FUNCTION_OTHER},
                                 pruned = {"[pruned]", "", .kind = FUNCTION_OTHER};
    if (box->function < FLAME_PRUNED)
        return profile_function(&picture->comparison->profile, box->function);
    return box->function == FLAME_ALL ? &all : &pruned;
}

static void add_box(const struct picture *picture, size_t index)
{
    const struct flame_box *box = &picture->flame.boxes.items[index];
    const struct function *function = function_of(picture, box);
    struct buffer *out = picture->out;
    AUTO_BUFFER struct buffer name = {0}, text = {0};
    text_add_printable(&name, function->name);
    buffer_format(&text, "%s (", buffer_terminate(&name));
    text_add_printable(&text, function->object);
    buffer_text(&text, function->object[0] ? ", " : "");
    double opacity, left = picture->places[index].left, width = width_of(picture, index);
    const char *style = describe_box(picture, index, function, &text, &opacity);
    unsigned top = picture->bottom - (box->depth + 1) * ROW_HEIGHT;

    buffer_format(out,
                  "<rect class=\"%s\" opacity=\"%.2f\" x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\">",
                  style, opacity, left, top, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
    buffer_text(out, "<title>");
    add_escaped(out, buffer_terminate(&text));
    buffer_text(out, ")</title></rect>");
    double room = (width - 1.5 * PADDING) / CHARACTER_WIDTH;
    if (room >= FEWEST_CHARACTERS) {
        text.size = 0;
        add_label(&text, buffer_terminate(&name), (size_t)room);
        add_text(out, "", left + PADDING, top + ROW_HEIGHT - 5, &text);
    }
    buffer_char(out, '\n');
}

static void add_heading(const struct picture *picture, const char *title)
{
    const struct comparison *comparison = picture->comparison;
    AUTO_BUFFER struct buffer text = {0};
    text_add_printable(&text, title);
    size_t room = LONGEST_TITLE, fitting = text_fit(buffer_terminate(&text), &room);
    if (fitting < text.size) {
        text.size = fitting;
        buffer_text(&text, "…");
    }
    add_text(picture->out, " class=\"title\"", MARGIN, TITLE_HEIGHT - 11, &text);
    if (comparison_is_of_means(comparison))
        buffer_format(&text, "Means of %u and %u runs, ", comparison_runs(comparison, SIDE_OLD),
                      comparison_runs(comparison, SIDE_NEW));
    if (comparison->has_two_sides)
        amounts_add_change(&text, comparison, change_of_whole(comparison, 0));
    else
        amounts_add_side(&text, comparison, SIDE_NEW);
    add_text(picture->out, " class=\"note\" text-anchor=\"end\"", WIDTH - MARGIN, TITLE_HEIGHT - 11, &text);
    buffer_char(picture->out, '\n');
}

static bool is_in_legend(const struct picture *picture, enum function_kind kind)
{
    if (kind <= FUNCTION_KERNEL)
        return true;
    if (kind == FUNCTION_WAITING)
        return picture->flame.boxes.items[0].waiting != 0;
    vector_each (box, &picture->flame.boxes)
        if (function_of(picture, box)->kind == kind)
            return true;
    return false;
}

static void add_legend(const struct picture *picture)
{
    const struct comparison *comparison = picture->comparison;
    static const int directions[] = {1, -1, 0};
    bool compared = comparison->has_two_sides;
    size_t count = compared ? countof(directions) : FUNCTION_OTHER;
    unsigned y = picture->bottom + LEGEND_HEIGHT - MARGIN;
    AUTO_BUFFER struct buffer text = {0};
    for (unsigned i = 0, x = MARGIN; i < count; i++) {
        if (!compared && !is_in_legend(picture, i))
            continue;
        buffer_format(picture->out,
                      "<rect class=\"%s\" x=\"%u\" y=\"%u\" width=\"10\" height=\"10\" rx=\"3\"/>",
                      compared ? change_names[directions[i] + 1] : kind_names[i], x, y - 9);
        buffer_text(&text, compared ? amounts_verdict(comparison, directions[i]) : kind_names[i]);
        add_text(picture->out, " class=\"note\"", x + 15, y, &text);
        x += 88;
    }
    if (picture->flame.is_pruned) {
        buffer_format(&text,
                      "The thinnest and deepest boxes are pruned, which cuts short %.1f%% of the profile",
                      100 * counts_share(picture->flame.pruned, comparison->sides[SIDE_NEW].counts));
        add_text(picture->out, " class=\"note\" text-anchor=\"end\"", WIDTH - MARGIN, y, &text);
    }
}

void flame_add_picture(struct buffer *out, const struct comparison *comparison, const char *title)
{
    uint64_t whole = comparison->sides[SIDE_NEW].counts.period;
    struct picture picture = {out, comparison, .scale = whole ? GRAPH_WIDTH / (double)whole : 0};
    flame_open(&picture.flame, comparison,
               (struct flame_limits){MAX_BOXES, deepest_row(comparison), whole / GRAPH_WIDTH});
    picture.places = memory_zeroed(picture.flame.boxes.count, sizeof *picture.places);
    picture.bottom = TITLE_HEIGHT + place_boxes(&picture) * ROW_HEIGHT;
    unsigned height = picture.bottom + LEGEND_HEIGHT;
    buffer_format(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n"
        "<style>\n%s</style>\n"
        "<rect class=\"card\" x=\"0.5\" y=\"0.5\" width=\"%d\" height=\"%u\" rx=\"10\"/>\n",
        WIDTH, height, WIDTH, height, embedded_picture_style, WIDTH - 1, height - 1);
    add_heading(&picture, title);
    for (size_t i = 0; i < picture.flame.boxes.count; i++)
        if (width_of(&picture, i) > 0)
            add_box(&picture, i);
    add_legend(&picture);
    buffer_text(out, "\n</svg>\n");
    free(picture.places);
    flame_close(&picture.flame);
}
