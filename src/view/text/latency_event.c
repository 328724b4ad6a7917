/* The text for one event of a window. */
#include "view/text/latency_trace.h"

#include "base/text.h"
#include "binary/code/boundaries.h"
#include "view/text/latency_summary.h"
#include "view/text/synthetic_text.h"
#include "view/text/wall_text.h"

#include <errno.h>
#include <inttypes.h>

#define MAX_FUNCTIONS 6

static struct frame *kernel_frame(struct latency_names *names, uint64_t address)
{
    return locator_find(&names->locator, address, ADDRESS_KERNEL)->frame;
}

static const char *name_kernel_address(void *context, uint64_t address, uint64_t *start)
{
    struct frame *frame = kernel_frame(context, address);
    const struct symbol *symbol = frame_symbol(frame);
    *start = address - frame_into_symbol(frame);
    return symbol ? symbol->name : NULL;
}

void latency_names_open(struct latency_names *names, struct model *model, struct bytes formats,
                        const char *machine)
{
    locator_open(&names->locator, model);
    locator_choose(&names->locator, -1, -1, UINT64_MAX - 1);
    names->tracepoints = tracepoints_parse(formats, name_kernel_address, names, &(struct error){0});
    /* A recording places the kernel by _stext or by _text, which are the same only on x86. */
    names->knows_text_start = text_equal(model->objects->kernel_reference, "_stext") || strstr(machine, "86");
}

void latency_names_close(struct latency_names *names)
{
    tracepoints_free(names->tracepoints);
    locator_close(&names->locator);
}

static void add_address(struct buffer *out, struct frame *frame)
{
    const struct symbol *symbol = frame_symbol(frame);
    text_add_printable(out, symbol ? symbol->name : frame->key.object->name);
    uint64_t offset = symbol ? frame_into_symbol(frame) : frame->key.offset;
    if (offset)
        buffer_format(out, "+0x%" PRIx64, offset);
}

static void add_line_number(struct buffer *out, struct frame *frame)
{
    const struct source_chain *source = frame_source(frame);
    const struct source_place *place = source ? &source->places[source->count - 1] : NULL;
    if (!place || !place->file || !place->line)
        return;
    buffer_text(out, " (");
    text_add_printable(out, text_base_name(place->file));
    buffer_format(out, ":%" PRIu32 ")", place->line);
}

static void add_stack(struct buffer *out, const struct trace_line *line)
{
    size_t shown = 0;
    for (size_t i = 0; i < WINDOW_TRACE_FRAMES && line->frames[i] && shown < MAX_FUNCTIONS; i++) {
        struct frame *frame = line->frames[i];
        const struct source_chain *source = frame_source(frame);
        const struct symbol *symbol = frame_symbol(frame);
        for (uint32_t level = 0, last = source ? source->count - 1 : 0;
             level <= last && shown < MAX_FUNCTIONS; level++) {
            buffer_text(out, shown++ ? " <-" : " ");
            if (level < last || symbol)
                text_add_printable(out, level < last ? source->places[level].function : symbol->name);
            else
                add_address(out, frame);
        }
        if (symbol && text_equal(symbol->name, "main"))
            return;
    }
}

/* The preemptirq tracepoints give their callers as offsets from _stext. */
static void add_text_offset(struct latency_names *names, struct buffer *out, const struct hit *hit,
                            enum hit_field field)
{
    const struct object *kernel = names->locator.task->kernel.object;
    int64_t offset = (int32_t)hit_number(hit, field);
    struct frame *frame = kernel && kernel->identity.base && names->knows_text_start
                              ? kernel_frame(names, kernel->identity.base + (uint64_t)offset)
                              : NULL;
    if (frame && frame_symbol(frame))
        add_address(out, frame);
    else
        buffer_format(out, "_stext%c0x%" PRIx64, offset < 0 ? '-' : '+',
                      (uint64_t)(offset < 0 ? -offset : offset));
}

static bool has_callers(const struct tracepoint_schema *schema)
{
    return schema->role >= ROLE_IRQS_OFF && schema->role <= ROLE_PREEMPT_ON &&
           schema->fields[HIT_CALLER].size;
}

static void add_callers(struct latency_names *names, struct buffer *out, const struct hit *hit)
{
    add_text_offset(names, out, hit, HIT_CALLER);
    if (!hit_number(hit, HIT_PARENT))
        return;
    buffer_text(out, " <-");
    add_text_offset(names, out, hit, HIT_PARENT);
}

static void add_probe(struct buffer *out, const struct trace_line *line)
{
    int64_t steps = hit_number(&line->hit, HIT_STEPS);
    if (steps & (BOUNDARY_ENTER | BOUNDARY_RESUME))
        buffer_text(out, steps & BOUNDARY_ENTER ? "call: " : "returned to: ");
    else
        buffer_text(out, steps & BOUNDARY_RETURN ? "return: " : "jump: ");
    add_address(out, line->frames[0]);
    if (steps & (BOUNDARY_ENTER | BOUNDARY_RETURN)) {
        buffer_text(out, " <-");
        add_address(out, line->frames[1]);
    }
}

/* As in ftrace, a tracepoint goes without its system. */
static void add_event_name(struct latency_names *names, struct buffer *out, const struct event *event)
{
    bool is_tracepoint = event->attr.type == PERF_TYPE_TRACEPOINT;
    AUTO_FREE char *known =
        is_tracepoint && names->tracepoints ? tracepoints_name(names->tracepoints, event->attr.config) : NULL;
    const char *name = known ? strchr(known, ':') + 1 : event->name;
    text_add_printable(out, name ? name : "sample");
}

static void add_sample(struct latency_names *names, struct buffer *out, const struct trace_line *line)
{
    const struct hit *hit = &line->hit;
    if (hit->schema->role == ROLE_PROBE) {
        add_probe(out, line);
        return;
    }
    add_event_name(names, out, line->hit.event);
    if (line->count > 1)
        buffer_format(out, " x%" PRIu64, line->count);
    buffer_char(out, ':');
    if (hit->schema->role != ROLE_PROFILE) {
        buffer_char(out, ' ');
        if (has_callers(hit->schema))
            add_callers(names, out, hit);
        else if (!names->tracepoints ||
                 !tracepoints_format(names->tracepoints, line->hit.event->attr.config, hit->raw, out))
            buffer_text(out, "(its format is missing)");
        if (line->frames[0])
            buffer_text(out, " in");
    }
    add_stack(out, line);
}

static void add_synthetic(struct buffer *out, const struct trace_line *line)
{
    struct synthetic synthetic;
    struct wait wait;
    if (!synthetic_decode(line->hit.raw, &synthetic))
        return;
    buffer_format(out, "%s: ", strchr(synthetic_name(synthetic.kind), ':') + 1);
    if (!wait_decode(&synthetic, &wait)) {
        synthetic_text_add(out, &synthetic);
        return;
    }
    buffer_format(out, "%s ", latency_text(line->period).text);
    wall_text_add_wait(out, &wait);
    if (line->frames[0])
        buffer_text(out, " in");
    add_stack(out, line);
}

void latency_event_add(struct latency_names *names, struct buffer *out, const struct trace_line *line)
{
    if (line->kind == LINE_SAMPLE)
        add_sample(names, out, line);
    else if (line->kind == LINE_SYNTHETIC)
        add_synthetic(out, line);
    else if (line->kind == LINE_LOST)
        buffer_format(out, "lost: %" PRIu64 " records", line->count);
    else if (line->kind == LINE_SWITCH_IN)
        buffer_text(out, "switch: in");
    else
        buffer_format(out, "switch: out, %s", line->kind == LINE_BLOCKED ? "blocked" : "preempted");
}

void latency_event_add_place(struct latency_names *names, struct buffer *out, const struct trace_line *line)
{
    const struct tracepoint_schema *schema = line->hit.schema;
    if (!schema || schema->role == ROLE_CALL || schema->role == ROLE_RETURN ||
        schema->role == ROLE_SYSCALL_ENTRY || schema->role == ROLE_SYSCALL_EXIT ||
        (schema->role >= ROLE_HARD_ENTRY && schema->role <= ROLE_SOFT_EXIT))
        return;
    if (has_callers(schema)) {
        add_callers(names, out, &line->hit);
    } else if (schema->role != ROLE_PROBE) {
        add_event_name(names, out, line->hit.event);
    } else {
        add_address(out, line->frames[0]);
        add_line_number(out, line->frames[0]);
        if (hit_number(&line->hit, HIT_STEPS) & BOUNDARY_ENTER) {
            buffer_text(out, ", called from ");
            add_address(out, line->frames[1]);
            add_line_number(out, line->frames[1]);
        }
    }
}

/* A probe's text starts with its address in brackets, and that of raw_syscalls with the call's number. */
static const char *skip_preamble(const char *text)
{
    static const char last_of_ours[] = " top=";
    if (text_starts_with(text, "NR "))
        return text + strspn(text, "NR -0123456789");
    const char *bracket = *text == '(' ? strchr(text, ')') : NULL;
    if (!bracket)
        return text;
    const char *ours = text_starts_with(bracket, ") steps=") ? strstr(bracket, last_of_ours) : NULL;
    text = ours ? strchrnul(ours + 1, ' ') : bracket + 1;
    return text + strspn(text, " ");
}

void latency_event_add_fields(struct latency_names *names, struct buffer *out, const char *label,
                              struct hit_data data)
{
    AUTO_BUFFER struct buffer text = {0};
    if (data.raw.size && names->tracepoints)
        tracepoints_format(names->tracepoints, data.tracepoint, data.raw, &text);
    const char *fields = skip_preamble(buffer_terminate(&text));
    if (*fields)
        buffer_format(out, "%s%s", label, fields);
}

void latency_event_add_call_result(struct latency_names *names, struct buffer *out, const char *label,
                                   struct hit_data data)
{
    if (!data.raw.size || !names->tracepoints)
        return;
    struct tracepoint_field field = tracepoints_field(names->tracepoints, data.tracepoint, "ret");
    int64_t result = tracepoint_field_number(field, data.raw);
    if (field.size)
        buffer_format(out, "%s%" PRId64, label, result);
    if (result < 0 && result >= -EHWPOISON)
        buffer_format(out, " (%s)", strerror((int)-result));
}
