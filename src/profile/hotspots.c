#include "profile/hotspots.h"

#include "base/spelling.h"
#include "base/text.h"
#include "binary/symbols/demangle.h"

#define MAX_SUGGESTIONS 3

enum likeness {
    LIKENESS_NONE,
    LIKENESS_SHORTENED, /* but for its namespace or template arguments */
    LIKENESS_SAME,      /* but for a version or a compiler's suffix, as in "f.cold" */
};

struct search {
    struct hotspots *hotspots;
    const struct frames *frames;
    struct counts *counts; /* by frame id */
    const char *name;
    enum likeness best;
    struct table known; /* the index of each function found, plus one */
    struct buffer scratch;
};

static void count_leaves(struct search *search, const struct profile *profile, const bool *events)
{
    for (const struct profile_shard *shard = profile->shards; shard < profile->shards + profile->shard_count;
         shard++) {
        for (size_t i = 0; i < table_count(&shard->stacks); i++) {
            struct counted_stack stack = profile_stack(shard, i);
            if (!events[profile_context(shard, stack.context)->event])
                continue;
            counts_add(&search->counts[stack.leaf], stack.counts);
            counts_add(&search->hotspots->overall, stack.counts);
        }
        for (size_t event = 0; event < shard->filtered_out.count; event++)
            if (shard->filtered_out.items[event].samples && events[event])
                counts_add(&search->hotspots->overall, shard->filtered_out.items[event]);
    }
}

static bool is_same_name(const char *name, const char *typed)
{
    static const char *const suffixes[] = {"@@",       "@GLIBC",      ".cold",      ".part.",
                                           ".isra.",   ".constprop.", ".lto_priv.", ".llvm.",
                                           ".__uniq.", " [clone ",    "[abi:"};
    if (!text_starts_with(name, typed))
        return false;
    const char *rest = name + strlen(typed);
    for (size_t i = 0; i < countof(suffixes); i++)
        if (text_starts_with(rest, suffixes[i]))
            return true;
    return !*rest;
}

static bool ends_in_name(const char *name, const char *typed)
{
    for (const char *at = name; (at = strstr(at, typed)); at++)
        if ((at == name || at[-1] == ':' || at[-1] == '.') && is_same_name(at, typed))
            return true;
    return false;
}

static const char *without_templates(struct buffer *out, const char *name)
{
    out->size = 0;
    for (int depth = 0; *name; name++) {
        depth += *name == '<';
        if (!depth)
            buffer_char(out, *name);
        depth -= depth && *name == '>';
    }
    return buffer_terminate(out);
}

static enum likeness likeness_of(struct search *search, const char *name)
{
    if (!search->name || is_same_name(name, search->name))
        return LIKENESS_SAME;
    return ends_in_name(name, search->name) ||
                   ends_in_name(without_templates(&search->scratch, name), search->name)
               ? LIKENESS_SHORTENED
               : LIKENESS_NONE;
}

static void forget_functions(struct search *search)
{
    hotspots_free(search->hotspots);
    table_free(&search->known);
}

static void consider(struct search *search, struct frame *frame, const char *inlined)
{
    const struct symbol *symbol = frame_symbol(frame);
    enum likeness likeness = likeness_of(search, inlined ? inlined : symbol->name);
    if (likeness == LIKENESS_NONE || likeness < search->best)
        return;
    if (likeness > search->best)
        forget_functions(search);
    search->best = likeness;

    struct buffer *key = &search->scratch;
    key->size = 0;
    buffer_u64(key, (uintptr_t)symbol);
    buffer_text(key, inlined ? inlined : "");
    size_t *place = table_intern(&search->known, key->data, key->size, NULL);
    uint64_t into = frame_into_symbol(frame);
    if (!*place) {
        vector_push(&search->hotspots->functions,
                    (struct hot_function){frame->key.object, symbol, frame->key.offset - into, inlined});
        *place = search->hotspots->functions.count;
    }
    struct hot_function *function = &search->hotspots->functions.items[*place - 1];
    counts_add(&function->counts, search->counts[frame->id]);
    vector_push(&function->spots, (struct hotspot){into, search->counts[frame->id], frame_source(frame)});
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
    for (uint32_t id = 0; id < frames_count(search->frames); id++) {
        struct frame *frame = frames_at(search->frames, id);
        if (!search->counts[id].samples || !frame_symbol(frame))
            continue;
        consider(search, frame, NULL);
        const struct source_chain *source = with_inlines ? frame_source(frame) : NULL;
        for (int depth = 0; source && depth < (int)source->count; depth++) {
            const char *inlined = source->places[depth].function;
            /* A function that was inlined into itself has been counted. */
            if (inlined && hotspots_depth_of(source, inlined) == depth &&
                !is_same_name(frame_symbol(frame)->name, inlined))
                consider(search, frame, inlined);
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
        order = strcmp(a->symbol->name, b->symbol->name);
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
    struct spelling spelling = {name};
    AUTO_BUFFER struct buffer alike = {0}, hottest = {0};
    size_t count = 0, alike_count = 0;
    vector_each (function, &search->hotspots->functions) {
        const char *other = function->symbol->name;
        spelling_consider(&spelling, other);
        if (strcasestr(other, name) && alike_count++ < MAX_SUGGESTIONS)
            buffer_format(&alike, "%s'%.150s'", alike.size ? " or " : "", other);
        if (count++ < MAX_SUGGESTIONS)
            buffer_format(&hottest, "%s'%.150s'", hottest.size ? ", " : "", other);
    }
    if (alike.size)
        return error_hint(err, "did you mean %s?", buffer_terminate(&alike));
    if (spelling.nearest)
        return error_hint(err, "did you mean '%s'?", spelling.nearest);
    return count ? error_hint(err, "time in what it calls does not count; the hottest functions are %s",
                              buffer_terminate(&hottest))
                 : false;
}

bool hotspots_find(struct hotspots *hotspots, const struct profile *profile, const bool *events,
                   const char *name, bool with_inlines, struct error *err)
{
    *hotspots = (struct hotspots){0};
    const struct frames *frames = profile->model->frames;
    AUTO_FREE struct counts *counts = memory_zeroed(frames_count(frames), sizeof *counts);
    struct search search = {hotspots, frames, counts, .known = TABLE_OF(size_t)};
    struct arena arena = {0};
    count_leaves(&search, profile, events);
    search_for(&search, name ? demangle(name, &arena) : NULL, name && with_inlines);
    /* Names here have no parameters, but one copied from nm or gdb does. */
    const char *parameters = name ? strrchr(name, '(') : NULL;
    if (!hotspots->functions.count && parameters && parameters > name)
        search_for(&search, arena_text(&arena, name, (size_t)(parameters - name)), with_inlines);
    while (!name && hotspots->functions.count > 1) {
        vector_free(&vector_last(&hotspots->functions)->spots);
        hotspots->functions.count--;
    }
    bool found = hotspots->functions.count || refuse(&search, name, err);
    table_free(&search.known);
    buffer_free(&search.scratch);
    arena_free(&arena);
    return found;
}

void hotspots_free(struct hotspots *hotspots)
{
    vector_each (function, &hotspots->functions)
        vector_free(&function->spots);
    vector_free(&hotspots->functions);
}
