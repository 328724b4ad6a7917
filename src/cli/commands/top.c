#include "base/file.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/child_output.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/live_capture.h"
#include "view/tui/browser_screen.h"
#include "view/tui/watch.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SHORTEST_PERIOD 0.1
#define FIRST_SCREEN_AFTER (250 * NS_PER_MS)
#define DEFAULT_ROWS 20
#define LINES_AROUND_TABLE 4

enum {
    OPTION_STDIO = OPTION_LONG_ONLY,
    OPTION_TUI,
    OPTION_COUNT,
    OPTION_CHILDREN,
    OPTION_NO_CHILDREN,
    OPTION_PERCENT_LIMIT,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_COMMS,
    OPTION_DSOS,
    OPTION_SYMBOLS,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_HIDE,
    OPTION_MAX_STACK,
};

static const struct option options[] = {
    {OPTION_STDIO, "stdio", ARGUMENT_NONE, NULL, "print plain tables, as it does without a terminal"},
    {OPTION_TUI, "tui"},
    {'d', "delay", ARGUMENT_REQUIRED, "SECONDS", "the time between refreshes (1)"},
    {OPTION_COUNT, "count", ARGUMENT_REQUIRED, "N", "stop after N refreshes"},
    {'z', "zero", ARGUMENT_NONE, NULL, "show only the samples since the last refresh"},
    {'s', "sort", ARGUMENT_REQUIRED, "KEY", "what makes a row: symbol, dso, comm, tgid or tid"},
    {OPTION_CHILDREN, "children", ARGUMENT_NONE, NULL, "order by total time"},
    {OPTION_NO_CHILDREN, "no-children", ARGUMENT_NONE, NULL, "show self time only"},
    {'n', "show-nr-samples", ARGUMENT_NONE, NULL, "add a column of sample counts"},
    {'E', "entries", ARGUMENT_REQUIRED, "N", "the rows in a plain table (20, or what fits)"},
    {OPTION_PERCENT_LIMIT, "percent-limit", ARGUMENT_REQUIRED, "PERCENT", "leave out smaller rows"},
    {'K', "hide_kernel_symbols", ARGUMENT_NONE, NULL, "leave out samples in the kernel"},
    {'U', "hide_user_symbols", ARGUMENT_NONE, NULL, "leave out samples in user code"},
    {OPTION_COMMS, "comms", ARGUMENT_REQUIRED, "LIST", "only samples in threads with these names"},
    {OPTION_DSOS, "dsos", ARGUMENT_REQUIRED, "LIST", "only samples that fell in these objects"},
    {OPTION_SYMBOLS, "symbols", ARGUMENT_REQUIRED, "LIST", "only samples that fell in these functions"},
    {OPTION_FOCUS, "focus", ARGUMENT_REQUIRED, "REGEX",
     "only stacks with a function, source file or binary\nthat matches"},
    {OPTION_IGNORE, "ignore", ARGUMENT_REQUIRED, "REGEX", "leave out such stacks"},
    {OPTION_HIDE, "hide", ARGUMENT_REQUIRED, "REGEX", "leave out such frames; their callers get their time"},
    {OPTION_MAX_STACK, "max-stack", ARGUMENT_REQUIRED, "N", "keep only N frames of each stack"},
    {OPTION_NO_INLINE, "no-inline", ARGUMENT_NONE, NULL, "leave out inlined functions, and read no DWARF"},
    {OPTION_INLINE, "inline"},
    {'v', "verbose", ARGUMENT_NONE, NULL, "at the end, list the objects that lack names"},
    {0},
};

/* These mean what they do for record. */
static const struct option sampling_options[] = {
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "sample running processes, with all their threads"},
    {'t', "tid", ARGUMENT_REQUIRED, "LIST", "sample running threads"},
    {'u', "uid", ARGUMENT_REQUIRED, "USER", "sample a user's running processes, and what they start"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "sample everything on every CPU (the default)"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "sample everything on these CPUs, such as 0-3,8"},
    {'G', "cgroup", ARGUMENT_REQUIRED, "LIST", "sample a cgroup, or one for each event"},
    {'i', "no-inherit", ARGUMENT_NONE, NULL, "leave out new threads and children"},
    {CAPTURE_OPTION_INHERIT, "inherit"},
    {'e', "event", ARGUMENT_REQUIRED, "EVENTS", "what to sample (cycles, or else cpu-clock)"},
    {CAPTURE_OPTION_FILTER, "filter", ARGUMENT_REQUIRED, "TEST",
     "keep only matching hits of the tracepoints before it"},
    {'F', "freq", ARGUMENT_REQUIRED, "HZ", "samples a second, or max (999)"},
    {'c', "period", ARGUMENT_REQUIRED, "N", "sample once in every N events"},
    {CAPTURE_OPTION_CALL_GRAPH, "call-graph", ARGUMENT_REQUIRED, "MODE",
     "unwind[,BYTES] (the default), fp[,DEPTH], dwarf, lbr\nor none; fp and none cost least"},
    {'g', NULL, ARGUMENT_NONE, NULL, "the same as --call-graph unwind"},
    {CAPTURE_OPTION_READ_MEMORY, "read-memory", ARGUMENT_NONE, NULL,
     "with -a, -C, -G or -u: read the memory of every\nprocess, for Python, Java and deep stacks"},
    {CAPTURE_OPTION_INTERPRETER_FRAMES, "interpreter-frames", ARGUMENT_NONE, NULL,
     "keep the interpreter's own frames among Python's"},
    {CAPTURE_OPTION_NODE_OPTIONS, "node-options", ARGUMENT_NONE, NULL,
     "add to NODE_OPTIONS, which names JavaScript, even\nif the command does not seem to start Node"},
    {CAPTURE_OPTION_NO_NODE_OPTIONS, "no-node-options", ARGUMENT_NONE, NULL, "never add to NODE_OPTIONS"},
    {'m', "mmap-pages", ARGUMENT_REQUIRED, "SIZE", "each CPU's ring, in pages or as 512K or 8M"},
    {'D', "initial-delay", ARGUMENT_REQUIRED, "MS", "start sampling after this many milliseconds"},
    {0},
};

struct top {
    struct capture_options capture_options;
    struct inputs inputs; /* only to parse the filters as `report` does */
    bool plain, wants_screen, chose_target, has_counted, verbose;
    uint64_t refreshes_left, rows;

    struct warnings warnings;
    struct live_capture live;
    struct buffer name;
    struct watch watch;
    struct output output;

    struct terminal terminal;
    struct child_output child_output;
    int redraw_fd;
    atomic_bool has_quit, has_ended;
};

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct top *top = context;
    struct watch *watch = &top->watch;
    struct ranking_style *style = &watch->browser.style;
    double seconds;
    switch (id) {
    case 'd':
        if (!text_to_double(value, &seconds) || seconds < SHORTEST_PERIOD || seconds > INT32_MAX)
            return error_set(err, "-d needs a number of seconds, at least 0.1, not '%s'", value);
        watch->period = (uint64_t)(seconds * (double)NS_PER_SECOND);
        return true;
    case OPTION_COUNT:
        return options_number("--count", value, 1, INT64_MAX, &top->refreshes_left, err);
    case 'E':
        return options_number("-E", value, 1, INT32_MAX, &top->rows, err);
    case 's':
        return ranking_text_parse_keys(style, value, err);
    case OPTION_PERCENT_LIMIT:
        return options_percent("--percent-limit", value, 100, &style->min_share, err);
    case OPTION_COMMS ... OPTION_HIDE:
        return options_forward(inputs_view_options(&top->inputs), options_name(options, id), value, err);
    case OPTION_MAX_STACK:
        return options_forward(inputs_frame_options(&top->inputs), options_name(options, id), value, err);
    case OPTION_CHILDREN:
    case OPTION_NO_CHILDREN:
        style->self_only = id == OPTION_NO_CHILDREN;
        style->order = style->self_only ? RANKING_BY_SELF : RANKING_BY_TOTAL;
        return true;
    case OPTION_INLINE:
    case OPTION_NO_INLINE:
        watch->no_inline = id == OPTION_NO_INLINE;
        return true;
    case OPTION_STDIO:
    case OPTION_TUI:
        top->plain = id == OPTION_STDIO;
        top->wants_screen = id == OPTION_TUI;
        return true;
    default:
        top->verbose |= id == 'v';
        watch->forgets |= id == 'z';
        watch->filter.hides_kernel |= id == 'K';
        watch->filter.hides_user |= id == 'U';
        style->show_samples |= id == 'n';
        return true;
    }
}

static bool resolve_options(struct top *top, char **command, struct error *err)
{
    struct capture_options *capture_options = &top->capture_options;
    struct target *target = &capture_options->target;
    if (top->watch.filter.hides_kernel && top->watch.filter.hides_user)
        return error_set(err, "-K and -U together would leave out every sample");
    if (capture_options->delay == CAPTURE_NO_START)
        return error_set(err, "-D -1 waits for --control, which only record and stat have");
    top->watch.filter.options = top->inputs.filter;
    top->chose_target = *command || !capture_options_follows_command(capture_options) || target->whole_cpus ||
                        target->cpus.count || capture_options->cgroups || capture_options->user;
    target->whole_cpus |= !top->chose_target;
    return capture_options_resolve(capture_options, command, err);
}

static bool prepare(struct top *top, char **command, struct error *err)
{
    if (*command && !top->plain && !child_output_open(&top->child_output, &top->live.command, err))
        return false;
    top->live.may_preempt = true;
    if (!live_capture_open(&top->live, command, &top->warnings, err))
        return false;
    live_capture_say_limits(&top->live);
    target_describe(&top->name, &top->capture_options.target, top->capture_options.cgroups);
    watch_open(&top->watch, &top->live.capture, buffer_terminate(&top->name));
    return true;
}

static bool print_tables(struct top *top, struct error *err)
{
    const struct watch *watch = &top->watch;
    size_t lines = top->output.lines / MAX(watch->source.events.count, 1);
    size_t fitting = lines > LINES_AROUND_TABLE ? lines - LINES_AROUND_TABLE : DEFAULT_ROWS;
    AUTO_BUFFER struct buffer text = {0};
    ranking_text_tables(&text, &watch->live.profile, &watch->source, &watch->browser.style,
                        top->rows    ? top->rows
                        : top->plain ? fitting
                                     : MIN(fitting, DEFAULT_ROWS));
    return output_write(&top->output, &text, err);
}

static bool refresh_if_due(void *context, struct error *err)
{
    struct top *top = context;
    if (!watch_advance(&top->watch, false))
        return true;
    WITH_LOCK(&top->watch.lock);
    if (top->watch.browser.paused)
        return true;
    if (top->refreshes_left && --top->refreshes_left == 0) {
        top->has_counted = true;
        capture_interrupt(&top->live.capture);
    }
    if (top->plain)
        return print_tables(top, err);
    browser_update(&top->watch.browser);
    eventfd_write(top->redraw_fd, 1);
    return true;
}

static void begin(void *context)
{
    struct top *top = context;
    uint64_t period = top->watch.period;
    bool may_hurry = !top->plain && !top->refreshes_left;
    watch_begin(&top->watch,
                top->capture_options.delay + (may_hurry ? MIN(period, FIRST_SCREEN_AFTER) : period));
}

static bool run_capture(struct top *top, struct error *err)
{
    struct capture_client client = {&top->watch.live.consumer, refresh_if_due, .context = top,
                                    .ready = begin};
    return capture_run(&top->live.capture, &top->live.command, client, err);
}

/* The terminal is written to outside the lock, so that a slow one holds up no counting. */
static void *browse(void *context)
{
    struct top *top = context;
    struct pollfd waits[2] = {{top->redraw_fd, POLLIN, POLLIN}};
    for (int key = TERMINAL_NO_KEY; !top->has_ended && !top->has_quit;) {
        eventfd_t ignored;
        if (waits[0].revents)
            eventfd_read(top->redraw_fd, &ignored);
        if (waits[1].revents)
            child_output_take(&top->child_output);
        if (key != TERMINAL_NO_KEY || waits[0].revents) {
            WITH_LOCK(&top->watch.lock);
            top->has_quit = !browser_take_key(&top->watch.browser, key);
            browser_screen_draw(&top->watch.browser, &top->terminal);
        }
        waits[1] = (struct pollfd){top->child_output.fd, POLLIN};
        if (!top->has_ended && !top->has_quit)
            key = terminal_wait(&top->terminal, waits, countof(waits));
    }
    capture_interrupt(&top->live.capture);
    return NULL;
}

static bool run_with_screen(struct top *top, struct error *err)
{
    AUTO_CLOSE int redraw_fd = top->redraw_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (redraw_fd < 0)
        return error_system(err, errno, "cannot start the browser");
    if (!terminal_open(&top->terminal, err))
        return false;
    pthread_t thread;
    int code = thread_start(&thread, browse, top);
    bool done = code ? thread_explain_failure(code, err) : run_capture(top, err);
    top->has_ended = true;
    eventfd_write(redraw_fd, 1);
    if (!code)
        pthread_join(thread, NULL);
    terminal_close(&top->terminal);
    return done;
}

static bool show(struct top *top, struct error *err)
{
    top->output = output_standard();
    if (!(top->plain ? run_capture(top, err) : run_with_screen(top, err)))
        return err->code == EPIPE;
    if (top->has_quit || (top->plain ? top->has_counted : top->live.command.interrupted_by))
        return true;
    /* It ended by itself, so leave its last state behind. */
    child_output_show(&top->child_output);
    if (!top->has_counted)
        watch_advance(&top->watch, true);
    return print_tables(top, err) || err->code == EPIPE;
}

static int run(struct top *top, char **command)
{
    struct error err;
    top->plain |= !terminal_is_usable();
    if (top->plain && top->wants_screen)
        console_say("--tui needs a terminal, so these are plain tables");
    bool prepared = prepare(top, command, &err);
    if (!prepared && !top->chose_target && err.code == EACCES &&
        !rights_are_lacking(top->capture_options.catalog.kernel, PARANOIA_OWN_PROGRAMS))
        (void)error_hint(&err,
                         "try: sudo ringside top; or, for a program of your own: ringside top -p PID, or "
                         "ringside top -- COMMAND");
    bool done = prepared && show(top, &err);
    int status = done ? top->live.command.status : live_capture_fail(&top->live.command, &err);
    command_end(&top->live.command);
    child_output_show(&top->child_output);
    if (done) {
        console_warnings(&top->warnings, top->verbose);
        live_capture_say_command(&top->live);
    }
    return status;
}

int top_main(int argc, char **argv)
{
    struct top top = {.watch = {.period = NS_PER_SECOND},
                      .live = {&top.capture_options, argc, argv},
                      .child_output.fd = -1};
    capture_options_open(&top.capture_options);
    top.capture_options.node_naming = NODE_NAMING_IF_SAFE;
    struct option_group sampling = capture_options_group(&top.capture_options);
    sampling.table = sampling_options;
    const struct option_group groups[] = {sampling, {options, take_option, &top}};
    const struct usage usage = {
        "top",
        " [-- COMMAND [ARGUMENT]...]",
        "Shows where time is going now: on the whole machine, in running processes, or in a\n"
        "command. A sample's weight halves every two refreshes. Keys sort, search, zoom and\n"
        "open callers and callees; ? lists them, and q quits.",
        "  sudo ringside top\n"
        "  ringside top -p 1234\n"
        "  ringside top -- ./server --port 8080\n"
        "  ringside top --stdio -d 5 --count 12 -p 1234 > minute.txt\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS, first = options_parse(&usage, argc, argv, &status);
    struct error err;
    if (first >= 0)
        status = resolve_options(&top, argv + first, &err) ? run(&top, argv + first)
                                                           : options_refuse(&usage, &err);
    watch_close(&top.watch);
    filter_free(&top.inputs.filter);
    live_capture_close(&top.live);
    child_output_close(&top.child_output);
    buffer_free(&top.name);
    warnings_free(&top.warnings);
    capture_options_close(&top.capture_options);
    return status;
}
