#include "capture/rings/id_aliases.h"

#include "base/memory.h"

#define WORD sizeof(uint64_t)

void id_aliases_add(struct id_aliases *aliases, struct id_alias alias)
{
    struct id_alias *added = memory_new(struct id_alias);
    *added = alias;
    added->older = aliases->newest;
    aliases->newest = added;
}

void id_aliases_free(struct id_aliases *aliases)
{
    while (aliases->newest) {
        struct id_alias *alias = aliases->newest;
        aliases->newest = alias->older;
        free(alias);
    }
}

/* Returns NULL if the id has no alias. */
static const struct id_alias *replace_id(const struct id_alias *alias, uint8_t *word)
{
    while (alias && alias->kernel_id != load_u64(word))
        alias = alias->older;
    if (alias)
        store_u64(word, alias->id);
    return alias;
}

/* Readers take the growth of each counter from one sample to the next, so its count must go on. */
static void rewrite_sample(const struct id_alias *newest, uint8_t *bytes, const struct record *record)
{
    const struct id_alias *leader = replace_id(newest, bytes + RECORD_HEADER_SIZE);
    struct sample sample;
    if (!leader || !(leader->attr->sample_type & PERF_SAMPLE_READ) ||
        !sample_decode(leader->attr, record, &sample))
        return;
    struct sample_counter counter;
    for (size_t i = 0; sample_counter(leader->attr, &sample, i, &counter); i++) {
        uint8_t *value = bytes + (counter.value_at - bytes);
        const struct id_alias *member = replace_id(newest, value + WORD);
        if (member)
            store_u64(value, counter.value + member->counted_before);
    }
}

static void rewrite_other(const struct id_alias *newest, uint8_t *bytes, const struct record *record)
{
    uint8_t *body = bytes + RECORD_HEADER_SIZE;
    replace_id(newest, bytes + record->bytes.size - WORD);
    if (record->type == PERF_RECORD_LOST)
        replace_id(newest, body);
    if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        replace_id(newest, body + WORD);     /* after the time */
        replace_id(newest, body + 2 * WORD); /* the stream's */
    }
}

void id_aliases_apply(const struct id_aliases *aliases, uint8_t *records, size_t size)
{
    const struct id_alias *newest = aliases->newest;
    struct bytes rest = bytes_of(records, newest ? size : 0);
    for (struct record record; record_take(&rest, &record);) {
        uint8_t *bytes = records + (record.bytes.data - records);
        (record.type == PERF_RECORD_SAMPLE ? rewrite_sample : rewrite_other)(newest, bytes, &record);
    }
}
