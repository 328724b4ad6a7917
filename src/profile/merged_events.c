#include "profile/merged_events.h"

#include "base/buffer.h"

/* The sum's events of one name, of which each part takes as many as it has. */
struct event_list {
    u32_vector indices;
    uint32_t part, taken; /* the latest part that asked, and how many it took */
};

/* The events whose names differ only in modifiers. */
struct variants {
    struct event *first; /* of the sum's */
    uint32_t in_sum;
    uint32_t part, in_part;
};

static void *find_by_name(struct table *table, const struct event *event, size_t length)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_char(&key, event->wall ? 'w' : '-');
    buffer_add(&key, event->name, length);
    return table_intern(table, key.data, key.size, NULL);
}

static struct event_list *list_of(struct merged_events *merged, const struct event *event)
{
    struct event_list *list = find_by_name(&merged->by_name, event, strlen(event->name));
    if (list->part != merged->parts)
        *list = (struct event_list){list->indices, merged->parts};
    return list;
}

static struct variants *variants_of(struct merged_events *merged, const struct event *event)
{
    struct variants *variants = find_by_name(&merged->by_bare_name, event, event_bare_length(event));
    if (variants->part != merged->parts)
        *variants = (struct variants){variants->first, variants->in_sum, merged->parts};
    return variants;
}

/* Root records "cycles" where another user gets "cycles:u". But one recording's two events stay two. */
static uint32_t match_event(struct merged_events *merged, const struct event *event)
{
    struct event_list *list = list_of(merged, event);
    struct variants *variants = variants_of(merged, event);
    struct event *match;
    if (list->taken < list->indices.count) {
        match = merged->events.all.items[list->indices.items[list->taken++]];
    } else if (variants->in_part == 1 && variants->in_sum == 1) {
        match = variants->first;
        list_of(merged, match)->indices.count = 0;
        match->name[event_bare_length(match)] = '\0';
        vector_push(&list_of(merged, match)->indices, match->index);
    } else {
        match = events_add(&merged->events, &event->attr);
        event_set_name(match, event->name);
        match->wall = event->wall;
        vector_push(&list->indices, match->index);
        list->taken++;
        if (!variants->in_sum++)
            variants->first = match;
    }
    if (event->weight)
        match->weight = event->weight;
    match->attr.sample_type |= event->attr.sample_type;
    match->attr.branch_sample_type |= event->attr.branch_sample_type;
    return match->index;
}

uint32_t *merged_events_add(struct merged_events *merged, const struct events *events)
{
    if (!merged->parts++) {
        merged->by_name = TABLE_OF(struct event_list);
        merged->by_bare_name = TABLE_OF(struct variants);
    }
    vector_each (event, &events->all)
        variants_of(merged, *event)->in_part++;
    uint32_t *indices = memory_zeroed(events->all.count, sizeof *indices);
    vector_each (event, &events->all)
        indices[(*event)->index] = (*event)->synthetic ? 0 : match_event(merged, *event);
    return indices;
}

void merged_events_free(struct merged_events *merged)
{
    events_free(&merged->events);
    for (size_t i = 0; i < table_count(&merged->by_name); i++)
        vector_free(&((struct event_list *)table_at(&merged->by_name, i))->indices);
    table_free(&merged->by_name);
    table_free(&merged->by_bare_name);
}
