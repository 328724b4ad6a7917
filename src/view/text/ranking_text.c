#include "view/text/ranking_text.h"

#include "base/text.h"
#include "profile/live.h"

/* Fixed, so that one refresh lines up with the next. */
#define COMMAND_WIDTH 16
#define LIBRARY_WIDTH 24

bool ranking_text_parse_keys(struct ranking_style *style, const char *keys, struct error *err)
{
    static const struct {
        const char *key;
        enum subject_kind kind;
    } known[] = {{"symbol", SUBJECT_FUNCTION}, {"dso", SUBJECT_LIBRARY}, {"comm", SUBJECT_COMMAND},
                 {"tgid", SUBJECT_PROCESS},    {"pid", SUBJECT_THREAD},  {"tid", SUBJECT_THREAD}};
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(keys, ", ", &words);
    unsigned kinds = 0;
    vector_each (word, &words) {
        size_t i = 0;
        while (i < countof(known) && !text_starts_with(known[i].key, *word))
            i++;
        if (!text_equal(*word, "overhead"))
            kinds |= 1U << (i < countof(known) ? known[i].kind : SUBJECT_KINDS);
    }
    /* A function's row names its library and command too, and a task's row its command. */
    if (kinds & 1 << SUBJECT_FUNCTION)
        kinds &= ~(1U << SUBJECT_LIBRARY | 1U << SUBJECT_COMMAND);
    if (kinds & (1 << SUBJECT_PROCESS | 1 << SUBJECT_THREAD))
        kinds &= ~(1U << SUBJECT_COMMAND);
    if (__builtin_popcount(kinds) != 1 || kinds >> SUBJECT_KINDS)
        return error_set(err, "--sort %s is not supported here; give one of symbol, dso, comm, tgid and tid",
                         keys);
    style->kind = (enum subject_kind)__builtin_ctz(kinds);
    return true;
}

const char *ranking_text_heading(enum subject_kind kind)
{
    static const char *const headings[] = {"Function", "Library", "Command", "Process", "Thread"};
    return headings[kind];
}

void ranking_text_name(struct buffer *out, const struct rank_subject *subject)
{
    buffer_text(out, subject->name);
    if (subject->inlined)
        buffer_text(out, " (inlined)");
    if ((subject->kind == SUBJECT_PROCESS || subject->kind == SUBJECT_THREAD) &&
        (int32_t)subject->number >= 0)
        buffer_format(out, " (%d)", (int)subject->number);
}

void ranking_text_command(struct buffer *out, const struct rank *rank)
{
    buffer_text(out, rank->command);
    if (rank->several_commands)
        buffer_char(out, '+');
}

double ranking_text_samples(const struct ranking_source *source, struct counts counts)
{
    return (double)counts.samples / (source->is_live ? LIVE_SCALE : 1);
}

void ranking_text_counts(struct buffer *out, const struct ranking_source *source, size_t event)
{
    buffer_grouped(out, event < source->events.count ? source->events.items[event].samples : 0);
    buffer_text(out, source->is_live ? " samples/s, " : " samples, ");
    buffer_grouped(out, source->lost);
    buffer_text(out, " lost");
    if (source->throttled) {
        buffer_text(out, ", ");
        buffer_grouped(out, source->throttled);
        buffer_text(out, " throttled");
    }
}

bool ranking_text_has_total(const struct ranking_source *source, const struct ranking_style *style)
{
    return source->has_stacks && !style->self_only &&
           (style->kind == SUBJECT_FUNCTION || style->kind == SUBJECT_LIBRARY);
}

bool ranking_text_shows(const struct ranking *ranking, const struct rank *rank,
                        const struct ranking_style *style)
{
    struct counts weight = style->order == RANKING_BY_TOTAL ? rank->total : rank->self;
    return counts_share(weight, ranking->of_task) >= style->min_share &&
           (!style->self_only || rank->self.samples > 0);
}

static void add_cell(struct buffer *out, const char *text, size_t width)
{
    buffer_text(out, "  ");
    size_t start = out->size;
    text_add_printable(out, text);
    size_t used = text_width(buffer_terminate(out) + start);
    buffer_fill(out, ' ', width - MIN(used, width));
}

static void add_names(struct buffer *out, const struct rank *rank)
{
    const struct rank_subject *subject = &rank->subject;
    AUTO_BUFFER struct buffer text = {0};
    if (subject->kind == SUBJECT_FUNCTION) {
        ranking_text_command(&text, rank);
        add_cell(out, buffer_terminate(&text), COMMAND_WIDTH);
        add_cell(out, subject->library, LIBRARY_WIDTH);
        text.size = 0;
        buffer_text(&text, subject->in_kernel ? "[k] " : "[.] ");
    }
    ranking_text_name(&text, subject);
    add_cell(out, buffer_terminate(&text), 0);
}

static void add_table(struct buffer *out, const struct ranking_source *source, const struct ranking *ranking,
                      const struct ranking_style *style, size_t max_rows)
{
    bool with_total = ranking_text_has_total(source, style);
    buffer_format(out, "%8s%s%s", "Self", with_total ? "    Total" : "",
                  style->show_samples ? "   Samples" : "");
    if (style->kind == SUBJECT_FUNCTION) {
        add_cell(out, ranking_text_heading(SUBJECT_COMMAND), COMMAND_WIDTH);
        add_cell(out, ranking_text_heading(SUBJECT_LIBRARY), LIBRARY_WIDTH);
    }
    buffer_format(out, "  %s\n", ranking_text_heading(style->kind));
    vector_each (rank, &ranking->ranks) {
        if (!ranking_text_shows(ranking, rank, style))
            continue;
        if (!max_rows--)
            break;
        buffer_format(out, "%7.2f%%", 100 * counts_share(rank->self, ranking->of_task));
        if (with_total)
            buffer_format(out, " %7.2f%%", 100 * counts_share(rank->total, ranking->of_task));
        if (style->show_samples)
            buffer_format(out, " %9.0f", ranking_text_samples(source, rank->self));
        add_names(out, rank);
        buffer_char(out, '\n');
    }
    buffer_char(out, '\n');
}

void ranking_text_tables(struct buffer *out, const struct profile *profile,
                         const struct ranking_source *source, const struct ranking_style *style,
                         size_t max_rows)
{
    struct ranking ranking = {0};
    for (size_t i = 0; i < source->events.count; i++) {
        const struct event *event = source->events.items[i].event;
        ranking_of_kind(&ranking, profile, &(struct ranking_scope){event->index}, style->kind);
        ranking_sort(&ranking, style->order);
        text_add_printable(out, event->name);
        buffer_text(out, " of ");
        text_add_printable(out, source->name);
        buffer_text(out, ": ");
        ranking_text_counts(out, source, i);
        buffer_char(out, '\n');
        add_table(out, source, &ranking, style, max_rows);
    }
    ranking_free(&ranking);
}
