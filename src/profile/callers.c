#include "profile/callers.h"

#include "base/text.h"
#include "profile/likeness.h"
#include "profile/rewrite.h"

struct choice_of_function {
    const char *typed;
    enum likeness best;
    struct function merged;
};

/* Clones take the typed name. Of one function, the whole name says more. */
static void consider(struct choice_of_function *choice, const struct function *function)
{
    enum likeness likeness = function->name ? likeness_of(function->name, choice->typed) : LIKENESS_NONE;
    if (likeness == LIKENESS_NONE || likeness < choice->best)
        return;
    struct function *merged = &choice->merged;
    if (likeness > choice->best)
        *merged = (struct function){function->name, function->object, .in_kernel = function->in_kernel,
                                    .inlined = true};
    choice->best = likeness;
    merged->inlined &= function->inlined;
    if (!text_equal(merged->name, function->name))
        merged->name = choice->typed;
    if (!text_equal(merged->object, function->object))
        merged->object = "[several]";
}

static void rename_function(void *context, uint32_t id, struct function *function)
{
    const struct choice_of_function *choice = context;
    if (function->name && likeness_of(function->name, choice->typed) == choice->best)
        *function = choice->merged;
    else
        ranking_rename(NULL, id, function);
}

static bool refuse(const struct profile *profile, const char *typed, struct error *err)
{
    (void)error_set(err, "no stack has a function called '%s'", typed);
    AUTO_VECTOR VECTOR(const char *) names = {0};
    for (size_t id = 0; id < table_count(&profile->functions); id++)
        if (profile_function(profile, id)->name)
            vector_push(&names, profile_function(profile, id)->name);
    likeness_suggest(typed, names.items, names.count, err);
    return false;
}

static void choose(struct choice_of_function *choice, const struct profile *profile, const char *typed)
{
    choice->typed = typed;
    for (size_t id = 0; id < table_count(&profile->functions); id++)
        consider(choice, profile_function(profile, id));
}

bool callers_choose(struct profile *profile, const char *typed, struct rank_subject *function,
                    struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct choice_of_function choice = {0};
    const char *spellings[LIKENESS_SPELLINGS];
    likeness_spell(typed, &arena, spellings);
    for (size_t i = 0; i < countof(spellings) && !choice.best; i++)
        choose(&choice, profile, spellings[i]);
    if (!choice.best)
        return refuse(profile, typed, err);
    profile_flatten(profile, (struct flattening){.rename = rename_function, .context = &choice});
    *function = (struct rank_subject){profile_string(profile, choice.merged.name),
                                      profile_string(profile, choice.merged.object),
                                      .in_kernel = choice.merged.in_kernel, .inlined = choice.merged.inlined};
    return true;
}

void callers_open(struct callers *callers, const struct profile *profile, struct rank_subject function,
                  uint32_t event)
{
    struct ranking_scope scope = {event, .function = function};
    *callers = (struct callers){{function}};
    ranking_of_kind(&callers->above, profile, &scope, SUBJECT_FUNCTION);
    if (callers->above.ranks.count)
        callers->own = callers->above.ranks.items[0];
    ranking_of_neighbours(&callers->above, profile, &scope, true);
    ranking_of_neighbours(&callers->below, profile, &scope, false);
    ranking_sort(&callers->above, RANKING_BY_TOTAL);
    ranking_sort(&callers->below, RANKING_BY_TOTAL);
}

void callers_close(struct callers *callers)
{
    ranking_free(&callers->above);
    ranking_free(&callers->below);
}
