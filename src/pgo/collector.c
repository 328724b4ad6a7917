#include "pgo/collector.h"

#include "base/text.h"

struct collector_scratch {
    _Alignas(CACHE_LINE) struct map owners; /* for each object, its subject or `nobody` */
    const struct object *recent_object;
    const struct subject *recent_owner;
    edge_vector edges;
    u32_vector calls;
};

static const char nobody;

static bool has_name(const char *path, const char *name)
{
    const char *base = text_base_name(path);
    return text_starts_with(base, name) &&
           (!base[strlen(name)] || text_equal(base + strlen(name), OBJECT_DELETED_SUFFIX));
}

/* A binary goes by the name that it was given under, and by that of the file behind any symlink. */
static bool is_namesake(const struct subject *subject, const struct object *object)
{
    return has_name(object->identity.path, text_base_name(subject->path)) ||
           has_name(object->identity.path, subject->object->name);
}

static const struct subject *match(struct collector *collector, struct object *object)
{
    if (object->identity.kind != OBJECT_FILE)
        return NULL;
    struct build_id id = object_build_id(object);
    const struct subject *found = NULL;
    size_t namesakes = 0;
    WITH_LOCK(&collector->lock);
    for (size_t i = 0; i < collector->subject_count; i++) {
        const struct subject *subject = &collector->subjects[i];
        const struct object_identity *own = &subject->object->identity;
        if (id.size ? build_id_equal(&id, &own->build_id) : text_equal(object->identity.path, own->path)) {
            found = subject;
            namesakes = 1;
            break;
        }
        if (id.size && is_namesake(subject, object)) {
            collector->sightings[i].namesake = id;
        } else if (is_namesake(subject, object)) {
            found = subject;
            namesakes++;
        }
    }
    if (namesakes != 1)
        return NULL;
    collector->sightings[found - collector->subjects].mapped = true;
    return found;
}

static bool wants(struct branch_consumer *consumer, struct object *object)
{
    return match(container_of(consumer, struct collector, consumer), object) != NULL;
}

/* A sample, as one binary sees it. */
struct view {
    struct collector *collector;
    struct collector_scratch *scratch;
    const struct subject *subject;
    bool link_addresses;
};

static void look_up_owner(const struct view *view, struct object *object)
{
    struct collector_scratch *scratch = view->scratch;
    const void *owner = map_get(&scratch->owners, (uintptr_t)object);
    if (!owner) {
        owner = match(view->collector, object);
        owner = owner ? owner : &nobody;
        map_put(&scratch->owners, (uintptr_t)object, (void *)owner);
    }
    scratch->recent_object = object;
    scratch->recent_owner = owner == &nobody ? NULL : owner;
}

static inline uint32_t position_of(const struct view *view, struct code_place place)
{
    const struct code *code = &view->subject->code;
    if (unlikely(!place.object))
        return view->link_addresses ? code_position(code, place.offset) : CODE_OUTSIDE;
    if (unlikely(place.object != view->scratch->recent_object))
        look_up_owner(view, place.object);
    const struct subject *owner = view->scratch->recent_owner;
    return owner && owner == view->subject ? code_position_in_file(code, place.offset) : CODE_OUTSIDE;
}

/* Finds the calls in a stack, and returns false if it cannot be trusted to match the branches. */
static bool read_calls(const struct view *view, const struct branch_sample *sample, u32_vector *calls)
{
    if (!sample->frames.count)
        return false;
    uint32_t leaf = position_of(view, sample->frames.items[0]), previous = leaf;
    calls->count = 0;
    for (size_t i = 1; i < sample->frames.count; i++) {
        uint32_t frame = position_of(view, sample->frames.items[i]);
        uint32_t call = code_call_before(&view->subject->code, frame);
        if (frame != CODE_OUTSIDE && call == CODE_OUTSIDE)
            break;
        if (frame != CODE_OUTSIDE || previous != CODE_OUTSIDE)
            vector_push(calls, call);
        previous = frame;
    }
    calls->count -= calls->count && *vector_last(calls) == CODE_OUTSIDE;
    return leaf == CODE_OUTSIDE || !subject_is_at_edge(view->subject, leaf);
}

static enum fate count_sample(const struct view *view, const struct branch_sample *sample,
                              struct tally *tally)
{
    if (sample->other_process || sample->other_event)
        return sample->other_process ? FATE_OTHER_PROCESS : FATE_OTHER_EVENT;
    if (!sample->branches.count) {
        uint32_t position = position_of(view, sample->ip);
        if (position != CODE_OUTSIDE)
            tally_address(tally, position, sample->count);
        return position == CODE_OUTSIDE ? FATE_ELSEWHERE : FATE_PLAIN;
    }
    edge_vector *edges = &view->scratch->edges;
    edges->count = 0;
    vector_reserve(edges, sample->branches.count);
    vector_each (branch, &sample->branches) {
        struct edge edge = {position_of(view, branch->from), position_of(view, branch->to),
                            branch->mispredicted};
        edges->items[edges->count] = edge;
        edges->count += edge.from != CODE_OUTSIDE || edge.to != CODE_OUTSIDE;
    }
    if (!edges->count)
        return FATE_ELSEWHERE;
    if (sample->has_stack && !read_calls(view, sample, &view->scratch->calls))
        return FATE_UNSURE_STACK;
    if (sample->has_stack && view->collector->consumer.needs_whole_stacks) {
        tally_in_stacks(tally, &view->subject->code, &view->scratch->calls, edges, sample->count);
        return FATE_STACKED;
    }
    tally_branches(tally, &view->subject->code, edges, sample->count);
    return FATE_FLAT;
}

static void take(struct branch_consumer *consumer, unsigned worker, const struct branch_sample *sample)
{
    struct collector *collector = container_of(consumer, struct collector, consumer);
    if (sample->link_addresses && !collector->lacked_mappings)
        collector->lacked_mappings = true;
    for (size_t i = 0; i < collector->subject_count; i++) {
        struct view view = {collector, &collector->scratch[worker], &collector->subjects[i],
                            sample->link_addresses && collector->subject_count == 1};
        struct finding *finding = &collector_findings(collector, i)[worker];
        uint64_t *fate = &finding->fates[count_sample(&view, sample, &finding->tally)];
        *fate = saturating_add(*fate, sample->count);
    }
}

void collector_open(struct collector *collector, struct subject *subjects, size_t count, unsigned jobs)
{
    *collector = (struct collector){.consumer = {.wants = wants, .take = take},
                                    .subjects = subjects,
                                    .subject_count = count,
                                    .jobs = jobs,
                                    .findings = memory_aligned(count * jobs, sizeof *collector->findings),
                                    .scratch = memory_aligned(jobs, sizeof *collector->scratch),
                                    .sightings = memory_zeroed(count, sizeof *collector->sightings)};
}

void collector_forget_objects(struct collector *collector)
{
    for (unsigned i = 0; i < collector->jobs; i++) {
        map_free(&collector->scratch[i].owners);
        collector->scratch[i].recent_object = NULL;
    }
}

void collector_close(struct collector *collector)
{
    collector_forget_objects(collector);
    for (size_t i = 0; i < collector->subject_count * collector->jobs; i++)
        tally_free(&collector->findings[i].tally);
    for (unsigned i = 0; i < collector->jobs; i++) {
        vector_free(&collector->scratch[i].edges);
        vector_free(&collector->scratch[i].calls);
    }
    free(collector->findings);
    free(collector->scratch);
    free(collector->sightings);
}
