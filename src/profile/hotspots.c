#include "profile/hotspots.h"

#include "base/text.h"
#include "profile/likeness.h"

struct search {
    struct hotspots *hotspots;
    const struct profile *profile;
    struct counts *counts; /* by location */
    const char *name;
    enum likeness best;
    struct table known; /* the index of each function found, plus one */
};

static void count_leaves(struct search *search, const bool *events)
{
    const struct profile *profile = search->profile;
    vector_each (sample, &profile->samples) {
        if (!events[profile_labels(profile, (*sample)->labels)->event])
            continue;
        counts_add(&search->counts[(*sample)->leaf], (*sample)->counts);
        counts_add(&search->hotspots->overall, (*sample)->counts);
    }
    for (size_t event = 0; event < profile->filtered_out.count; event++)
        if (events[event])
            counts_add(&search->hotspots->overall, profile->filtered_out.items[event]);
}

static void forget_functions(struct search *search)
{
    vector_each (function, &search->hotspots->functions)
        vector_free(&function->spots);
    vector_free(&search->hotspots->functions);
    table_free(&search->known);
}

static void consider(struct search *search, size_t id, const struct source_chain *source, const char *inlined)
{
    const struct location *location = &search->profile->locations.items[id];
    const char *name = profile_function(search->profile, location->function)->name;
    enum likeness likeness =
        search->name ? likeness_of(inlined ? inlined : name, search->name) : LIKENESS_SAME;
    if (likeness == LIKENESS_NONE || likeness < search->best)
        return;
    if (likeness > search->best)
        forget_functions(search);
    search->best = likeness;

    const uint64_t key[] = {location->function, (uintptr_t)inlined};
    size_t *place = table_intern(&search->known, key, sizeof key, NULL);
    if (!*place) {
        vector_push(&search->hotspots->functions,
                    (struct hot_function){location->object, name, location->offset - location->into_function,
                                          location->function_size, inlined});
        *place = search->hotspots->functions.count;
    }
    struct hot_function *function = &search->hotspots->functions.items[*place - 1];
    counts_add(&function->counts, search->counts[id]);
    vector_push(&function->spots, (struct hotspot){location->into_function, search->counts[id], source});
}

/* A location's calls, in the form that a disassembly has them. */
static const struct source_chain *source_of(const struct search *search, const struct location *location)
{
    const struct profile *profile = search->profile;
    if (location->call_count <= 1 && !profile_leaf_call(profile, location).file)
        return NULL;
    struct source_chain *source = arena_allocate(
        &search->hotspots->sources, sizeof *source + location->call_count * sizeof *source->places);
    for (source->count = 0; source->count < location->call_count; source->count++) {
        struct call call = profile->calls.items[location->first_call + source->count];
        const char *inlined =
            call.function == location->function ? NULL : profile_function(profile, call.function)->name;
        source->places[source->count] = (struct source_place){inlined, call.file, call.line};
    }
    return source;
}

int hotspots_depth_of(const struct source_chain *source, const char *inlined)
{
    for (int depth = source ? (int)source->count - 1 : -1; depth >= 0; depth--)
        if (source->places[depth].function && text_equal(source->places[depth].function, inlined))
            return depth;
    return -1;
}

static void gather(struct search *search, bool with_inlines)
{
    for (size_t id = 0; id < search->profile->locations.count; id++) {
        const struct location *location = &search->profile->locations.items[id];
        const char *name = profile_function(search->profile, location->function)->name;
        if (!search->counts[id].samples || !name)
            continue;
        const struct source_chain *source = source_of(search, location);
        consider(search, id, source, NULL);
        for (int depth = 0; with_inlines && source && depth < (int)source->count; depth++) {
            const char *inlined = source->places[depth].function;
            /* A function that was inlined into itself has been counted. */
            if (inlined && hotspots_depth_of(source, inlined) == depth &&
                likeness_of(name, inlined) != LIKENESS_SAME)
                consider(search, id, source, inlined);
        }
    }
}

static int compare_spots(const void *left, const void *right)
{
    return COMPARE(((const struct hotspot *)left)->into, ((const struct hotspot *)right)->into);
}

static int compare_functions(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    int order = COMPARE(b->counts.period, a->counts.period);
    if (!order)
        order = strcmp(a->name, b->name);
    return order ? order : COMPARE(a->start, b->start);
}

static void search_for(struct search *search, const char *name, bool with_inlines)
{
    forget_functions(search);
    search->name = name;
    search->best = LIKENESS_NONE;
    gather(search, with_inlines);
    vector_each (function, &search->hotspots->functions)
        vector_sort(&function->spots, compare_spots);
    vector_sort(&search->hotspots->functions, compare_functions);
}

static bool refuse(struct search *search, const char *name, struct error *err)
{
    if (!name)
        return error_set(err, "no sample fell in a function that has a name");
    (void)error_set(err, "no sample fell in a function called '%s'", name);
    search_for(search, NULL, false);
    AUTO_VECTOR VECTOR(const char *) names = {0};
    vector_each (function, &search->hotspots->functions)
        vector_push(&names, function->name);
    if (likeness_suggest(name, names.items, names.count, err) || !names.count)
        return false;
    AUTO_BUFFER struct buffer hottest = {0};
    for (size_t i = 0; i < MIN(names.count, LIKENESS_SUGGESTIONS); i++)
        buffer_format(&hottest, "%s'%.150s'", i ? ", " : "", names.items[i]);
    return error_hint(err, "time in what it calls does not count; the hottest functions are %s",
                      buffer_terminate(&hottest));
}

bool hotspots_find(struct hotspots *hotspots, const struct profile *profile, const bool *events,
                   const char *name, bool with_inlines, struct error *err)
{
    *hotspots = (struct hotspots){0};
    AUTO_FREE struct counts *counts = memory_zeroed(profile->locations.count, sizeof *counts);
    struct search search = {hotspots, profile, counts, .known = TABLE_OF(size_t)};
    CLEANUP(arena_free) struct arena arena = {0};
    count_leaves(&search, events);
    const char *spellings[LIKENESS_SPELLINGS] = {0};
    if (name)
        likeness_spell(name, &arena, spellings);
    for (size_t i = 0; i < countof(spellings) && !hotspots->functions.count; i++)
        search_for(&search, spellings[i], name && with_inlines);
    while (!name && hotspots->functions.count > 1) {
        vector_free(&vector_last(&hotspots->functions)->spots);
        hotspots->functions.count--;
    }
    bool found = hotspots->functions.count || refuse(&search, name, err);
    table_free(&search.known);
    return found;
}

void hotspots_free(struct hotspots *hotspots)
{
    vector_each (function, &hotspots->functions)
        vector_free(&function->spots);
    vector_free(&hotspots->functions);
    arena_free(&hotspots->sources);
}
