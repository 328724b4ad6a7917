#include "view/text/report/report.h"

#include "view/text/report/brief_text.h"
#include "view/text/report/stdio_text.h"

#include <inttypes.h>

static bool has_samples(const struct report *report, const struct report_group *group)
{
    vector_each (event, &group->events)
        if (report_table_counts_of(&report->rows->overall, *event).samples)
            return true;
    return false;
}

bool report_print(const struct report *report, const struct output *output, struct error *err)
{
    const struct report_style *style = &report->style;
    AUTO_VECTOR VECTOR(const struct report_group *) groups = {0};
    vector_each (group, &report->groups)
        if (has_samples(report, group))
            vector_push(&groups, group);
    size_t lines_each = style->max_rows ? MAX(style->max_rows / MAX(groups.count, 1), 1) : 0;

    AUTO_BUFFER struct buffer out = {0};
    if (!style->brief && !style->quiet)
        buffer_format(&out, "# Total Lost Samples: %" PRIu64 "\n#\n", report->lost);
    for (size_t i = 0; i < groups.count; i++) {
        CLEANUP(report_table_close) struct report_table table;
        report_table_open(&table, report, groups.items[i]);
        if (i && !style->quiet)
            buffer_char(&out, '\n');
        if (style->brief)
            brief_text_add(&out, &table, lines_each, output->columns);
        else if (!stdio_text_add(&out, &table, output, err))
            return false;
        if (style->quiet)
            buffer_text(&out, "\n\n");
    }
    return output_write(output, &out, err);
}
