/* Reads --sort and -F, and works out which columns are shown, and in what order. */
#include "view/text/report/columns.h"

#include "base/tags.h"
#include "base/text.h"

/* For a label whose key is also that of another column, or the start of one. */
#define TAG_PREFIX "label:"

static bool make_field(struct columns *columns, struct column *column, struct error *err)
{
    size_t i = 0;
    while (i < LABEL_FIELDS && columns->field_names.labels[i])
        i++;
    if (i == LABEL_FIELDS)
        return error_set(err, "cannot sort by %s: a report has at most %d fields", column->key, LABEL_FIELDS);
    const char *name = columns->field_names.labels[i] = event_fields_name(column->key);
    *column = (struct column){column->key, name, PROFILE_FIELDS,
                              .label = offsetof(struct labels, fields) + i * sizeof(char *), "[none]"};
    return true;
}

static bool make_tag(struct column *column, struct error *err)
{
    const char *key = column->key, *tag = text_starts_with(key, TAG_PREFIX) ? key + strlen(TAG_PREFIX) : key;
    *column = (struct column){key, tag, PROFILE_TAGS, .absent = "[none]", .tag = tag};
    return tags_is_key(tag) || column_refuse_key(key, err);
}

static const struct column *find_column(struct columns *columns, const char *key, struct error *err)
{
    if (column_named(key))
        return column_named(key);
    vector_each (earlier, &columns->made)
        if (text_equal((*earlier)->key, key))
            return *earlier;
    struct column column = {arena_string(&columns->arena, key)};
    if (!(event_fields_name(key) ? make_field(columns, &column, err) : make_tag(&column, err)))
        return NULL;
    vector_push(&columns->made, arena_copy(&columns->arena, &column, sizeof column));
    return *vector_last(&columns->made);
}

static size_t count_keys(const column_vector *list)
{
    size_t count = 0;
    vector_each (column, list)
        count += !(*column)->measure;
    return count;
}

static bool add_columns(struct columns *columns, column_vector *list, const char *keys, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(keys, ", ", &names);
    bool in_braces = false;
    vector_each (name, &names) {
        size_t level = count_keys(list);
        if (in_braces && level < 64)
            columns->joined |= UINT64_C(1) << level;
        in_braces = (in_braces || **name == '{') && !text_ends_with(*name, "}");
        char *key = *name + (**name == '{');
        key[strcspn(key, "}")] = '\0';
        const struct column *column = *key ? find_column(columns, key, err) : NULL;
        if (!column)
            return !*key && column_refuse_key(keys, err);
        if (column->tag)
            vector_push(&columns->tag_keys, memory_string(column->tag));
        vector_push(list, column);
        columns->details |= column->details;
        columns->fields[column->place] |= column->field;
    }
    return names.count || column_refuse_key(keys, err);
}

const struct column *columns_first_key(const struct columns *columns)
{
    vector_each (column, &columns->sorted)
        if (!(*column)->measure)
            return *column;
    return NULL;
}

bool columns_parse(struct columns *columns, const char *keys, struct error *err)
{
    if (!add_columns(columns, &columns->sorted, keys, err))
        return false;
    bool is_after_key = false;
    vector_each (column, &columns->sorted) {
        bool is_share = (*column)->measure == MEASURE_SELF || (*column)->measure == MEASURE_TOTAL;
        columns->time_before_overhead |= is_share && is_after_key && columns_start_with_time(columns);
        is_after_key |= !(*column)->measure;
    }
    return true;
}

bool columns_choose(struct columns *columns, const char *keys, struct error *err)
{
    columns->chosen_alone |= *keys != '+';
    return add_columns(columns, &columns->chosen, keys + (*keys == '+'), err);
}

static bool has_column(const column_vector *list, const struct column *column)
{
    vector_each (other, list)
        if (*other == column)
            return true;
    return false;
}

static void add_once(column_vector *list, const struct column *column)
{
    if (!has_column(list, column))
        vector_push(list, column);
}

static void arrange_order(struct columns *columns, unsigned wanted, bool of_groups)
{
    if (columns->chosen_alone) {
        vector_each (column, &columns->sorted)
            add_once(&columns->order, *column);
        vector_each (column, &columns->chosen)
            add_once(&columns->order, *column);
    } else if (of_groups) {
        if (wanted & 1U << MEASURE_TOTAL)
            add_once(&columns->order, column_of_measure(MEASURE_TOTAL));
        add_once(&columns->order, column_of_measure(MEASURE_SELF));
    }
}

void columns_arrange(struct columns *columns, unsigned wanted, bool of_groups)
{
    static const enum measure usual[] = {MEASURE_TOTAL, MEASURE_SELF, MEASURE_SAMPLES, MEASURE_PERIOD};
    for (size_t i = 0; !columns->chosen_alone && i < countof(usual); i++)
        if (wanted & 1U << usual[i])
            add_once(&columns->shown, column_of_measure(usual[i]));
    vector_each (column, &columns->chosen)
        add_once(&columns->shown, *column);
    vector_each (item, &columns->sorted) {
        const struct column *column = *item;
        if (!column->measure && !has_column(&columns->chosen, column))
            vector_push(&columns->shown, column);
        else if (column->measure != MEASURE_TOTAL || columns->chosen_alone)
            add_once(&columns->shown, column);
    }
    vector_each (column, &columns->shown)
        if (!(*column)->measure)
            vector_push(&columns->list, *column);
    arrange_order(columns, wanted, of_groups);
}

void columns_free(struct columns *columns)
{
    vector_free(&columns->sorted);
    vector_free(&columns->chosen);
    vector_free(&columns->shown);
    vector_free(&columns->list);
    vector_free(&columns->order);
    vector_free(&columns->made);
    string_vector_free(&columns->tag_keys);
    arena_free(&columns->arena);
}

static bool check_recorded(const column_vector *list, uint64_t recorded, struct error *err)
{
    vector_each (column, list)
        if ((*column)->sample_bits & ~recorded)
            return error_set(err, "cannot sort by %s: its samples do not say; record with %s", (*column)->key,
                             (*column)->record_by);
    return true;
}

bool columns_check(const struct columns *columns, const struct events *events, struct error *err)
{
    uint64_t recorded = events_sample_fields(events);
    if ((columns->details & PROFILE_WAKER) && !events_tell_wall_time(events))
        return error_set(err, "cannot sort by waker: it has no waits; record with --wall");
    return check_recorded(&columns->sorted, recorded, err) && check_recorded(&columns->chosen, recorded, err);
}

static bool any_has_tag(const struct profile *profile, const char *key)
{
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        if (tags_find(profile_labels(profile, i)->tags, key).size)
            return true;
    return false;
}

bool columns_check_tags(const struct columns *columns, const struct profile *profile, struct error *err)
{
    vector_each (item, &columns->tag_keys) {
        const char *tag = *item;
        /* It is no mistake to ask for the containers of a host that runs none. */
        if (text_equal(tag, TAG_CONTAINER) || any_has_tag(profile, tag))
            continue;
        if (text_equal(tag, TAG_CGROUP))
            return error_set(err, "cannot sort by cgroup: no sample's cgroup was recorded");
        (void)column_refuse_key(tag, err);
        return error_prefix(err, "no sample has the label '%s'", tag);
    }
    return true;
}
