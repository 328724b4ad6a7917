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

static bool has_name(const struct event *event, const char *name)
{
    /* "cycles" also finds "cycles:u". */
    const char *rest = text_starts_with(event->name, name) ? event->name + strlen(name) : NULL;
    return rest && (!*rest || (*rest == ':' && event->attr.type != PERF_TYPE_TRACEPOINT));
}

/* One generic event on two kinds of core. */
static bool are_twins(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a->type == b->type && (a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE) &&
           a->config != b->config && (uint32_t)a->config == (uint32_t)b->config;
}

/* Weights of different events do not add up, so a file of folded stacks holds one. */
static bool choose_events(struct settings *settings, bool *chosen, struct error *err)
{
    const struct recording *recording = settings->reading.recording;
    const u64_vector *samples = &recording->counts.samples;
    const struct event *first = NULL;
    AUTO_BUFFER struct buffer others = {0};
    vector_each (item, &recording->events->all) {
        const struct event *event = *item;
        bool sampled = event->index < samples->count && samples->items[event->index];
        chosen[event->index] = first             ? are_twins(&first->attr, &event->attr)
                               : settings->event ? has_name(event, settings->event)
                                                 : sampled;
        if (chosen[event->index] && !first)
            first = event;
        else if (!chosen[event->index] && sampled)
            buffer_format(&others, "%s%s", others.size ? ", " : "", event->name);
    }
    if (settings->event && !first)
        return error_set(err, "%s: it has no event '%s'; it has: %s", recording->name, settings->event,
                         buffer_terminate(&others));
    if (!settings->event && first && others.size)
        notes_add(&settings->reading.notes, "%s: exported %s only; --event chooses another: %s",
                  recording->name, first->name, buffer_terminate(&others));
    return true;
}

static bool write_profile(struct settings *settings, const struct profile *profile, struct error *err)
{
    struct reading *reading = &settings->reading;
    AUTO_FREE bool *chosen = memory_zeroed(reading->recording->events->all.count, sizeof *chosen);
    if (!choose_events(settings, chosen, err))
        return false;
    AUTO_CLOSE int fd =
        settings->output ? open(settings->output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
    if (settings->output && fd < 0)
        return error_system(err, errno, "cannot create %s", settings->output);
    struct output output = settings->output ? (struct output){fd, settings->output} : output_standard();

    size_t stacks = 0;
    for (unsigned i = 0; i < profile->shard_count; i++)
        stacks += table_count(&profile->shards[i].stacks);
    reading_note_emptiness(reading, stacks);
    frames_name_all(profile->model->frames, profile->wants_sources, reading->jobs);
    struct slots slots;
    slots_open(&slots, profile->model->frames, profile->wants_sources);
    bool written =
        folded_print(profile, &slots, (struct folded_style){chosen, settings->by_period}, &output, err);
    slots_close(&slots);
    return written;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat one, other;
    return stat(a, &one) == 0 && stat(b, &other) == 0 && one.st_ino == other.st_ino &&
           one.st_dev == other.st_dev;
}

static bool run(struct settings *settings, struct error *err)
{
    struct reading *reading = &settings->reading;
    if (!reading_open(reading, err))
        return false;
    if (settings->output && is_same_file(settings->output, reading->path))
        return error_set(err, "will not write over the input, %s", settings->output);
    struct profile profile;
    profile_open(&profile, reading->recording->model, PROFILE_STACKS | PROFILE_COMM, !reading->no_inline,
                 reading->jobs);
    bool done = reading_run(reading, &profile.consumer, false, err) && write_profile(settings, &profile, err);
    profile_close(&profile);
    return done;
}

int export_main(int argc, char **argv)
{
    struct settings settings = {0};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          reading_view_options(&settings.reading),
                                          reading_input_options(&settings.reading)};
    const struct usage usage = {"export",
                                "",
                                "Writes a profile in a format that other tools read.",
                                "  ringside export --format folded > profile.folded\n"
                                "  ringside export -i other.data --format folded --weight period\n",
                                groups,
                                countof(groups)};
    int status = EXIT_SUCCESS;
    struct error err;
    bool done = options_parse(&usage, argc, argv, &status) < 0 || run(&settings, &err);
    return reading_finish(&settings.reading, done ? NULL : &err) | status;
}
