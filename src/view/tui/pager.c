#include "view/tui/pager.h"

#include "base/text.h"

#define SIDEWAYS_STEP 8

/* As in perf. */
#define HOT_PERCENT 5
#define WARM_PERCENT 0.5

struct pager_line {
    const char *text;
    double percent;
};

struct pager {
    const char *title;
    VECTOR(struct pager_line) lines;
    size_t cursor, first_shown, height, columns_hidden;
};

static double percent_of(const char *line)
{
    char *end;
    double percent = strtod(line, &end);
    return *end == '%' ? percent : 0;
}

static bool is_hotter(const struct pager *pager, size_t a, size_t b)
{
    double first = pager->lines.items[a].percent, second = pager->lines.items[b].percent;
    return first > second || (!(first < second) && a < b);
}

/* The hottest line that is cooler than the cursor's, or after the coolest, the hottest of all. */
static size_t next_hot_line(const struct pager *pager)
{
    size_t next = SIZE_MAX, hottest = 0;
    for (size_t i = 0; i < pager->lines.count; i++) {
        hottest = is_hotter(pager, i, hottest) ? i : hottest;
        if (pager->lines.items[i].percent > 0 && is_hotter(pager, pager->cursor, i) &&
            (next == SIZE_MAX || is_hotter(pager, i, next)))
            next = i;
    }
    return next == SIZE_MAX ? hottest : next;
}

static void draw_line(const struct pager *pager, const struct terminal *terminal, size_t index)
{
    const struct pager_line *line = &pager->lines.items[index];
    unsigned ink = line->percent >= WARM_PERCENT ? INK_GREEN : INK_PLAIN;
    ink = line->percent >= HOT_PERCENT ? INK_RED : ink;
    ink = index == pager->cursor ? INK_REVERSE : ink;
    size_t hidden = pager->columns_hidden, room = (size_t)terminal->columns;
    const char *start = line->text + text_fit(line->text, &hidden);
    AUTO_FREE char *shown = memory_format("%.*s", (int)text_fit(start, &room), start);
    int row = 1 + (int)(index - pager->first_shown);
    terminal_fill(row, 0, terminal->columns, ink);
    terminal_put(row, 0, terminal->columns, ink, shown);
}

static void draw(struct pager *pager, const struct terminal *terminal)
{
    size_t height = pager->height = (size_t)MAX(terminal->lines - 2, 1), count = pager->lines.count;
    pager->first_shown = MIN(MIN(pager->first_shown, pager->cursor), count - MIN(count, height));
    if (pager->cursor >= pager->first_shown + height)
        pager->first_shown = pager->cursor + 1 - height;
    terminal_clear();
    terminal_fill(0, 0, terminal->columns, INK_REVERSE);
    terminal_put(0, 1, terminal->columns - 1, INK_REVERSE | INK_BOLD, pager->title);
    for (size_t i = pager->first_shown; i < MIN(count, pager->first_shown + height); i++)
        draw_line(pager, terminal, i);
    terminal_put(terminal->lines - 1, 1, terminal->columns - 1, INK_CYAN,
                 "Esc back  Tab next hottest  Arrows scroll");
}

static void go_to_next_hot_line(struct pager *pager)
{
    pager->cursor = next_hot_line(pager);
    pager->first_shown = pager->cursor - MIN(pager->cursor, pager->height / 2);
}

static void take_key(struct pager *pager, int key)
{
    ptrdiff_t steps = terminal_steps_of_key(key, pager->height);
    pager->cursor = MIN((size_t)MAX((ptrdiff_t)pager->cursor + steps, 0), pager->lines.count - 1);
    if (key == '\t')
        go_to_next_hot_line(pager);
    else if (key == TERMINAL_RIGHT)
        pager->columns_hidden += SIDEWAYS_STEP;
    else if (key == TERMINAL_LEFT)
        pager->columns_hidden -= SIDEWAYS_STEP;
}

static bool means_back(const struct pager *pager, int key)
{
    return key == TERMINAL_GONE || key == TERMINAL_ESCAPE || key == TERMINAL_BACKSPACE || key == 'q' ||
           (key == TERMINAL_LEFT && !pager->columns_hidden);
}

bool pager_run(struct terminal *terminal, const char *title, char *text)
{
    struct pager pager = {title, .height = (size_t)terminal->lines};
    vector_push(&pager.lines, (struct pager_line){""});
    for (const char *line; (line = text_take_line(&text));)
        vector_push(&pager.lines, (struct pager_line){line, percent_of(line)});
    go_to_next_hot_line(&pager);
    int key = TERMINAL_NO_KEY;
    for (; !means_back(&pager, key); key = terminal_wait(terminal, NULL, 0)) {
        take_key(&pager, key);
        draw(&pager, terminal);
    }
    vector_free(&pager.lines);
    return key != TERMINAL_GONE;
}
