#include "view/text/latency_trace.h"

#include "base/text.h"
#include "view/text/latency_summary.h"

#include <inttypes.h>

#define MAX_SHARES 5
#define BRIEF_EVENTS 8
#define BRIEF_TRACES 6
#define BRIEF_ARGUMENTS_WIDTH 80
#define COMM_WIDTH 15
#define NS_PER_US 1000

static const char legend[] = "#                         _------=> CPU#\n"
                             "#                        / _-----=> irqs-off/BH-disabled\n"
                             "#                       | / _----=> need-resched\n"
                             "#                       || / _---=> hardirq/softirq\n"
                             "#                       ||| / _--=> preempt-depth\n"
                             "#                       |||| / _-=> migrate-disable\n"
                             "#                       ||||| /     delay\n"
                             "#           cmd pid     ||||||  time |  event\n";

static void add_task(struct buffer *out, const char *comm, int32_t tid)
{
    text_add_printable(out, tid ? comm : "<idle>");
    buffer_format(out, "-%d", tid);
}

static void add_priority(struct buffer *out, int32_t priority)
{
    if (priority < 0)
        buffer_text(out, " (deadline)");
    else if (priority < INTERVAL_MIN_ORDINARY_PRIORITY)
        buffer_format(out, " (rt_prio %d)", INTERVAL_MIN_ORDINARY_PRIORITY - 1 - priority);
    else if (priority != INTERVAL_NO_PRIORITY)
        buffer_format(out, " (nice %d)", priority - INTERVAL_MIN_ORDINARY_PRIORITY - 20);
}

static void add_end(struct latency_names *names, struct buffer *out, const struct window_trace *trace,
                    bool is_start)
{
    const struct interval *interval = &trace->window->interval;
    const struct trace_line *line = is_start ? trace->opening : trace->closing;
    const struct instant *at = is_start ? &interval->start : &interval->end;
    buffer_text(out, is_start ? "#  => started at: " : "#  => ended at:   ");
    size_t before = out->size;
    if (line) {
        at = &line->hit.at;
        latency_event_add_place(names, out, line);
    }
    if (!is_start && interval_is_open(interval))
        buffer_format(out, "(still open %s)", latency_ending_text(interval->ending));
    if (out->size == before)
        text_add_printable(out, *trace->window->name ? trace->window->name : "?");
    buffer_format(out, ", at %" PRIu64 ".%06" PRIu64, at->time / NS_PER_SECOND,
                  at->time % NS_PER_SECOND / NS_PER_US);
    if (at->cpu >= 0 && (is_start || !interval_is_open(interval)))
        buffer_format(out, " on CPU %d", at->cpu);
    buffer_char(out, '\n');
}

static void add_waker(struct buffer *out, const struct window_trace *trace)
{
    const struct trace_line *line = trace->opening;
    int64_t flags = line ? hit_number(&line->hit, HIT_FLAGS) : 0;
    buffer_text(out, "#  => woken by:   ");
    if (flags & (FLAG_HARD_IRQ | FLAG_SOFT_IRQ | FLAG_NMI))
        buffer_text(out, flags & (FLAG_HARD_IRQ | FLAG_NMI) ? "an interrupt, during "
                                                            : "a soft interrupt, during ");
    add_task(out, line ? line->comm : "?", trace->window->interval.start.tid);
    buffer_char(out, '\n');
}

static void add_shares(struct buffer *out, const struct window_trace *trace)
{
    for (size_t i = 0; i < MIN(trace->holders.all.count, MAX_SHARES); i++) {
        const struct trace_share *holder = &trace->holders.all.items[i];
        buffer_format(out, "#  => CPU held by: ");
        add_task(out, *holder->task.comm ? holder->task.comm : "?", holder->task.id);
        if (holder->task.id)
            add_priority(out, holder->task.priority);
        buffer_format(out, " for %s\n", latency_text(holder->amount).text);
    }
    if (trace->blocked)
        buffer_format(out, "#  => blocked for %s\n", latency_text(trace->blocked).text);
    if (trace->preempted)
        buffer_format(out, "#  => preempted for %s\n", latency_text(trace->preempted).text);
    if (trace->samples)
        buffer_format(out, "#  => %" PRIu64 " sample%s:\n", trace->samples, trace->samples == 1 ? "" : "s");
    for (size_t i = 0; i < MIN(trace->functions.all.count, MAX_SHARES); i++) {
        const struct trace_share *function = &trace->functions.all.items[i];
        buffer_format(out, "#     %5.1f%%  ", 100 * (double)function->amount / (double)trace->samples);
        text_add_printable(out, function->name);
        buffer_char(out, '\n');
    }
}

static void add_gaps(struct buffer *out, const struct window *window)
{
    static const struct {
        unsigned gap;
        const char *why;
    } reasons[] = {
        {GAP_TOO_LONG, "it began before the history did, so its start is missing; raise --last"},
        {GAP_NO_MEMORY,
         "the history ran out of memory, so its start is missing; raise --max-memory, or lower -F"},
        {GAP_DROPPED, "worse windows took all the memory, so its events are missing; raise --max-memory"},
        {GAP_LOST, "records were lost, so some of its events may be missing; raise -m, or lower -F"},
        {GAP_THROTTLED, "the kernel throttled sampling, so some of its samples are missing; lower -F"},
    };
    for (size_t i = 0; i < countof(reasons); i++)
        if (window->gaps & reasons[i].gap)
            buffer_format(out, "#  => this window is not whole: %s\n", reasons[i].why);
    if (window->interval.ends_at_jump)
        buffer_text(out, "#  => the call went on in code without probes, so it took longer than this\n");
    if (window->interval.unconfirmed)
        buffer_text(out, "#  => no stack shows the call, so an exception or a longjmp may have left it\n");
}

static int32_t task_of(const struct interval *interval)
{
    return interval->end.tid < 0 && interval->task_id ? interval->task_id : interval->end.tid;
}

static void add_header(struct latency_names *names, struct buffer *out, const struct window_trace *trace)
{
    const struct window *window = trace->window;
    const struct interval *interval = &window->interval;
    buffer_format(out, "# latency: %s, %" PRIu64 " events", latency_text(interval_length(interval)).text,
                  trace->event_count);
    if (interval->end.cpu >= 0)
        buffer_format(out, ", CPU#%d", interval->end.cpu);
    if (interval_is_open(interval))
        buffer_text(out, ", still open: it took at least this long");
    buffer_text(out, "\n#  => task:       ");
    add_task(out, window->comm, task_of(interval));
    if (trace->kind == INTERVAL_WAKEUP)
        add_priority(out, interval->priority);
    latency_event_add_fields(names, out, "\n#  => arguments:  ", interval->arguments);
    if (trace->kind == INTERVAL_SYSCALL)
        latency_event_add_call_result(names, out, "\n#  => result:     ", interval->result);
    else
        latency_event_add_fields(names, out, "\n#  => ended with: ", interval->result);
    buffer_char(out, '\n');
    add_end(names, out, trace, true);
    add_end(names, out, trace, false);
    if (trace->kind == INTERVAL_WAKEUP)
        add_waker(out, trace);
    add_shares(out, trace);
    add_gaps(out, window);
}

/* The columns of ftrace's latency format, which only a tracepoint has. */
static void add_flags(struct buffer *out, const struct hit *hit)
{
    int64_t flags = hit->schema ? hit_number(hit, HIT_FLAGS) : 0,
            depths = hit->schema ? hit_number(hit, HIT_PREEMPT_COUNT) : 0;
    bool hard = flags & FLAG_HARD_IRQ, soft = flags & FLAG_SOFT_IRQ;
    bool now = flags & FLAG_NEED_RESCHED, preempt = flags & FLAG_PREEMPT_RESCHED,
         lazy = flags & FLAG_LAZY_RESCHED;
    buffer_char(out, ".dbD"[(flags & FLAG_IRQS_OFF ? 1 : 0) | (flags & FLAG_SOFT_IRQS_OFF ? 2 : 0)]);
    buffer_char(out, ".npNlbLB"[now | preempt << 1 | lazy << 2]);
    buffer_char(out, (flags & FLAG_NMI ? "zzZZ" : ".shH")[soft | hard << 1]);
    buffer_char(out, ".123456789abcdef"[depths & 15]);
    buffer_char(out, ".123456789abcdef"[depths >> 4 & 15]);
}

/* Marks the time until the next event. */
static char delay_mark(uint64_t delay)
{
    const char *mark = "$@*#!+ ";
    for (uint64_t limit = NS_PER_SECOND; mark[1] && delay <= limit; limit /= 10)
        mark++;
    return *mark;
}

static void add_line(struct latency_names *names, struct buffer *out, const struct window_trace *trace,
                     size_t index)
{
    const struct trace_line *line = trace->lines.items[index];
    const struct instant *at = &line->hit.at;
    uint64_t next = index + 1 < trace->lines.count && !(trace->left_out && index + 1 == trace->gap_at)
                        ? trace->lines.items[index + 1]->hit.at.time
                        : line->until;
    AUTO_BUFFER struct buffer comm = {0};
    text_add_printable(&comm, at->tid ? line->comm : "<idle>");
    size_t width = text_width(buffer_terminate(&comm));
    buffer_fill(out, ' ', COMM_WIDTH - MIN(width, COMM_WIDTH));
    buffer_format(out, "%s-%-7d ", buffer_terminate(&comm), at->tid);
    buffer_format(out, at->cpu < 0 ? "%c" : "%d", at->cpu < 0 ? '?' : at->cpu);
    add_flags(out, &line->hit);
    int64_t offset = (int64_t)(at->time - trace->window->interval.start.time);
    buffer_format(out, " %5" PRId64 "us%c: ", offset / NS_PER_US - (offset % NS_PER_US < 0),
                  delay_mark(next > line->until ? next - line->until : 0));
    latency_event_add(names, out, line);
    buffer_char(out, '\n');
}

static uint64_t delay_after(const struct window_trace *trace, size_t index)
{
    const struct trace_line *line = trace->lines.items[index];
    if (line == trace->opening || line == trace->closing)
        return UINT64_MAX;
    bool is_last = index + 1 == trace->lines.count || (trace->left_out && index + 1 == trace->gap_at);
    uint64_t next = is_last ? line->until : trace->lines.items[index + 1]->hit.at.time;
    return line->hit.at.time < trace->window->interval.start.time ? 0 : next - MIN(next, line->hit.at.time);
}

/* The interval's two ends, and the events after which most time passed. */
static void add_brief_lines(struct latency_names *names, struct buffer *out, const struct window_trace *trace)
{
    AUTO_FREE bool *chosen = memory_zeroed(trace->lines.count, sizeof *chosen);
    for (size_t round = 0; round < MIN(trace->lines.count, BRIEF_EVENTS); round++) {
        size_t best = SIZE_MAX;
        for (size_t i = 0; i < trace->lines.count; i++)
            if (!chosen[i] && (best == SIZE_MAX || delay_after(trace, i) > delay_after(trace, best)))
                best = i;
        chosen[best] = true;
    }
    if (trace->lines.count > BRIEF_EVENTS)
        buffer_text(out, "#\n# its ends, and the events after which most time passed:\n");
    if (trace->lines.count)
        buffer_text(out, strrchr(legend, '#'));
    for (size_t i = 0; i < trace->lines.count; i++)
        if (chosen[i])
            add_line(names, out, trace, i);
}

static void add_one_line(struct latency_names *names, struct buffer *out, const struct window_trace *trace,
                         size_t count, const char *input)
{
    const struct window *window = trace->window;
    const struct interval *interval = &window->interval;
    buffer_format(out, "%s# %zu of %zu: %s%s in ", trace->rank == 2 ? "\n" : "", trace->rank, count,
                  interval_is_open(interval) ? "at least " : "",
                  latency_text(interval_length(interval)).text);
    add_task(out, window->comm, task_of(interval));
    buffer_format(out, ", at %" PRIu64 ".%06" PRIu64 "%s", interval->start.time / NS_PER_SECOND,
                  interval->start.time % NS_PER_SECOND / NS_PER_US, input ? " of " : "");
    text_add_printable(out, input ? input : "");
    if (trace->kind == INTERVAL_SYSCALL) {
        buffer_text(out, ": ");
        text_add_printable(out, window->name);
    }
    AUTO_BUFFER struct buffer arguments = {0};
    latency_event_add_fields(names, &arguments, trace->kind == INTERVAL_SYSCALL ? " " : ": ",
                             interval->arguments);
    size_t size = text_fit(buffer_terminate(&arguments), &(size_t){BRIEF_ARGUMENTS_WIDTH});
    buffer_add(out, arguments.data, size);
    buffer_text(out, size < arguments.size ? "..." : "");
    buffer_char(out, '\n');
}

void latency_trace_format(struct latency_names *names, const struct window_trace *trace, size_t count,
                          const char *input, bool is_brief)
{
    struct buffer *out = &trace->window->text;
    if (is_brief && trace->rank > 1) {
        if (trace->rank <= BRIEF_TRACES)
            add_one_line(names, out, trace, count, input);
        return;
    }
    buffer_format(out, "\n# %s latency trace %zu of %zu\n", interval_kind_name(trace->kind), trace->rank,
                  count);
    add_header(names, out, trace);
    if (input) {
        buffer_text(out, "#  => input:      ");
        text_add_printable(out, input);
        buffer_char(out, '\n');
    }
    if (is_brief) {
        add_brief_lines(names, out, trace);
        return;
    }
    if (trace->lines.count) {
        buffer_text(out, "#\n");
        buffer_text(out, trace->rank == 1 ? legend : strrchr(legend, '#'));
    }
    for (size_t i = 0; i < trace->lines.count; i++) {
        if (trace->left_out && i == trace->gap_at)
            buffer_format(out, "# ... %" PRIu64 " events are not shown; -o FILE keeps them all\n",
                          trace->left_out);
        add_line(names, out, trace, i);
    }
}
