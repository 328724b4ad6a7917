/*
 * The whole terminal as a screen. It is put back as it was on closing, on Ctrl-Z, and on any signal that ends
 * the program. Open it before starting threads, which inherit its signal mask; then one thread uses it.
 */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <sys/ttydefaults.h>

/* Other keys are their bytes. */
enum {
    TERMINAL_CHANGED = -3, /* the screen should be drawn again */
    TERMINAL_NO_KEY = -2,
    TERMINAL_GONE = -1,
    TERMINAL_ESCAPE = 27,
    TERMINAL_ENTER = 256,
    TERMINAL_BACKSPACE,
    TERMINAL_BACK_TAB,
    TERMINAL_UP,
    TERMINAL_DOWN,
    TERMINAL_LEFT,
    TERMINAL_RIGHT,
    TERMINAL_PAGE_UP,
    TERMINAL_PAGE_DOWN,
    TERMINAL_HOME,
    TERMINAL_END,
    TERMINAL_HELP,
};

/* At most one colour, and any of the rest. */
enum {
    INK_PLAIN,
    INK_RED,
    INK_GREEN,
    INK_YELLOW,
    INK_CYAN,
    INK_COLOURS = 7,
    INK_BOLD = 1 << 3,
    INK_DIM = 1 << 4,
    INK_REVERSE = 1 << 5,
    INK_UNDERLINE = 1 << 6,
};

struct terminal {
    int columns, lines;
    bool unicode;

    struct screen *screen;
    void *keyboard;
    int signals;
};

/* Whether standard output is a terminal that can be drawn on. */
bool terminal_is_usable(void);

bool terminal_open(struct terminal *terminal, struct error *err);
void terminal_close(struct terminal *terminal);

/* Shows what has been drawn, and waits for a key, a resize, or one of up to two other descriptors. */
int terminal_wait(struct terminal *terminal, struct pollfd *others, size_t count);

/* How many lines down a key moves a cursor, or 0 if it is not such a key. */
ptrdiff_t terminal_steps_of_key(int key, size_t page_height);

void terminal_clear(void);
void terminal_fill(int line, int column, int width, unsigned ink);

/*
 * Draws untrusted text, cutting out its middle if it is wider than `room`, and returns the columns taken.
 * What the terminal might not show as a character is written as \xNN.
 */
int terminal_put(int line, int column, int room, unsigned ink, const char *text);
int terminal_measure(const char *text);
