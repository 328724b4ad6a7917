#include "process/spans.h"

void spans_apply(struct model *model, int32_t tid, uint64_t time, const struct synthetic *event)
{
    if (event->kind != SYNTHETIC_BEGIN && event->kind != SYNTHETIC_END && event->kind != SYNTHETIC_LOST)
        return;
    WITH_LOCK(&model->lock);
    const struct span *before = timelines_latest(&model->spans, tid).span, *span = before;
    while (span && span->depth >= event->depth)
        span = span->outer;
    if (event->kind == SYNTHETIC_BEGIN) {
        struct span inner = {
            span, table_intern_text(&model->comms, (const char *)event->name.data, event->name.size),
            event->depth};
        span = table_key(&model->span_paths, table_intern(&model->span_paths, &inner, sizeof inner, NULL));
    }
    if (span != before || event->kind == SYNTHETIC_BEGIN)
        timelines_push(&model->spans, tid, (struct version){.from = time, .span = span})->ended = 0;
}

const struct span *spans_find(struct model *model, const struct task *task, uint64_t time, uint64_t *from,
                              uint64_t *until)
{
    WITH_LOCK(&model->lock);
    struct version version = timelines_at(&model->spans, task->tid, time, from, until);
    /* No span outlives an exec, or passes to the next thread with this id. */
    return version.from >= task->born ? version.span : NULL;
}
