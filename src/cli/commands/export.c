#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"
#include "export/chrome_trace.h"
#include "export/folded.h"
#include "export/jsonl.h"
#include "export/pprof.h"
#include "profile/rewrite.h"

enum {
    OPTION_FORMAT = OPTION_LONG_ONLY,
    OPTION_WEIGHT,
    OPTION_ROWS,
};

static const struct option options[] = {
    {OPTION_FORMAT, "format", ARGUMENT_REQUIRED, "FORMAT",
     "folded (the default), for flame graph tools;\npprof, for go tool pprof, Pyroscope and Parca;\n"
     "trace, a timeline for Perfetto; or\njsonl, rows for DuckDB or Spark"},
    {OPTION_WEIGHT, "weight", ARGUMENT_REQUIRED, "WEIGHT",
     "for folded: samples or period (samples, or\nmicroseconds of wall time); for any stacks: "
     "field:NAME,\nthe sum of a field of a probe or a tracepoint"},
    {OPTION_ROWS, "rows", ARGUMENT_REQUIRED, "ROWS", "for jsonl: stacks or samples (stacks)"},
    {'e', "event", ARGUMENT_REQUIRED, "NAME",
     "the event to export (for folded and pprof, the first\nwith samples; otherwise all)"},
    {'o', "output", ARGUMENT_REQUIRED, "FILE", "write to FILE (standard output)"},
    {0},
};

enum format {
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_TRACE,
    FORMAT_JSONL
};

struct settings {
    struct inputs inputs;
    enum format format;
    const char *event, *path, *weight, *rows;
    bool event_found, event_shown; /* an input lists it; a sample of it was written */
    struct output output;
    struct chrome_trace trace;
};

static bool take_format(struct settings *settings, const char *value, struct error *err)
{
    static const char *const names[] = {"folded", "pprof", "trace", "jsonl"};
    for (size_t i = 0; i < countof(names); i++) {
        settings->format = (enum format)i;
        if (text_equal(value, names[i]))
            return true;
    }
    return error_set(err, "--format %s is not supported; these are: folded, pprof, trace, jsonl", value);
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    switch (id) {
    case OPTION_FORMAT:
        return take_format(settings, value, err);
    case OPTION_WEIGHT:
        if (event_fields_name(value))
            return inputs_take_weight(&settings->inputs, value, err);
        settings->weight = value;
        return text_equal(value, "period") || text_equal(value, "samples") ||
               error_set(err, "--weight takes samples, period or field:NAME, not '%s'", value);
    case OPTION_ROWS:
        settings->rows = value;
        return text_equal(value, "stacks") || text_equal(value, "samples") ||
               error_set(err, "--rows takes stacks or samples, not '%s'", value);
    case 'e':
        return inputs_take_event(&settings->event, value, err);
    default:
        settings->path = text_equal(value, "-") ? NULL : value;
        return true;
    }
}

static bool print_profile(struct settings *settings, struct profile *profile, const bool *chosen,
                          struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    const struct event *event = inputs_chosen_event(inputs);
    if (settings->format == FORMAT_FOLDED) {
        enum folded_weight weight = event && event->wall ? FOLDED_MICROSECONDS : FOLDED_SAMPLES;
        if (inputs->fields.weight)
            weight = FOLDED_PERIOD;
        if (settings->weight)
            weight = text_equal(settings->weight, "period") ? FOLDED_PERIOD : FOLDED_SAMPLES;
        return folded_print(profile, chosen, weight, &settings->output, err);
    }
    profile_sort(profile, chosen, settings->format == FORMAT_PPROF);
    if (settings->format == FORMAT_JSONL)
        return jsonl_print_stacks(profile, inputs->events, &settings->output, err);
    struct pprof_style style = {event, !inputs->no_inline, inputs->totals.wall.first,
                                inputs->totals.duration};
    return pprof_print(profile, &style, &settings->output, err);
}

static bool *choose_events(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (settings->event || settings->format != FORMAT_JSONL)
        return inputs_choose_event(inputs, settings->event, err);
    return memset(memory_allocate(inputs->events->all.count), true, inputs->events->all.count);
}

static bool export_profile(struct settings *settings, struct error *err)
{
    static const unsigned details[] = {
        [FORMAT_FOLDED] = FOLDED_DETAILS, [FORMAT_PPROF] = PPROF_DETAILS, [FORMAT_JSONL] = JSONL_DETAILS};
    struct inputs *inputs = &settings->inputs;
    struct profile *profile = inputs_profile(inputs, details[settings->format] | inputs_inlines(inputs), err);
    AUTO_FREE bool *chosen = profile ? choose_events(settings, err) : NULL;
    if (!chosen || !inputs_create_output(inputs, settings->path, &settings->output, err))
        return false;
    return output_finish(&settings->output, print_profile(settings, profile, chosen, err), err);
}

static bool check_times(const struct recording *recording, struct error *err)
{
    return !recording->events->all.count || (events_sample_fields(recording->events) & PERF_SAMPLE_TIME) ||
           error_set(err, "%s: its samples have no times, so they make no timeline", recording->name);
}

static bool add_to_trace(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!check_times(inputs->recording, err) || !chrome_trace_begin(&settings->trace, inputs->recording, err))
        return false;
    bool read = inputs_run(inputs, &settings->trace.consumer, true, err);
    chrome_trace_end(&settings->trace);
    settings->event_shown = settings->trace.event_shown;
    return read && check_times(inputs->recording, err);
}

static bool print_rows(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    CLEANUP(jsonl_close) struct jsonl jsonl;
    jsonl_open(&jsonl, inputs->recording, settings->event, !inputs->no_inline, &settings->output,
               inputs->jobs);
    bool read = inputs_run(inputs, &jsonl.consumer, true, err);
    settings->event_shown |= jsonl.event_shown;
    return read;
}

static bool export_input(void *context, struct error *err)
{
    struct settings *settings = context;
    const struct recording *recording = settings->inputs.recording;
    if (recording_holds_totals(recording))
        return error_set(err, "%s: %s hold only totals, so there are no samples to export", recording->name,
                         recording_format_name(recording));
    if (!(settings->format == FORMAT_TRACE ? add_to_trace : print_rows)(settings, err))
        return false;
    vector_each (event, &recording->events->all)
        settings->event_found |= !settings->event || event_is_called(*event, settings->event);
    return true;
}

static bool check_event(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!settings->event || settings->event_shown)
        return true;
    if (!inputs_check_event_name(inputs, settings->event, err))
        return false;
    if (!settings->event_found)
        return error_set(err, "%s: it has no event '%s'", inputs->name, settings->event);
    if (!inputs->filter_option)
        return error_set(err, "%s: it has no samples of the event '%s'", inputs->name, settings->event);
    if (inputs->any_taken)
        warnings_add(&inputs->warnings, "%s: it has no sample of %s that matches the filters", inputs->name,
                     settings->event);
    return true;
}

static bool export_samples(struct settings *settings, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!inputs_open(inputs, err) || !inputs_create_output(inputs, settings->path, &settings->output, err))
        return false;
    struct chrome_style style = {settings->event, !inputs->no_inline, inputs->members.count > 1};
    if (settings->format == FORMAT_TRACE)
        chrome_trace_open(&settings->trace, style, &settings->output, inputs->jobs);
    bool done = inputs_each(inputs, export_input, settings, err) && check_event(settings, err);
    if (settings->format == FORMAT_TRACE)
        done = chrome_trace_close(&settings->trace, done, err);
    return output_finish(&settings->output, done, err);
}

static bool run(void *context, struct error *err)
{
    struct settings *settings = context;
    if (settings->weight && settings->format != FORMAT_FOLDED)
        return error_set(err, "--weight is only for --format folded, unless it names a field; the others "
                              "hold both samples and periods");
    if (settings->rows && settings->format != FORMAT_JSONL)
        return error_set(err, "--rows is only for --format jsonl");
    if (settings->format == FORMAT_PPROF && !settings->path && output_standard().columns)
        return error_set(err, "pprof's format is binary, so it is not written to a terminal; give -o FILE");
    bool by_sample =
        settings->format == FORMAT_TRACE || (settings->rows && text_equal(settings->rows, "samples"));
    if (settings->inputs.fields.weight && (by_sample || settings->weight))
        return error_set(err, "--weight field:%s is summed by stack, so it does not go with %s",
                         settings->inputs.fields.weight,
                         by_sample ? "an export of each sample" : "another --weight");
    return (by_sample ? export_samples : export_profile)(settings, err);
}

int export_main(int argc, char **argv)
{
    struct settings settings = {.inputs.spans_optional = true};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {"export",
                                "",
                                "Writes a profile in a format that other tools read.",
                                "  ringside export --format folded > profile.folded\n"
                                "  ringside export --format pprof -o profile.pb.gz\n"
                                "  ringside export --format trace -o trace.json\n"
                                "  ringside export --format jsonl -i recordings/ -o stacks.jsonl\n",
                                groups,
                                countof(groups)};
    return inputs_main(&settings.inputs, &usage, argc, argv, run);
}
