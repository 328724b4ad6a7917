#include "profile/rows.h"

struct summing {
    struct rows *rows;
    struct table *partial; /* by shard */
};

static struct row *intern_row(struct table *table, struct row_key key)
{
    struct row *row = table_intern(table, &key, sizeof key, NULL);
    row->key = key;
    return row;
}

/* Most sites are only ever seen in one context, so remember each one's last row. */
static inline struct row *find_row(struct table *table, struct row **recent, uint32_t context, uint32_t site)
{
    if (unlikely(!recent[site] || recent[site]->key.context != context))
        recent[site] = intern_row(table, (struct row_key){context, site});
    return recent[site];
}

static inline void add_to_total(struct row *row, size_t stack_number, struct counts counts)
{
    if (row->last_stack != stack_number)
        counts_add(&row->total, counts);
    row->last_stack = stack_number;
}

static void sum_shard(void *context, size_t index)
{
    const struct summing *summing = context;
    const struct rows *rows = summing->rows;
    const struct profile_shard *shard = &rows->profile->shards[index];
    const uint32_t *first = rows->slots->first, *site_of_slot = rows->places.of_slot;
    struct table table = TABLE_OF(struct row);
    AUTO_FREE struct row **recent = memory_zeroed(table_count(&rows->places.all), sizeof(struct row *));
    for (size_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        uint32_t label = rows->context_of_shard[index][stack.context];
        struct row *own = find_row(&table, recent, label, rows->places.of_leaf[stack.leaf]);
        counts_add(&own->self, stack.counts);
        add_to_total(own, i + 1, stack.counts);
        for (const uint32_t *frame = stack.frames; frame < stack.frames + stack.depth; frame++)
            for (uint32_t slot = first[*frame]; slot < first[*frame + 1]; slot++)
                add_to_total(find_row(&table, recent, label, site_of_slot[slot]), i + 1, stack.counts);
        if (stack.truncated)
            add_to_total(find_row(&table, recent, label, site_of_slot[rows->slots->truncated]), i + 1,
                         stack.counts);
    }
    summing->partial[index] = table;
}

static void number_contexts(struct rows *rows, size_t index, struct row_fields fields)
{
    const struct profile_shard *shard = &rows->profile->shards[index];
    uint32_t *numbers = rows->context_of_shard[index] =
        memory_zeroed(table_count(&shard->contexts), sizeof *numbers);
    for (size_t i = 0; i < table_count(&shard->contexts); i++) {
        struct context context = *profile_context(shard, i);
        context.from = fields.from ? rows->from.of_leaf[context.from] : 0;
        context.to = fields.to ? rows->to.of_leaf[context.to] : 0;
        context.data = fields.data ? rows->data.of_leaf[context.data] : 0;
        numbers[i] = table_index(table_intern(&rows->contexts, &context, sizeof context, NULL));
    }
    for (uint32_t event = 0; event < shard->filtered_out.count; event++)
        counts_add_at(&rows->overall, event, shard->filtered_out.items[event]);
}

void rows_open(struct rows *rows, const struct profile *profile, const struct slots *slots,
               struct row_fields fields)
{
    unsigned shards = profile->shard_count;
    *rows = (struct rows){profile, slots, .context_of_shard = memory_zeroed(shards, sizeof(uint32_t *)),
                          .all = TABLE_OF(struct row)};
    sites_open(&rows->places, slots, fields.place);
    if (fields.from)
        sites_open(&rows->from, slots, fields.from);
    if (fields.to)
        sites_open(&rows->to, slots, fields.to);
    if (fields.data)
        sites_open(&rows->data, slots, fields.data);
    for (size_t i = 0; i < shards; i++)
        number_contexts(rows, i, fields);

    AUTO_FREE struct table *partial = memory_zeroed(shards, sizeof *partial);
    thread_for_each(shards, shards, sum_shard, &(struct summing){rows, partial});
    for (struct table *table = partial; table < partial + shards; table++) {
        for (size_t i = 0; i < table_count(table); i++) {
            const struct row *part = table_at(table, i);
            struct row *row = intern_row(&rows->all, part->key);
            counts_add(&row->self, part->self);
            counts_add(&row->total, part->total);
            counts_add_at(&rows->shown, rows_context(rows, row)->event, part->self);
            counts_add_at(&rows->overall, rows_context(rows, row)->event, part->self);
        }
        table_free(table);
    }
    rows->of_event = memory_zeroed(rows->shown.count, sizeof *rows->of_event);
    for (uint32_t i = 0; i < table_count(&rows->all); i++)
        vector_push(&rows->of_event[rows_context(rows, table_at(&rows->all, i))->event], i);
}

void rows_close(struct rows *rows)
{
    sites_close(&rows->places);
    sites_close(&rows->from);
    sites_close(&rows->to);
    sites_close(&rows->data);
    for (size_t i = 0; i < rows->profile->shard_count; i++)
        free(rows->context_of_shard[i]);
    free(rows->context_of_shard);
    table_free(&rows->contexts);
    table_free(&rows->all);
    for (size_t i = 0; i < rows->shown.count; i++)
        vector_free(&rows->of_event[i]);
    free(rows->of_event);
    vector_free(&rows->shown);
    vector_free(&rows->overall);
}
