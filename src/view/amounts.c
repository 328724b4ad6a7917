#include "view/amounts.h"

#include "base/text.h"
#include "view/describe.h"

#include <math.h>

void amounts_add(struct buffer *out, const struct comparison *comparison, double weight)
{
    uint64_t whole = weight < (double)UINT64_MAX ? (uint64_t)weight : UINT64_MAX;
    if (comparison->sides[SIDE_NEW].unit == UNIT_NANOSECONDS)
        describe_duration(out, whole);
    else if (comparison_is_of_means(comparison) && weight < 100 && weight > (double)whole)
        buffer_format(out, "%.1f", weight);
    else
        buffer_grouped(out, whole);
}

void amounts_add_difference(struct buffer *out, const struct comparison *comparison, struct change change)
{
    buffer_char(out, change.new < change.old ? '-' : '+');
    amounts_add(out, comparison, fabs(change.new - change.old));
}

void amounts_add_ratio(struct buffer *out, struct change change)
{
    double percent = change.old > 0 ? 100 * (change.new - change.old) / change.old : 0;
    if ((change.old > 0) != (change.new > 0))
        buffer_text(out, change.new > 0 ? "new" : "gone");
    else
        buffer_format(out, percent < 1000 ? "%+.1f%%" : "%+.0f%%", percent);
}

const char *amounts_verdict(const struct comparison *comparison, int direction)
{
    static const char *const words[][3] = {{"fewer", "noise", "more"}, {"faster", "noise", "slower"}};
    const struct comparison_side *side = &comparison->sides[SIDE_NEW];
    bool is_time = side->unit != UNIT_EVENTS || event_tells_cpu_time(&side->attr);
    return words[is_time][direction + 1];
}

void amounts_add_change(struct buffer *out, const struct comparison *comparison, struct change change)
{
    amounts_add(out, comparison, change.old);
    buffer_text(out, " to ");
    amounts_add(out, comparison, change.new);
    buffer_text(out, ": ");
    amounts_add_difference(out, comparison, change);
    buffer_text(out, " (");
    amounts_add_ratio(out, change);
    int direction = change_direction(change);
    buffer_format(out, "), %s%s", direction ? "" : "within ", amounts_verdict(comparison, direction));
}

void amounts_add_side(struct buffer *out, const struct comparison *comparison, enum side which)
{
    const struct comparison_side *side = &comparison->sides[which];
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
    if (side->weight) {
        buffer_text(out, ", whose ");
        text_add_printable(out, side->weight);
        buffer_text(out, " adds up to ");
        buffer_grouped(out, side->counts.period);
    } else if (side->counts.period != side->counts.samples) {
        buffer_text(out, ", ");
        amounts_add(out, comparison, (double)side->counts.period);
        buffer_text(out, side->unit == UNIT_EVENTS ? " events" : "");
    }
    if (side->lost) {
        buffer_text(out, "; ");
        buffer_grouped(out, side->lost);
        buffer_text(out, " lost");
    }
    uint32_t runs = comparison_runs(comparison, which);
    if (side->files > runs)
        buffer_format(out, "; %u files in %u run%s", side->files, runs, runs > 1 ? "s" : "");
    else if (runs > 1)
        buffer_format(out, "; %u runs", runs);
    if (runs > 1 && comparison_is_of_means(comparison))
        buffer_text(out, ", whose mean is compared");
}
