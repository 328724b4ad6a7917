#include "cli/inputs.h"

#include "base/text.h"
#include "cli/console.h"
#include "cli/input_pass.h"
#include "input/symbolized.h"
#include "view/describe.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* An input, a part of it, a temporary file and a binary. */
#define DESCRIPTORS_PER_JOB 4

/* One thread at a time reads the input, and it cannot keep many more than this busy. */
#define DEFAULT_MAX_JOBS 16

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
    inputs->times_from_start &= inputs->times && time_form_of(inputs->times) == TIME_TIMESTAMPS;
    inputs->needs_extents |=
        inputs->times_from_start || (inputs->times && time_form_is_relative(time_form_of(inputs->times)));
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
    if (inputs->shares_of_kept)
        inputs->profile.filtered_out.count = 0;
    return &inputs->profile;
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
                           .fields = inputs->fields,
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
    if (inputs->is_quiet)
        warnings_free(&inputs->warnings);
    else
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
