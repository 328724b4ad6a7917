/* The options that name the inputs, say where to look for names, and filter samples. */
#include "cli/inputs.h"

#include "base/file.h"
#include "base/tags.h"
#include "base/text.h"
#include "pipeline/pattern.h"

#include <errno.h>

#define MAX_JOBS 1024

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
    OPTION_LABEL,
    OPTION_FOCUS, /* these three go in the order of enum pattern_kind */
    OPTION_IGNORE,
    OPTION_HIDE,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_MAX_STACK,
    OPTION_DEMANGLE,
    OPTION_NO_DEMANGLE,
    OPTION_WEIGHT,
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
    {OPTION_LABEL, "label", ARGUMENT_REQUIRED, "KEY=VALUE",
     "only samples with this label, cgroup, container or\nhost; may be repeated"},
    {OPTION_FOCUS, "focus", ARGUMENT_REQUIRED, "REGEX",
     "only stacks with a function, source file or binary\nthat matches"},
    {OPTION_IGNORE, "ignore", ARGUMENT_REQUIRED, "REGEX", "leave out such stacks"},
    {OPTION_HIDE, "hide", ARGUMENT_REQUIRED, "REGEX", "leave out such frames; their callers get their time"},
    {OPTION_NO_INLINE, "no-inline", ARGUMENT_NONE, NULL, "leave out inlined functions"},
    {OPTION_INLINE, "inline"},
    {0},
};

static const struct option frame_options[] = {
    {OPTION_MAX_STACK, "max-stack", ARGUMENT_REQUIRED, "N", "keep only N frames of each stack"},
    {OPTION_NO_DEMANGLE, "no-demangle", ARGUMENT_NONE, NULL, "show names as the linker has them"},
    {OPTION_DEMANGLE, "demangle"},
    {0},
};

static const struct option weight_options[] = {
    {OPTION_WEIGHT, "weight", ARGUMENT_REQUIRED, "field:NAME",
     "add up this field of a probe or a tracepoint, such as\nthe bytes asked for, in place of counting its "
     "events"},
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

static bool add_tag(string_vector *tags, const char *text, struct error *err)
{
    AUTO_FREE char *key = NULL;
    const char *value;
    if (!tags_parse(text, &key, &value, err))
        return false;
    AUTO_BUFFER struct buffer printable = {0};
    text_add_printable(&printable, value);
    vector_push(tags, memory_string(key));
    vector_push(tags, memory_string(buffer_terminate(&printable)));
    return true;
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
    case OPTION_LABEL:
        return add_tag(&filter->tags, value, err);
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

static bool take_frame_option(void *settings, int id, const char *value, struct error *err)
{
    struct inputs *inputs = settings;
    if (id != OPTION_MAX_STACK) {
        inputs->search_option = options_name(frame_options, id);
        inputs->search.keeps_mangled = id == OPTION_NO_DEMANGLE;
        return true;
    }
    uint64_t frames;
    if (!options_number("--max-stack", value, 0, UINT32_MAX, &frames, err))
        return false;
    inputs->inline_option = options_name(frame_options, id);
    inputs->filter.limit = (struct stack_limit){true, .frames = frames};
    return true;
}

bool inputs_take_weight(struct inputs *inputs, const char *value, struct error *err)
{
    const char *name = event_fields_name(value);
    if (!name)
        return error_set(err, "--weight takes field:NAME, not '%s'", value);
    if (inputs->fields.weight && !text_equal(inputs->fields.weight, name))
        return error_set(err, "--weight can be given only once");
    inputs->fields.weight = name;
    return true;
}

static bool take_weight_option(void *settings, int id, const char *value, struct error *err)
{
    (void)id;
    return inputs_take_weight(settings, value, err);
}

struct option_group inputs_frame_options(struct inputs *inputs)
{
    return (struct option_group){frame_options, take_frame_option, inputs};
}

struct option_group inputs_weight_options(struct inputs *inputs)
{
    return (struct option_group){weight_options, take_weight_option, inputs};
}

struct option_group inputs_source_options(struct inputs *inputs)
{
    return (struct option_group){input_options, take_input_option, inputs};
}

struct option_group inputs_view_options(struct inputs *inputs)
{
    return (struct option_group){view_options, take_view_option, inputs};
}

bool inputs_refuse_sample_options(const struct inputs *inputs, const char *mode, const char *own_option,
                                  struct error *err)
{
    if (inputs->filter_option)
        return error_set(err, "%s, so it takes no filter such as --%s", mode, inputs->filter_option);
    const char *given[] = {own_option, inputs->search_option, inputs->inline_option,
                           inputs->fields.weight ? "weight" : NULL};
    for (size_t i = 0; i < countof(given); i++)
        if (given[i])
            return error_set(err, "%s, so it does not go with --%s", mode, given[i]);
    return true;
}
