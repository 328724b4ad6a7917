/* The snapshot as text. It uses only the public functions, and so shows how to write another format. */
#include "base/macros.h"

#include <ringside/trace.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_INDENT 32
#define DATA_BYTES_SHOWN 32

#define MAX_PIECE 256

/* Unlike a stdio stream, it needs no closing, so a thread may be cancelled while it waits to write. */
struct printer {
    int fd, error;
    size_t used;
    char text[4096];
};

static void flush(struct printer *out)
{
    for (size_t done = 0; done < out->used && !out->error;) {
        ssize_t size = write(out->fd, out->text + done, out->used - done);
        if (size >= 0)
            done += (size_t)size;
        else if (errno != EINTR)
            out->error = errno;
    }
    out->used = 0;
}

PRINTF_LIKE(2) static void put(struct printer *out, const char *format, ...)
{
    if (sizeof out->text - out->used < MAX_PIECE)
        flush(out);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out->text + out->used, MAX_PIECE, format, arguments);
    va_end(arguments);
    out->used += (size_t)MIN(MAX(length, 0), MAX_PIECE - 1);
}

static const char *refusal_text(int64_t refused)
{
    if (refused == -ENOMEM)
        return "there was no memory for a spare buffer";
    return refused == -EBUSY ? "the snapshot was being read" : "a commit was in progress";
}

static void print_time(struct printer *out, const char *label, uint64_t time)
{
    put(out, "%s%" PRIu64 ".%09" PRIu64, label, time / NS_PER_SECOND, time % NS_PER_SECOND);
}

static void print_heading(struct printer *out, const struct ringside_trace_stats *stats)
{
    if (stats->worst_end) {
        put(out, "# latency: %.3f us", (double)stats->worst_latency / 1e3);
        print_time(out, ", start: ", stats->worst_start);
        print_time(out, ", end: ", stats->worst_end);
        put(out, "\n");
    }
    if (stats->refused)
        put(out, "# note: the swap was refused, since %s; any events below are from an earlier one\n",
            refusal_text(stats->refused));
    if (stats->corrupt)
        put(out, "# note: a lane found itself corrupt, and all lanes are disabled\n");
    put(out, "#   TID CPU             TIME    SINCE (us)  EVENT\n");
}

static void print_event(struct printer *out, const struct ringside_event *event, uint64_t first_time)
{
    static const char *const kinds[] = {"", "begin ", "end", "mark ", "data ", "note: "};
    if (event->lost)
        put(out, "# note: up to %" PRIu64 " events of thread %d are missing here\n", event->lost, event->tid);
    put(out, "%7d %3d %6" PRIu64 ".%09" PRIu64 " %13.3f  %*s%s", event->tid, event->cpu,
        event->time / NS_PER_SECOND, event->time % NS_PER_SECOND,
        (double)(int64_t)(event->time - first_time) / 1e3, 2 * (int)MIN(event->depth, MAX_INDENT), "",
        kinds[event->kind]);
    for (size_t i = 0; i < event->name_length; i++) {
        unsigned char byte = (unsigned char)event->name[i];
        put(out, byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
    }
    if (event->kind == RINGSIDE_EVENT_MARK)
        put(out, " = %" PRId64, event->value);
    if (event->kind == RINGSIDE_EVENT_DATA)
        put(out, " [%zu]", event->data_size);
    for (size_t i = 0; i < MIN(event->data_size, DATA_BYTES_SHOWN); i++)
        put(out, " %02x", ((const uint8_t *)event->data)[i]);
    put(out, "%s\n", event->data_size > DATA_BYTES_SHOWN ? " ..." : "");
}

static void print_snapshot(struct printer *out, struct ringside_reader *reader)
{
    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
    print_heading(out, &stats);
    const struct ringside_event *event = ringside_reader_next(reader);
    for (uint64_t first_time = event ? event->time : 0; event && !out->error;
         event = ringside_reader_next(reader))
        print_event(out, event, first_time);
    flush(out);
}

static void close_reader(void *reader)
{
    ringside_reader_close(reader);
}

int ringside_trace_print(int fd)
{
    struct ringside_reader *reader;
    int result = ringside_reader_open(&reader, RINGSIDE_SNAPSHOT);
    if (result < 0)
        return result;
    struct printer out = {fd};
    pthread_cleanup_push(close_reader, reader);
    print_snapshot(&out, reader);
    pthread_cleanup_pop(1);
    return -out.error;
}
