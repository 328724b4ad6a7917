#include "base/text.h"
#include "cli/annotation_output.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"

#include <errno.h>
#include <unistd.h>

enum {
    OPTION_EVENT = OPTION_LONG_ONLY,
    OPTION_SOURCE_DIR,
    OPTION_SOURCE,
    OPTION_NO_SOURCE,
    OPTION_STDIO,
};

static const struct option options[] = {
    {'s', "symbol", ARGUMENT_REQUIRED},
    {OPTION_EVENT, "event", ARGUMENT_REQUIRED, "NAME", "the event to show (the first with samples)"},
    {'n', "show-nr-samples", ARGUMENT_NONE, NULL, "add a column of sample counts"},
    {'M', "disassembler-style", ARGUMENT_REQUIRED, "STYLE", "att (the default) or intel"},
    {OPTION_SOURCE_DIR, "source-dir", ARGUMENT_REQUIRED, "DIR", "look for source files under DIR"},
    {OPTION_NO_SOURCE, "no-source", ARGUMENT_NONE, NULL, "show instructions only"},
    {OPTION_SOURCE, "source"},
    {OPTION_STDIO, "stdio"},
    {0},
};

struct settings {
    struct inputs inputs;
    const char *symbol, *event;
    struct source_files sources;
    bool show_samples, intel, no_source;
};

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    switch (id) {
    case 's':
        if (settings->symbol || !*value)
            return error_set(err, "give one function's name, not '%s'%s", value, *value ? " as well" : "");
        settings->symbol = value;
        return true;
    case OPTION_EVENT:
        return inputs_take_event(&settings->event, value, err);
    case 'M':
        settings->intel = text_equal(value, "intel");
        return settings->intel || text_equal(value, "att") ||
               error_set(err, "-M takes att or intel, not '%s'", value);
    case OPTION_SOURCE_DIR:
        settings->sources.folder = value;
        return access(value, X_OK) == 0 || error_system(err, errno, "--source-dir %s", value);
    case OPTION_SOURCE:
    case OPTION_NO_SOURCE:
        settings->no_source = id == OPTION_NO_SOURCE;
        return true;
    default:
        settings->show_samples |= id == 'n';
        return true;
    }
}

static bool print_functions(struct settings *settings, const struct hotspots *hotspots, const char *event,
                            struct error *err)
{
    struct output output = output_standard();
    const char *no_colour = getenv("NO_COLOR");
    struct annotation_options style = {event,
                                       settings->no_source ? NULL : &settings->sources,
                                       &settings->inputs.warnings,
                                       settings->show_samples,
                                       settings->intel,
                                       output.columns && !(no_colour && *no_colour)};
    AUTO_BUFFER struct buffer text = {0};
    bool any_code = annotation_output_add(&text, hotspots, &style, err);
    return output_write(&output, &text, err) && any_code;
}

static bool run(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (settings->no_source && settings->sources.folder)
        return error_set(err, "--source-dir does not go with --no-source");
    if (inputs->filter.patterns[PATTERN_HIDE].count)
        return error_set(
            err, "annotate shows the instructions that samples fell on, so it does not go with --hide");
    const struct profile *profile = inputs_profile(inputs, PROFILE_INLINES | PROFILE_LINES, err);
    AUTO_FREE bool *chosen = profile ? inputs_choose_event(inputs, settings->event, err) : NULL;
    if (!chosen)
        return false;
    const struct event *event = inputs_chosen_event(inputs);
    settings->sources.symfs = inputs->search.symfs;
    settings->sources.warnings = &inputs->warnings;
    CLEANUP(hotspots_free) struct hotspots hotspots = {0};
    if (!hotspots_find(&hotspots, profile, chosen, settings->symbol, !inputs->no_inline, err))
        return error_prefix(err, "%s", inputs->name);
    return print_functions(settings, &hotspots, event->name, err);
}

int annotate_main(int argc, char **argv)
{
    struct settings settings = {0};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {
        "annotate",
        " [SYMBOL]",
        "Shows a function's source and instructions, each with its share of the function's\n"
        "samples. SYMBOL may be an inlined function, and a C++ name may lack its namespace.\n"
        "Every function of that name is shown. Without one, the hottest is.",
        "  ringside annotate parse\n"
        "  ringside annotate -i other.data -M intel Parser::next\n"
        "  ringside annotate --dsos libc.so.6 --no-source\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS;
    struct error err;
    bool done = !options_parse_all(&usage, argc, argv, 's', &status) || run(&settings, &err);
    source_files_close(&settings.sources);
    return inputs_finish(&settings.inputs, done ? NULL : &err) | status;
}
