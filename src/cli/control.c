#include "cli/control.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/capture.h"
#include "cli/console.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define READ_SIZE (4 * KIB)

/* A command need not end in a newline, so one without it is complete after this long. */
#define REST_OF_LINE_MS 20

static const char *const verbs[] = {"enable", "disable", "evlist", "snapshot", "stop", "ping"};

static const struct option options[] = {
    {OPTION_LONG_ONLY, "control", ARGUMENT_REQUIRED, "CHANNEL",
     "obey enable, disable, snapshot, stop, ping and evlist\n"
     "from fifo:PATH[,ACK_PATH] or fd:N[,ACK_N]"},
    {0},
};

void control_open(struct control *control)
{
    *control = (struct control){-1, -1};
}

void control_close(struct control *control)
{
    file_close(&control->fd);
    file_close(&control->ack_fd);
    buffer_free(&control->input);
    buffer_free(&control->line);
}

/* With both ends open, this does not wait for the other side, which may come and go. */
static bool open_fifo(const char *path, int *fd, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        (void)error_system(err, errno, "--control cannot open '%s'", path);
        return error_hint(err, "make it first, with mkfifo");
    }
    if (!S_ISFIFO(status.st_mode))
        return error_set(err, "--control needs a FIFO, as mkfifo makes, and '%s' is none", path);
    *fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return *fd >= 0 || error_system(err, errno, "--control cannot open '%s'", path);
}

/* Our own descriptors close on exec, and so are told from those that we were given. */
static bool borrow_descriptor(const char *text, int mode, int *fd, struct error *err)
{
    uint64_t number;
    if (!options_number("--control fd:", text, 0, INT32_MAX, &number, err))
        return false;
    int given_mode = fcntl((int)number, F_GETFL) & O_ACCMODE;
    if (fcntl((int)number, F_GETFD) != 0 || (given_mode != mode && given_mode != O_RDWR))
        return error_set(err, "--control: descriptor %s is not open for %s", text,
                         mode == O_RDONLY ? "reading" : "writing");
    *fd = fcntl((int)number, F_DUPFD_CLOEXEC, 0);
    return *fd >= 0 || error_system(err, errno, "--control cannot use descriptor %s", text);
}

static bool is_one_fifo(int fd, int other)
{
    struct stat first, second;
    return fstat(fd, &first) == 0 && fstat(other, &second) == 0 && S_ISFIFO(first.st_mode) &&
           file_status_is_same(&first, &second);
}

static bool take_option(void *settings, int id, const char *value, struct error *err)
{
    (void)id;
    struct control *control = settings;
    AUTO_FREE char *copy = memory_string(value);
    char *rest = copy;
    const char *kind = strsep(&rest, ":"), *first = strsep(&rest, ",");
    bool is_fifo = text_equal(kind, "fifo");
    if (!first || !(is_fifo || text_equal(kind, "fd")))
        return error_set(err, "--control takes fifo:PATH[,ACK_PATH] or fd:N[,ACK_N], not '%s'", value);
    if (control->is_given)
        return error_set(err, "--control can be given only once");
    control->is_given = true;
    if (!(is_fifo ? open_fifo(first, &control->fd, err)
                  : borrow_descriptor(first, O_RDONLY, &control->fd, err)))
        return false;
    if (!rest || !*rest)
        return true;
    if (!(is_fifo ? open_fifo(rest, &control->ack_fd, err)
                  : borrow_descriptor(rest, O_WRONLY, &control->ack_fd, err)))
        return false;
    return !is_one_fifo(control->fd, control->ack_fd) ||
           error_set(err, "--control needs a second FIFO for its acks, or it would read them itself");
}

struct option_group control_options(struct control *control)
{
    return (struct option_group){options, take_option, control};
}

void control_say_start(const struct control *control, uint64_t delay)
{
    if (delay == CAPTURE_NO_START && !control->is_quiet)
        console_say("Events disabled%s",
                    control->is_given ? "" : ", and without --control nothing can enable them");
}

static bool is_ready(int fd, short events, int milliseconds)
{
    return fd >= 0 && poll(&(struct pollfd){fd, events}, 1, milliseconds) > 0;
}

static bool ends_command(uint8_t byte)
{
    return byte == '\n' || byte == '\0';
}

void control_read(struct control *control)
{
    struct buffer *input = &control->input;
    if (input->size)
        return;
    while (is_ready(control->fd, POLLIN, input->size ? REST_OF_LINE_MS : 0)) {
        /* Past the first read, only the rest of the last line is wanted. */
        size_t wanted = input->size ? 1 : READ_SIZE;
        ssize_t size = read(control->fd, buffer_room(input, wanted), wanted);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            file_close(&control->fd);
        if (size <= 0)
            return;
        input->size += (size_t)size;
        if (ends_command(input->data[input->size - 1]) || input->size >= 2 * READ_SIZE)
            return;
    }
}

/* Returns it without the space around it. */
static char *take_line(struct control *control)
{
    struct buffer *input = &control->input;
    const char *text = buffer_terminate(input);
    size_t length = strcspn(text, "\n"), start = strspn(text, " \t\r"), end = length;
    while (end > start && strchr(" \t\r", text[end - 1]))
        end--;
    control->line.size = 0;
    buffer_add(&control->line, text + start, end - start);
    buffer_drop_front(input, MIN(length + 1, input->size));
    return buffer_terminate(&control->line);
}

static bool parse_request(const char *line, struct control_request *request)
{
    size_t length = strcspn(line, " \t");
    const char *argument = line[length] ? line + length + strspn(line + length, " \t") : NULL;
    for (enum control_verb verb = 0; verb < countof(verbs); verb++) {
        if (strlen(verbs[verb]) == length && text_starts_with(line, verbs[verb])) {
            *request = (struct control_request){verb, argument};
            return !argument || verb < CONTROL_SNAPSHOT;
        }
    }
    return false;
}

/* As in perf, what is no command gets no ack. */
bool control_next(struct control *control, struct control_request *request)
{
    while (control->input.size) {
        const char *line = take_line(control);
        if (parse_request(line, request))
            return true;
        if (*line)
            console_say("--control takes enable [EVENT], disable [EVENT], snapshot, stop, ping and evlist; "
                        "not '%.80s'",
                        line);
    }
    return false;
}

/* perf writes the NUL too, and its clients read five bytes. One that reads none must not hold us up. */
void control_ack(const struct control *control)
{
    static const char ack[] = "ack\n";
    if (is_ready(control->ack_fd, POLLOUT, 0))
        file_write(control->ack_fd, bytes_of(ack, sizeof ack));
}

/* The words are perf's. */
void control_say_switch(const struct control *control, struct control_request request, bool found)
{
    if (!found && request.argument)
        console_say("failed: can't find '%s' event; evlist lists them", request.argument);
    else if (!control->is_quiet && request.argument)
        console_say("Event %s %sd", request.argument, verbs[request.verb]);
    else if (!control->is_quiet)
        console_say("Events %sd", verbs[request.verb]);
}

void control_list_events(const struct events *events, const char *flag)
{
    static const char *const flags[] = {[EVLIST_ATTRS] = "-v", [EVLIST_GROUPS] = "-g", [EVLIST_RATES] = "-F"};
    for (enum evlist_style style = 0; style < countof(flags); style++) {
        if (text_compare(flag, flags[style]) != 0)
            continue;
        AUTO_BUFFER struct buffer text = {0};
        evlist_text(&text, events, style);
        file_write(STDERR_FILENO, buffer_bytes(&text));
        return;
    }
    console_say("evlist takes -v, -g or -F, not '%s'", flag);
}
