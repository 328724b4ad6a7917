#include "capture/usertrace/lane_reader.h"

#include "base/file.h"
#include "capture/target/procfs.h"
#include "event/open_spans.h"
#include "lib/trace/page.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

_Static_assert((int)SYNTHETIC_BEGIN == RINGSIDE_EVENT_BEGIN && (int)SYNTHETIC_NOTE == RINGSIDE_EVENT_NOTE,
               "the kinds are numbered alike");

/* An event that claims to be this much later than the clock is not one. */
#define LATEST_PLAUSIBLE (3600 * NS_PER_SECOND)

#define BATCH_SIZE (256 * KIB)

struct buffer_reader {
    struct page_source source;
    struct page_cursor cursor;
    uint64_t last_ticks;
    size_t pages_left; /* in this pass */
    uint64_t reserved; /* when this pass began */
    struct page_copy copy;
};

struct lane_reader {
    const struct traced *traced;
    uint8_t *memory; /* NULL if it could not be mapped */
    size_t size;
    struct buffer_reader buffers[2];
    int32_t inner_tid, tid, cpu; /* the tid is -1 for a thread that is not recorded, and 0 if unknown */
    uint64_t last_time, lost;
    span_stack open;
    bool started, damaged;
};

struct lane_reader *lane_reader_open(const struct traced *traced, uint64_t entry, bool from_now)
{
    struct lane_reader *reader = memory_new(struct lane_reader);
    uint64_t offset = entry & ~(uint64_t)(LAYOUT_UNIT - 1);
    unsigned bits = (unsigned)(entry - offset);
    bool valid = bits >= LAYOUT_MIN_BUFFER_BITS && bits <= LAYOUT_MAX_BUFFER_BITS &&
                 offset >= LAYOUT_FIRST_LANE_OFFSET &&
                 range_within(offset, layout_lane_size(bits), traced->size);
    void *memory = valid
                       ? mmap(NULL, layout_lane_size(bits), PROT_READ, MAP_SHARED, traced->fd, (off_t)offset)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) {
        warnings_add(traced->warnings, "process %d: a lane of its trace is left out: %s", traced->pid,
                     valid ? strerror(errno) : "its place in the file is damaged");
        reader->damaged = true;
        return reader;
    }
    *reader = (struct lane_reader){traced, memory, layout_lane_size(bits)};
    for (size_t i = 0; i < countof(reader->buffers); i++) {
        struct buffer_reader *buffer = &reader->buffers[i];
        buffer->source = page_source_of(memory, bits, i);
        if (!from_now)
            continue;
        page_fetch(&buffer->source, &buffer->cursor, PAGE_LATEST, &buffer->copy);
        buffer->cursor.dropped = load_relaxed(&buffer->source.shared->dropped);
        buffer->copy.end = 0;
    }
    return reader;
}

void lane_reader_close(struct lane_reader *reader)
{
    if (reader->memory)
        munmap(reader->memory, reader->size);
    vector_free(&reader->open);
    free(reader);
}

static void emit(struct lane_reader *reader, const struct trace_pass *pass, const struct synthetic *synthetic)
{
    struct sideband_stamp stamp = pass->stamp;
    stamp.identity.tid = reader->tid;
    stamp.identity.cpu = reader->cpu;
    stamp.identity.time = reader->last_time;
    if (reader->started && reader->tid > 0)
        synthetic_encode(pass->out, synthetic, &stamp);
}

/* Spans that were open when sampling began are given a begin there. */
static void start(struct lane_reader *reader, const struct trace_pass *pass)
{
    reader->started = true;
    reader->last_time = MAX(reader->last_time, pass->since);
    vector_each (span, &reader->open) {
        reader->last_time++;
        emit(reader, pass,
             &(struct synthetic){SYNTHETIC_BEGIN, span->depth,
                                 .name = bytes_of(span->name, span->name_length)});
    }
}

static void emit_loss(struct lane_reader *reader, const struct trace_pass *pass)
{
    struct synthetic loss = {SYNTHETIC_LOST, .value = (int64_t)MIN(reader->lost, INT64_MAX)};
    int32_t tid = reader->tid;
    if (!tid) {
        reader->tid = pass->stamp.identity.pid;
        loss.depth = SYNTHETIC_DEEPEST;
    }
    /* Right after the last good event, since the spans that were open then may have ended at once. */
    reader->last_time++;
    emit(reader, pass, &loss);
    reader->tid = tid;
    reader->lost = reader->open.count = 0;
}

/* A program in a pid namespace knows its threads by other numbers. Returns 0 for one that has gone. */
static int32_t find_thread(const struct traced *traced, int32_t inner_tid)
{
    int32_t pid = traced->pid;
    if (traced->inner_pid == pid || traced->inner_pid == inner_tid)
        return traced->inner_pid == pid ? inner_tid : pid;
    AUTO_VECTOR int_vector tids = {0};
    procfs_threads(pid, &tids);
    for (size_t i = tids.count; i--;) {
        AUTO_FREE char *status = file_read_line(AT_FDCWD, "/proc/%d/task/%d/status", pid, tids.items[i]);
        char *line = status ? strstr(status, "\nNSpid:\t") : NULL;
        if (!line)
            continue;
        *strchrnul(line + 1, '\n') = 0;
        if (strtol(strrchr(line, '\t'), NULL, 10) == inner_tid)
            return tids.items[i];
    }
    return 0;
}

static bool is_recorded(const struct target *target, int32_t pid, int32_t tid)
{
    return target->whole_cpus || !target->no_inherit || tid == target->command_pid ||
           int_vector_has(&target->tids, tid) || int_vector_has(&target->pids, pid);
}

static void change_thread(struct lane_reader *reader, const struct trace_pass *pass, int32_t inner_tid)
{
    int32_t tid = find_thread(reader->traced, inner_tid);
    reader->inner_tid = inner_tid;
    reader->tid = is_recorded(pass->target, pass->stamp.identity.pid, tid) ? tid : -1;
    reader->open.count = 0;
}

static void pair_up(struct lane_reader *reader, struct synthetic *event)
{
    const struct open_span *begun = NULL;
    for (const struct open_span *span; (span = span_stack_pop(&reader->open, event->depth));)
        begun = span;
    if (event->kind == SYNTHETIC_BEGIN) {
        span_stack_push(&reader->open, event, reader->last_time);
    } else if (begun && begun->depth == event->depth && event->depth < LAYOUT_DEEPEST) {
        event->name = bytes_of(begun->name, begun->name_length);
        event->value = (int64_t)(reader->last_time - begun->time);
    } else {
        event->value = -1;
    }
}

static void take_event(struct lane_reader *reader, const struct trace_pass *pass,
                       struct buffer_reader *buffer)
{
    struct ringside_event event;
    page_take(&buffer->copy, &event);
    /* Behind a write that was cut short lies what the page held a lap ago. */
    if (pass->last && event.time < buffer->last_ticks &&
        buffer->cursor.position > load_relaxed(&buffer->source.shared->committed))
        return;
    buffer->last_ticks = event.time;
    uint64_t time = ticks_to_time(pass->scale, event.time);
    if (!reader->inner_tid) {
        change_thread(reader, pass, event.tid);
        reader->last_time = time - 2;
    }
    reader->cpu = event.cpu;
    if (!reader->started && time >= pass->since) {
        if (reader->lost)
            reader->open.count = 0;
        start(reader, pass);
    }
    if (reader->lost && (reader->tid || event.tid != reader->inner_tid))
        emit_loss(reader, pass);
    if (event.tid != reader->inner_tid)
        change_thread(reader, pass, event.tid);
    reader->lost += !reader->tid;

    /* No two events of a thread share a time, so any sort by time keeps their order. */
    reader->last_time = MAX(time, reader->last_time + 1);
    struct synthetic synthetic = {(enum synthetic_kind)event.kind, (uint16_t)event.depth, event.value,
                                  bytes_of(event.name, event.name_length),
                                  bytes_of(event.data, event.data_size)};
    if (synthetic.kind == SYNTHETIC_BEGIN || synthetic.kind == SYNTHETIC_END)
        pair_up(reader, &synthetic);
    emit(reader, pass, &synthetic);
}

/* Whether the buffer has an event for this pass. */
static bool fill(struct lane_reader *reader, const struct trace_pass *pass, struct buffer_reader *buffer)
{
    struct page_copy *copy = &buffer->copy;
    while (!page_has_event(copy) && buffer->pages_left) {
        enum page_result result =
            page_fetch(&buffer->source, &buffer->cursor, pass->last ? PAGE_ABANDONED : PAGE_RACING, copy);
        reader->damaged |= result == PAGE_DAMAGED;
        buffer->pages_left = result == PAGE_COPIED ? buffer->pages_left - 1 : 0;
        if (result == PAGE_COPIED)
            reader->lost += copy->overwritten + copy->dropped;
    }
    if (!page_has_event(copy) || page_next_ticks(copy) <= pass->scale->latest.ticks)
        return page_has_event(copy);
    bool plausible =
        ticks_to_time(pass->scale, page_next_ticks(copy)) - pass->scale->latest.time < LATEST_PLAUSIBLE;
    reader->damaged |= !plausible;
    return false;
}

/* A page's header counts the drops before it, but no page may follow the last ones. */
static void count_last_drops(struct lane_reader *reader, struct buffer_reader *buffer, bool last)
{
    uint64_t dropped = load_acquire(&buffer->source.shared->dropped);
    bool caught_up = !page_has_event(&buffer->copy) &&
                     load_relaxed(&buffer->source.shared->reserved) == buffer->cursor.position;
    if ((caught_up || last) && dropped > buffer->cursor.dropped) {
        reader->lost = saturating_add(reader->lost, dropped - buffer->cursor.dropped);
        buffer->cursor.dropped = dropped;
    }
}

/* A blocked thread leaves no other sign of how long the recording went on. */
static void note_open_span(struct lane_reader *reader, const struct trace_pass *pass)
{
    static const char text[] = "the recording ended inside this span";
    if (!reader->open.count || !thread_can_be_signalled(pass->stamp.identity.pid, reader->tid))
        return;
    reader->last_time = MAX(reader->last_time + 1, pass->scale->latest.time);
    uint16_t depth = vector_last(&reader->open)->depth + 1;
    emit(reader, pass, &(struct synthetic){SYNTHETIC_NOTE, depth, .name = bytes_of(text, strlen(text))});
}

static void end_pass(struct lane_reader *reader, const struct trace_pass *pass)
{
    for (size_t i = 0; i < countof(reader->buffers) && !reader->damaged; i++)
        count_last_drops(reader, &reader->buffers[i], pass->last);
    if (!reader->started && pass->since <= pass->scale->latest.time)
        start(reader, pass);
    if (reader->lost || reader->damaged) {
        /* What is dated before the last round would reach readers too late. */
        reader->last_time = MAX(reader->last_time, pass->scale->latest.time);
        emit_loss(reader, pass);
    }
    if (pass->runs_on)
        note_open_span(reader, pass);
}

/* A write that a swap has overtaken is older than what the other buffer holds, which must wait for it. */
static bool is_awaited(const struct buffer_reader *buffer, const struct trace_pass *pass)
{
    return !pass->last && !page_has_event(&buffer->copy) && buffer->cursor.position < buffer->reserved;
}

bool lane_reader_read(struct lane_reader *reader, const struct trace_pass *pass, bool (*flush)(void *context),
                      void *context)
{
    if (reader->damaged)
        return true;
    struct buffer_reader *one = &reader->buffers[0], *other = &reader->buffers[1];
    /* A bufferful and the page that was cut in two hold all that was there when the pass began. */
    for (struct buffer_reader *buffer = one; buffer <= other; buffer++) {
        buffer->pages_left = buffer->source.size / LAYOUT_PAGE + 2;
        buffer->reserved = load_relaxed(&buffer->source.shared->reserved);
    }
    for (;;) {
        if (pass->out->size >= BATCH_SIZE && !flush(context))
            return false;
        bool in_one = fill(reader, pass, one), in_other = fill(reader, pass, other);
        if (reader->damaged || !(in_one || in_other) || is_awaited(one, pass) || is_awaited(other, pass))
            break;
        bool takes_one =
            !in_other || (in_one && page_next_ticks(&one->copy) <= page_next_ticks(&other->copy));
        take_event(reader, pass, takes_one ? one : other);
    }
    end_pass(reader, pass);
    if (reader->damaged)
        warnings_add(reader->traced->warnings,
                     "process %d: a lane of its trace is damaged, and was read no further",
                     reader->traced->pid);
    return true;
}
