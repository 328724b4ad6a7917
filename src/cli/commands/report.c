#include "view/text/report/report.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/inputs.h"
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

enum {
    OPTION_STDIO = OPTION_LONG_ONLY,
    OPTION_TUI,
    OPTION_JSON,
    OPTION_CHILDREN,
    OPTION_NO_CHILDREN,
    OPTION_PERCENT_LIMIT,
    OPTION_TIME_QUANTUM,
    OPTION_CALLERS,
    OPTION_TASKS,
    OPTION_STATS,
    OPTION_HEADER,
    OPTION_HEADER_ONLY,
};

static const struct option options[] = {
    {OPTION_STDIO, "stdio", ARGUMENT_NONE, NULL, "print every row, in perf's layout"},
    {OPTION_CHILDREN, "children", ARGUMENT_NONE, NULL, "the same, ordered by total time"},
    {OPTION_NO_CHILDREN, "no-children", ARGUMENT_NONE, NULL, "the same, with self time only"},
    {OPTION_TUI, "tui", ARGUMENT_NONE, NULL, "browse it, with the keys of `ringside top`"},
    {OPTION_JSON, "json", ARGUMENT_NONE, NULL, "print every row as JSON"},
    {'g', "call-graph", ARGUMENT_LOOSE, "HOW",
     "trees under the rows: caller, callee or none, and\nthe percentage to prune at (0.5)"},
    {'s', "sort", ARGUMENT_REQUIRED, "KEYS",
     "what makes a row (comm,dso,symbol); also pid, tgid,\ncpu, srcline, srcfile, symbol_from, "
     "symbol_to,\ndso_from, dso_to, mispredict, mem, symbol_daddr,\ndso_daddr, span, state, waker, host, "
     "file, time,\ncmdline, cgroup, container, or the key of a label"},
    {OPTION_TIME_QUANTUM, "time-quantum", ARGUMENT_REQUIRED, "TIME",
     "the length of a row of --sort time (100ms)"},
    {OPTION_CALLERS, "callers", ARGUMENT_REQUIRED, "FUNCTION", "only its merged callers and callees"},
    {OPTION_TASKS, "tasks", ARGUMENT_NONE, NULL, "only the process tree, with command lines and times"},
    {'b', "branch-stack", ARGUMENT_NONE, NULL, "count taken branches, by source and target"},
    {'n', "show-nr-samples", ARGUMENT_NONE, NULL, "add a column of sample counts"},
    {OPTION_PERCENT_LIMIT, "percent-limit", ARGUMENT_REQUIRED, "PERCENT", "leave out smaller rows"},
    {OPTION_STATS, "stats", ARGUMENT_NONE, NULL, "only count the records of each type"},
    {OPTION_HEADER, "header", ARGUMENT_NONE, NULL, "first say how the recording was made"},
    {OPTION_HEADER_ONLY, "header-only", ARGUMENT_NONE, NULL, "say only that"},
    {0},
};

enum choice {
    CHOICE_DEFAULT,
    CHOICE_YES,
    CHOICE_NO
};

struct settings {
    struct inputs inputs;
    struct columns columns;
    struct report_style style;
    enum choice cumulative, callers_first;
    bool browses, json, trees, branches, stats, header, header_only, tasks;
    const char *callers; /* the function, or NULL */
    struct activity activity;
    double tree_threshold;    /* or -1 */
    const char *table_option; /* the name of one that was given and shapes the table, or NULL */
};

static bool parse_call_graph(struct settings *settings, const char *text, struct error *err)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(text ? text : "", ",", &words);
    settings->trees = true;
    bool has_threshold = false;
    vector_each (word, &words) {
        if (text_equal(*word, "none"))
            settings->trees = false;
        else if (text_equal(*word, "caller") || text_equal(*word, "callee"))
            settings->callers_first = text_equal(*word, "caller") ? CHOICE_YES : CHOICE_NO;
        else if (!has_threshold && options_percent("-g", *word, 100, &settings->tree_threshold, err))
            has_threshold = true;
        else if (!text_equal(*word, "graph") && !text_equal(*word, "function") &&
                 !text_equal(*word, "percent"))
            return error_set(
                err, "-g %s is not supported; -g takes caller, callee, none, graph and a percentage", *word);
    }
    return true;
}

/* As in perf, a bare number is nanoseconds. */
static bool parse_quantum(const char *text, uint64_t *quantum, struct error *err)
{
    return ((text_to_duration(text, quantum) || text_to_unsigned(text, quantum)) && *quantum) ||
           error_set(err, "--time-quantum needs a time such as 10ms or 1s, not '%s'", text);
}

static bool take_callers(struct settings *settings, const char *function, struct error *err)
{
    if (!*function || (settings->callers && !text_equal(settings->callers, function)))
        return error_set(err, "--callers takes the name of one function");
    settings->callers = function;
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    if (id != OPTION_STDIO && id != OPTION_STATS && id != OPTION_HEADER && id != OPTION_HEADER_ONLY)
        settings->table_option = options_name(options, id);
    settings->style.is_shaped |= id == 's' || id == OPTION_PERCENT_LIMIT;
    settings->style.brief &=
        id != OPTION_STDIO && id != OPTION_CHILDREN && id != OPTION_NO_CHILDREN && id != 'g';
    settings->style.show_samples |= id == 'n';
    settings->browses = id == OPTION_TUI || (settings->browses && id != OPTION_STDIO);
    settings->json |= id == OPTION_JSON;
    settings->branches |= id == 'b';
    settings->tasks |= id == OPTION_TASKS;
    settings->stats |= id == OPTION_STATS;
    settings->header |= id == OPTION_HEADER || id == OPTION_HEADER_ONLY;
    settings->header_only |= id == OPTION_HEADER_ONLY;
    if (id == OPTION_CHILDREN || id == OPTION_NO_CHILDREN)
        settings->cumulative = id == OPTION_CHILDREN ? CHOICE_YES : CHOICE_NO;
    if (id == OPTION_PERCENT_LIMIT)
        return options_percent("--percent-limit", value, 100, &settings->style.min_share, err);
    if (id == OPTION_TIME_QUANTUM)
        return parse_quantum(value, &settings->inputs.time_quantum, err);
    if (id == OPTION_CALLERS)
        return take_callers(settings, value, err);
    if (id == 's')
        return columns_parse(&settings->columns, value, err);
    return id != 'g' || parse_call_graph(settings, value, err);
}

static bool print_stats(struct inputs *inputs, const struct output *output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!inputs_count(inputs, err))
        return false;
    summary_add_stats(&text, &inputs->totals, inputs->events);
    return output_write(output, &text, err);
}

static struct tree_style tree_style(const struct settings *settings)
{
    const struct report_style *style = &settings->style;
    struct tree_style trees = {style->cumulative,
                               style->min_share > 0 ? style->min_share : DEFAULT_TREE_THRESHOLD};
    if (settings->callers_first != CHOICE_DEFAULT)
        trees.callers_first = settings->callers_first == CHOICE_YES;
    if (settings->tree_threshold >= 0)
        trees.threshold = settings->tree_threshold;
    return trees;
}

static bool print_profile(struct settings *settings, struct profile *profile, const struct output *output,
                          struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    struct tree_style trees = tree_style(settings);
    enum row_listing listed = ROWS_LIST_NOTHING;
    if (settings->trees) {
        profile_flatten(profile,
                        (struct flattening){.keeps_empty = true,
                                            .keeps_lines = settings->columns.details & PROFILE_LINES});
        listed = settings->style.cumulative ? ROWS_LIST_TOTAL : ROWS_LIST_SELF;
    }
    CLEANUP(report_rows_close) struct report_rows rows;
    report_rows_open(&rows, profile, settings->columns.fields, listed);
    struct report report = {&rows,          &settings->columns,  settings->trees ? &trees : NULL,
                            inputs->events, inputs->totals.lost, settings->style};
    struct chart chart;
    if (inputs->activity && report_find_chart(inputs, &chart))
        report.chart = &chart;
    return (settings->json ? report_json_print : report_print)(&report, output, err);
}

/* Text, and several inputs, only show what they have once they have been read. */
static bool check_input(const struct settings *settings, struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    const struct events *events = inputs->recording ? inputs->recording->events : inputs->events;
    if (settings->trees && (!inputs_has_stacks(inputs) || (settings->columns.details & PROFILE_BRANCHES)))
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

static bool print_report(struct settings *settings, const struct output *output, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    struct columns *columns = &settings->columns;
    struct report_style *style = &settings->style;
    bool by_default = !columns->list.count;
    if (by_default &&
        !columns_parse(columns,
                       settings->branches ? "comm,dso_from,symbol_from,symbol_to" : "state,comm,dso,symbol",
                       err))
        return false;
    if (settings->branches)
        columns->details |= PROFILE_BRANCHES;
    if (!check_input(settings, err) || ((columns->details & PROFILE_TIME) && !check_buckets(inputs, err)))
        return false;
    bool may_have_stacks = inputs_has_stacks(inputs) && !(columns->details & PROFILE_BRANCHES);
    style->cumulative = may_have_stacks && settings->cumulative != CHOICE_NO;
    if (style->brief && output->lines)
        style->max_rows = output->lines - 1;
    else if (style->brief && !settings->style.is_shaped)
        style->max_rows = LINES_WITHOUT_TERMINAL;

    unsigned stacks = style->cumulative || settings->trees ? PROFILE_STACKS | inputs_inlines(inputs) : 0;
    inputs->tag_keys = &columns->tag_keys;
    struct profile *profile = inputs_profile(inputs, columns->details | stacks, err);
    if (!profile || !check_input(settings, err) ||
        ((columns->details & PROFILE_CMDLINE) && !check_cmdlines(inputs, err)))
        return false;
    if (profile->samples.count && !columns_check_tags(columns, profile, err))
        return error_prefix(err, "%s", inputs->name);
    if (by_default && !settings->branches && !events_tell_wall_time(inputs->events))
        vector_remove(&columns->list, 0);
    /* Folded stacks have nothing to show in the columns before the symbol. */
    while (by_default && inputs->totals.folded_inputs == inputs->totals.inputs && columns->list.count > 1)
        vector_remove(&columns->list, 0);
    style->cumulative &= inputs_has_stacks(inputs);
    if (settings->cumulative == CHOICE_YES && !style->cumulative)
        warnings_add(&inputs->warnings, "%s: --children needs call stacks, so only self time is shown",
                     inputs->name);
    if (profile->cuts)
        warnings_add(&inputs->warnings, "%s: %s", inputs->name, profile->cuts);
    return print_profile(settings, profile, output, err);
}

static bool print_header(void *context, struct error *err)
{
    const struct settings *settings = context;
    struct output output = output_standard();
    AUTO_BUFFER struct buffer header = {0};
    const struct inputs *inputs = &settings->inputs;
    if (inputs->members.count > 1 && !inputs->recording->input.size && !settings->header_only)
        return error_set(err, "%s: among several inputs, --header takes only plain files",
                         inputs->recording->name);
    summary_add_header(&header, inputs->recording);
    return output_write(&output, &header, err);
}

static bool browse(struct settings *settings, struct error *err)
{
    struct ranking_style style = {.order =
                                      settings->cumulative == CHOICE_YES ? RANKING_BY_TOTAL : RANKING_BY_SELF,
                                  .self_only = settings->cumulative == CHOICE_NO,
                                  .show_samples = settings->style.show_samples,
                                  .min_share = settings->style.min_share};
    AUTO_BUFFER struct buffer keys = {0};
    vector_each (column, &settings->columns.list)
        buffer_format(&keys, "%s%s", keys.size ? "," : "", (*column)->key);
    return (!keys.size || ranking_text_parse_keys(&style, buffer_terminate(&keys), err)) &&
           report_tui_run(&settings->inputs, style, err);
}

/* For the modes that print something else than the table. */
static bool refuse_table_options(const struct settings *settings, const char *mode, struct error *err)
{
    const struct {
        bool is_given;
        const char *option;
    } conflicts[] = {
        {settings->tasks && settings->callers, "--callers"},
        {settings->columns.list.count, "--sort"},
        {settings->trees, "-g"},
        {settings->branches, "-b"},
        {settings->browses, "--tui"},
        {settings->cumulative, settings->cumulative == CHOICE_YES ? "--children" : "--no-children"},
        {settings->tasks && settings->style.show_samples, "-n"},
    };
    for (size_t i = 0; i < countof(conflicts); i++)
        if (conflicts[i].is_given)
            return error_set(err, "%s does not go with %s", mode, conflicts[i].option);
    return true;
}

static bool check_options(const struct settings *settings, struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    if ((settings->tasks || settings->callers) &&
        !refuse_table_options(settings, settings->tasks ? "--tasks" : "--callers", err))
        return false;
    if (inputs->time_quantum && !(settings->columns.details & PROFILE_TIME))
        return error_set(err, "--time-quantum needs --sort time");
    if (inputs->filter.patterns[PATTERN_HIDE].count &&
        (settings->branches || (settings->columns.details & PROFILE_BRANCHES)))
        return error_set(err, "--hide changes call stacks, so it does not go with counts of branches");
    if (settings->json && settings->trees)
        return error_set(
            err,
            "--json prints only the rows, so it does not go with -g; export --format jsonl gives the stacks");
    if (settings->json && (settings->header || settings->browses))
        return error_set(err, "--json prints only the rows, so it does not go with %s",
                         settings->header ? "--header" : "--tui");
    if (settings->browses && (settings->branches || settings->trees))
        return error_set(err, "--tui cannot be combined with %s", settings->branches ? "-b" : "-g");
    if (settings->header_only && settings->stats)
        return error_set(err, "--header-only does not go with --stats; give --header");
    if (settings->header_only)
        return inputs_refuse_sample_options(inputs, "--header-only reads no samples", settings->table_option,
                                            err);
    return !settings->stats ||
           inputs_refuse_sample_options(inputs, "--stats counts every record", settings->table_option, err);
}

/* What must be known before the inputs are opened. */
static void plan_times(struct settings *settings, const struct output *output)
{
    struct inputs *inputs = &settings->inputs;
    bool is_table = !(settings->tasks || settings->callers || settings->browses || settings->stats ||
                      settings->header_only);
    if (is_table && settings->style.brief && !settings->json && !settings->branches && output->columns)
        inputs->activity = &settings->activity;
    if (!inputs->time_quantum)
        inputs->time_quantum = DEFAULT_TIME_QUANTUM;
    inputs->buckets_by_timestamp = !settings->style.brief;
    inputs->needs_extents = settings->tasks || (settings->columns.details & PROFILE_TIME) ||
                            (inputs->activity && inputs->filter_option);
}

static bool run(void *context, struct error *err)
{
    struct settings *settings = context;
    struct inputs *inputs = &settings->inputs;
    struct output output = output_standard();
    if (!check_options(settings, err))
        return false;
    plan_times(settings, &output);
    if (!inputs_open(inputs, err) || (settings->header && !inputs_each(inputs, print_header, settings, err)))
        return false;
    if (settings->browses)
        return browse(settings, err);
    if (settings->tasks)
        return report_tasks_run(inputs, settings->style, settings->json, err);
    if (settings->callers)
        return report_callers_run(inputs, settings->callers, settings->style, settings->json, err);
    return settings->header_only ||
           (settings->stats ? print_stats(inputs, &output, err) : print_report(settings, &output, err));
}

int report_main(int argc, char **argv)
{
    struct settings settings = {.style.brief = true, .tree_threshold = -1};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          inputs_frame_options(&settings.inputs),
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
        "  ringside report -i recordings/ --sort host,symbol\n",
        groups,
        countof(groups)};
    int status = inputs_main(&settings.inputs, &usage, argc, argv, run);
    columns_free(&settings.columns);
    return status;
}
