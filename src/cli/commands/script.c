#include "view/text/script.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"
#include "view/text/record_text.h"
#include "view/text/summary.h"

enum {
    OPTION_NS = OPTION_LONG_ONLY,
    OPTION_MMAPS,
    OPTION_TASKS,
    OPTION_SWITCHES,
    OPTION_LOSSES,
    OPTION_RELTIME,
    OPTION_DELTATIME,
    OPTION_HEADER,
    OPTION_HEADER_ONLY
};

static const struct option options[] = {
    {'F', "fields", ARGUMENT_REQUIRED, "LIST",
     "the fields to print, or +FIELD and -FIELD: comm, pid,\ntid, cpu, time, period, event, trace, "
     "addr,\ndata_src, weight, ip, sym, symoff, dso, srcline,\nbrstack, ins_lat, span"},
    {'G', "hide-call-graph", ARGUMENT_NONE, NULL, "leave out call stacks"},
    {OPTION_NS, "ns", ARGUMENT_NONE, NULL, "print times to the nanosecond"},
    {OPTION_RELTIME, "reltime", ARGUMENT_NONE, NULL,
     "print times from the first line, and count the\ntimestamps of --time from the first sample"},
    {OPTION_DELTATIME, "deltatime", ARGUMENT_NONE, NULL, "print times from the line before"},
    {OPTION_MMAPS, "show-mmap-events", ARGUMENT_NONE, NULL, "also print mappings"},
    {OPTION_TASKS, "show-task-events", ARGUMENT_NONE, NULL, "also print forks, exits and new names"},
    {OPTION_SWITCHES, "show-switch-events", ARGUMENT_NONE, NULL, "also print context switches"},
    {OPTION_LOSSES, "show-lost-events", ARGUMENT_NONE, NULL, "also print where records were lost"},
    {OPTION_HEADER, "header", ARGUMENT_NONE, NULL, "first say how the recording was made"},
    {OPTION_HEADER_ONLY, "header-only", ARGUMENT_NONE, NULL, "say only that"},
    {0},
};

struct settings {
    struct inputs inputs;
    struct script_style style;
    bool header, header_only;
    const char *line_option; /* the name of one that was given and shapes the lines, or NULL */
};

static bool take_times(struct settings *settings, enum script_times times, struct error *err)
{
    if (settings->style.times && settings->style.times != times)
        return error_set(err, "--reltime does not go with --deltatime");
    settings->style.times = times;
    settings->inputs.times_from_start = times == TIMES_SINCE_FIRST;
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    static const uint64_t record_types[] = {RECORD_TEXT_MMAPS, RECORD_TEXT_TASKS, RECORD_TEXT_SWITCHES,
                                            RECORD_TEXT_LOSSES};
    struct settings *settings = context;
    struct script_style *style = &settings->style;
    style->with_stacks &= id != 'G';
    style->nanoseconds |= id == OPTION_NS;
    settings->header |= id == OPTION_HEADER;
    settings->header_only |= id == OPTION_HEADER_ONLY;
    if (id != OPTION_HEADER && id != OPTION_HEADER_ONLY)
        settings->line_option = options_name(options, id);
    if (id == OPTION_RELTIME || id == OPTION_DELTATIME)
        return take_times(settings, id == OPTION_RELTIME ? TIMES_SINCE_FIRST : TIMES_SINCE_PREVIOUS, err);
    if (id >= OPTION_MMAPS && id <= OPTION_LOSSES)
        style->record_types |= record_types[id - OPTION_MMAPS];
    return id != 'F' || fields_parse(&style->fields, value, err);
}

static bool check_fields(struct settings *settings, struct error *err)
{
    const struct recording *recording = settings->inputs.recording;
    return fields_check(&settings->style.fields, recording->events, &settings->inputs.warnings, err) ||
           error_prefix(err, "%s", recording->name);
}

static bool print_header(void *context, struct error *err)
{
    const struct settings *settings = context;
    struct output output = output_standard();
    AUTO_BUFFER struct buffer header = {0};
    summary_add_header(&header, settings->inputs.recording);
    return output_write(&output, &header, err);
}

static bool print_input(void *context, struct error *err)
{
    struct settings *settings = context;
    struct inputs *inputs = &settings->inputs;
    if (!check_fields(settings, err))
        return false;
    const struct recording *recording = inputs->recording;
    if (recording_holds_totals(recording))
        return error_set(err,
                         "%s: %s hold only totals, so there are no samples to print; try report or export",
                         recording->name, recording_format_name(recording));
    if (recording_is_text(recording) && settings->style.record_types)
        return error_set(
            err, "%s: only the samples of text input are read, so --show-...-events has nothing to show",
            recording->name);
    if (settings->header && !print_header(settings, err))
        return false;
    struct output output = output_standard();
    settings->style.with_inlines = !inputs->no_inline;
    struct consumer *script = script_new(recording, &settings->style, &output, inputs->jobs);
    bool printed = inputs_run(inputs, script, true, err);
    script_free(script);
    /* Text has its events only once it has been read. */
    return printed && check_fields(settings, err);
}

static bool run(void *context, struct error *err)
{
    struct settings *settings = context;
    struct inputs *inputs = &settings->inputs;
    if (settings->header_only)
        return inputs_refuse_sample_options(inputs, "--header-only reads no samples", settings->line_option,
                                            err) &&
               inputs_each(inputs, print_header, settings, err);
    if (!inputs_each(inputs, print_input, settings, err))
        return false;
    const uint64_t *records = inputs->totals.records;
    if ((settings->style.record_types & RECORD_TEXT_SWITCHES) && !records[PERF_RECORD_SWITCH] &&
        !records[PERF_RECORD_SWITCH_CPU_WIDE])
        warnings_add(&inputs->warnings, "%s: --show-switch-events found none; record with --switch-events",
                     inputs->name);
    return true;
}

int script_main(int argc, char **argv)
{
    struct settings settings = {.style.with_stacks = true};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          inputs_frame_options(&settings.inputs),
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {"script",
                                "",
                                "Prints every sample in time order, in the format of `perf script`. Several\n"
                                "inputs are printed one after another.",
                                "  ringside script | less\n"
                                "  ringside script -G -F comm,tid,time,ip,sym --ns\n"
                                "  ringside script -F +srcline --symbols parse\n",
                                groups,
                                countof(groups)};
    return inputs_main(&settings.inputs, &usage, argc, argv, run);
}
