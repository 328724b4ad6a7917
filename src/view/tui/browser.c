#include "view/tui/browser.h"

#include "view/tui/terminal.h"

void browser_close(struct browser *browser)
{
    vector_free(&browser->earlier_pages);
    vector_free(&browser->rows);
    ranking_free(&browser->ranking);
}

static bool matches_search(const struct browser *browser, const struct rank_subject *subject)
{
    if (!browser->search[0])
        return true;
    AUTO_BUFFER struct buffer name = {0};
    ranking_text_name(&name, subject);
    return strcasestr(buffer_terminate(&name), browser->search);
}

static void add_label(struct browser *browser, const char *label)
{
    vector_push(&browser->rows, (struct browser_row){.label = label});
}

static void list_subjects(struct browser *browser)
{
    ranking_of_kind(&browser->ranking, browser->profile, &browser->scope, browser->style.kind);
    ranking_sort(&browser->ranking, browser->style.order);
    vector_each (rank, &browser->ranking.ranks)
        if (ranking_text_shows(&browser->ranking, rank, &browser->style) &&
            matches_search(browser, &rank->subject))
            vector_push(&browser->rows, (struct browser_row){*rank, BROWSER_LIST});
}

static void list_neighbours(struct browser *browser, const struct ranking_scope *scope,
                            enum browser_part part)
{
    struct ranking *ranking = &browser->ranking;
    ranking_of_neighbours(ranking, browser->profile, scope, part == BROWSER_CALLERS);
    ranking_sort(ranking, RANKING_BY_TOTAL);
    add_label(browser, "");
    if (part == BROWSER_CALLERS)
        add_label(browser, ranking->ranks.count ? "Callers" : "No callers were seen");
    else
        add_label(browser, ranking->ranks.count ? "Callees" : "No callees were seen");
    vector_each (rank, &ranking->ranks)
        vector_push(&browser->rows, (struct browser_row){*rank, part});
}

static void list_calls(struct browser *browser)
{
    struct ranking_scope scope = {browser->scope.event, browser->scope.task,
                                  .function = browser->page.function};
    ranking_of_kind(&browser->ranking, browser->profile, &scope, SUBJECT_FUNCTION);
    struct rank own = browser->ranking.ranks.count ? browser->ranking.ranks.items[0]
                                                   : (struct rank){scope.function, .command = ""};
    vector_push(&browser->rows, (struct browser_row){own, BROWSER_FUNCTION});
    list_neighbours(browser, &scope, BROWSER_CALLERS);
    list_neighbours(browser, &scope, BROWSER_CALLEES);
}

/* Goes to the row, or if it is a label, to the next that is not, in the direction of travel or else back. */
static void place_cursor(struct browser *browser, size_t row, bool downwards)
{
    const struct browser_row *rows = browser->rows.items;
    size_t count = browser->rows.count;
    row = MIN(row, count ? count - 1 : 0);
    while (downwards && row + 1 < count && rows[row].label)
        row++;
    while (row && rows[row].label)
        row--;
    browser->page.cursor = row;
}

void browser_update(struct browser *browser)
{
    struct browser_page *page = &browser->page;
    const struct ranking_source *source = browser->source;
    browser->scope.event = source->events.count ? source->events.items[browser->event].event->index : 0;
    browser->rows.count = 0;
    if (page->function.name)
        list_calls(browser);
    else
        list_subjects(browser);
    for (size_t i = 0; page->selected.name && i < browser->rows.count; i++)
        if (rank_subjects_equal(&browser->rows.items[i].rank.subject, &page->selected) &&
            browser->rows.items[i].part == page->selected_part)
            page->cursor = i;
    place_cursor(browser, page->cursor, false);
}

static const struct rank *selected_rank(const struct browser *browser)
{
    return browser->rows.count ? &browser->rows.items[browser->page.cursor].rank : NULL;
}

/* On the first row the cursor stays put, whatever comes to be there. */
static void move_cursor(struct browser *browser, ptrdiff_t steps)
{
    struct browser_page *page = &browser->page;
    place_cursor(browser, steps < 0 ? page->cursor - MIN(page->cursor, (size_t)-steps) : page->cursor + steps,
                 steps > 0);
    page->selected = page->cursor ? selected_rank(browser)->subject : (struct rank_subject){0};
    page->selected_part = page->cursor ? browser->rows.items[page->cursor].part : BROWSER_LIST;
}

static void show_list(struct browser *browser, enum subject_kind kind)
{
    if (kind != browser->style.kind)
        browser->search[0] = '\0';
    browser->style.kind = kind;
    browser->earlier_pages.count = 0;
    browser->page = (struct browser_page){0};
}

/* The part of a scope that a subject narrows. */
static struct rank_subject *zoom_for(struct ranking_scope *scope, enum subject_kind kind)
{
    if (kind == SUBJECT_FUNCTION)
        return &scope->function;
    return kind == SUBJECT_LIBRARY ? &scope->library : &scope->task;
}

static void open_selected(struct browser *browser)
{
    const struct rank *rank = selected_rank(browser);
    if (!rank || rank_subjects_equal(&rank->subject, &browser->page.function))
        return;
    if (rank->subject.kind != SUBJECT_FUNCTION) {
        *zoom_for(&browser->scope, rank->subject.kind) = rank->subject;
        show_list(browser, SUBJECT_FUNCTION);
    } else if (browser->source->has_stacks) {
        vector_push(&browser->earlier_pages, browser->page);
        browser->page = (struct browser_page){.function = rank->subject};
    } else {
        browser->message = "Callers and callees need call stacks, and these samples have none";
    }
}

static void go_back(struct browser *browser)
{
    if (browser->earlier_pages.count)
        browser->page = browser->earlier_pages.items[--browser->earlier_pages.count];
    else if (browser->search[0])
        browser->search[0] = '\0';
    else if (browser->scope.library.name)
        browser->scope.library = (struct rank_subject){0};
    else if (browser->scope.task.name)
        browser->scope.task = (struct rank_subject){0};
    else
        show_list(browser, SUBJECT_FUNCTION);
}

/* The thread or library that has most of a subject's time. */
static struct rank_subject heaviest_within(struct browser *browser, struct rank_subject subject,
                                           enum subject_kind kind)
{
    struct ranking_scope scope = browser->scope;
    if (subject.kind == SUBJECT_FUNCTION)
        scope.library = (struct rank_subject){0};
    *zoom_for(&scope, subject.kind) = subject;
    ranking_of_kind(&browser->ranking, browser->profile, &scope, kind);
    ranking_sort(&browser->ranking, RANKING_BY_SELF);
    return browser->ranking.ranks.count ? browser->ranking.ranks.items[0].subject : (struct rank_subject){0};
}

static void toggle_zoom(struct browser *browser, enum subject_kind kind)
{
    const struct rank *rank = selected_rank(browser);
    struct rank_subject *zoom = zoom_for(&browser->scope, kind);
    if (zoom->name && zoom->kind == kind)
        *zoom = (struct rank_subject){0};
    else if (rank)
        *zoom = heaviest_within(browser, rank->subject, kind);
    if (browser->style.kind != SUBJECT_FUNCTION || (kind == SUBJECT_LIBRARY && browser->page.function.name))
        show_list(browser, SUBJECT_FUNCTION);
}

static void change_order(struct browser *browser)
{
    struct ranking_style *style = &browser->style;
    style->order = (style->order + 1) % RANKING_ORDERS;
    if (style->order == RANKING_BY_TOTAL && !ranking_text_has_total(browser->source, style))
        style->order = RANKING_BY_NAME;
    show_list(browser, style->kind);
}

static void take_search_key(struct browser *browser, int key)
{
    size_t length = strlen(browser->search);
    if (key == TERMINAL_ESCAPE || key == CTRL('u')) {
        length = 0;
    } else if (key == TERMINAL_BACKSPACE) {
        while (length && (browser->search[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof browser->search) {
        browser->search[length++] = (char)key;
    }
    browser->search[length] = '\0';
    browser->searching = key != TERMINAL_ENTER && key != TERMINAL_ESCAPE;
    if (key != TERMINAL_ENTER)
        show_list(browser, browser->style.kind);
}

static void ask_for_annotation(struct browser *browser)
{
    const struct rank *rank = selected_rank(browser);
    if (browser->source->is_live)
        browser->message = "Annotation needs a recording: use ringside record, and then report --tui";
    else if (!rank || rank->subject.kind != SUBJECT_FUNCTION)
        browser->message = "Only a function can be annotated; 1 lists them";
    else
        browser->to_annotate = rank->subject;
}

static void take_command(struct browser *browser, int key)
{
    enum subject_kind kind = browser->style.kind;
    switch (key) {
    case TERMINAL_ENTER:
    case TERMINAL_RIGHT:
    case 'c':
    case '+':
        open_selected(browser);
        break;
    case TERMINAL_ESCAPE:
    case TERMINAL_LEFT:
    case TERMINAL_BACKSPACE:
        go_back(browser);
        break;
    case '\t':
    case TERMINAL_BACK_TAB:
        show_list(browser, (kind + (key == '\t' ? 1 : SUBJECT_KINDS - 1)) % SUBJECT_KINDS);
        break;
    case '1' ... '0' + SUBJECT_KINDS:
        show_list(browser, (enum subject_kind)(key - '1'));
        break;
    case 't':
        toggle_zoom(browser, SUBJECT_THREAD);
        break;
    case 'd':
    case 'l':
        toggle_zoom(browser, SUBJECT_LIBRARY);
        break;
    case 'a':
        ask_for_annotation(browser);
        break;
    case 's':
        change_order(browser);
        break;
    case '/':
        browser->searching = true;
        take_search_key(browser, CTRL('u'));
        break;
    case 'e':
        browser->event = (browser->event + 1) % MAX(browser->source->events.count, 1);
        browser->message = browser->source->events.count > 1 ? NULL : "There is no other event";
        break;
    case 'p':
    case 'f':
    case ' ':
        browser->paused = !browser->paused && browser->source->is_live;
        break;
    case '?':
    case 'h':
    case TERMINAL_HELP:
        browser->helping = true;
        browser->help_scroll = 0;
        break;
    default:
        browser->message = "That key does nothing; ? lists those that do";
    }
}

bool browser_take_key(struct browser *browser, int key)
{
    if (key < 0 || key == CTRL('l'))
        return key != TERMINAL_GONE;
    browser->message = NULL;
    ptrdiff_t steps =
        browser->searching && key <= UINT8_MAX ? 0 : terminal_steps_of_key(key, browser->page_height);
    if (browser->helping) {
        browser->helping = steps;
        browser->help_scroll = (size_t)MAX((ptrdiff_t)browser->help_scroll + steps, 0);
        return true;
    }
    if (steps) {
        browser->searching = false;
        move_cursor(browser, steps);
        return true;
    }
    if (browser->searching)
        take_search_key(browser, key);
    else if (key == 'q')
        return false;
    else
        take_command(browser, key);
    browser_update(browser);
    return true;
}

static void carry_subject(struct browser *browser, struct rank_subject *subject)
{
    subject->name = profile_string(browser->profile, subject->name);
    subject->library = profile_string(browser->profile, subject->library);
}

void browser_carry_over(struct browser *browser)
{
    carry_subject(browser, &browser->scope.task);
    carry_subject(browser, &browser->scope.library);
    for (size_t i = 0; i <= browser->earlier_pages.count; i++) {
        struct browser_page *page = i ? &browser->earlier_pages.items[i - 1] : &browser->page;
        carry_subject(browser, &page->function);
        carry_subject(browser, &page->selected);
    }
    browser_update(browser);
}
