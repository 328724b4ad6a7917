#include "profile/moments.h"

#include "event/open_spans.h"

/* Where a thread's spans follow one another. It has no padding. */
struct span_level {
    int32_t pid, tid;
    uint32_t depth;
};

/* The latest begin or end at a level. Workers take them in any order, so they cannot be paired. */
struct last_span {
    struct marker span;
    struct moments_part *part;
};

void moments_free(struct moments *moments)
{
    vector_each (item, &moments->parts) {
        struct moments_part *part = *item;
        vector_free(&part->samples);
        vector_free(&part->markers);
        table_free(&part->strings);
        map_free(&part->series);
        table_free(&part->last_spans);
        free(part);
    }
    vector_free(&moments->parts);
}

static const char *intern(struct moments_part *part, const char *text)
{
    return text ? table_intern_text(&part->strings, text, strlen(text)) : NULL;
}

struct moments_part *moments_add_part(struct moments *moments, uint64_t origin, const char *host)
{
    struct moments_part *part = memory_zeroed(1, sizeof *part);
    *part = (struct moments_part){moments, origin, .last_spans = TABLE_OF(struct last_span)};
    part->host = intern(part, host);
    WITH_LOCK(&moments->lock);
    vector_push(&moments->parts, part);
    return part;
}

static uint64_t since_origin(const struct moments_part *part, uint64_t timestamp)
{
    return timestamp - MIN(timestamp, part->origin);
}

uint32_t moments_add_sample(struct moments_part *part, const struct profile_sample *sample,
                            const struct resolved_sample *resolved)
{
    struct bytes key = profile_sample_key(sample);
    uint64_t hash = table_hash(key.data, key.size);
    uintptr_t series = (uintptr_t)map_get(&part->series, hash);
    if (!series) {
        series = ++part->whole->series_count;
        map_put(&part->series, hash, (void *)series);
    }
    vector_push(&part->samples,
                (struct moment){since_origin(part, resolved->sample->identity.time), sample->counts.period,
                                (uint32_t)series, event_carries_waits(resolved->event)});
    return (uint32_t)series;
}

/* At one time, a span ends, then the next begins, and then that ends if it is empty. */
static int order_at_one_time(const struct marker *span)
{
    if (span->kind == MARKER_UNFINISHED)
        return 1;
    return span->start == span->end ? 2 : 0;
}

static void keep_later(struct last_span *last, struct last_span other)
{
    int order = COMPARE(other.span.end, last->span.end);
    if (!order)
        order = order_at_one_time(&other.span) - order_at_one_time(&last->span);
    if (!last->part || order > 0)
        *last = other;
}

void moments_add_synthetic(struct moments_part *part, const struct resolved_sample *resolved,
                           const struct synthetic *synthetic)
{
    enum synthetic_kind kind = synthetic->kind;
    bool is_mark = kind == SYNTHETIC_MARK || kind == SYNTHETIC_NOTE;
    if (!is_mark && kind != SYNTHETIC_BEGIN && kind != SYNTHETIC_END)
        return;
    const struct sample_identity *identity = &resolved->sample->identity;
    uint64_t time = since_origin(part, identity->time);
    struct marker span = {
        table_intern_text(&part->strings, (const char *)synthetic->name.data, synthetic->name.size),
        intern(part, resolved->comm),
        is_mark ? time : span_start(synthetic, time),
        time,
        identity->pid,
        identity->tid,
        synthetic->depth,
        kind == SYNTHETIC_BEGIN ? MARKER_UNFINISHED : MARKER_SPAN};
    if (is_mark) {
        span.kind = MARKER_MARK;
        vector_push(&part->markers, span);
        return;
    }
    if (kind == SYNTHETIC_END && synthetic->value >= 0)
        vector_push(&part->markers, span);
    struct span_level level = {span.pid, span.tid, span.depth};
    keep_later(table_intern(&part->last_spans, &level, sizeof level, NULL), (struct last_span){span, part});
}

void moments_finish(struct moments *moments)
{
    CLEANUP(table_free) struct table latest = TABLE_OF(struct last_span);
    AUTO_BUFFER struct buffer key = {0};
    vector_each (item, &moments->parts) {
        struct moments_part *part = *item;
        table_each (struct last_span, last, &part->last_spans) {
            key.size = 0;
            buffer_add(&key, table_key(&part->last_spans, last), sizeof(struct span_level));
            buffer_text(&key, part->host ? part->host : "");
            keep_later(table_intern(&latest, key.data, key.size, NULL), *last);
        }
        table_free(&part->last_spans);
        map_free(&part->series);
    }
    table_each (struct last_span, last, &latest)
        if (last->span.kind == MARKER_UNFINISHED)
            vector_push(&last->part->markers, last->span);
}
