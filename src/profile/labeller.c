#include "profile/labeller.h"

#include "base/tags.h"
#include "pipeline/sample_tags.h"

void labeller_free(struct labeller *labeller)
{
    table_free(&labeller->known);
    map_free(&labeller->cmdlines);
    table_free(&labeller->field_values);
    buffer_free(&labeller->scratch);
    map_free(&labeller->tags);
}

uint32_t labeller_number(struct labeller *labeller, const struct labels *labels)
{
    bool added;
    uint32_t *id = table_intern(&labeller->known, labels, sizeof *labels, &added);
    if (added) {
        WITH_BUSY_LOCK(&labeller->shared->lock);
        *id = profile_add_labels(labeller->shared->profile, *labels);
    }
    return *id;
}

uint32_t labeller_location(struct locator *locator, uint64_t address)
{
    return locator_find(locator, address, locator_guess_kind(locator, address))->frame_id + 1;
}

static const char *waker_of(struct model *model, const struct wait *wait)
{
    WITH_LOCK(&model->lock);
    return wall_waker_name(&model->comms, wait);
}

static const char *cmdline_of(struct labeller *labeller, const struct worker *worker,
                              const struct resolved_sample *resolved)
{
    const struct cmdline *cmdline = resolved->record ? worker->locator.task->cmdline : NULL;
    const char *known = cmdline ? map_get(&labeller->cmdlines, cmdline->serial) : NULL;
    if (!cmdline || !cmdline->arguments.words.size || known)
        return known;
    CLEANUP(string_vector_free) string_vector words = {0};
    AUTO_BUFFER struct buffer text = {0};
    cmdline_split(&cmdline->arguments, &words);
    cmdline_add_text(&text, &words, cmdline->arguments.is_cut);
    WITH_BUSY_LOCK(&labeller->shared->lock);
    known = profile_string(labeller->shared->profile, buffer_terminate(&text));
    map_put(&labeller->cmdlines, cmdline->serial, (void *)known);
    return known;
}

static const char *field_of(struct labeller *labeller, size_t index, const struct resolved_sample *resolved)
{
    struct buffer *text = &labeller->scratch;
    text->size = 0;
    event_fields_add_label(text, labeller->shared->fields, index, resolved);
    return text->size ? table_intern_text(&labeller->field_values, (const char *)text->data, text->size)
                      : NULL;
}

static const char *tags_of(struct labeller *labeller, struct worker *worker,
                           const struct resolved_sample *resolved)
{
    const char *all = sample_tags(worker, resolved);
    if (!all || !labeller->shared->tag_keys)
        return all;
    const char *kept = map_get(&labeller->tags, (uintptr_t)all);
    if (!kept) {
        AUTO_BUFFER struct buffer set = {0};
        vector_each (key, labeller->shared->tag_keys) {
            struct bytes found = tags_find(all, *key);
            AUTO_FREE char *value = memory_format("%.*s", (int)found.size, found.data);
            tags_add(&set, *key, value);
        }
        WITH_BUSY_LOCK(&labeller->shared->lock);
        kept = profile_string(labeller->shared->profile, buffer_terminate(&set));
        map_put(&labeller->tags, (uintptr_t)all, (void *)kept);
    }
    return *kept ? kept : NULL;
}

static uint64_t bucket_of(struct time_buckets buckets, uint64_t time)
{
    uint64_t elapsed = time - MIN(time, buckets.origin);
    return elapsed - elapsed % buckets.quantum;
}

struct labels labeller_labels(struct labeller *labeller, struct worker *worker,
                              const struct resolved_sample *resolved)
{
    const struct labelling *shared = labeller->shared;
    const struct sample *sample = resolved->sample;
    unsigned details = shared->details;
    struct labels labels = {
        .host = details & PROFILE_HOST ? labelling_host(shared, resolved) : NULL,
        .file = details & PROFILE_FILE ? shared->file : NULL,
        .comm = details & PROFILE_COMM ? resolved->comm : NULL,
        .span = details & PROFILE_SPAN && resolved->span ? resolved->span->name : NULL,
        .waker = details & PROFILE_WAKER ? waker_of(worker->pipeline->model, &resolved->wait) : NULL,
        .cmdline = details & PROFILE_CMDLINE ? cmdline_of(labeller, worker, resolved) : NULL,
        .tags = details & PROFILE_TAGS ? tags_of(labeller, worker, resolved) : NULL,
        .data_source = details & PROFILE_DATA_SOURCE ? sample->data_source : 0,
        .time = details & PROFILE_TIME ? bucket_of(shared->buckets, sample->identity.time) : 0,
        .event = resolved->event->counted_as,
        .pid = details & PROFILE_PID ? sample->identity.pid : 0,
        .tid = details & PROFILE_TID ? sample->identity.tid : 0,
        .cpu = details & PROFILE_CPU ? sample->identity.cpu : 0,
        .places[LABEL_DATA] =
            details & PROFILE_DATA_ADDRESS ? labeller_location(&worker->locator, sample->address) : 0,
        .state = details & PROFILE_STATE ? (uint16_t)resolved->wait.state : 0,
    };
    for (size_t i = 0; (details & PROFILE_FIELDS) && i < LABEL_FIELDS; i++)
        labels.fields[i] = field_of(labeller, i, resolved);
    return labels;
}

struct wait_parts labeller_split_wait(const struct worker *worker, const struct resolved_sample *resolved)
{
    /* Once several ranges of --time have cut it, the sample no longer says where its pieces lay. */
    struct sample whole = *resolved->sample;
    if (resolved->record)
        (void)sample_decode(&resolved->event->attr, resolved->record, &whole);
    /* One without a time, as in pprof, still keeps its length. */
    uint64_t end = MAX(whole.identity.time, whole.period);
    return (struct wait_parts){worker->pipeline->filter, end - whole.period, end, resolved->count};
}

bool labeller_next_part(struct labeller *labeller, struct wait_parts *parts, struct counts *counts)
{
    struct time_buckets buckets = labeller->shared->buckets;
    while (parts->end > parts->start) {
        uint64_t bucket = bucket_of(buckets, parts->end - 1), end = parts->end;
        parts->end = bucket ? MAX(parts->start, buckets.origin + bucket) : parts->start;
        uint64_t duration =
            parts->filter ? filter_time_within(parts->filter, parts->end, end) : end - parts->end;
        if (!duration)
            continue;
        labeller->last.time = bucket;
        labeller->last_id = labeller_number(labeller, &labeller->last);
        *counts = (struct counts){parts->samples, duration};
        parts->samples = 0;
        return true;
    }
    /* One that took no time is still a sample. */
    *counts = (struct counts){parts->samples, 0};
    parts->samples = 0;
    return counts->samples;
}
