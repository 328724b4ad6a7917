#include "view/text/diff.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/comparison.h"
#include "cli/console.h"
#include "profile/compare/change.h"
#include "profile/compare/matching.h"

#include <math.h>

/* As in diff(1), 1 is a finding, and so trouble is 2. */
#define EXIT_GREW 1
#define EXIT_TROUBLE 2

enum {
    OPTION_FAIL_ABOVE = OPTION_LONG_ONLY,
    OPTION_CHILDREN,
    OPTION_NO_CHILDREN,
    OPTION_PERCENT_LIMIT,
    OPTION_JSON,
};

static const struct option options[] = {
    {OPTION_FAIL_ABOVE, "fail-above", ARGUMENT_REQUIRED, "PERCENT",
     "exit with 1 if the total grew by more than this,\nand by more than noise; errors exit with 2"},
    {OPTION_CHILDREN, "children", ARGUMENT_NONE, NULL, "only compare functions with what they call"},
    {OPTION_NO_CHILDREN, "no-children", ARGUMENT_NONE, NULL, "only compare self time"},
    {OPTION_PERCENT_LIMIT, "percent-limit", ARGUMENT_REQUIRED, "PERCENT",
     "leave out smaller rows (those under 0.5 that are noise)"},
    {OPTION_JSON, "json", ARGUMENT_NONE, NULL, "print the total and every function as JSON"},
    {'e', "event", ARGUMENT_REQUIRED, "NAME", "the event to compare (the first with samples)"},
    {'i', "input", ARGUMENT_REQUIRED},
    {0},
};

struct settings {
    struct inputs inputs;
    struct diff_style style;
    const char *event, *paths[2];
    size_t path_count;
    bool json;
};

static bool add_path(struct settings *settings, const char *path, struct error *err)
{
    if (settings->path_count == countof(settings->paths))
        return error_set(err, "unexpected argument '%s'; to merge recordings, put them in a folder", path);
    settings->paths[settings->path_count++] = path;
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    switch (id) {
    case OPTION_FAIL_ABOVE:
        return options_percent("--fail-above", value, INFINITY, &settings->style.max_growth, err);
    case OPTION_PERCENT_LIMIT:
        return options_percent("--percent-limit", value, INFINITY, &settings->style.min_share, err);
    case OPTION_JSON:
        settings->json = true;
        return true;
    case 'e':
        return inputs_take_event(&settings->event, value, err);
    case 'i':
        return add_path(settings, value, err);
    default:
        settings->style.total = id == OPTION_CHILDREN;
        settings->style.self = id == OPTION_NO_CHILDREN;
        return true;
    }
}

/* As in perf, the inputs default to the last two recordings. */
static bool resolve_paths(struct settings *settings, struct error *err)
{
    const char **paths = settings->paths;
    if (!settings->path_count)
        paths[0] = "perf.data.old";
    if (settings->path_count < 2)
        paths[1] = "perf.data";
    return !text_equal(paths[0], "-") || !text_equal(paths[1], "-") ||
           error_set(err, "only one of OLD and NEW can be standard input");
}

/* A recording that went wrong must not pass for a program that got faster. */
static bool check_judgeable(const struct settings *settings, const struct comparison *comparison,
                            struct error *err)
{
    if (settings->style.max_growth < 0)
        return true;
    for (const struct comparison_side *side = comparison->sides; side < comparison->sides + SIDES; side++) {
        if (!side->counts.samples)
            return error_set(err, "%s: --fail-above has no samples to judge", side->name);
        /* A filter may well keep nothing of one run. */
        if (side->empty_run && !settings->inputs.filter_option)
            return error_set(err, "%s: --fail-above has no samples to judge in this run", side->empty_run);
    }
    return true;
}

static bool compare(struct settings *settings, struct comparison *comparison, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!comparison_read_old(inputs, settings->paths[0], settings->event, comparison, err))
        return false;
    if (!inputs_add(inputs, settings->paths[1], err) ||
        !comparison_read(inputs, settings->event, SIDE_NEW, comparison, err))
        return false;
    if (!check_judgeable(settings, comparison, err) || !matching_apply(comparison, &inputs->warnings, err))
        return false;
    struct output output = output_standard();
    return (settings->json ? diff_print_json : diff_print)(comparison, settings->style, &output, err);
}

static int judge(const struct comparison *comparison, double limit)
{
    struct change whole = change_of_whole(comparison, limit);
    double growth = (whole.new - whole.old) / whole.old;
    if (growth <= limit)
        return EXIT_SUCCESS;
    if (change_direction(whole) > 0) {
        console_say("the total grew by %.1f%%, which is above the limit of %g%%", 100 * growth, 100 * limit);
        return EXIT_GREW;
    }
    console_say("the total grew by %.1f%% against a limit of %g%%, and passes only because %s could explain "
                "that; record %s",
                100 * growth, 100 * limit, whole.is_spread ? "the spread of the runs" : "sampling",
                whole.is_spread ? "more runs, or longer ones" : "longer runs, or more of them");
    return EXIT_SUCCESS;
}

static int run(struct settings *settings)
{
    CLEANUP(comparison_free) struct comparison comparison = {0};
    struct error err;
    bool done = compare(settings, &comparison, &err);
    inputs_finish(&settings->inputs, done ? NULL : &err);
    if (!done)
        return EXIT_TROUBLE;
    return settings->style.max_growth < 0 ? EXIT_SUCCESS : judge(&comparison, settings->style.max_growth);
}

int diff_main(int argc, char **argv)
{
    struct settings settings = {.style = {true, true, -1, -1}};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          inputs_weight_options(&settings.inputs),
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {
        "diff",
        " [OLD [NEW]]",
        "Compares the time of each function in two profiles, which may come from different\n"
        "builds, and marks the changes that chance could cause as noise. OLD and NEW are\n"
        "anything that `report` reads (perf.data.old and perf.data). A folder may hold several\n"
        "runs; where their numbers differ, the mean run is compared.",
        "  ringside diff before.data after.data\n"
        "  ringside diff --fail-above 5 main.data branch.data\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS;
    struct error err;
    if (options_parse_all(&usage, argc, argv, 'i', &status)) {
        if (resolve_paths(&settings, &err))
            return run(&settings);
        status = options_refuse(&usage, &err);
    }
    inputs_finish(&settings.inputs, NULL);
    return status ? EXIT_TROUBLE : EXIT_SUCCESS;
}
