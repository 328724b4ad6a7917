#include "cli/reading.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/console.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define MOST_JOBS 1024

/* One thread at a time reads the input, and it cannot keep many more than this busy. */
#define DEFAULT_MOST_JOBS 16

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
    OPTION_INLINE,
    OPTION_NO_INLINE,
};

static const struct option input_options[] = {
    {'i', "input", ARGUMENT_REQUIRED, "FILE", "the input, or - for standard input (perf.data)"},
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
    {OPTION_TIME, "time", ARGUMENT_REQUIRED, "RANGES", "only START,STOP in seconds, or a share: 10%-30%"},
    {OPTION_SPAN, "span", ARGUMENT_REQUIRED, "LIST", "only samples inside these spans of libringside's"},
    {OPTION_NO_INLINE, "no-inline", ARGUMENT_NONE, NULL, "leave out inlined functions"},
    {OPTION_INLINE, "inline"},
    {0},
};

/* A C++ name can hold commas, so only those outside brackets divide a list. "file://PATH" has a name a line.
 */
static bool add_names(string_vector *names, const char *list, struct error *err)
{
    if (text_starts_with(list, "file://")) {
        AUTO_BUFFER struct buffer text = {0};
        if (!file_read(AT_FDCWD, list + strlen("file://"), &text))
            return error_system(err, errno, "cannot read %s", list);
        text_split(buffer_terminate(&text), "\r\n", names);
        return true;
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
    return text_to_numbers(list, numbers) ||
           error_set(err, "%s needs a list of numbers, not '%s'", name, list);
}

bool reading_add_input(struct reading *reading, const char *path, struct error *err)
{
    if (reading->path)
        return error_set(err, "-i can be given only once");
    reading->path = path;
    return true;
}

static bool take_input_option(void *settings, int id, const char *value, struct error *err)
{
    struct reading *reading = settings;
    switch (id) {
    case 'i':
        return reading_add_input(reading, value, err);
    case OPTION_SYMFS:
        reading->search.symfs = value;
        break;
    case OPTION_KALLSYMS:
        reading->search.kallsyms = value;
        break;
    case 'k':
        reading->search.vmlinux = value;
        break;
    case OPTION_BUILD_ID_DIR:
        reading->search.build_id_cache = value;
        break;
    case OPTION_DEBUGINFOD:
        reading->search.debuginfod = true;
        if (value)
            setenv("DEBUGINFOD_URLS", value, 1);
        value = getenv("DEBUGINFOD_URLS");
        return (value && *value) ||
               error_set(err, "--debuginfod needs a server: give --debuginfod=URL, or set DEBUGINFOD_URLS");
    default:
        reading->verbose |= id == 'v';
    }
    return true;
}

static bool take_view_option(void *settings, int id, const char *value, struct error *err)
{
    struct reading *reading = settings;
    struct filter *filter = &reading->filter;
    uint64_t jobs;
    switch (id) {
    case OPTION_JOBS:
        if (!options_number("--jobs", value, 1, MOST_JOBS, &jobs, err))
            return false;
        reading->jobs = (unsigned)jobs;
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
    case OPTION_TIME:
        reading->times = value;
        return true;
    default:
        reading->no_inline = id == OPTION_NO_INLINE;
        return true;
    }
}

struct option_group reading_input_options(struct reading *reading)
{
    return (struct option_group){input_options, take_input_option, reading};
}

struct option_group reading_view_options(struct reading *reading)
{
    return (struct option_group){view_options, take_view_option, reading};
}

static bool check_exists(const char *option, const char *path, struct error *err)
{
    return !path || access(path, R_OK) == 0 || error_system(err, errno, "%s %s", option, path);
}

/* As in perf, a pipe on standard input is the default input. One that has closed with nothing in it is not.
 */
static bool is_piped_to(void)
{
    struct stat status;
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) && poll(&input, 1, -1) > 0 &&
           (input.revents & POLLIN);
}

bool reading_settle(struct reading *reading, struct error *err)
{
    struct object_search *search = &reading->search;
    if (!reading->path)
        reading->path = is_piped_to() ? "-" : "perf.data";
    if (!reading->jobs)
        reading->jobs = MIN(thread_usable_cpus(), DEFAULT_MOST_JOBS);
    if (!check_exists("--symfs", search->symfs, err) || !check_exists("--kallsyms", search->kallsyms, err) ||
        !check_exists("--vmlinux", search->vmlinux, err) ||
        !check_exists("--buildid-dir", search->build_id_cache, err))
        return false;
    if (!search->build_id_cache)
        search->build_id_cache = getenv("PERF_BUILDID_DIR");
    if (!search->build_id_cache && getenv("HOME"))
        search->build_id_cache = reading->default_cache = memory_format("%s/.debug", getenv("HOME"));
    return true;
}

static bool check_recorded(const struct recording *recording, bool wanted, uint64_t field, const char *option,
                           struct error *err)
{
    uint64_t recorded = events_sample_fields(recording->events);
    return !wanted || (recorded & field) || !recording->events->all.count ||
           error_set(err, "%s: cannot filter by %s: its samples do not say", recording->name, option);
}

static bool check_filter(const struct reading *reading, struct error *err)
{
    const struct filter *filter = &reading->filter;
    return check_recorded(reading->recording, filter->cpus.count, PERF_SAMPLE_CPU, "--cpu", err) &&
           check_recorded(reading->recording, filter->times.count, PERF_SAMPLE_TIME, "--time", err) &&
           check_recorded(reading->recording, filter->pids.count || filter->tids.count, PERF_SAMPLE_TID,
                          "--pid or --tid", err);
}

bool reading_open(struct reading *reading, struct error *err)
{
    bool by_default = !reading->path;
    if (!reading_settle(reading, err))
        return false;
    reading->recording = recording_open(reading->path, &reading->search, &reading->notes, err);
    if (!reading->recording)
        return by_default && err->code == ENOENT
                   ? error_hint(err, "make one with `ringside record -- PROGRAM`, or give -i FILE")
                   : false;
    struct time_range recorded = features_sample_times(&reading->recording->features);
    return (!reading->times || filter_parse_times(&reading->filter, reading->times, recorded, err)) &&
           check_filter(reading, err);
}

static bool check_spans(const struct reading *reading, const struct consumer *consumer, struct error *err)
{
    const struct recording *recording = reading->recording;
    if (recording->counts.synthetic[SYNTHETIC_BEGIN] ||
        !(consumer->wants_spans || reading->filter.spans.count))
        return true;
    (void)error_set(err, "%s: it has no spans to tell samples apart by", recording->name);
    return error_hint(err, "use RINGSIDE_BEGIN() from <ringside/trace.h>, and record with `ringside record`");
}

bool reading_run(struct reading *reading, struct consumer *consumer, bool ordered, struct error *err)
{
    /* Text only shows what its samples have once it has been read. */
    return recording_run(reading->recording,
                         &(struct recording_pass){consumer, &reading->filter, reading->jobs, ordered}, err) &&
           check_filter(reading, err) && check_spans(reading, consumer, err);
}

bool reading_has_stacks(const struct reading *reading)
{
    bool any = recording_is_text(reading->recording) && !reading->recording->events->all.count;
    vector_each (event, &reading->recording->events->all)
        any |= event_has_stacks(&(*event)->attr);
    return any;
}

void reading_note_emptiness(struct reading *reading, uint64_t counted)
{
    const struct recording *recording = reading->recording;
    if (!counted)
        notes_add(&reading->notes, "%s: %s", recording->name,
                  recording->counts.records[PERF_RECORD_SAMPLE] ? "no sample matches the filters"
                                                                : "it holds no samples");
}

const struct profile *reading_profile(struct reading *reading, unsigned details, bool wants_sources,
                                      struct error *err)
{
    if (!reading->recording && !reading_open(reading, err))
        return NULL;
    const struct recording *recording = reading->recording;
    struct profile *profile = &reading->profile;
    profile_open(profile, recording->model, details, wants_sources, reading->jobs);
    if (!reading_run(reading, &profile->consumer, false, err))
        return NULL;
    frames_name_all(profile->model->frames, wants_sources, reading->jobs);
    reading->name = recording->name;
    reading->events = recording->events;
    reading->lost = recording_lost(recording);
    size_t stacks = 0;
    for (unsigned i = 0; i < profile->shard_count; i++)
        stacks += table_count(&profile->shards[i].stacks);
    reading_note_emptiness(reading, stacks);
    return profile;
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

bool *reading_choose_event(struct reading *reading, const char *name, struct error *err)
{
    const u64_vector *samples = &reading->recording->counts.samples;
    bool *chosen = memory_zeroed(reading->events->all.count, sizeof *chosen);
    const struct event *first = NULL;
    AUTO_BUFFER struct buffer others = {0};
    vector_each (item, &reading->events->all) {
        const struct event *event = *item;
        bool sampled = event->index < samples->count && samples->items[event->index] && !event->synthetic;
        chosen[event->index] = first  ? are_twins(&first->attr, &event->attr)
                               : name ? has_name(event, name)
                                      : sampled;
        if (chosen[event->index] && !first)
            first = event;
        else if (!chosen[event->index] && sampled)
            buffer_format(&others, "%s%s", others.size ? ", " : "", event->name);
    }
    if (name && !first) {
        free(chosen);
        (void)error_set(err, "%s: it has no event '%s'; it has: %s", reading->name, name,
                        buffer_terminate(&others));
        return NULL;
    }
    if (!name && first && others.size)
        notes_add(&reading->notes, "%s: exported %s only; --event chooses another: %s", reading->name,
                  first->name, buffer_terminate(&others));
    return chosen;
}

bool reading_create_output(const struct reading *reading, const char *path, struct output *output,
                           struct error *err)
{
    if (path && reading->path && file_is_same(path, reading->path))
        return error_set(err, "will not write over the input, %s", path);
    return output_create(output, path, err);
}

struct reading reading_alike(const struct reading *reading)
{
    return (struct reading){.times = reading->times,
                            .search = reading->search,
                            .filter = filter_copy(&reading->filter),
                            .jobs = reading->jobs,
                            .no_inline = reading->no_inline,
                            .verbose = reading->verbose};
}

int reading_main(struct reading *reading, const struct usage *usage, int argc, char **argv,
                 bool (*run)(void *settings, struct error *err))
{
    int status = EXIT_SUCCESS;
    struct error err;
    bool done = options_parse(usage, argc, argv, &status) < 0 || run(usage->groups[0].settings, &err);
    return reading_finish(reading, done ? NULL : &err) | status;
}

int reading_finish(struct reading *reading, const struct error *err)
{
    console_notes(&reading->notes, reading->verbose);
    int status = err ? console_fail(err) : EXIT_SUCCESS;
    profile_close(&reading->profile);
    recording_close(reading->recording);
    filter_free(&reading->filter);
    free(reading->default_cache);
    return status;
}
