/* The snapshot as text. It uses only the public functions, and so shows how to write another format. */
#include "base/macros.h"

#include <ringside/trace.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define DEEPEST_INDENT 32
#define DATA_BYTES_SHOWN 32

static void print_time(FILE *out, const char *label, uint64_t time)
{
    fprintf(out, "%s%" PRIu64 ".%09" PRIu64, label, time / NS_PER_SECOND, time % NS_PER_SECOND);
}

static void print_heading(FILE *out, const struct ringside_trace_stats *stats)
{
    if (stats->worst_end) {
        fprintf(out, "# latency: %.3f us", (double)stats->worst_latency / 1e3);
        print_time(out, ", start: ", stats->worst_start);
        print_time(out, ", end: ", stats->worst_end);
        fputc('\n', out);
    }
    if (stats->refused)
        fprintf(out, "# note: the swap was refused, since %s; any events below are from an earlier one\n",
                stats->refused == -EBUSY ? "the snapshot was being read" : "a commit was in progress");
    if (stats->corrupt)
        fputs("# note: a lane found itself corrupt, and all lanes are disabled\n", out);
    fputs("#   TID CPU             TIME    SINCE (us)  EVENT\n", out);
}

static void print_event(FILE *out, const struct ringside_event *event, uint64_t first_time)
{
    static const char *const kinds[] = {"", "begin ", "end", "mark ", "data ", "note: "};
    if (event->lost)
        fprintf(out, "# note: up to %" PRIu64 " events of thread %d are missing here\n", event->lost,
                event->tid);
    fprintf(out, "%7d %3d %6" PRIu64 ".%09" PRIu64 " %13.3f  %*s%s", event->tid, event->cpu,
            event->time / NS_PER_SECOND, event->time % NS_PER_SECOND,
            (double)(int64_t)(event->time - first_time) / 1e3, 2 * (int)MIN(event->depth, DEEPEST_INDENT), "",
            kinds[event->kind]);
    for (size_t i = 0; i < event->name_length; i++) {
        unsigned char byte = (unsigned char)event->name[i];
        fprintf(out, byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
    }
    if (event->kind == RINGSIDE_EVENT_MARK)
        fprintf(out, " = %" PRId64, event->value);
    if (event->kind == RINGSIDE_EVENT_DATA)
        fprintf(out, " [%zu]", event->data_size);
    for (size_t i = 0; i < MIN(event->data_size, DATA_BYTES_SHOWN); i++)
        fprintf(out, " %02x", ((const uint8_t *)event->data)[i]);
    fputs(event->data_size > DATA_BYTES_SHOWN ? " ...\n" : "\n", out);
}

static void print_snapshot(FILE *out, struct ringside_reader *reader)
{
    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
    print_heading(out, &stats);
    const struct ringside_event *event = ringside_reader_next(reader);
    for (uint64_t first_time = event ? event->time : 0; event; event = ringside_reader_next(reader))
        print_event(out, event, first_time);
}

int ringside_trace_print(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (!out) {
        int code = errno;
        if (copy >= 0)
            close(copy);
        return -code;
    }
    struct ringside_reader *reader;
    int result = ringside_reader_open(&reader, RINGSIDE_SNAPSHOT);
    if (result == 0)
        print_snapshot(out, reader);
    ringside_reader_close(reader);
    if (result == 0 && (fflush(out) != 0 || ferror(out)))
        result = errno ? -errno : -EIO;
    fclose(out);
    return result;
}
