#include "profile/compare/comparison.h"

#include "base/text.h"
#include "binary/object.h"
#include "profile/merger.h"
#include "profile/rewrite.h"
#include "profile/rows.h"

/* How the scripts that make folded stacks mark a kernel function. */
#define FOLDED_KERNEL_SUFFIX "_[k]"

/* How a function is named in a map that the user had Node write. */
#define V8_MAP_PREFIX "JS:"

struct side_adding {
    struct profile *profile;
    const struct side_source *source;
    enum side side;
    bool has_two_sides, under_comm;
};

static enum function_kind kind_of(const struct function *function)
{
    const char *name = function->name, *object = function->object;
    if (name && (text_equal(name, "[blocked]") || text_equal(name, "[preempted]")))
        return FUNCTION_WAITING;
    if (function->in_kernel || (name && text_ends_with(name, FOLDED_KERNEL_SUFFIX)))
        return FUNCTION_KERNEL;
    if (!*object || text_equal(object, PROFILE_TRUNCATED) ||
        (!name && text_equal(object, OBJECT_UNKNOWN_PATH)))
        return FUNCTION_OTHER;
    if (text_equal(object, language_object_path(LANGUAGE_PYTHON)))
        return FUNCTION_PYTHON;
    if (text_equal(object, language_object_path(LANGUAGE_JAVA)))
        return FUNCTION_JAVA;
    if (text_equal(object, language_object_path(LANGUAGE_JAVASCRIPT)) ||
        (name && text_starts_with(name, V8_MAP_PREFIX)))
        return FUNCTION_JAVASCRIPT;
    const char *so = strstr(object, ".so");
    bool is_shared = so && (!so[3] || so[3] == '.' || so[3] == ' ');
    return is_shared || text_starts_with(object, "[vdso") ? FUNCTION_LIBRARY : FUNCTION_PROGRAM;
}

/* An object's code without names is one function. Two builds share no addresses, so overloads are one too. */
static void rename_function(void *context, uint32_t id, struct function *function)
{
    (void)id;
    const struct side_adding *adding = context;
    AUTO_BUFFER struct buffer name = {0};
    profile_add_name(&name, function->name, function->object);
    bool has_object = !text_equal(function->object, OBJECT_UNKNOWN_PATH) &&
                      !text_equal(function->object, PROFILE_TRUNCATED);
    bool is_placed = function->name && !adding->has_two_sides;
    *function = (struct function){profile_string(adding->profile, buffer_terminate(&name)),
                                  has_object ? function->object : "",
                                  is_placed ? function->address : 0,
                                  is_placed ? function->binary : 0,
                                  .inlined = function->inlined,
                                  .range_only = !function->name || function->range_only,
                                  .kind = (uint8_t)kind_of(function)};
}

static bool relabel(void *context, struct labels *labels)
{
    const struct side_adding *adding = context;
    const struct table *run_of_file = adding->source->run_of_file;
    if (!adding->source->chosen[labels->event])
        return false;
    if (run_of_file)
        labels->run = *(uint32_t *)table_find(run_of_file, labels->file, strlen(labels->file));
    if (adding->under_comm && !labels->comm)
        labels->comm = OBJECT_UNKNOWN_PATH;
    labels->side = adding->side;
    labels->event = 0;
    labels->file = NULL;
    return true;
}

static bool has_several_programs(const struct profile *profile, const bool *chosen)
{
    const struct labels *first = NULL;
    bool many_names = false, many_processes = false;
    for (size_t i = 0; i < table_count(&profile->labels); i++) {
        const struct labels *labels = profile_labels(profile, i);
        if (!chosen[labels->event])
            continue;
        first = first ? first : labels;
        many_names |= labels->comm != first->comm;
        many_processes |= labels->pid != first->pid;
    }
    return many_names && many_processes;
}

/* Drops the samples that weigh nothing, and counts a wait as the samples that would have fallen in it. */
static void count_waits(struct profile *profile, const struct perf_event_attr *attr)
{
    uint64_t period =
        attr->freq && attr->sample_freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period;
    size_t kept = 0;
    vector_each (item, &profile->samples) {
        struct profile_sample *sample = *item;
        if (profile_labels(profile, sample->labels)->state)
            sample->counts.samples = MAX(sample->counts.period / MAX(period, 1), 1);
        if (sample->counts.period)
            profile->samples.items[kept++] = sample;
    }
    profile->samples.count = kept;
}

static struct comparison_side describe_side(const struct side_source *source)
{
    struct comparison_side side = {.event = "samples",
                                   .attr.type = PERF_TYPE_MAX,
                                   .unit = UNIT_SAMPLES,
                                   .lost = source->lost,
                                   .files =
                                       source->run_of_file ? (uint32_t)table_count(source->run_of_file) : 0};
    counts_add_at(&side.runs, source->run_names ? source->run_names->count - 1 : 0, (struct counts){0});
    const struct event *event = source->event;
    if (!event)
        return side;
    side.event = event->name;
    side.weight = event->weight;
    side.attr = event->attr;
    side.wall = event->wall;
    if (event_is_clock(&event->attr))
        side.unit = UNIT_NANOSECONDS;
    else if (event->attr.type != PERF_TYPE_MAX || (event->attr.sample_type & PERF_SAMPLE_PERIOD))
        side.unit = UNIT_EVENTS;
    return side;
}

/* Numbers the runs of both sides. */
static uint32_t run_of(const void *profile, const struct profile_sample *sample)
{
    const struct labels *labels = profile_labels(profile, sample->labels);
    return labels->run * SIDES + labels->side;
}

static int compare_runs(const void *left, const void *right, void *profile)
{
    return COMPARE(run_of(profile, *(struct profile_sample *const *)left),
                   run_of(profile, *(struct profile_sample *const *)right));
}

void comparison_add(struct comparison *comparison, enum side which, struct profile *profile,
                    const struct side_source *source)
{
    struct comparison_side *side = &comparison->sides[which];
    struct profile *sum = &comparison->profile;
    *side = describe_side(source);
    side->sizes = profile->sizes;
    count_waits(profile, &side->attr);
    struct side_adding adding = {profile, source, which, comparison->has_two_sides,
                                 !comparison->has_two_sides && has_several_programs(profile, source->chosen)};
    profile_flatten(profile,
                    (struct flattening){relabel, rename_function, &adding, adding.under_comm,
                                        .ends_in_state = true, .keeps_lines = comparison->keeps_lines});
    if (sum->jobs) {
        merger_add_flat(sum, profile);
        profile_finish(sum);
        profile_close(profile);
    } else {
        *sum = *profile;
    }
    *profile = (struct profile){0};
    if (comparison_has_several_runs(comparison) && sum->samples.count)
        qsort_r((void *)sum->samples.items, sum->samples.count, sizeof(struct profile_sample *), compare_runs,
                sum);
    comparison_recount(comparison);

    side->name = profile_string(sum, source->name);
    side->event = profile_string(sum, side->event);
    for (size_t run = side->runs.count; source->run_names && side->counts.period && run--;)
        if (!side->runs.items[run].period)
            side->empty_run = profile_string(sum, source->run_names->items[run]);
}

void comparison_free(struct comparison *comparison)
{
    profile_close(&comparison->profile);
    for (size_t side = 0; side < SIDES; side++)
        vector_free(&comparison->sides[side].runs);
}

void comparison_recount(struct comparison *comparison)
{
    for (struct comparison_side *side = comparison->sides; side < comparison->sides + SIDES; side++) {
        side->counts = (struct counts){0};
        vector_each (run, &side->runs)
            *run = side->counts;
    }
    vector_each (sample, &comparison->profile.samples) {
        const struct labels *labels = profile_labels(&comparison->profile, (*sample)->labels);
        struct comparison_side *side = &comparison->sides[labels->side];
        counts_add(&side->counts, (*sample)->counts);
        counts_add(&side->runs.items[labels->run], (*sample)->counts);
    }
}

static void add_run(struct side_sums *sums, enum side side, struct counts counts)
{
    counts_add(&sums->counts[side], counts);
    spread_add_run(&sums->spread, side, counts.period);
}

struct function_sums *comparison_sum_functions(const struct comparison *comparison)
{
    const struct profile *profile = &comparison->profile;
    size_t runs = MAX(comparison_runs(comparison, SIDE_OLD), comparison_runs(comparison, SIDE_NEW));
    CLEANUP(projection_close) struct projection functions;
    projection_open(&functions, profile, NULL, NULL);
    CLEANUP(rows_free)
    row_vector rows = rows_sum(profile, (struct grouping){&functions, run_of, profile, runs * SIDES});
    struct function_sums *sums = memory_zeroed(table_count(&profile->functions), sizeof *sums);
    vector_each (row, &rows) {
        add_run(&sums[row->site].self, row->group % SIDES, row->self);
        add_run(&sums[row->site].total, row->group % SIDES, row->total);
    }
    return sums;
}
