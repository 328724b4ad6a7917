#include "profile/compare/matching.h"

#include "base/text.h"
#include "profile/compare/clones.h"
#include "profile/rewrite.h"

#define RUST_HASH_DIGITS 16
#define HEX_DIGITS "0123456789abcdef"
#define BOTH_SIDES (1 << SIDE_NEW | 1 << SIDE_OLD)

/* Rust's older names end in "::h" and a hash. Its newer ones have a hash in brackets after each crate. */
static void cut_rust_hashes(char *name)
{
    size_t length = strlen(name), tail = strlen("::h") + RUST_HASH_DIGITS;
    if (length > tail && text_starts_with(name + length - tail, "::h") &&
        strspn(name + length - RUST_HASH_DIGITS, HEX_DIGITS) == RUST_HASH_DIGITS)
        name[length - tail] = '\0';
    char *out = name;
    for (const char *at = name; *at;) {
        size_t digits = *at == '[' ? strspn(at + 1, HEX_DIGITS) : 0;
        if (digits > RUST_HASH_DIGITS / 2 && text_starts_with(at + 1 + digits, "]::"))
            at += digits + strlen("[]");
        else
            *out++ = *at++;
    }
    *out = '\0';
}

static struct function without_build(struct profile *profile, struct function function)
{
    function.inlined = false;
    if (function.range_only)
        return function;
    AUTO_FREE char *name = memory_string(function.name);
    clones_cut_suffixes(name, &profile->strings);
    cut_rust_hashes(name);
    function.name = profile_string(profile, name);
    return function;
}

/* Folded stacks often start with the program's name. One that the other side never mentions is that. */
static void drop_program_name(struct profile *profile, enum side side, const uint8_t *sides_of,
                              const struct function *functions)
{
    uint32_t root = NO_ID;
    vector_each (item, &profile->samples) {
        const struct profile_sample *sample = *item;
        const struct labels *labels = profile_labels(profile, sample->labels);
        if (labels->side != side)
            continue;
        if (labels->comm || sample->depth == 1 || (root != NO_ID && root != sample->stack[sample->depth - 1]))
            return;
        root = sample->stack[sample->depth - 1];
    }
    if (root == NO_ID)
        return;
    for (size_t id = 0; id < table_count(&profile->functions); id++)
        if (functions[id].name == functions[root].name && (sides_of[id] & ~(1 << side)))
            return;
    vector_each (sample, &profile->samples)
        (*sample)->depth -= profile_labels(profile, (*sample)->labels)->side == side;
}

/* The functions that go by one name, or by one name in one object. */
struct namesakes {
    uint8_t sides;
    const struct function *shown; /* the one whose object and kind stand for all */
    unsigned shown_rank;
};

static struct namesakes *find_namesakes(struct table *table, const char *name, const char *object)
{
    const char *key[] = {name, object};
    return table_intern(table, key, sizeof key, NULL);
}

static void join_namesakes(struct namesakes *namesakes, const struct function *function, uint8_t sides)
{
    unsigned rank = 1U + (sides >> SIDE_NEW & 1) + (function->object[0] ? 2U : 0);
    namesakes->sides |= sides;
    if (rank > namesakes->shown_rank ||
        (rank == namesakes->shown_rank && strcmp(function->object, namesakes->shown->object) < 0)) {
        namesakes->shown = function;
        namesakes->shown_rank = rank;
    }
}

/* Code without names can only be compared in bulk, once a build has moved it. */
static const char *loose_name(const struct function *function)
{
    return function->range_only ? NULL : function->name;
}

/* A name in an object that both sides have is itself. Any other goes with the leftovers of that name. */
static void match_objects(struct profile *profile, const struct function *functions, const uint8_t *sides_of,
                          struct function *matched)
{
    size_t count = table_count(&profile->functions);
    struct table exact = TABLE_OF(struct namesakes), loose = TABLE_OF(struct namesakes),
                 objects = TABLE_OF(struct namesakes);
    for (const struct function *each = functions; each < functions + count; each++) {
        uint8_t sides = sides_of[each - functions];
        join_namesakes(find_namesakes(&exact, each->name, each->object), each, sides);
        find_namesakes(&objects, NULL, each->object)->sides |= sides;
    }
    AUTO_FREE struct namesakes **groups = memory_zeroed(count, sizeof(struct namesakes *));
    for (size_t id = 0; id < count; id++) {
        const struct function *each = &functions[id];
        groups[id] = find_namesakes(&exact, each->name, each->object);
        if (groups[id]->sides == BOTH_SIDES || !sides_of[id])
            continue;
        bool stays = each->range_only && find_namesakes(&objects, NULL, each->object)->sides == BOTH_SIDES;
        groups[id] = find_namesakes(&loose, loose_name(each), stays ? each->object : NULL);
        join_namesakes(groups[id], each, sides_of[id]);
    }
    for (size_t id = 0; id < count; id++) {
        const struct function *each = &functions[id];
        matched[id] = groups[id]->sides == BOTH_SIDES ? *groups[id]->shown : *each;
        if (each->range_only && groups[id] != find_namesakes(&exact, each->name, each->object)) {
            AUTO_BUFFER struct buffer name = {0};
            profile_add_name(&name, NULL, *matched[id].object ? matched[id].object : "unknown");
            matched[id].name = profile_string(profile, buffer_terminate(&name));
        }
    }
    table_free(&exact);
    table_free(&loose);
    table_free(&objects);
}

static void replace_function(void *matched, uint32_t id, struct function *function)
{
    *function = ((const struct function *)matched)[id];
}

static void match_functions(struct profile *profile)
{
    size_t count = table_count(&profile->functions);
    AUTO_FREE uint8_t *sides_of = memory_zeroed(count, sizeof *sides_of);
    vector_each (item, &profile->samples) {
        const struct profile_sample *sample = *item;
        uint8_t side = (uint8_t)(1 << profile_labels(profile, sample->labels)->side);
        sides_of[sample->leaf] |= side;
        for (uint32_t i = 0; i < sample->depth; i++)
            sides_of[sample->stack[i]] |= side;
    }
    AUTO_FREE struct function *plain = memory_zeroed(count, sizeof *plain);
    AUTO_FREE struct function *matched = memory_zeroed(count, sizeof *matched);
    for (size_t id = 0; id < count; id++)
        plain[id] = without_build(profile, *profile_function(profile, id));
    drop_program_name(profile, SIDE_OLD, sides_of, plain);
    drop_program_name(profile, SIDE_NEW, sides_of, plain);
    match_objects(profile, plain, sides_of, matched);
    profile_flatten(profile, (struct flattening){NULL, replace_function, matched, .joins_parts = true,
                                                 .keeps_duplicates = true});
}

static void weigh_samples(struct comparison *comparison, enum side side, uint64_t each, enum weight_unit unit)
{
    vector_each (sample, &comparison->profile.samples)
        if (profile_labels(&comparison->profile, (*sample)->labels)->side == side)
            (*sample)->counts.period = (*sample)->counts.samples * each;
    comparison->sides[side].unit = unit;
    comparison_recount(comparison);
}

/* The kernel's numbers for other events differ between machines. */
static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_SOFTWARE ||
           attr->type == PERF_TYPE_HW_CACHE;
}

static bool have_same_event(const struct comparison_side *a, const struct comparison_side *b)
{
    if (is_generic(&a->attr) && is_generic(&b->attr))
        return (event_is_clock(&a->attr) && event_is_clock(&b->attr)) ||
               (a->attr.type == b->attr.type && (uint32_t)a->attr.config == (uint32_t)b->attr.config);
    return text_equal(a->event, b->event);
}

/* What folded counts with fractions were multiplied by, or 0. */
static uint64_t scale_of(const struct comparison_side *side)
{
    return side->attr.type == PERF_TYPE_MAX ? side->attr.config : 0;
}

static bool match_units(struct comparison *comparison, struct warnings *warnings, struct error *err)
{
    const struct comparison_side *old = &comparison->sides[SIDE_OLD], *new = &comparison->sides[SIDE_NEW];
    if (old->wall != new->wall)
        return error_set(err, "cannot compare the wall time of %s with %s, which was recorded without --wall",
                         old->wall ? old->name : new->name, old->wall ? new->name : old->name);
    if (scale_of(old) != scale_of(new)) {
        (void)error_set(err, "cannot compare %s in %s with %s in %s", old->event, old->name, new->event,
                        new->name);
        return error_hint(err, "multiply the counts of both by one factor that makes them whole numbers");
    }
    if ((old->unit == UNIT_SAMPLES) != (new->unit == UNIT_SAMPLES)) {
        warnings_add(warnings, "%s: it has only counts, so samples are compared, as if taken at one rate",
                     old->unit == UNIT_SAMPLES ? old->name : new->name);
        weigh_samples(comparison, old->unit == UNIT_SAMPLES ? SIDE_NEW : SIDE_OLD, 1, UNIT_SAMPLES);
        return true;
    }
    if (is_generic(&old->attr) && is_generic(&new->attr) && old->attr.size && new->attr.size &&
        old->attr.exclude_kernel != new->attr.exclude_kernel)
        warnings_add(warnings, "%s: it leaves out the kernel, and %s does not",
                     old->attr.exclude_kernel ? old->name : new->name,
                     old->attr.exclude_kernel ? new->name : old->name);
    if (old->unit == UNIT_SAMPLES || have_same_event(old, new))
        return true;
    if (!event_tells_cpu_time(&old->attr) || !event_tells_cpu_time(&new->attr)) {
        (void)error_set(err, "cannot compare %s in %s with %s in %s", old->event, old->name, new->event,
                        new->name);
        return error_hint(err, "record the same event twice, or choose one that both have with --event");
    }
    enum side cycles = old->unit == UNIT_NANOSECONDS ? SIDE_NEW : SIDE_OLD;
    weigh_samples(comparison, cycles, MAX(NS_PER_SECOND / comparison->sides[cycles].attr.sample_freq, 1),
                  UNIT_NANOSECONDS);
    return true;
}

bool matching_apply(struct comparison *comparison, struct warnings *warnings, struct error *err)
{
    if (!match_units(comparison, warnings, err))
        return false;
    match_functions(&comparison->profile);
    return true;
}
