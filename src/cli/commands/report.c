#include "cli/commands/report.h"
#include "cli/commands/commands.h"
#include "cli/report_modes.h"
#include "cli/report_tui.h"
#include "profile/rewrite.h"
#include "view/text/report/report_json.h"
#include "view/text/summary.h"

#define DEFAULT_TREE_THRESHOLD 0.005
#define LINES_WITHOUT_TERMINAL 30
#define DEFAULT_TIME_QUANTUM (100 * NS_PER_MS)

/* Each thread's waits fill every bucket. */
#define MAX_WALL_BUCKETS 1000000

static bool print_stats(struct inputs *inputs, const struct output *output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!inputs_count(inputs, err))
        return false;
    summary_add_stats(&text, &inputs->totals, inputs->events);
    return output_write(output, &text, err);
}

static bool starts_from_callers(const struct report_settings *settings)
{
    if (settings->inverted || settings->callers_first != CHOICE_DEFAULT)
        return settings->inverted || settings->callers_first == CHOICE_YES;
    return settings->cumulative != CHOICE_NO;
}

static struct tree_style tree_style(const struct report_settings *settings)
{
    struct tree_style trees = settings->tree_style;
    trees.callers_first = starts_from_callers(settings);
    trees.separator = settings->style.separator;
    if (trees.threshold < 0)
        trees.threshold = settings->style.min_share > 0 ? settings->style.min_share : DEFAULT_TREE_THRESHOLD;
    return trees;
}

static bool is_resolved_branch(void *context, struct labels *labels)
{
    const struct profile *profile = context;
    for (enum label_place place = LABEL_FROM; place <= LABEL_TO; place++) {
        const struct function *function =
            profile_function(profile, profile->locations.items[labels->places[place]].function);
        if (!function->name || function->range_only)
            return false;
    }
    return true;
}

static void rewrite_profile(const struct report_settings *settings, struct profile *profile)
{
    enum tree_key key = settings->tree_style.key;
    unsigned details = settings->columns.details;
    struct flattening flattening = {.context = profile,
                                    .keeps_empty = true,
                                    .keeps_lines = key != TREE_BY_FUNCTION || (details & PROFILE_LINES),
                                    .keeps_addresses = key == TREE_BY_ADDRESS};
    if ((details & PROFILE_BRANCHES) && settings->inputs.filter.hides_unresolved)
        flattening.relabel = is_resolved_branch;
    if (flattening.relabel || report_has_trees(settings))
        profile_flatten(profile, flattening);
}

static bool print_profile(struct report_settings *settings, struct profile *profile,
                          const struct output *output, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    const struct report_style *style = &settings->style;
    columns_arrange(&settings->columns,
                    1U << MEASURE_SELF | (unsigned)style->cumulative << MEASURE_TOTAL |
                        (unsigned)style->show_samples << MEASURE_SAMPLES |
                        (unsigned)style->show_period << MEASURE_PERIOD,
                    settings->groups);
    rewrite_profile(settings, profile);
    struct tree_style trees = tree_style(settings);
    enum row_listing listed = ROWS_LIST_NOTHING;
    if (report_has_trees(settings))
        listed = style->cumulative ? ROWS_LIST_TOTAL : ROWS_LIST_SELF;
    CLEANUP(report_rows_close) struct report_rows rows;
    report_rows_open(&rows, profile, settings->columns.fields, listed);
    CLEANUP(report_groups_free) report_group_vector groups = report_group_events(inputs, settings->groups);
    struct report report = {&rows,           &settings->columns,  listed ? &trees : NULL,
                            inputs->events,  inputs->totals.lost, *style,
                            .groups = groups};
    struct chart chart;
    if (inputs->activity && report_find_chart(inputs, &chart))
        report.chart = &chart;
    return (style->as_json ? report_json_print : report_print)(&report, output, err);
}

/* Text, and several inputs, only show what they have once they have been read. */
static bool check_input(const struct report_settings *settings, struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    const struct events *events = inputs->recording ? inputs->recording->events : inputs->events;
    if (report_has_trees(settings) &&
        (!inputs_has_stacks(inputs) || (settings->columns.details & PROFILE_BRANCHES)))
        return error_set(err, "%s: -g needs call stacks, and there are none to show", inputs->name);
    if (!events || !events->all.count)
        return true;
    if (!columns_check(&settings->columns, events, err))
        return error_prefix(err, "%s", inputs->name);
    if (settings->branches && !(events_sample_fields(events) & PERF_SAMPLE_BRANCH_STACK))
        return error_set(err, "%s: -b has no branches to count; record with -b", inputs->name);
    return true;
}

static bool check_buckets(struct inputs *inputs, struct error *err)
{
    uint64_t length;
    if (!inputs_measure(inputs, &length, err))
        return false;
    for (size_t i = 0; i < inputs->members.count; i++) {
        if (inputs->extents[i].is_untimed)
            return error_set(err, "%s: cannot sort by time: its samples have no times",
                             inputs->members.items[i].path);
        if (inputs->extents[i].has_waits && length / inputs->time_quantum > MAX_WALL_BUCKETS)
            return error_set(
                err, "%s: --time-quantum would cut its waits into more than %d parts; give a longer one",
                inputs->name, MAX_WALL_BUCKETS);
    }
    return true;
}

static bool check_cmdlines(const struct inputs *inputs, struct error *err)
{
    for (size_t i = 0; i < table_count(&inputs->profile.labels); i++)
        if (profile_labels(&inputs->profile, i)->cmdline)
            return true;
    if (!inputs->profile.samples.count)
        return true;
    (void)error_set(err, "%s: cannot sort by cmdline: no sample's command line was recorded", inputs->name);
    return error_hint(err,
                      "`ringside record` stores them, unless given --no-cmdline; or try --sort comm,tgid");
}

/* perf passes over these in silence. */
static void warn_of_unshown(struct report_settings *settings)
{
    struct inputs *inputs = &settings->inputs;
    const struct report_style *style = &settings->style;
    if (settings->cumulative == CHOICE_YES && style->hierarchy)
        warnings_add(&inputs->warnings, "--hierarchy adds up self time, so --children does not apply");
    else if (settings->cumulative == CHOICE_YES && !style->cumulative)
        warnings_add(&inputs->warnings, "%s: --children needs call stacks, so only self time is shown",
                     inputs->name);
    if (settings->columns.chosen_alone && (style->show_samples || style->show_period))
        warnings_add(&inputs->warnings, "-F chooses the columns, so %s adds none",
                     style->show_samples ? "-n" : "--show-total-period");
}

static bool print_report(struct report_settings *settings, const struct output *output, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    struct columns *columns = &settings->columns;
    struct report_style *style = &settings->style;
    bool by_default = !columns->sorted.count && !columns->chosen_alone;
    if (by_default && !columns_parse(columns,
                                     settings->branches ? "comm,dso_from,symbol_from,symbol_to"
                                                        : "state," REPORT_USUAL_KEYS,
                                     err))
        return false;
    if (settings->branches)
        columns->details |= PROFILE_BRANCHES;
    if (!check_input(settings, err) || ((columns->details & PROFILE_TIME) && !check_buckets(inputs, err)))
        return false;
    bool may_have_stacks = inputs_has_stacks(inputs) && !(columns->details & PROFILE_BRANCHES);
    style->cumulative = may_have_stacks && settings->cumulative != CHOICE_NO && !style->hierarchy;
    if (style->brief && output->lines)
        style->max_rows = output->lines - 1;
    else if (style->brief && !settings->style.is_shaped)
        style->max_rows = LINES_WITHOUT_TERMINAL;

    unsigned stacks =
        style->cumulative || report_has_trees(settings) ? PROFILE_STACKS | inputs_inlines(inputs) : 0;
    if (report_has_trees(settings) && settings->tree_style.key != TREE_BY_FUNCTION)
        stacks |= PROFILE_LINES;
    inputs->tag_keys = &columns->tag_keys;
    memcpy((void *)inputs->fields.labels, (const void *)columns->field_names.labels,
           sizeof inputs->fields.labels);
    struct profile *profile = inputs_profile(inputs, columns->details | stacks, err);
    if (!profile || !check_input(settings, err) ||
        ((columns->details & PROFILE_CMDLINE) && !check_cmdlines(inputs, err)))
        return false;
    if (profile->samples.count && !columns_check_tags(columns, profile, err))
        return error_prefix(err, "%s", inputs->name);
    if (by_default && !settings->branches && !events_tell_wall_time(inputs->events))
        vector_remove(&columns->sorted, 0);
    /* Folded stacks have nothing to show in the columns before the symbol. */
    while (by_default && inputs->totals.folded_inputs == inputs->totals.inputs && columns->sorted.count > 1)
        vector_remove(&columns->sorted, 0);
    style->cumulative &= inputs_has_stacks(inputs);
    warn_of_unshown(settings);
    if (profile->cuts)
        warnings_add(&inputs->warnings, "%s: %s", inputs->name, profile->cuts);
    return print_profile(settings, profile, output, err);
}

static bool print_header(void *context, struct error *err)
{
    const struct report_settings *settings = context;
    struct output output = output_standard();
    AUTO_BUFFER struct buffer header = {0};
    const struct inputs *inputs = &settings->inputs;
    if (inputs->members.count > 1 && !inputs->recording->input.size && !settings->header_only)
        return error_set(err, "%s: among several inputs, --header takes only plain files",
                         inputs->recording->name);
    summary_add_header(&header, inputs->recording);
    return output_write(&output, &header, err);
}

static bool browse(struct report_settings *settings, struct error *err)
{
    struct ranking_style style = {.order =
                                      settings->cumulative == CHOICE_YES ? RANKING_BY_TOTAL : RANKING_BY_SELF,
                                  .self_only = settings->cumulative == CHOICE_NO,
                                  .show_samples = settings->style.show_samples,
                                  .min_share = settings->style.min_share};
    AUTO_BUFFER struct buffer keys = {0};
    vector_each (column, &settings->columns.sorted)
        if (!(*column)->measure)
            buffer_format(&keys, "%s%s", keys.size ? "," : "", (*column)->key);
    return (!keys.size || ranking_text_parse_keys(&style, buffer_terminate(&keys), err)) &&
           report_tui_run(&settings->inputs, style, err);
}

/* What must be known before the inputs are opened. */
static void plan_times(struct report_settings *settings, const struct output *output)
{
    struct inputs *inputs = &settings->inputs;
    bool is_table = !(settings->tasks || settings->callers || settings->browses || settings->stats ||
                      settings->header_only);
    if (is_table && settings->style.brief && !settings->style.as_json && !settings->branches &&
        output->columns)
        inputs->activity = &settings->activity;
    if (!inputs->time_quantum)
        inputs->time_quantum = DEFAULT_TIME_QUANTUM;
    inputs->buckets_by_timestamp = !settings->style.brief;
    inputs->needs_extents = settings->tasks || (settings->columns.details & PROFILE_TIME) ||
                            (inputs->activity && inputs->filter_option);
}

static bool run(void *context, struct error *err)
{
    struct report_settings *settings = context;
    struct inputs *inputs = &settings->inputs;
    struct output output = output_standard();
    if (!report_check_options(settings, err))
        return false;
    inputs->filter.limit.keeps_outermost = !settings->callers && starts_from_callers(settings);
    plan_times(settings, &output);
    if (!inputs_open(inputs, err) || (settings->header && !inputs_each(inputs, print_header, settings, err)))
        return false;
    if (settings->browses)
        return browse(settings, err);
    if (settings->tasks)
        return report_tasks_run(inputs, settings->style, settings->style.as_json, err);
    if (settings->callers)
        return report_callers_run(inputs, settings->callers, settings->style, settings->style.as_json, err);
    return settings->header_only ||
           (settings->stats ? print_stats(inputs, &output, err) : print_report(settings, &output, err));
}

int report_main(int argc, char **argv)
{
    struct report_settings settings = {.style.brief = true, .tree_style.threshold = -1};
    const struct option_group groups[] = {report_options(&settings), inputs_frame_options(&settings.inputs),
                                          inputs_weight_options(&settings.inputs),
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {
        "report",
        "",
        "Shows where the samples fell, with a table for each event. Self is the time in a\n"
        "function itself, and total includes what it called. The input is perf.data from\n"
        "ringside or perf, `perf script` text, or folded stacks.",
        "  ringside report\n"
        "  ringside report --time 2s-3.5s --focus '^parse$'\n"
        "  ringside report --children -g caller\n"
        "  ringside report --no-children --sort dso,srcline -i other.data\n"
        "  ringside report --hierarchy --sort comm,dso,symbol\n"
        "  ringside report -q --no-children -g folded,0,caller,count\n"
        "  ringside report -i recordings/ --sort host,symbol\n",
        groups,
        countof(groups)};
    int status = inputs_main(&settings.inputs, &usage, argc, argv, run);
    columns_free(&settings.columns);
    return status;
}
