#include "view/amounts.h"

#include "base/text.h"
#include "view/describe.h"

#include <math.h>

void amounts_add(struct buffer *out, const struct calls *calls, double weight)
{
    uint64_t whole = weight < (double)UINT64_MAX ? (uint64_t)weight : UINT64_MAX;
    if (calls->sides[SIDE_NEW].unit == UNIT_NANOSECONDS)
        describe_duration(out, whole);
    else if (calls_compare_means(calls) && weight < 100 && weight > (double)whole)
        buffer_format(out, "%.1f", weight);
    else
        buffer_grouped(out, whole);
}

void amounts_add_difference(struct buffer *out, const struct calls *calls, struct change change)
{
    buffer_char(out, change.new < change.old ? '-' : '+');
    amounts_add(out, calls, fabs(change.new - change.old));
}

void amounts_add_ratio(struct buffer *out, struct change change)
{
    double percent = change.old > 0 ? 100 * (change.new - change.old) / change.old : 0;
    if ((change.old > 0) != (change.new > 0))
        buffer_text(out, change.new > 0 ? "new" : "gone");
    else
        buffer_format(out, percent < 1000 ? "%+.1f%%" : "%+.0f%%", percent);
}

const char *amounts_verdict(const struct calls *calls, int direction)
{
    static const char *const words[][3] = {{"fewer", "noise", "more"}, {"faster", "noise", "slower"}};
    const struct calls_side *side = &calls->sides[SIDE_NEW];
    bool is_time = side->unit != UNIT_EVENTS || event_tells_cpu_time(&side->attr);
    return words[is_time][direction + 1];
}

void amounts_add_change(struct buffer *out, const struct calls *calls, struct change change)
{
    amounts_add(out, calls, change.old);
    buffer_text(out, " to ");
    amounts_add(out, calls, change.new);
    buffer_text(out, ": ");
    amounts_add_difference(out, calls, change);
    buffer_text(out, " (");
    amounts_add_ratio(out, change);
    int direction = change_direction(change);
    buffer_format(out, "), %s%s", direction ? "" : "within ", amounts_verdict(calls, direction));
}

void amounts_add_side(struct buffer *out, const struct calls *calls, enum side which)
{
    const struct calls_side *side = &calls->sides[which];
    text_add_printable(out, side->name);
    buffer_text(out, ": ");
    if (side->wall) {
        buffer_text(out, "wall time");
    } else {
        buffer_grouped(out, side->counts.samples);
        buffer_text(out, side->counts.samples == 1 ? " sample" : " samples");
    }
    if (!side->wall && !text_equal(side->event, "samples")) {
        buffer_text(out, " of ");
        text_add_printable(out, side->event);
    }
    if (side->counts.period != side->counts.samples) {
        buffer_text(out, ", ");
        amounts_add(out, calls, (double)side->counts.period);
        buffer_text(out, side->unit == UNIT_EVENTS ? " events" : "");
    }
    if (side->lost) {
        buffer_text(out, "; ");
        buffer_grouped(out, side->lost);
        buffer_text(out, " lost");
    }
    if (side->files > side->runs)
        buffer_format(out, "; %u files in %u run%s", side->files, side->runs, side->runs > 1 ? "s" : "");
    else if (side->runs > 1)
        buffer_format(out, "; %u runs", side->runs);
    if (side->runs > 1 && calls_compare_means(calls))
        buffer_text(out, ", whose mean is compared");
}
