#include "cli/inputs.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/input_pass.h"
#include "input/symbolized.h"
#include "pipeline/pattern.h"
#include "view/describe.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MAX_JOBS 1024

/* An input, a part of it, a temporary file and a binary. */
#define DESCRIPTORS_PER_JOB 4

/* One thread at a time reads the input, and it cannot keep many more than this busy. */
#define DEFAULT_MAX_JOBS 16

enum {
    OPTION_SYMFS = OPTION_LONG_ONLY,
    OPTION_KALLSYMS,
    OPTION_BUILD_ID_DIR,
    OPTION_DEBUGINFOD,
    OPTION_JOBS,
    OPTION_PID,
    OPTION_TID,
    OPTION_TIME,
    OPTION_SPAN,
    OPTION_STATE,
    OPTION_FOCUS, /* these three go in the order of enum pattern_kind */
    OPTION_IGNORE,
    OPTION_HIDE,
    OPTION_INLINE,
    OPTION_NO_INLINE,
};

static const struct option input_options[] = {
    {'i', "input", ARGUMENT_REQUIRED, "FILE",
     "a recording, a folder of them, or - for standard\ninput; may be repeated (perf.data)"},
    {'f', "force", ARGUMENT_NONE, NULL,
     "as in perf, read a file that someone else owns;\nringside always does"},
    {OPTION_SYMFS, "symfs", ARGUMENT_REQUIRED, "DIR", "look for binaries under DIR"},
    {OPTION_KALLSYMS, "kallsyms", ARGUMENT_REQUIRED, "FILE",
     "take kernel names from a copy of /proc/kallsyms"},
    {'k', "vmlinux", ARGUMENT_REQUIRED, "FILE", "take kernel names and lines from its image"},
    {OPTION_BUILD_ID_DIR, "buildid-dir", ARGUMENT_REQUIRED, "DIR", "perf's build-ID cache (~/.debug)"},
    {OPTION_DEBUGINFOD, "debuginfod", ARGUMENT_ATTACHED, "URLS",
     "fetch missing files from URLS ($DEBUGINFOD_URLS)"},
    {'v', "verbose", ARGUMENT_NONE, NULL, "list every object that lacks names"},
    {0},
};

static const struct option view_options[] = {
    {OPTION_JOBS, "jobs", ARGUMENT_REQUIRED, "N", "read with N threads (one for each CPU, up to 16)"},
    {'c', "comms", ARGUMENT_REQUIRED, "LIST", "only samples in threads with these names"},
    {'c', "comm", ARGUMENT_REQUIRED},
    {'d', "dsos", ARGUMENT_REQUIRED, "LIST", "only samples that fell in these objects"},
    {'d', "dso", ARGUMENT_REQUIRED},
    {'S', "symbols", ARGUMENT_REQUIRED, "LIST", "only samples that fell in these functions"},
    {'S', "symbol", ARGUMENT_REQUIRED},
    {OPTION_PID, "pid", ARGUMENT_REQUIRED, "LIST", "only these processes"},
    {OPTION_TID, "tid", ARGUMENT_REQUIRED, "LIST", "only these threads"},
    {'C', "cpu", ARGUMENT_REQUIRED, "LIST", "only these CPUs, such as 0-3,8"},
    {OPTION_TIME, "time", ARGUMENT_REQUIRED, "RANGES",
     "only 2s-3.5s from the start, 14:03:10-14:03:12 by the\nclock, timestamps START,STOP, or a share: "
     "10%-30%"},
    {OPTION_SPAN, "span", ARGUMENT_REQUIRED, "LIST", "only samples inside these spans of libringside's"},
    {OPTION_STATE, "state", ARGUMENT_REQUIRED, "LIST", "only time spent running, blocked or preempted"},
    {OPTION_FOCUS, "focus", ARGUMENT_REQUIRED, "REGEX",
     "only stacks with a function, source file or binary\nthat matches"},
    {OPTION_IGNORE, "ignore", ARGUMENT_REQUIRED, "REGEX", "leave out such stacks"},
    {OPTION_HIDE, "hide", ARGUMENT_REQUIRED, "REGEX", "leave out such frames; their callers get their time"},
    {OPTION_NO_INLINE, "no-inline", ARGUMENT_NONE, NULL, "leave out inlined functions"},
    {OPTION_INLINE, "inline"},
    {0},
};

/*
 * A C++ name can hold commas, so only those outside brackets divide a list. "file://PATH" has a name a line.
 */
static bool add_names(string_vector *names, const char *list, struct error *err)
{
    if (text_starts_with(list, "file://")) {
        AUTO_BUFFER struct buffer text = {0};
        if (!file_read(AT_FDCWD, list + strlen("file://"), &text))
            return error_system(err, errno, "cannot read %s", list);
        size_t before = names->count;
        text_split(buffer_terminate(&text), "\r\n", names);
        return names->count > before || error_set(err, "%s holds no names", list);
    }
    int depth = 0;
    for (const char *start = list, *at = list;; at++) {
        depth += (*at == '<' || *at == '(') - (depth && (*at == '>' || *at == ')'));
        if (*at && (*at != ',' || (depth && at[1] == ' ')))
            continue;
        vector_push(names, memory_format("%.*s", (int)(at - start), start));
        if (!*at)
            return true;
        start = at + 1;
        depth = 0;
    }
}

static bool add_numbers(int_vector *numbers, const char *name, const char *list, struct error *err)
{
    return (text_to_numbers(list, numbers) && numbers->count) ||
           error_set(err, "%s needs a list of numbers, not '%s'", name, list);
}

static bool add_states(unsigned *states, const char *list, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(list, ", ", &names);
    vector_each (name, &names) {
        enum wait_state state = wait_state_named(*name);
        if (state == WAIT_STATES)
            return error_set(err, "--state takes running, blocked and preempted, not '%s'", *name);
        *states |= 1U << state;
    }
    return names.count || error_set(err, "--state needs a list of running, blocked and preempted");
}

static bool add_pattern(struct filter *filter, int id, const char *pattern, struct error *err)
{
    if (!pattern_check(pattern, err))
        return error_prefix(err, "--%s '%s'", options_name(view_options, id), pattern);
    vector_push(&filter->patterns[id - OPTION_FOCUS], memory_string(pattern));
    return true;
}

bool inputs_add(struct inputs *inputs, const char *path, struct error *err)
{
    vector_each (earlier, &inputs->paths)
        if (text_equal(path, "-") && text_equal(*earlier, "-"))
            return error_set(err, "standard input can be read only once");
    vector_push(&inputs->paths, path);
    return true;
}

bool inputs_take_event(const char **event, const char *name, struct error *err)
{
    if (*event && !text_equal(*event, name))
        return error_set(err, "--event can be given only once");
    *event = name;
    return true;
}

static bool take_input_option(void *settings, int id, const char *value, struct error *err)
{
    struct inputs *inputs = settings;
    if (id != 'i' && id != 'f' && id != 'v')
        inputs->search_option = options_name(input_options, id);
    switch (id) {
    case 'i':
        return inputs_add(inputs, value, err);
    case OPTION_SYMFS:
        inputs->search.symfs = value;
        break;
    case OPTION_KALLSYMS:
        inputs->search.kallsyms = value;
        break;
    case 'k':
        inputs->search.vmlinux = value;
        break;
    case OPTION_BUILD_ID_DIR:
        inputs->search.build_id_cache = value;
        break;
    case OPTION_DEBUGINFOD:
        inputs->search.debuginfod = true;
        if (value)
            setenv("DEBUGINFOD_URLS", value, 1);
        value = getenv("DEBUGINFOD_URLS");
        return (value && *value) ||
               error_set(err, "--debuginfod needs a server: give --debuginfod=URL, or set DEBUGINFOD_URLS");
    default:
        inputs->verbose |= id == 'v';
    }
    return true;
}

static bool take_view_option(void *settings, int id, const char *value, struct error *err)
{
    struct inputs *inputs = settings;
    struct filter *filter = &inputs->filter;
    uint64_t jobs;
    if (id == OPTION_INLINE || id == OPTION_NO_INLINE)
        inputs->inline_option = options_name(view_options, id);
    else if (id != OPTION_JOBS)
        inputs->filter_option = options_name(view_options, id);
    switch (id) {
    case OPTION_JOBS:
        if (!options_number("--jobs", value, 1, MAX_JOBS, &jobs, err))
            return false;
        inputs->jobs = (unsigned)jobs;
        return true;
    case 'c':
        return add_names(&filter->comms, value, err);
    case 'd':
        return add_names(&filter->objects, value, err);
    case 'S':
        return add_names(&filter->symbols, value, err);
    case OPTION_PID:
        return add_numbers(&filter->pids, "--pid", value, err);
    case OPTION_TID:
        return add_numbers(&filter->tids, "--tid", value, err);
    case 'C':
        return add_numbers(&filter->cpus, "--cpu", value, err);
    case OPTION_SPAN:
        return add_names(&filter->spans, value, err);
    case OPTION_STATE:
        return add_states(&filter->states, value, err);
    case OPTION_FOCUS ... OPTION_HIDE:
        return add_pattern(filter, id, value, err);
    case OPTION_TIME:
        if (inputs->times && !text_equal(inputs->times, value))
            return error_set(err,
                             "--time can be given only once; it takes several ranges, with spaces between");
        inputs->times = value;
        return value[strspn(value, " ,")] || text_equal(value, ",") || error_set(err, "--time needs a range");
    default:
        inputs->no_inline = filter->without_inlines = id == OPTION_NO_INLINE;
        return true;
    }
}

struct option_group inputs_source_options(struct inputs *inputs)
{
    return (struct option_group){input_options, take_input_option, inputs};
}

struct option_group inputs_view_options(struct inputs *inputs)
{
    return (struct option_group){view_options, take_view_option, inputs};
}

static bool check_exists(const char *option, const char *path, struct error *err)
{
    return !path || access(path, R_OK) == 0 || error_system(err, errno, "%s %s", option, path);
}

/*
 * As in perf, a pipe on standard input is the default input. One that has closed with nothing in it is not.
 */
static bool is_piped_to(void)
{
    struct stat status;
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) && poll(&input, 1, -1) > 0 &&
           (input.revents & POLLIN);
}

bool inputs_check_search(const struct inputs *inputs, struct error *err)
{
    const struct object_search *search = &inputs->search;
    return check_exists("--symfs", search->symfs, err) && check_exists("--kallsyms", search->kallsyms, err) &&
           check_exists("--vmlinux", search->vmlinux, err) &&
           check_exists("--buildid-dir", search->build_id_cache, err);
}

bool inputs_resolve(struct inputs *inputs, struct error *err)
{
    struct object_search *search = &inputs->search;
    if (inputs->is_resolved)
        return true;
    inputs->is_resolved = true;
    if (!inputs->jobs)
        inputs->jobs = MIN(thread_usable_cpus(), DEFAULT_MAX_JOBS);
    /* One job's share is left for the standard streams and the output. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        inputs->jobs = (unsigned)MIN(inputs->jobs, MAX(limit.rlim_cur / DESCRIPTORS_PER_JOB, 2) - 1);
    if (!inputs_check_search(inputs, err))
        return false;
    if (!search->build_id_cache)
        search->build_id_cache = getenv("PERF_BUILDID_DIR");
    if (!search->build_id_cache && getenv("HOME"))
        search->build_id_cache = inputs->default_cache = memory_format("%s/.debug", getenv("HOME"));
    return true;
}

static void note_repeats(struct inputs *inputs)
{
    CLEANUP(table_free) struct table seen = TABLE_OF(const char *);
    vector_each (member, &inputs->members) {
        const uint64_t key[] = {member->device, member->inode};
        const char **first = table_intern(&seen, key, sizeof key, NULL);
        if (*first && member->inode) {
            warnings_add(&inputs->warnings, "%s and %s are one file; a file counts as often as it is given",
                         *first, member->path);
            return;
        }
        *first = member->path;
    }
}

/* The result is right without it, and a wrapper may pass it for every input, so this is no error. */
static void note_unused_search(struct inputs *inputs, bool all_text)
{
    if (all_text && inputs->search_option)
        warnings_add(&inputs->warnings, "%s: text brings its own names, so --%s does not apply to it",
                     inputs->name, inputs->search_option);
}

bool inputs_open(struct inputs *inputs, struct error *err)
{
    if (inputs->name)
        return true;
    /* A failed write must not cost the user our warnings, or leave half a file. */
    signal(SIGPIPE, SIG_IGN);
    if (!inputs_resolve(inputs, err) ||
        (!inputs->paths.count &&
         !folder_list(is_piped_to() ? "-" : "perf.data", &inputs->members, &inputs->warnings, err)))
        return false;
    vector_each (path, &inputs->paths)
        if (!folder_list(*path, &inputs->members, &inputs->warnings, err))
            return false;
    inputs->needs_extents |= inputs->times && time_form_is_relative(time_form_of(inputs->times));
    vector_each (member, &inputs->members)
        if ((inputs->reads_twice || inputs->needs_extents) && !folder_spool(member, err))
            return false;
    if (inputs->needs_extents) {
        inputs->extents = memory_zeroed(inputs->members.count, sizeof *inputs->extents);
        if (!extents_measure(&inputs->members, inputs->jobs, inputs->extents, err))
            return false;
    }
    if (inputs->members.count > 1) {
        note_repeats(inputs);
        inputs->library = model_new(&inputs->search, &inputs->warnings);
        inputs->name = memory_format("%zu inputs", inputs->members.count);
        /* A mistake in this would otherwise be reported for every input. */
        CLEANUP(filter_free) struct filter trial = {0};
        return !inputs->times ||
               filter_parse_times(&trial, inputs->times, (struct time_range){0, NS_PER_SECOND}, err);
    }
    inputs->recording = input_pass_open(inputs, inputs->members.items, &inputs->filter, err);
    inputs->name = inputs->recording ? memory_string(inputs->recording->name) : NULL;
    if (inputs->recording)
        note_unused_search(inputs, recording_is_text(inputs->recording) &&
                                       inputs->recording->format != RECORDING_PPROF);
    return inputs->recording;
}

bool inputs_measure(struct inputs *inputs, uint64_t *length, struct error *err)
{
    inputs->needs_extents = true;
    if (!inputs_open(inputs, err))
        return false;
    *length = 0;
    for (const struct input_extent *extent = inputs->extents;
         extent < inputs->extents + inputs->members.count; extent++) {
        if (extent->is_untimed) {
            *length = 0;
            break;
        }
        *length = MAX(*length, extent->basis.end - extent->basis.origin);
    }
    return true;
}

static bool check_spans(const struct inputs *inputs, bool wanted, struct error *err)
{
    if (inputs->totals.has_spans || !((wanted && !inputs->spans_optional) || inputs->filter.spans.count))
        return true;
    (void)error_set(err, "%s: it has no spans to tell samples apart by", inputs->name);
    return error_hint(err, "use RINGSIDE_BEGIN() from <ringside/trace.h>, and record with `ringside record`");
}

/* A range that misses is most often in another time zone, or past the end. */
static void note_extent(struct inputs *inputs)
{
    struct time_basis basis = inputs->extents->basis;
    AUTO_BUFFER struct buffer text = {0};
    describe_duration(&text, basis.end - basis.origin);
    if (basis.wall_shift) {
        time_t start = (time_t)((basis.origin + basis.wall_shift) / NS_PER_SECOND);
        char clock[64] = "";
        strftime(clock, sizeof clock, ", from %H:%M:%S %Z", localtime_r(&start, &(struct tm){0}));
        buffer_text(&text, clock);
    }
    warnings_add(&inputs->warnings, "%s: the recording lasts %s", inputs->name, buffer_terminate(&text));
}

static void note_emptiness(struct inputs *inputs)
{
    bool has_samples = inputs->totals.records[PERF_RECORD_SAMPLE] || inputs->totals.synthetic[SYNTHETIC_WAIT];
    if (has_samples && inputs->times && inputs->extents)
        note_extent(inputs);
    if (inputs->filter_option && (has_samples || inputs->totals.synthetic[SYNTHETIC_BEGIN]))
        warnings_add(&inputs->warnings, "%s: no sample matches the filters", inputs->name);
    else if (!has_samples)
        warnings_add(&inputs->warnings, "%s: it holds no samples", inputs->name);
    else
        warnings_add(&inputs->warnings, "%s: none of its samples has anything to count", inputs->name);
}

static bool check_stack_filters(struct inputs *inputs, struct error *err)
{
    const struct filter *filter = &inputs->filter;
    if (filter_has_patterns(filter) && !inputs->totals.has_stacks &&
        inputs->totals.records[PERF_RECORD_SAMPLE])
        warnings_add(
            &inputs->warnings,
            "%s: it has no call stacks, so --focus, --ignore and --hide see only the sampled function",
            inputs->name);
    if (!filter->states || (filter->states & 1U << WAIT_RUNNING) || inputs->totals.may_have_waits)
        return true;
    (void)error_set(err, "%s: --state finds no time off the CPU, since it has no waits", inputs->name);
    return error_hint(err, "record with --wall");
}

/* What can only be told once every input has been read. */
static bool check_totals(struct inputs *inputs, bool wants_spans, struct error *err)
{
    note_unused_search(inputs, inputs->totals.text_inputs == inputs->totals.inputs);
    if (!symbolized_add_weight(&inputs->totals.weight, 0, err))
        return error_prefix(err, "%s", inputs->name);
    return check_stack_filters(inputs, err) && check_spans(inputs, wants_spans, err);
}

bool inputs_run(struct inputs *inputs, struct consumer *consumer, bool ordered, struct error *err)
{
    if (!input_pass_run(inputs->recording,
                        &(struct recording_pass){consumer, &inputs->filter, inputs->jobs, ordered}, err))
        return false;
    totals_add(&inputs->totals, inputs->recording, NULL);
    inputs->any_taken |= inputs->recording->counts.any_taken;
    if (inputs->totals.inputs < inputs->members.count)
        return true;
    if (!check_totals(inputs, consumer->wants_spans, err))
        return false;
    if (inputs->filter_option && !inputs->any_taken)
        note_emptiness(inputs);
    return true;
}

static bool visit_each(struct inputs *inputs, bool (*visit)(void *context, struct error *err), void *context,
                       struct error *err)
{
    if (inputs->members.count == 1)
        return visit(context, err);
    vector_each (member, &inputs->members) {
        inputs->recording = input_pass_open(inputs, member, &inputs->filter, err);
        bool done = inputs->recording && visit(context, err);
        recording_close(inputs->recording);
        inputs->recording = NULL;
        if (!done)
            return false;
    }
    return true;
}

bool inputs_each(struct inputs *inputs, bool (*visit)(void *context, struct error *err), void *context,
                 struct error *err)
{
    if (!inputs_open(inputs, err))
        return false;
    /* Output comes as the input is read, and a terminal or a pager shows that itself. */
    struct stat status;
    if (inputs->has_output_file || (!isatty(STDOUT_FILENO) && fstat(STDOUT_FILENO, &status) == 0 &&
                                    !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode)))
        progress_start(&inputs->progress, &inputs->members, "writing");
    bool visited = visit_each(inputs, visit, context, err);
    progress_stop(&inputs->progress);
    return visited;
}

bool inputs_has_stacks(const struct inputs *inputs)
{
    const struct recording *only = inputs->recording;
    const struct events *events = only ? only->events : inputs->events;
    if (!events || !events->all.count)
        return true;
    bool any = false;
    vector_each (event, &events->all)
        any |= event_has_stacks(&(*event)->attr);
    return any;
}

bool inputs_count(struct inputs *inputs, struct error *err)
{
    return inputs_open(inputs, err) && input_pass_sum(inputs, false, 0, err);
}

struct profile *inputs_profile(struct inputs *inputs, unsigned details, struct error *err)
{
    if (!inputs_open(inputs, err) || !input_pass_sum(inputs, true, details, err) ||
        !check_totals(inputs, details & PROFILE_SPAN, err))
        return NULL;
    if (!inputs->profile.samples.count)
        note_emptiness(inputs);
    return &inputs->profile;
}

/* Several inputs merge whatever their modifiers, but one recording's "cycles:u" and "cycles:k" stay two. */
static bool can_be_added(const struct inputs *inputs, const struct event *a, const struct event *b)
{
    if (!events_are_twins(a, b))
        return false;
    if (inputs->members.count > 1)
        return true;
    /* There, a name without a PMU already covers every CPU. */
    if (!strchr(a->name, '/') != !strchr(b->name, '/'))
        return false;
    if (a->attr.size)
        return a->attr.exclude_user == b->attr.exclude_user &&
               a->attr.exclude_kernel == b->attr.exclude_kernel;
    AUTO_FREE char *first = event_name_without_pmu(a->name), *second = event_name_without_pmu(b->name);
    return text_equal(first, second);
}

/* Chooses an event, and the same on each other PMU that the name allows. Their sum goes by no PMU's name. */
static void choose_with_twins(struct inputs *inputs, const struct event *first, const char *name,
                              bool *chosen)
{
    AUTO_VECTOR VECTOR(const struct event *) parts = {0};
    vector_push(&parts, first);
    vector_each (event, &inputs->events->all) {
        bool is_part = !name || event_is_called(*event, name);
        for (size_t i = 0; is_part && i < parts.count; i++)
            is_part = can_be_added(inputs, parts.items[i], *event);
        if (is_part)
            vector_push(&parts, *event);
    }
    vector_each (part, &parts)
        chosen[(*part)->index] = true;
    free(inputs->chosen_event.name);
    inputs->chosen_event = *first;
    inputs->chosen_event.name =
        parts.count > 1 ? event_name_without_pmu(first->name) : memory_string(first->name);
}

static bool has_samples(const struct inputs *inputs, const struct event *event)
{
    return totals_samples(&inputs->totals, event) || event->wall;
}

/* Without a name, the first with samples. A whole name goes before one that leaves out the modifiers. */
static const struct event *find_event(const struct inputs *inputs, const char *name)
{
    const struct event *best = NULL;
    int best_rank = name ? -1 : 0;
    vector_each (item, &inputs->events->all) {
        const struct event *event = *item;
        if (event->synthetic || (name && !event_is_called(event, name)))
            continue;
        AUTO_FREE char *without_pmu = event_name_without_pmu(event->name);
        bool is_whole = name && (text_equal(event->name, name) || text_equal(without_pmu, name));
        int rank = has_samples(inputs, event) + (is_whole ? 2 : 0);
        if (rank > best_rank) {
            best = event;
            best_rank = rank;
        }
    }
    return best;
}

bool inputs_check_event_name(const struct inputs *inputs, const char *name, struct error *err)
{
    for (enum synthetic_kind kind = SYNTHETIC_BEGIN; kind < SYNTHETIC_KINDS; kind++) {
        if (kind == SYNTHETIC_WAIT || !inputs->totals.synthetic[kind] ||
            !text_equal(name, synthetic_name(kind)))
            continue;
        (void)error_set(err, "%s: %s cannot be chosen, since spans and marks are not samples", inputs->name,
                        name);
        return error_hint(err, "`script` and `export --format trace` show them all");
    }
    return true;
}

static bool refuse_event(const struct inputs *inputs, const char *name, const char *others, struct error *err)
{
    if (events_tell_wall_time(inputs->events) && text_equal(name, synthetic_name(SYNTHETIC_WAIT))) {
        (void)error_set(err, "%s: %s cannot be chosen, since waits count as samples of the clock",
                        inputs->name, name);
        return error_hint(err, "leave out --event; the stacks of waits end in [blocked] or [preempted]");
    }
    if (!inputs_check_event_name(inputs, name, err))
        return false;
    bool is_listed = false;
    vector_each (event, &inputs->events->all)
        is_listed |= event_is_called(*event, name);
    return error_set(err, "%s: it has no %s '%s'; it has: %s", inputs->name,
                     is_listed ? "samples of the event" : "event", name, *others ? others : "no samples");
}

static void note_unmatched_event(struct inputs *inputs, const bool *chosen, const char *name)
{
    size_t count = table_count(&inputs->profile.labels);
    for (size_t i = 0; i < count; i++)
        if (chosen[profile_labels(&inputs->profile, i)->event])
            return;
    if (count)
        warnings_add(&inputs->warnings, "%s: it has no sample of %s%s", inputs->name, name,
                     inputs->filter_option ? " that matches the filters" : "");
}

bool *inputs_choose_event(struct inputs *inputs, const char *name, struct error *err)
{
    bool *chosen = memory_zeroed(inputs->events->all.count, sizeof *chosen);
    const struct event *first = find_event(inputs, name);
    if (first)
        choose_with_twins(inputs, first, name, chosen);
    bool any_sampled = false, is_ambiguous = false;
    AUTO_BUFFER struct buffer others = {0};
    vector_each (item, &inputs->events->all) {
        const struct event *event = *item;
        if (!has_samples(inputs, event))
            continue;
        any_sampled |= chosen[event->index];
        if (chosen[event->index])
            continue;
        is_ambiguous |= !name || event_is_called(event, name);
        buffer_format(&others, "%s%s", others.size ? ", " : "", event->name);
    }
    if (name && !any_sampled && !(first && inputs->is_compared)) {
        free(chosen);
        (void)refuse_event(inputs, name, buffer_terminate(&others), err);
        return NULL;
    }
    if (first && is_ambiguous)
        warnings_add(&inputs->warnings, "%s: took %s only; --event chooses another: %s", inputs->name,
                     inputs->chosen_event.name, buffer_terminate(&others));
    if (first)
        note_unmatched_event(inputs, chosen, inputs->chosen_event.name);
    return chosen;
}

const struct event *inputs_chosen_event(const struct inputs *inputs)
{
    return inputs->chosen_event.name ? &inputs->chosen_event : NULL;
}

bool inputs_create_output(struct inputs *inputs, const char *path, struct output *output, struct error *err)
{
    if (path && folder_holds(&inputs->members, path))
        return error_set(err, "will not write over the input, %s", path);
    inputs->has_output_file = path && !text_equal(path, "-");
    return output_create(output, path, err);
}

struct inputs inputs_alike(const struct inputs *inputs)
{
    return (struct inputs){.times = inputs->times,
                           .search = inputs->search,
                           .filter = filter_copy(&inputs->filter),
                           .jobs = inputs->jobs,
                           .no_inline = inputs->no_inline,
                           .verbose = inputs->verbose,
                           .filter_option = inputs->filter_option,
                           .search_option = inputs->search_option};
}

int inputs_main(struct inputs *inputs, const struct usage *usage, int argc, char **argv,
                bool (*run)(void *settings, struct error *err))
{
    int status = EXIT_SUCCESS;
    struct error err;
    bool done = options_parse(usage, argc, argv, &status) < 0 || run(usage->groups[0].settings, &err);
    return inputs_finish(inputs, done ? NULL : &err) | status;
}

int inputs_finish(struct inputs *inputs, const struct error *err)
{
    console_warnings(&inputs->warnings, inputs->verbose);
    int status = err ? console_fail_unless_unread(err) : EXIT_SUCCESS;
    profile_close(&inputs->profile);
    recording_close(inputs->recording);
    merged_events_free(&inputs->merged_events);
    model_free(inputs->library);
    vector_free(&inputs->totals.samples);
    runs_free(&inputs->runs);
    vector_free(&inputs->paths);
    folder_free(&inputs->members);
    free(inputs->extents);
    free(inputs->name);
    free(inputs->chosen_event.name);
    filter_free(&inputs->filter);
    free(inputs->default_cache);
    return status;
}
