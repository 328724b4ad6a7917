#include "view/tui/browser_screen.h"

#include "view/short_name.h"

#include <stdio.h>

#define SHARE_WIDTH 8
#define SAMPLES_WIDTH 10
#define GAP 2
#define EIGHTHS 8
#define NARROWEST_HELP 10
#define LINES_FOR_TABS 8

/* As in perf. */
#define HOT_SHARE 0.05
#define WARM_SHARE 0.005

/* Columns that there is no room for have no width. */
struct layout {
    const struct browser *browser;
    const struct terminal *terminal;
    bool with_total;
    int bar, name, library, command;
};

/* A place on a line, which moves on as text is put there. */
struct pen {
    int line, column, end;
    unsigned ink;
};

static void put(struct pen *pen, unsigned ink, const char *text)
{
    pen->column += terminal_put(pen->line, pen->column, pen->end - pen->column, pen->ink | ink, text);
}

static bool fits(const struct pen *pen, const char *text, int extra)
{
    return pen->column + terminal_measure(text) + extra <= pen->end;
}

/* A row under the cursor is in one ink throughout. */
static void put_cell(struct pen *pen, int width, unsigned ink, const char *text)
{
    if (!width)
        return;
    terminal_put(pen->line, pen->column + GAP, width, pen->ink ? pen->ink : ink, text);
    pen->column += GAP + width;
}

static void put_right(struct pen *pen, int width, unsigned ink, const char *text)
{
    terminal_put(pen->line, pen->column + width - terminal_measure(text), width, pen->ink ? pen->ink : ink,
                 text);
    pen->column += width;
}

static void draw_title(const struct browser *browser, int columns)
{
    const struct ranking_source *source = browser->source;
    AUTO_BUFFER struct buffer text = {0};
    ranking_text_counts(&text, source, browser->event);
    buffer_char(&text, ' ');
    const char *paused = browser->paused ? " PAUSED " : "";
    struct pen right = {0, MAX(columns - terminal_measure(buffer_terminate(&text)), (int)strlen(paused)),
                        columns, INK_REVERSE};
    struct pen left = {0, 0, MAX(right.column - GAP, (int)strlen(paused)), INK_REVERSE};
    terminal_fill(0, 0, columns, INK_REVERSE);
    put(&right, source->lost ? INK_RED | INK_BOLD : 0, buffer_terminate(&text));
    put(&left, INK_YELLOW | INK_BOLD, paused);

    text.size = 0;
    buffer_char(&text, ' ');
    const struct event *event = source->events.count ? source->events.items[browser->event].event : NULL;
    if (event)
        buffer_format(&text, "%s of ", event->wall ? "wall time" : event->name);
    buffer_text(&text, source->name);
    const char *program = source->is_live ? " ringside top " : " ringside report ";
    if (fits(&left, buffer_terminate(&text), (int)strlen(program)))
        put(&left, INK_BOLD, program);
    put(&left, 0, buffer_terminate(&text));
}

static void draw_tabs(const struct browser *browser, int line, int columns)
{
    static const char *const names[] = {"Functions", "Libraries", "Commands", "Processes", "Threads"};
    struct pen pen = {line, 1, columns};
    for (enum subject_kind kind = 0; kind < SUBJECT_KINDS; kind++) {
        bool current = kind == browser->style.kind;
        char number[] = {(char)('1' + kind), ' ', '\0'};
        put(&pen, INK_DIM, number);
        if (current || columns >= 64) {
            put(&pen, current ? INK_CYAN | INK_BOLD | INK_UNDERLINE : 0, names[kind]);
            pen.column += GAP;
        }
    }
}

/* Returns the lines taken. */
static int draw_zoom(const struct browser *browser, int line, int columns)
{
    const struct ranking *ranking = &browser->ranking;
    const struct rank_subject *zooms[] = {&browser->scope.task, &browser->scope.library};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < countof(zooms); i++) {
        const struct rank_subject *subject = zooms[i];
        if (!subject->name || (subject->kind == SUBJECT_LIBRARY && browser->page.function.name))
            continue;
        buffer_format(&text, "%s%s: ", text.size ? "   " : "", ranking_text_heading(subject->kind));
        ranking_text_name(&text, subject);
        if (subject->kind != SUBJECT_LIBRARY && ranking->of_event.period > 0)
            buffer_format(&text, ", %.1f%% of all", 100 * counts_share(ranking->of_task, ranking->of_event));
    }
    if (browser->search[0] && !browser->searching && !browser->page.function.name)
        buffer_format(&text, "%sSearch: %s", text.size ? "   " : "", browser->search);
    if (browser->page.function.name)
        buffer_format(&text, "%sCalls of %s", text.size ? "   " : "", browser->page.function.name);
    return terminal_put(line, 1, columns, INK_YELLOW, buffer_terminate(&text)) > 0;
}

/* Widths follow the terminal and not the names, so that nothing jumps at a refresh. */
static struct layout lay_out(const struct browser *browser, const struct terminal *terminal)
{
    int columns = terminal->columns;
    struct layout layout = {browser, terminal, ranking_text_has_total(browser->source, &browser->style)};
    layout.with_total = (layout.with_total && columns >= 40) || browser->page.function.name;
    bool is_code = browser->style.kind == SUBJECT_FUNCTION;
    if (terminal->unicode && columns >= (is_code ? 100 : 60))
        layout.bar = MIN(columns / 12, 16);
    if (is_code && columns >= 60)
        layout.library = MIN(MAX(columns / 6, 17), 32);
    if (is_code && columns >= 80)
        layout.command = columns >= 110 ? 16 : 10;
    layout.name =
        columns - SHARE_WIDTH * (1 + layout.with_total) - SAMPLES_WIDTH * browser->style.show_samples - GAP;
    const int others[] = {layout.bar, layout.library, layout.command};
    for (size_t i = 0; i < countof(others); i++)
        layout.name -= others[i] ? others[i] + GAP : 0;
    layout.name = MAX(layout.name, 1);
    return layout;
}

static unsigned heading_ink(const struct browser *browser, enum ranking_order order)
{
    bool sorts = !browser->page.function.name && browser->style.order == order;
    return INK_BOLD | (sorts ? INK_CYAN | INK_UNDERLINE : 0);
}

static void draw_headings(const struct layout *layout, int line)
{
    const struct browser *browser = layout->browser;
    struct pen pen = {line};
    put_right(&pen, SHARE_WIDTH, heading_ink(browser, RANKING_BY_SELF), "Self");
    if (layout->with_total)
        put_right(&pen, SHARE_WIDTH, heading_ink(browser, RANKING_BY_TOTAL), "Total");
    if (browser->style.show_samples)
        put_right(&pen, SAMPLES_WIDTH, INK_BOLD, "Samples");
    put_cell(&pen, layout->bar, 0, "");
    put_cell(&pen, layout->name, heading_ink(browser, RANKING_BY_NAME),
             ranking_text_heading(browser->style.kind));
    put_cell(&pen, layout->library, INK_BOLD, ranking_text_heading(SUBJECT_LIBRARY));
    put_cell(&pen, layout->command, INK_BOLD, ranking_text_heading(SUBJECT_COMMAND));
}

static unsigned heat_ink(double share)
{
    if (share >= WARM_SHARE)
        return share >= HOT_SHARE ? INK_RED : INK_GREEN;
    return share > 0 ? INK_PLAIN : INK_DIM;
}

static void put_share(struct pen *pen, double share)
{
    char text[32];
    snprintf(text, sizeof text, "%.2f%%", 100 * share);
    put_right(pen, SHARE_WIDTH, heat_ink(share), text);
}

static void put_bar(struct pen *pen, int width, double share)
{
    static const char *const parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    AUTO_BUFFER struct buffer bar = {0};
    int length = (int)(MIN(share, 1) * width * EIGHTHS + 0.5);
    for (; length >= EIGHTHS; length -= EIGHTHS)
        buffer_text(&bar, "█");
    buffer_text(&bar, parts[length]);
    put_cell(pen, width, heat_ink(share), buffer_terminate(&bar));
}

static void put_name(struct pen *pen, const struct layout *layout, const struct browser_row *row)
{
    struct rank_subject subject = row->rank.subject;
    AUTO_BUFFER struct buffer shortened = {0}, text = {0};
    if (layout->terminal->unicode && terminal_measure(subject.name) > layout->name) {
        short_name_add(&shortened, subject.name);
        subject.name = buffer_terminate(&shortened);
    }
    ranking_text_name(&text, &subject);
    put_cell(pen, layout->name,
             (subject.in_kernel ? INK_YELLOW : 0) | (row->part == BROWSER_FUNCTION ? INK_BOLD : 0),
             buffer_terminate(&text));
}

static void draw_row(const struct layout *layout, int line, const struct browser_row *row, bool under_cursor)
{
    const struct browser *browser = layout->browser;
    const struct rank *rank = &row->rank;
    struct pen pen = {line, .ink = under_cursor ? INK_REVERSE : 0};
    terminal_fill(line, 0, layout->terminal->columns, pen.ink);
    double self = counts_share(rank->self, browser->ranking.of_task),
           total = counts_share(rank->total, browser->ranking.of_task);
    bool is_call = row->part == BROWSER_CALLERS || row->part == BROWSER_CALLEES;
    AUTO_BUFFER struct buffer text = {0};
    if (is_call)
        pen.column += SHARE_WIDTH;
    else
        put_share(&pen, self);
    if (layout->with_total)
        put_share(&pen, total);
    if (browser->style.show_samples) {
        buffer_format(&text, "%.0f",
                      ranking_text_samples(browser->source, is_call ? rank->total : rank->self));
        put_right(&pen, SAMPLES_WIDTH, 0, buffer_terminate(&text));
    }
    put_bar(&pen, layout->bar,
            browser->page.function.name || browser->style.order == RANKING_BY_TOTAL ? total : self);
    put_name(&pen, layout, row);
    if (rank->subject.kind != SUBJECT_FUNCTION)
        return;
    put_cell(&pen, layout->library, INK_DIM, rank->subject.library);
    text.size = 0;
    ranking_text_command(&text, rank);
    put_cell(&pen, layout->command, INK_DIM, buffer_terminate(&text));
}

static void scroll_to_cursor(struct browser *browser)
{
    struct browser_page *page = &browser->page;
    size_t height = browser->page_height, count = browser->rows.count;
    page->first_shown = MIN(page->first_shown, MIN(page->cursor, count - MIN(count, height)));
    if (page->cursor >= page->first_shown + height)
        page->first_shown = page->cursor + 1 - height;
}

static const char *why_empty(const struct browser *browser)
{
    if (browser->search[0])
        return "Nothing matches the search";
    if (browser->scope.task.name || browser->scope.library.name)
        return "No samples here; Esc zooms out";
    return browser->source->is_live ? "Waiting for samples" : "No samples";
}

static void draw_rows(const struct layout *layout, int line)
{
    const struct browser *browser = layout->browser;
    const struct browser_page *page = &browser->page;
    int columns = layout->terminal->columns;
    if (!browser->rows.count)
        terminal_put(line, GAP, columns, INK_DIM, why_empty(browser));
    for (size_t i = page->first_shown; i < MIN(browser->rows.count, page->first_shown + browser->page_height);
         i++, line++) {
        const struct browser_row *row = &browser->rows.items[i];
        if (row->label)
            terminal_put(line, 1, columns, INK_CYAN | INK_BOLD, row->label);
        else
            draw_row(layout, line, row, i == page->cursor);
    }
}

/* Each is dropped if it does not fit, so the most needed come first. */
static void draw_hints(const struct browser *browser, struct pen *pen)
{
    bool is_code = browser->style.kind == SUBJECT_FUNCTION, in_list = !browser->page.function.name;
    bool can_go_back =
        !in_list || browser->search[0] || browser->scope.task.name || browser->scope.library.name;
    const char *pause = browser->paused ? " resume" : " pause";
    const char *calls = browser->source->has_stacks ? " calls" : NULL;
    const char *const hints[][2] = {
        {"?", " help"},
        {"q", " quit"},
        {"Esc", can_go_back ? " back" : NULL},
        {"p", browser->source->is_live ? pause : NULL},
        {"Enter", is_code ? calls : " zoom"},
        {"a", is_code && !browser->source->is_live ? " annotate" : NULL},
        {"/", in_list ? " search" : NULL},
        {"s", in_list ? " sort" : NULL},
        {"t", is_code ? " thread" : NULL},
        {"d", is_code ? " library" : NULL},
        {"e", browser->source->events.count > 1 ? " event" : NULL},
        {"Tab", " next list"},
    };
    for (size_t i = 0; i < countof(hints); i++) {
        if (!hints[i][1] || !fits(pen, hints[i][1], (int)strlen(hints[i][0])))
            continue;
        put(pen, INK_CYAN | INK_BOLD, hints[i][0]);
        put(pen, 0, hints[i][1]);
        pen->column += GAP;
    }
}

static void draw_footer(const struct browser *browser, const struct terminal *terminal)
{
    struct pen pen = {terminal->lines - 1, 1, terminal->columns};
    if (browser->searching) {
        put(&pen, INK_CYAN | INK_BOLD, "Search: ");
        put(&pen, 0, browser->search);
        put(&pen, INK_REVERSE, " ");
    } else if (browser->message) {
        put(&pen, INK_YELLOW, browser->message);
    } else {
        draw_hints(browser, &pen);
    }
}

static const char *const help[][2] = {
    {"Up Down j k", "move; PgUp, PgDn, Home and End go further"},
    {"Enter Right c", "open a function's callers and callees, or zoom to the row"},
    {"a", "annotate a recorded function's source and instructions"},
    {"Esc Left", "go back, end a search, or zoom out"},
    {"Tab 1-5", "list functions, libraries, commands, processes or threads"},
    {"t", "zoom to the thread that runs this row most, or out again"},
    {"d", "zoom to this row's library, or out again"},
    {"s", "sort by self time, total time or name"},
    {"/", "search for part of a name"},
    {"e", "show the next event"},
    {"p Space", "pause top, or resume"},
    {"Ctrl-L", "draw the screen again"},
    {"q", "quit"},
    {"", ""},
    {"Self", "time in the function itself"},
    {"Total", "that and what it called; for a caller or callee, those calls"},
    {"name+", "this command and others"},
    {"", ""},
    {"", "In top, a sample's weight halves every two refreshes."},
};

/* Draws the text's first line, broken at a space, and returns the rest. */
static const char *put_first_line(int line, int column, int room, const char *text)
{
    size_t length = strlen(text);
    if (length > (size_t)room) {
        const char *space = memrchr(text, ' ', (size_t)room + 1);
        length = space ? (size_t)(space - text) : (size_t)room;
    }
    AUTO_FREE char *part = memory_format("%.*s", (int)length, text);
    terminal_put(line, column, room, 0, part);
    return text + length + (text[length] == ' ');
}

static void draw_help(struct browser *browser, const struct terminal *terminal)
{
    int indent = 16, room = MAX(terminal->columns - indent, NARROWEST_HELP), last = terminal->lines - 1;
    browser->help_scroll = MIN(browser->help_scroll, countof(help) - 1);
    int line = terminal->lines > (int)countof(help) + 2 ? 2 : 1;
    size_t i = browser->help_scroll;
    for (; i < countof(help) && line < last; i++) {
        terminal_put(line, 1, indent - GAP, INK_CYAN | INK_BOLD, help[i][0]);
        const char *rest = help[i][1];
        do
            rest = put_first_line(line++, indent, room, rest);
        while (*rest && line < last);
    }
    terminal_put(last, 1, terminal->columns, INK_DIM,
                 i < countof(help) ? "Down shows more; Esc goes back" : "Any key goes back");
}

void browser_screen_draw(struct browser *browser, const struct terminal *terminal)
{
    terminal_clear();
    draw_title(browser, terminal->columns);
    if (browser->helping) {
        draw_help(browser, terminal);
        return;
    }
    int line = 1;
    bool is_roomy = terminal->lines >= LINES_FOR_TABS;
    if (is_roomy) {
        draw_tabs(browser, line++, terminal->columns);
        line += draw_zoom(browser, line, terminal->columns);
    }
    struct layout layout = lay_out(browser, terminal);
    draw_headings(&layout, line++);
    bool has_footer = terminal->lines > line + 1;
    browser->page_height = (size_t)MAX(terminal->lines - line - has_footer, 1);
    scroll_to_cursor(browser);
    draw_rows(&layout, line);
    if (has_footer)
        draw_footer(browser, terminal);
}
