#include "profile/compare/clones.h"

#include "base/text.h"
#include "binary/symbols/clone_suffix.h"
#include "profile/rewrite.h"

#define DIGITS "0123456789"
#define VERSION_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_." DIGITS

/* Go has functions such as main.cold and main.func1.2, so a suffix needs more proof than its shape. */
static void cut_clone_suffix(char *name, const struct table *known)
{
    char *dot = name + clone_suffix_start(name);
    if (!*dot)
        return;
    bool numbered = strpbrk(dot, DIGITS), only_numbers = !dot[strspn(dot, "." DIGITS)];
    if (only_numbers ? dot == strchr(name, '.') : numbered || table_find(known, name, (size_t)(dot - name)))
        *dot = '\0';
}

static void cut_at(char *name, const char *mark)
{
    char *found = strstr(name, mark);
    if (found && found != name)
        *found = '\0';
}

/* Such as "@GLIBC_2.2.5". A stub's "@plt" is none. */
static void cut_version(char *name)
{
    char *at = strrchr(name, '@');
    if (at && at != name && at[1] >= 'A' && at[1] <= 'Z' && !at[1 + strspn(at + 1, VERSION_CHARACTERS)])
        *at = '\0';
}

void clones_cut_suffixes(char *name, const struct table *known)
{
    cut_at(name, " [clone .");
    cut_at(name, "@@");
    cut_at(name, "@GLIBC");
    cut_version(name);
    cut_clone_suffix(name, known);
}

struct plain_function {
    struct function function;
    bool is_clone;
    bool is_part; /* what calls it under its own name is the rest of the same call */
};

static struct plain_function without_suffixes(struct profile *profile, struct function function)
{
    bool is_compiled = function.kind <= FUNCTION_KERNEL || function.kind == FUNCTION_OTHER;
    if (function.range_only || !is_compiled)
        return (struct plain_function){function};
    AUTO_FREE char *name = memory_string(function.name);
    clones_cut_suffixes(name, &profile->strings);
    const char *suffixes = function.name + strlen(name);
    bool is_part = clone_suffix_kind(function.name) != CLONE_WHOLE || strstr(suffixes, "[clone .part") ||
                   strstr(suffixes, "[clone .cold");
    function.name = profile_string(profile, name);
    return (struct plain_function){function, *suffixes, *suffixes && is_part};
}

/* The functions of one name in one object that are neither clones nor inlined. */
struct originals {
    const struct function *last;
    uint32_t count;
};

static struct originals *find_originals(struct table *table, const struct function *function)
{
    const char *key[] = {function->name, function->object};
    return table_intern(table, (const void *)key, sizeof key, NULL);
}

/* A name does not say which of several overloads a clone is of, so such clones only join each other. */
static void place_clones(struct plain_function *plain, size_t count)
{
    CLEANUP(table_free) struct table table = TABLE_OF(struct originals);
    for (const struct plain_function *each = plain; each < plain + count; each++) {
        if (each->is_clone || each->function.inlined)
            continue;
        struct originals *originals = find_originals(&table, &each->function);
        *originals = (struct originals){&each->function, originals->count + 1};
    }
    for (struct plain_function *each = plain; each < plain + count; each++) {
        if (!each->is_clone || each->function.inlined)
            continue;
        const struct originals *originals = find_originals(&table, &each->function);
        each->function.address = each->function.binary = 0;
        if (originals->count == 1)
            each->function = *originals->last;
    }
}

/* Otherwise a function that calls its own part would seem to be recursive. */
static void drop_callers_of_parts(struct profile *profile, const struct plain_function *plain)
{
    const struct location *locations = profile->locations.items;
    vector_each (item, &profile->samples) {
        struct profile_sample *sample = *item;
        const struct plain_function *callee = NULL;
        uint32_t depth = 0;
        for (uint32_t i = 0; i < sample->depth; i++) {
            const struct plain_function *caller = &plain[locations[sample->stack[i]].function];
            if (!callee || !callee->is_part || caller == callee ||
                caller->function.name != callee->function.name)
                sample->stack[depth++] = sample->stack[i];
            callee = caller;
        }
        sample->depth = depth;
    }
}

static void replace_function(void *plain, uint32_t id, struct function *function)
{
    *function = ((const struct plain_function *)plain)[id].function;
}

void clones_join(struct comparison *comparison)
{
    struct profile *profile = &comparison->profile;
    size_t count = table_count(&profile->functions);
    AUTO_FREE struct plain_function *plain = memory_zeroed(count, sizeof *plain);
    bool has_clones = false;
    for (size_t id = 0; id < count; id++) {
        plain[id] = without_suffixes(profile, *profile_function(profile, id));
        has_clones |= plain[id].is_clone;
    }
    if (!has_clones)
        return;
    place_clones(plain, count);
    drop_callers_of_parts(profile, plain);
    profile_flatten(profile, (struct flattening){NULL, replace_function, plain, .keeps_duplicates = true,
                                                 .keeps_lines = comparison->keeps_lines});
}
