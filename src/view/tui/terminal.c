#include "view/tui/terminal.h"

#include "base/fatal.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>

#define ESCAPE_DELAY_MS 25
#define MAX_OTHERS 2

/* From here on, characters without width steer the layout of their neighbours. */
#define FIRST_INVISIBLE 0x2000
#define ARABIC_LETTER_MARK 0x61c

/* What undoes our hold on the terminal, for a signal handler, which may not call curses. */
static struct {
    volatile sig_atomic_t needed;
    struct termios modes;
    char codes[256];
    size_t size;
} rescue;

static void restore_terminal(void)
{
    if (rescue.needed && write(STDOUT_FILENO, rescue.codes, rescue.size) >= 0)
        tcsetattr(STDOUT_FILENO, TCSANOW, &rescue.modes);
}

static void prepare_rescue(void)
{
    static const char *const undoing[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    for (size_t i = 0; i < countof(undoing); i++) {
        const char *code = tigetstr(undoing[i]);
        size_t length = code ? strcspn(code, "$") : 0;
        if (code && length <= sizeof rescue.codes - rescue.size) {
            memcpy(rescue.codes + rescue.size, code, length);
            rescue.size += length;
        }
    }
    rescue.needed = true;
}

bool terminal_is_usable(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && *kind && !text_equal(kind, "dumb");
}

static void choose_colours(void)
{
    static const short colours[] = {[INK_RED] = COLOR_RED,
                                    [INK_GREEN] = COLOR_GREEN,
                                    [INK_YELLOW] = COLOR_YELLOW,
                                    [INK_CYAN] = COLOR_CYAN};
    const char *refusal = getenv("NO_COLOR");
    if ((refusal && *refusal) || !has_colors() || start_color() != OK || use_default_colors() != OK)
        return;
    for (size_t ink = INK_RED; ink < countof(colours); ink++)
        init_pair((short)ink, colours[ink], -1);
}

static void fit_to_window(struct terminal *terminal)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    getmaxyx(stdscr, terminal->lines, terminal->columns);
    clearok(curscr, true);
}

bool terminal_open(struct terminal *terminal, struct error *err)
{
    *terminal = (struct terminal){.signals = -1};
    if (!terminal_is_usable() || tcgetattr(STDOUT_FILENO, &rescue.modes) != 0)
        return error_set(err, "the browser needs a terminal on standard output, and its kind in $TERM");
    /* Standard input may be bringing the recording. */
    terminal->keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    if (!terminal->keyboard)
        return error_system(err, errno, "cannot read keys from /dev/tty");
    setlocale(LC_CTYPE, "");
    terminal->unicode = text_equal(nl_langinfo(CODESET), "UTF-8");
    if (!terminal->unicode)
        setlocale(LC_CTYPE, "C");

    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigaddset(&set, SIGTSTP);
    sigaddset(&set, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    terminal->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    fatal_add_cleanup(restore_terminal);
    /* A terminal that is newer than this machine's list is nearly always a kind of xterm. */
    terminal->screen = newterm(NULL, stdout, terminal->keyboard);
    if (!terminal->screen)
        terminal->screen = newterm("xterm", stdout, terminal->keyboard);
    if (!terminal->screen) {
        terminal_close(terminal);
        return error_set(err, "terminfo does not describe the terminal '%s'; try --stdio", getenv("TERM"));
    }
    prepare_rescue();
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    choose_colours();
    fit_to_window(terminal);
    return true;
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal->keyboard)
        return;
    if (terminal->screen) {
        endwin();
        rescue.needed = false;
        delscreen(terminal->screen);
    }
    if (terminal->keyboard != stdin)
        fclose(terminal->keyboard);
    file_close(&terminal->signals);
    *terminal = (struct terminal){0};
}

/* Returns once the job is continued. */
static void suspend(void)
{
    struct sigaction before;
    if (sigaction(SIGTSTP, NULL, &before) != 0 || before.sa_handler == SIG_IGN)
        return;
    endwin();
    rescue.needed = false;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTSTP);
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    doupdate();
    rescue.needed = true;
}

static void take_signals(struct terminal *terminal)
{
    for (struct signalfd_siginfo info; read(terminal->signals, &info, sizeof info) == sizeof info;) {
        if (info.ssi_signo == SIGTSTP)
            suspend();
        if (info.ssi_signo == SIGCONT)
            reset_prog_mode();
        fit_to_window(terminal);
    }
}

static int next_key(void)
{
    static const int keys[][2] = {
        {'\n', TERMINAL_ENTER},        {'\r', TERMINAL_ENTER},        {KEY_ENTER, TERMINAL_ENTER},
        {'\b', TERMINAL_BACKSPACE},    {0x7f, TERMINAL_BACKSPACE},    {KEY_BACKSPACE, TERMINAL_BACKSPACE},
        {KEY_UP, TERMINAL_UP},         {KEY_DOWN, TERMINAL_DOWN},     {KEY_LEFT, TERMINAL_LEFT},
        {KEY_RIGHT, TERMINAL_RIGHT},   {KEY_PPAGE, TERMINAL_PAGE_UP}, {KEY_NPAGE, TERMINAL_PAGE_DOWN},
        {KEY_HOME, TERMINAL_HOME},     {KEY_END, TERMINAL_END},       {KEY_F(1), TERMINAL_HELP},
        {KEY_BTAB, TERMINAL_BACK_TAB},
    };
    for (int key; (key = getch()) != ERR;) {
        for (size_t i = 0; i < countof(keys); i++)
            if (keys[i][0] == key)
                return keys[i][1];
        if (key == CTRL('l'))
            clearok(curscr, true);
        if (key <= UINT8_MAX)
            return key;
    }
    return TERMINAL_NO_KEY;
}

int terminal_wait(struct terminal *terminal, struct pollfd *others, size_t count)
{
    refresh();
    struct pollfd waits[2 + MAX_OTHERS] = {{fileno(terminal->keyboard), POLLIN}, {terminal->signals, POLLIN}};
    for (size_t i = 0; i < count; i++)
        waits[2 + i] = others[i];
    /* curses may have read ahead. */
    int key = next_key();
    poll(waits, 2 + count, key == TERMINAL_NO_KEY ? -1 : 0);
    for (size_t i = 0; i < count; i++)
        others[i] = waits[2 + i];
    if (waits[0].revents & (POLLHUP | POLLERR | POLLNVAL))
        return TERMINAL_GONE;
    if (waits[1].revents)
        take_signals(terminal);
    if (key == TERMINAL_NO_KEY && waits[0].revents)
        key = next_key();
    return key == TERMINAL_NO_KEY && waits[1].revents ? TERMINAL_CHANGED : key;
}

void terminal_clear(void)
{
    erase();
}

static void use_ink(unsigned ink)
{
    attr_set((ink & INK_BOLD ? A_BOLD : 0) | (ink & INK_DIM ? A_DIM : 0) |
                 (ink & INK_REVERSE ? A_REVERSE : 0) | (ink & INK_UNDERLINE ? A_UNDERLINE : 0),
             COLOR_PAIRS ? (short)(ink & INK_COLOURS) : 0, NULL);
}

void terminal_fill(int line, int column, int width, unsigned ink)
{
    use_ink(ink);
    mvhline(line, column, ' ', width);
}

typedef VECTOR(wchar_t) wide_text;

/* Returns the width. */
static int widen(const char *text, wide_text *out)
{
    int total = 0;
    const uint8_t *at = (const uint8_t *)text, *end = at + strlen(text);
    for (uint32_t code; at < end;) {
        size_t length = text_decode(at, (size_t)(end - at), &code);
        int width = length && !text_is_control(code) ? wcwidth((wchar_t)code) : -1;
        if (width > 0 || (width == 0 && total && code < FIRST_INVISIBLE && code != ARABIC_LETTER_MARK)) {
            vector_push(out, (wchar_t)code);
            at += length;
        } else {
            char escape[sizeof "\\xNN"];
            width = snprintf(escape, sizeof escape, "\\x%02x", *at++);
            for (int i = 0; i < width; i++)
                vector_push(out, (uint8_t)escape[i]);
        }
        total += width;
    }
    return total;
}

int terminal_measure(const char *text)
{
    wide_text wide = {0};
    int width = widen(text, &wide);
    vector_free(&wide);
    return width;
}

/* A C++ name starts with its namespace, and ends with the function itself. Returns the new width. */
static int cut_middle(wide_text *wide, int room)
{
    size_t head = 0, tail = wide->count;
    int used = 1;
    while (used + wcwidth(wide->items[head]) <= (room + 1) / 2)
        used += wcwidth(wide->items[head++]);
    while (used + wcwidth(wide->items[tail - 1]) <= room)
        used += wcwidth(wide->items[--tail]);
    wide->items[head++] = wcwidth(L'…') == 1 ? L'…' : L'~';
    wmemmove(wide->items + head, wide->items + tail, wide->count - tail);
    wide->count = head + wide->count - tail;
    return used;
}

int terminal_put(int line, int column, int room, unsigned ink, const char *text)
{
    room = MIN(room, getmaxx(stdscr) - column);
    if (room <= 0 || column < 0 || !*text)
        return 0;
    wide_text wide = {0};
    int width = widen(text, &wide);
    if (wide.count && width > room)
        width = cut_middle(&wide, room);
    use_ink(ink);
    mvaddnwstr(line, column, wide.items, (int)wide.count);
    vector_free(&wide);
    return width;
}

ptrdiff_t terminal_steps_of_key(int key, size_t page_height)
{
    ptrdiff_t page = (ptrdiff_t)MAX(page_height, 1);
    switch (key) {
    case TERMINAL_UP:
    case 'k':
        return -1;
    case TERMINAL_DOWN:
    case 'j':
        return 1;
    case TERMINAL_PAGE_UP:
        return -page;
    case TERMINAL_PAGE_DOWN:
        return page;
    case TERMINAL_HOME:
    case 'g':
        return -INT32_MAX;
    case TERMINAL_END:
    case 'G':
        return INT32_MAX;
    default:
        return 0;
    }
}
