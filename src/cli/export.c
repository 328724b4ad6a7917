#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "view/folded.h"

#include <errno.h>

enum {
    OPTION_FORMAT = OPTION_LONG_ONLY,
    OPTION_WEIGHT
};

static const struct option options[] = {
    {OPTION_FORMAT, "format", ARGUMENT_REQUIRED, "FORMAT",
     "folded: a line of \"comm;root;...;leaf WEIGHT\" for\neach stack (folded)"},
    {OPTION_WEIGHT, "weight", ARGUMENT_REQUIRED, "WEIGHT", "samples or period (samples)"},
    {'e', "event", ARGUMENT_REQUIRED, "NAME", "the event to export (the first with samples)"},
    {'o', "output", ARGUMENT_REQUIRED, "FILE", "write to FILE (standard output)"},
    {0},
};

struct settings {
    struct reading reading;
    const char *event, *output;
    bool by_period;
};

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    switch (id) {
    case OPTION_FORMAT:
        return text_equal(value, "folded") ||
               error_set(err, "--format %s is not supported; this is: folded", value);
    case OPTION_WEIGHT:
        settings->by_period = text_equal(value, "period");
        return settings->by_period || text_equal(value, "samples") ||
               error_set(err, "--weight takes samples or period, not '%s'", value);
    case 'e':
        settings->event = value;
        return true;
    default:
        settings->output = text_equal(value, "-") ? NULL : value;
        return true;
    }
}

static bool run(void *context, struct error *err)
{
    struct settings *settings = context;
    struct reading *reading = &settings->reading;
    const struct profile *profile =
        reading_profile(reading, PROFILE_STACKS | PROFILE_COMM, !reading->no_inline, err);
    AUTO_FREE bool *chosen = profile ? reading_choose_event(reading, settings->event, err) : NULL;
    struct output output;
    if (!chosen || !reading_create_output(reading, settings->output, &output, err))
        return false;
    struct slots slots;
    slots_open(&slots, profile->model->frames, profile->wants_sources);
    bool written =
        folded_print(profile, &slots, (struct folded_style){chosen, settings->by_period}, &output, err);
    slots_close(&slots);
    return output_finish(&output, written, err);
}

int export_main(int argc, char **argv)
{
    struct settings settings = {0};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          READING_OPTIONS(&settings.reading)};
    const struct usage usage = {"export",
                                "",
                                "Writes a profile in a format that other tools read.",
                                "  ringside export --format folded > profile.folded\n"
                                "  ringside export -i other.data --format folded --weight period\n",
                                groups,
                                countof(groups)};
    return reading_main(&settings.reading, &usage, argc, argv, run);
}
