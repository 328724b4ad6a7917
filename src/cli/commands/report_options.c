#include "cli/commands/report.h"

#include "base/text.h"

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
    OPTION_HIERARCHY,
    OPTION_GROUP,
    OPTION_NO_GROUP,
    OPTION_PERIOD,
    OPTION_PERCENTAGE,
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
     "trees under the rows; a list of any of: graph, fractal,\nflat, folded or none; the percentage to prune "
     "at (0.5),\nand then the most branches to print; caller or callee;\nfunction, srcline or address; "
     "percent, period or count"},
    {'G', "inverted", ARGUMENT_NONE, NULL, "trees that start from the callers, as -g caller"},
    {'s', "sort", ARGUMENT_REQUIRED, "KEYS",
     "what makes a row, or +KEYS to add to the usual\n" REPORT_USUAL_KEYS
     "; also pid, tgid,\ncpu, srcline, srcfile, symbol_from, "
     "symbol_to,\ndso_from, dso_to, mispredict, mem, symbol_daddr,\ndso_daddr, span, state, waker, host, "
     "file, time,\ncmdline, cgroup, container, the key of a label,\nand field:NAME for a field of a probe or "
     "a tracepoint"},
    {'F', "fields", ARGUMENT_REQUIRED, "KEYS",
     "the columns and their order, or +KEYS for more: sort\nkeys, overhead, overhead_children, sample and "
     "period"},
    {OPTION_HIERARCHY, "hierarchy", ARGUMENT_NONE, NULL, "nest the rows, with a level for each sort key"},
    {OPTION_GROUP, "group", ARGUMENT_NONE, NULL, "put the events of a group, or else all, side by side"},
    {OPTION_NO_GROUP, "no-group"},
    {'t', "field-separator", ARGUMENT_REQUIRED, "TEXT", "put TEXT between the columns"},
    {'q', "quiet", ARGUMENT_NONE, NULL, "print no headings and no warnings"},
    {OPTION_TIME_QUANTUM, "time-quantum", ARGUMENT_REQUIRED, "TIME",
     "the length of a row of --sort time (100ms)"},
    {OPTION_CALLERS, "callers", ARGUMENT_REQUIRED, "FUNCTION", "only its merged callers and callees"},
    {OPTION_TASKS, "tasks", ARGUMENT_NONE, NULL, "only the process tree, with command lines and times"},
    {'b', "branch-stack", ARGUMENT_NONE, NULL, "count taken branches, by source and target"},
    {'n', "show-nr-samples", ARGUMENT_NONE, NULL, "add a column of sample counts"},
    {OPTION_PERIOD, "show-total-period", ARGUMENT_NONE, NULL, "add a column with the sum of the periods"},
    {'U', "hide-unresolved", ARGUMENT_NONE, NULL, "leave out samples and frames without a symbol"},
    {OPTION_PERCENTAGE, "percentage", ARGUMENT_REQUIRED, "OF",
     "absolute, of all samples; or relative, of those that\nthe filters keep (absolute)"},
    {OPTION_PERCENT_LIMIT, "percent-limit", ARGUMENT_REQUIRED, "PERCENT", "leave out smaller rows"},
    {OPTION_STATS, "stats", ARGUMENT_NONE, NULL, "only count the records of each type"},
    {OPTION_HEADER, "header", ARGUMENT_NONE, NULL, "first say how the recording was made"},
    {OPTION_HEADER_ONLY, "header-only", ARGUMENT_NONE, NULL, "say only that"},
    {0},
};

/* The place of the first name that starts with a word, which is all that perf asks for; or -1. */
static int find_word(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (text_starts_with(names[i], word))
            return i;
    return -1;
}

static bool take_tree_word(struct report_settings *settings, const char *word)
{
    /* These go in the order of their enums. */
    static const char *const modes[] = {"graph", "flat", "fractal", "folded", NULL},
                             *const orders[] = {"caller", "callee", NULL},
                             *const keys[] = {"function", "srcline", "address", NULL},
                             *const values[] = {"percent", "period", "count", NULL};
    struct tree_style *style = &settings->tree_style;
    if (text_starts_with("none", word))
        settings->trees = CHOICE_NO;
    else if (find_word(word, modes) >= 0)
        style->mode = (enum tree_mode)find_word(word, modes);
    else if (find_word(word, orders) >= 0)
        settings->callers_first = find_word(word, orders) ? CHOICE_NO : CHOICE_YES;
    else if (find_word(word, keys) >= 0)
        style->key = (enum tree_key)find_word(word, keys);
    else if (find_word(word, values) >= 0)
        style->value = (enum tree_value)find_word(word, values);
    else
        return false;
    return true;
}

static bool parse_call_graph(struct report_settings *settings, const char *text, struct error *err)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(text ? text : "", ",", &words);
    settings->trees = CHOICE_YES;
    size_t numbers = 0;
    vector_each (word, &words) {
        uint64_t limit;
        if (take_tree_word(settings, *word))
            continue;
        numbers++;
        if (numbers == 1 && options_percent("-g", *word, 100, &settings->tree_style.threshold, err))
            continue;
        if (numbers != 2 || !text_to_unsigned(*word, &limit)) {
            (void)error_set(err, "-g %s is not supported", *word);
            return error_hint(
                err, "-g takes graph, fractal, flat, folded or none; a percentage, and then a limit; caller "
                     "or callee; function, srcline or address; and percent, period or count");
        }
        settings->tree_style.print_limit = limit;
    }
    return true;
}

/* As in perf, a bare number is nanoseconds. */
static bool parse_quantum(const char *text, uint64_t *quantum, struct error *err)
{
    return ((text_to_duration(text, quantum) || text_to_unsigned(text, quantum)) && *quantum) ||
           error_set(err, "--time-quantum needs a time such as 10ms or 1s, not '%s'", text);
}

static bool take_callers(struct report_settings *settings, const char *function, struct error *err)
{
    if (!*function || (settings->callers && !text_equal(settings->callers, function)))
        return error_set(err, "--callers takes the name of one function");
    settings->callers = function;
    return true;
}

static bool take_sort_keys(struct report_settings *settings, const char *keys, struct error *err)
{
    if (*keys != '+')
        return columns_parse(&settings->columns, keys, err);
    settings->adds_keys = true;
    if (!settings->columns.sorted.count && !columns_parse(&settings->columns, REPORT_USUAL_KEYS, err))
        return false;
    return columns_parse(&settings->columns, keys + 1, err);
}

static bool take_value(struct report_settings *settings, int id, const char *value, struct error *err)
{
    switch (id) {
    case OPTION_PERCENT_LIMIT:
        return options_percent("--percent-limit", value, 100, &settings->style.min_share, err);
    case OPTION_TIME_QUANTUM:
        return parse_quantum(value, &settings->inputs.time_quantum, err);
    case OPTION_CALLERS:
        return take_callers(settings, value, err);
    case OPTION_PERCENTAGE:
        settings->inputs.shares_of_kept = text_equal(value, "relative");
        return settings->inputs.shares_of_kept || text_equal(value, "absolute") ||
               error_set(err, "--percentage takes relative or absolute, not '%s'", value);
    case 't':
        settings->style.separator = value;
        return (*value && *value != '.') ||
               error_set(err, "-t needs a separator, and '.' is kept to stand for it in names");
    case 's':
        return take_sort_keys(settings, value, err);
    case 'F':
        return columns_choose(&settings->columns, value, err);
    case 'g':
        return parse_call_graph(settings, value, err);
    default:
        return true;
    }
}

static bool asks_for_counts(const struct columns *columns)
{
    vector_each (column, &columns->sorted)
        if ((*column)->measure == MEASURE_SAMPLES || (*column)->measure == MEASURE_PERIOD)
            return true;
    return false;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct report_settings *settings = context;
    struct report_style *style = &settings->style;
    if (!take_value(settings, id, value, err))
        return false;
    if (id != OPTION_STDIO && id != OPTION_STATS && id != OPTION_HEADER && id != OPTION_HEADER_ONLY &&
        id != 'q')
        settings->table_option = options_name(options, id);
    if (id == 'F' || id == 't' || id == OPTION_HIERARCHY || id == OPTION_GROUP || id == OPTION_PERIOD)
        settings->layout_option = options_name(options, id);
    if (settings->layout_option || asks_for_counts(&settings->columns) || id == OPTION_STDIO ||
        id == OPTION_CHILDREN || id == OPTION_NO_CHILDREN || id == 'g' || id == 'G' || id == 'q')
        style->brief = false;
    style->is_shaped |= id == 's' || id == OPTION_PERCENT_LIMIT;
    style->show_samples |= id == 'n';
    style->show_period |= id == OPTION_PERIOD;
    style->hierarchy |= id == OPTION_HIERARCHY;
    style->as_json |= id == OPTION_JSON;
    style->quiet |= id == 'q';
    settings->inputs.is_quiet = style->quiet;
    settings->inputs.filter.hides_unresolved |= id == 'U';
    if (id == 'U')
        settings->inputs.filter_option = options_name(options, id);
    settings->browses = id == OPTION_TUI || (settings->browses && id != OPTION_STDIO);
    settings->groups = id == OPTION_GROUP || (settings->groups && id != OPTION_NO_GROUP);
    settings->inverted |= id == 'G';
    settings->branches |= id == 'b';
    settings->tasks |= id == OPTION_TASKS;
    settings->stats |= id == OPTION_STATS;
    settings->header |= id == OPTION_HEADER || id == OPTION_HEADER_ONLY;
    settings->header_only |= id == OPTION_HEADER_ONLY;
    if (id == OPTION_CHILDREN || id == OPTION_NO_CHILDREN)
        settings->cumulative = id == OPTION_CHILDREN ? CHOICE_YES : CHOICE_NO;
    return true;
}

struct option_group report_options(struct report_settings *settings)
{
    return (struct option_group){options, take_option, settings};
}

/* For the modes that print something else than the table. */
static bool refuse_table_options(const struct report_settings *settings, const char *mode, struct error *err)
{
    const struct {
        bool is_given;
        const char *option;
    } conflicts[] = {
        {settings->tasks && settings->callers, "--callers"},
        {settings->columns.sorted.count, "--sort"},
        {report_has_trees(settings), "-g"},
        {settings->branches, "-b"},
        {settings->browses, "--tui"},
        {settings->cumulative, settings->cumulative == CHOICE_YES ? "--children" : "--no-children"},
        {settings->tasks && settings->style.show_samples, "-n"},
        {settings->tasks && settings->inputs.fields.weight, "--weight"},
        {settings->tasks && settings->inputs.filter.limit.is_set, "--max-stack"},
        {settings->tasks && settings->inputs.shares_of_kept, "--percentage"},
    };
    for (size_t i = 0; i < countof(conflicts); i++)
        if (conflicts[i].is_given)
            return error_set(err, "%s does not go with %s", mode, conflicts[i].option);
    return true;
}

static bool check_layout(const struct report_settings *settings, struct error *err)
{
    const struct columns *columns = &settings->columns;
    const struct {
        bool is_given;
        const char *option;
    } others[] = {{settings->tasks, "tasks"},
                  {settings->callers, "callers"},
                  {settings->browses, "tui"},
                  {settings->style.as_json, "json"}};
    for (size_t i = 0; settings->layout_option && i < countof(others); i++)
        if (others[i].is_given)
            return error_set(err, "--%s does not go with --%s", others[i].option, settings->layout_option);
    if (settings->adds_keys && settings->branches)
        return error_set(err, "--sort +KEYS does not go with -b; list every key");
    if (settings->style.hierarchy && columns->chosen.count)
        return error_set(err, "--hierarchy does not go with --fields; --sort gives its levels");
    if (columns->sorted.count && !columns_first_key(columns) && !columns->chosen_alone)
        return error_set(err, "--sort needs a key to tell rows apart, such as symbol, besides %s",
                         columns->sorted.items[0]->key);
    return true;
}

bool report_check_options(const struct report_settings *settings, struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    if ((settings->tasks || settings->callers) &&
        !refuse_table_options(settings, settings->tasks ? "--tasks" : "--callers", err))
        return false;
    if (!check_layout(settings, err))
        return false;
    if (inputs->time_quantum && !(settings->columns.details & PROFILE_TIME))
        return error_set(err, "--time-quantum needs --sort time");
    if (inputs->filter.patterns[PATTERN_HIDE].count &&
        (settings->branches || (settings->columns.details & PROFILE_BRANCHES)))
        return error_set(err, "--hide changes call stacks, so it does not go with counts of branches");
    if (settings->style.as_json && report_has_trees(settings))
        return error_set(
            err,
            "--json prints only the rows, so it does not go with -g; export --format jsonl gives the stacks");
    if (settings->style.as_json && (settings->header || settings->browses))
        return error_set(err, "--json prints only the rows, so it does not go with %s",
                         settings->header ? "--header" : "--tui");
    if (settings->browses && (settings->branches || report_has_trees(settings)))
        return error_set(err, "--tui cannot be combined with %s", settings->branches ? "-b" : "-g");
    if (settings->header_only && settings->stats)
        return error_set(err, "--header-only does not go with --stats; give --header");
    if (settings->header_only)
        return inputs_refuse_sample_options(inputs, "--header-only reads no samples", settings->table_option,
                                            err);
    return !settings->stats ||
           inputs_refuse_sample_options(inputs, "--stats counts every record", settings->table_option, err);
}
