#include "profile/merger.h"

#include "base/text.h"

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

void merger_open(struct merger *merger, struct profile *sum)
{
    *merger = (struct merger){sum,
                              .by_name = TABLE_OF(struct event_list),
                              .by_bare_name = TABLE_OF(struct variants),
                              .objects = TABLE_OF(struct object *),
                              .symbols = TABLE_OF(struct symbol),
                              .namesakes = TABLE_OF(const struct symbol *)};
}

void merger_close(struct merger *merger)
{
    events_free(&merger->events);
    for (size_t i = 0; i < table_count(&merger->by_name); i++)
        vector_free(&((struct event_list *)table_at(&merger->by_name, i))->indices);
    table_free(&merger->by_name);
    table_free(&merger->by_bare_name);
    table_free(&merger->objects);
    table_free(&merger->symbols);
    table_free(&merger->namesakes);
    arena_free(&merger->arena);
}

static void *find_by_name(struct table *table, const struct event *event, size_t length)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_char(&key, event->wall ? 'w' : '-');
    buffer_add(&key, event->name, length);
    return table_intern(table, key.data, key.size, NULL);
}

static struct event_list *list_of(struct merger *merger, const struct event *event)
{
    struct event_list *list = find_by_name(&merger->by_name, event, strlen(event->name));
    if (list->part != merger->parts)
        *list = (struct event_list){list->indices, merger->parts};
    return list;
}

static struct variants *variants_of(struct merger *merger, const struct event *event)
{
    struct variants *variants = find_by_name(&merger->by_bare_name, event, event_bare_length(event));
    if (variants->part != merger->parts)
        *variants = (struct variants){variants->first, variants->in_sum, merger->parts};
    return variants;
}

/* Root records "cycles" where another user gets "cycles:u". But one recording's two events stay two. */
static uint32_t match_event(struct merger *merger, const struct event *event)
{
    struct event_list *list = list_of(merger, event);
    struct variants *variants = variants_of(merger, event);
    struct event *match;
    if (list->taken < list->indices.count) {
        match = merger->events.all.items[list->indices.items[list->taken++]];
    } else if (variants->in_part == 1 && variants->in_sum == 1) {
        match = variants->first;
        list_of(merger, match)->indices.count = 0;
        match->name[event_bare_length(match)] = '\0';
        vector_push(&list_of(merger, match)->indices, match->index);
    } else {
        match = events_add(&merger->events, &event->attr);
        event_set_name(match, event->name);
        match->wall = event->wall;
        vector_push(&list->indices, match->index);
        list->taken++;
        if (!variants->in_sum++)
            variants->first = match;
    }
    match->attr.sample_type |= event->attr.sample_type;
    match->attr.branch_sample_type |= event->attr.branch_sample_type;
    return match->index;
}

static struct object *match_object(struct merger *merger, struct object *object)
{
    struct object_identity identity = {object->identity.kind, object->identity.path,
                                       object_known_build_id(object)};
    if (identity.kind == OBJECT_JIT)
        identity.path = OBJECT_ANY_JIT_PATH;
    struct objects *objects = merger->sum->model->objects;
    /* Without a build ID, two files that were at one path may differ in their lines. */
    if (!identity.build_id.size)
        return objects_intern(objects, identity.kind == OBJECT_FILE ? &object->identity : &identity, 0);
    struct object **known = table_intern(&merger->objects, identity.build_id.bytes, BUILD_ID_MAX, NULL);
    if (!*known)
        *known = objects_intern(objects, &identity, 0);
    return *known;
}

/* Where a function starts tells it from another of its name, but only a build ID promises the same layout. */
static const struct symbol *match_symbol(struct merger *merger, const struct object *object,
                                         struct frame *frame, struct buffer *key)
{
    const struct symbol *symbol = frame_symbol(frame);
    if (!symbol)
        return NULL;
    uint64_t start = frame->key.offset - frame_into_symbol(frame);
    /* Each boot puts the kernel somewhere else. */
    bool stays_put = object->identity.build_id.size && !object_is_kernel(object);
    key->size = 0;
    buffer_u64(key, stays_put ? start : 0);
    buffer_u32(key, object->index);
    size_t name_offset = key->size;
    buffer_text(key, symbol->name);
    bool added;
    struct symbol *copy = table_intern(&merger->symbols, key->data, key->size, &added);
    if (added) {
        *copy = *symbol;
        copy->name = (const char *)table_key(&merger->symbols, copy) + name_offset;
    }
    return copy;
}

static const char *match_text(const struct merger *merger, const char *text)
{
    return text ? model_intern_comm(merger->sum->model, text, strlen(text)) : NULL;
}

static const struct source_chain *copy_source(struct merger *merger, const struct source_chain *source)
{
    struct source_chain *copy =
        arena_copy(&merger->arena, source, sizeof *source + source->count * sizeof *source->places);
    for (struct source_place *place = copy->places; place < copy->places + copy->count; place++) {
        place->function = match_text(merger, place->function);
        place->file = match_text(merger, place->file);
    }
    return copy;
}

void merger_match(struct merger *merger, const struct profile *part, const struct events *events,
                  struct matches *matches)
{
    *matches = (struct matches){0};
    merger->parts++;
    vector_each (event, &events->all)
        variants_of(merger, *event)->in_part++;
    vector_each (event, &events->all)
        vector_push(&matches->events, (*event)->synthetic ? 0 : match_event(merger, *event));

    size_t count = frames_count(part->model->frames);
    AUTO_FREE struct frame **sorted = frames_sorted(part->model->frames);
    AUTO_BUFFER struct buffer scratch = {0};
    vector_reserve(&matches->frames, count);
    struct object *object = NULL;
    for (size_t i = 0; i < count; i++) {
        struct frame *frame = sorted[i];
        if (!i || frame->key.object != sorted[i - 1]->key.object)
            object = match_object(merger, frame->key.object);
        struct frame_key key = {object, frame->key.offset, match_symbol(merger, object, frame, &scratch),
                                frame->key.flags};
        struct frame *copy = frames_intern(merger->sum->model->frames, &key);
        const struct source_chain *source = copy->source;
        if (!source && part->wants_sources && frame_source(frame))
            source = copy_source(merger, frame_source(frame));
        frame_give_names(copy, key.given, frame_into_symbol(frame), source);
        matches->frames.items[frame->id] = copy->id;
    }
}

static uint32_t match_context(const struct merger *merger, const struct matches *matches,
                              struct context context, struct profile_shard *into)
{
    const uint32_t *frames = matches->frames.items;
    context.comm = match_text(merger, context.comm);
    context.span = match_text(merger, context.span);
    context.waker = match_text(merger, context.waker);
    context.host = match_text(merger, context.host);
    context.file = match_text(merger, context.file);
    context.event = matches->events.items[context.event];
    if (merger->sum->details & PROFILE_BRANCHES) {
        context.from = frames[context.from];
        context.to = frames[context.to];
    }
    if (merger->sum->details & PROFILE_DATA_ADDRESS)
        context.data = frames[context.data];
    return profile_add_context(into, &context);
}

void merger_add(struct merger *merger, const struct profile *part, struct matches *matches, unsigned shard)
{
    struct profile_shard *into = &merger->sum->shards[shard];
    u32_vector contexts = {0};
    for (const struct profile_shard *from = part->shards; from < part->shards + part->shard_count; from++) {
        contexts.count = 0;
        for (size_t i = 0; i < table_count(&from->contexts); i++)
            vector_push(&contexts, match_context(merger, matches, *profile_context(from, i), into));
        profile_add_stacks(into, from, contexts.items, matches->frames.items);
        wall_tally_merge(&into->wall, &from->wall);
        for (uint32_t event = 0; event < from->filtered_out.count; event++)
            counts_add_at(&into->filtered_out, matches->events.items[event], from->filtered_out.items[event]);
    }
    vector_free(&contexts);
    vector_free(&matches->events);
    vector_free(&matches->frames);
}

static const struct symbol **namesake_of(struct merger *merger, const struct frame *frame)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_string(&key, frame->key.object->name);
    buffer_text(&key, frame->key.given->name);
    return table_intern(&merger->namesakes, key.data, key.size, NULL);
}

/* A function without a build ID, as in text, joins the one of its name in an object of the same name. */
void merger_finish(struct merger *merger)
{
    const struct frames *frames = merger->sum->model->frames;
    for (int identified = 1; identified >= 0; identified--) {
        for (uint32_t id = 0; id < frames_count(frames); id++) {
            struct frame *frame = frames_at(frames, id);
            if (!frame->key.given || (frame->key.object->identity.build_id.size != 0) != identified)
                continue;
            const struct symbol **namesake = namesake_of(merger, frame);
            if (!*namesake)
                *namesake = frame->key.given;
            if (!identified)
                frame->symbol = *namesake;
        }
    }
}
