#include "view/text/report/report_rows.h"

#include <inttypes.h>

struct site_naming {
    struct report_rows *rows;
    unsigned fields;
};

static const char *line_fallback(struct profile *profile, const struct location *location,
                                 const struct function *function)
{
    if (!location->object)
        return function->name;
    AUTO_FREE char *text = function->name
                               ? memory_format("%s+%" PRIu64, function->name, location->into_function)
                               : memory_format("%s[%" PRIx64 "]", function->object, location->offset);
    return profile_string(profile, text);
}

static uint32_t site_of(void *context, const struct location *location, struct call call)
{
    const struct site_naming *naming = context;
    struct profile *profile = naming->rows->profile;
    const struct function *function = profile_function(profile, call.function);
    unsigned fields = naming->fields;
    struct site site = {fields & SITE_FUNCTION ? function : NULL,
                        fields & (SITE_OBJECT | SITE_FUNCTION) ? function->object : NULL,
                        fields & (SITE_FILE | SITE_LINE) ? call.file : NULL};
    if ((fields & SITE_LINE) && call.file)
        site.line = call.line;
    else if (fields & SITE_LINE)
        site.line_fallback = line_fallback(profile, location, profile_function(profile, location->function));
    return table_index(table_intern(&naming->rows->sites, &site, sizeof site, NULL));
}

static uint32_t group_of(struct report_rows *rows, struct labels labels, const unsigned fields[ROW_PLACES])
{
    for (size_t place = 0; place < LABEL_PLACES; place++) {
        const struct location *location = &rows->profile->locations.items[labels.places[place]];
        labels.places[place] = fields[place] ? site_of(&(struct site_naming){rows, fields[place]}, location,
                                                       profile_leaf_call(rows->profile, location))
                                             : 0;
    }
    return table_index(table_intern(&rows->groups, &labels, sizeof labels, NULL));
}

void report_rows_open(struct report_rows *rows, struct profile *profile, const unsigned fields[ROW_PLACES],
                      enum row_listing listed)
{
    *rows = (struct report_rows){profile};
    projection_open(&rows->sampled, profile, site_of, &(struct site_naming){rows, fields[PLACE_SAMPLED]});
    AUTO_FREE uint32_t *groups = memory_zeroed(table_count(&profile->labels), sizeof *groups);
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        groups[i] = group_of(rows, *profile_labels(profile, i), fields);
    rows->all = rows_sum(profile, (struct grouping){&rows->sampled, rows_group_by_labels, groups,
                                                    table_count(&rows->groups), listed});
    for (size_t event = 0; event < profile->filtered_out.count; event++) {
        counts_add_at(&rows->shown, event, (struct counts){0});
        counts_add_at(&rows->overall, event, profile->filtered_out.items[event]);
    }
    vector_each (row, &rows->all) {
        uint32_t event = report_row_labels(rows, row)->event;
        counts_add_at(&rows->shown, event, row->self);
        counts_add_at(&rows->overall, event, row->self);
        while (rows->by_event.count <= event)
            vector_push(&rows->by_event, (u32_vector){0});
        vector_push(&rows->by_event.items[event], (uint32_t)(row - rows->all.items));
    }
}

void report_rows_close(struct report_rows *rows)
{
    table_free(&rows->sites);
    table_free(&rows->groups);
    projection_close(&rows->sampled);
    rows_free(&rows->all);
    vector_each (indexes, &rows->by_event)
        vector_free(indexes);
    vector_free(&rows->by_event);
    vector_free(&rows->shown);
    vector_free(&rows->overall);
}
