#include "view/web/flame.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/comparison.h"
#include "cli/console.h"
#include "input/command.h"
#include "profile/compare/clones.h"
#include "profile/compare/matching.h"
#include "profile/compare/threads.h"
#include "view/describe.h"

#include <errno.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

#define RECORDING "perf.data"
#define DEFAULT_MAX_SIZE 20000000
#define MIN_MAX_SIZE (256 * KIB)

enum {
    OPTION_BASE = OPTION_LONG_ONLY,
    OPTION_TITLE,
    OPTION_SOURCE,
    OPTION_SOURCE_DIR,
    OPTION_MAX_SIZE,
    OPTION_CALL_GRAPH,
    OPTION_WALL,
    OPTION_NO_NODE_OPTIONS,
    OPTION_NO_CMDLINE,
};

static const struct option options[] = {
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "the page, or - for standard output (flame.html);\na name that ends in .svg gives a static picture"},
    {OPTION_BASE, "base", ARGUMENT_REQUIRED, "OLD", "colour each box by how it changed since OLD"},
    {OPTION_TITLE, "title", ARGUMENT_REQUIRED, "TEXT", "the heading (the command that was recorded)"},
    {OPTION_SOURCE, "source", ARGUMENT_NONE, NULL, "put the text of each sampled line of source in the page"},
    {OPTION_SOURCE_DIR, "source-dir", ARGUMENT_REQUIRED, "DIR",
     "the same, looking for source files under DIR"},
    {OPTION_MAX_SIZE, "max-size", ARGUMENT_REQUIRED, "SIZE",
     "thin the samples evenly to fit the page in SIZE (20 MB)"},
    {OPTION_NO_CMDLINE, "no-cmdline", ARGUMENT_NONE, NULL,
     "leave out the arguments of every process, which may\nhold secrets; with a command, from perf.data too"},
    {'e', "event", ARGUMENT_REQUIRED, "NAME", "the event to draw, or to record (the first)"},
    {0},
};

/* These are passed on to `record`. */
static const struct option record_options[] = {
    {'F', "freq", ARGUMENT_REQUIRED, "HZ", "with a command: samples a second (999)"},
    {OPTION_CALL_GRAPH, "call-graph", ARGUMENT_REQUIRED, "MODE", "with a command: as for `record`"},
    {OPTION_WALL, "wall", ARGUMENT_NONE, NULL, "with a command: record waiting too"},
    {OPTION_NO_NODE_OPTIONS, "no-node-options", ARGUMENT_NONE, NULL, "with a command: as for `record`"},
    {'a', "all-cpus", ARGUMENT_NONE, NULL, "with a command: record every CPU while it runs"},
    {'p', "attach", ARGUMENT_REQUIRED, "LIST", "with a command: record these processes while it runs"},
    {'g', NULL, ARGUMENT_NONE},
    {0},
};

struct settings {
    struct inputs inputs;
    const char *output, *base, *title, *event;
    const char *page_option; /* one that was given, and that means nothing for a picture */
    bool embeds_source, omits_cmdlines;
    const char *source_folder;
    uint64_t max_size;
    struct moments moments;
    string_vector for_record;
    char *recorded; /* the file that the command was recorded to */
};

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static bool take_page_option(struct settings *settings, int id, const char *value, struct error *err)
{
    settings->page_option = options_name(options, id);
    if (id == OPTION_MAX_SIZE)
        return (text_to_size(value, &settings->max_size, NULL) && settings->max_size >= MIN_MAX_SIZE) ||
               error_set(err, "--max-size needs a size of 256K or more, such as 20M, not '%s'", value);
    settings->embeds_source = true;
    if (id == OPTION_SOURCE)
        return true;
    settings->source_folder = value;
    return access(value, X_OK) == 0 || error_system(err, errno, "--source-dir %s", value);
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
    if (id == OPTION_SOURCE || id == OPTION_SOURCE_DIR || id == OPTION_MAX_SIZE)
        return take_page_option(settings, id, value, err);
    if (id == OPTION_NO_CMDLINE) {
        settings->omits_cmdlines = true;
        return true;
    }
    if (id == OPTION_BASE && settings->base)
        return error_set(err, "--base can be given only once; to merge recordings, put them in a folder");
    if (id == 'e' && settings->event)
        return error_set(err, "-e can be given only once, as a graph shows one event");
    if (id == 'o' && (has_extension(value, ".png") || has_extension(value, ".pdf")))
        return error_set(err, "cannot write %s: the formats are .html and .svg", value);
    if (id == 'o')
        settings->output = value;
    else if (id == 'e')
        settings->event = value;
    else
        *(id == OPTION_BASE ? &settings->base : &settings->title) = value;
    return true;
}

static bool take_record_option(void *context, int id, const char *value, struct error *err)
{
    (void)err;
    string_vector *words = context;
    const struct option *option = record_options;
    while (option->id != id)
        option++;
    vector_push(words,
                id < OPTION_LONG_ONLY ? memory_format("-%c", id) : memory_format("--%s", option->name));
    if (value)
        vector_push(words, memory_string(value));
    return true;
}

static bool check_arguments(const struct settings *settings, char **command, struct error *err)
{
    struct stat status;
    if (settings->base && file_is_same(settings->base, settings->output))
        return error_set(err, "will not write over the input, %s", settings->output);
    if (settings->page_option && has_extension(settings->output, ".svg"))
        return error_set(err, "--%s is for a page, and %s is a picture", settings->page_option,
                         settings->output);
    if (settings->embeds_source && settings->base)
        return error_set(err, "--source does not go with --base, since two builds have different lines");
    if (!*command)
        return !settings->for_record.count ||
               error_set(err, "%s is for recording, so it needs a command", settings->for_record.items[0]);
    if (!text_equal(command[-1], "--") && stat(*command, &status) == 0 &&
        (S_ISDIR(status.st_mode) || !(status.st_mode & S_IXUSR)))
        return error_set(err, "%s is not a program; give an input with -i", *command);
    if (settings->inputs.paths.count)
        return error_set(err, "give either -i or a command to record, not both");
    return !text_equal(settings->output, "-") ||
           error_set(err, "-o - cannot be combined with a command, which has standard output");
}

/* Returns whether there is a recording to draw. The status is the one that `record` would exit with. */
static bool record(struct settings *settings, char **command, int *status)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split("ringside record -o " RECORDING, " ", &words);
    vector_each (word, &settings->for_record)
        vector_push(&words, memory_string(*word));
    if (settings->omits_cmdlines)
        vector_push(&words, memory_string("--no-cmdline"));
    /* A tracepoint has stacks only if asked. */
    if (settings->event) {
        text_split("-g -e", " ", &words);
        vector_push(&words, memory_string(settings->event));
        settings->event = NULL;
    }
    vector_push(&words, memory_string("--"));
    for (; *command; command++)
        vector_push(&words, memory_string(*command));
    vector_push(&words, NULL);

    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    *status = record_run((int)words.count - 2, words.items + 1, &settings->recorded);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return settings->recorded != NULL;
}

static void say_written(const struct output *output, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    describe_size(&text, size);
    console_say("wrote %s, %s", output->name, buffer_terminate(&text));
}

/* Only the page of a single side has lines and a timeline. */
static bool read_new_side(struct settings *settings, struct comparison *comparison, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    bool is_detailed = !settings->base && !has_extension(settings->output, ".svg");
    uint64_t length = 0;
    if (is_detailed && !inputs_measure(inputs, &length, err))
        return false;
    inputs->moments = length ? &settings->moments : NULL;
    comparison->keeps_lines = is_detailed;
    comparison->keeps_cmdlines = is_detailed && !settings->omits_cmdlines;
    if (!comparison_read(inputs, settings->event, SIDE_NEW, comparison, err))
        return false;
    moments_finish(&settings->moments);
    if (settings->base)
        return matching_apply(comparison, &inputs->warnings, err);
    clones_join(comparison);
    return true;
}

static void add_page(struct buffer *out, struct settings *settings, const struct comparison *comparison,
                     const char *title)
{
    struct inputs *inputs = &settings->inputs;
    CLEANUP(string_vector_free) string_vector notes = {0}, missing = {0};
    CLEANUP(source_files_close)
    struct source_files sources = {settings->source_folder, inputs->search.symfs, &inputs->warnings,
                                   &missing};
    struct page_options page = {title, inputs->moments, settings->embeds_source ? &sources : NULL,
                                settings->max_size};
    flame_add_page(out, comparison, &page, &notes);
    vector_each (note, &notes)
        warnings_add(&inputs->warnings, "%s; --max-size sets the limit", *note);
    if (missing.count)
        warnings_add(&inputs->warnings,
                     "%zu of %zu source files are not here, such as %s; --source-dir says where they are",
                     missing.count, table_count(&sources.by_path), missing.items[0]);
}

static char *find_title(const struct settings *settings, const struct comparison *comparison)
{
    const struct inputs *inputs = &settings->inputs;
    if (settings->title)
        return memory_string(settings->title);
    char *command =
        inputs->recording && !settings->omits_cmdlines ? recording_command(inputs->recording) : NULL;
    if (command)
        return command;
    const char *name = threads_main_name(comparison);
    return memory_string(name ? name : text_base_name(inputs->name));
}

static bool draw(struct settings *settings, struct comparison *comparison, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!read_new_side(settings, comparison, err))
        return false;
    if (comparison->profile.samples.count && !inputs_has_stacks(inputs))
        warnings_add(&inputs->warnings, "%s: it has no call stacks, so the graph is flat", inputs->name);
    AUTO_FREE char *title = find_title(settings, comparison);

    AUTO_BUFFER struct buffer text = {0};
    if (has_extension(settings->output, ".svg"))
        flame_add_picture(&text, comparison, title);
    else
        add_page(&text, settings, comparison, title);
    size_t size = text.size;
    struct output output;
    if (!inputs_create_output(inputs, settings->output, &output, err) ||
        !output_finish(&output, output_write(&output, &text, err), err))
        return false;
    if (output.fd != STDOUT_FILENO)
        say_written(&output, size);
    return true;
}

static bool check_before_recording(const struct settings *settings, struct error *err)
{
    const struct inputs *inputs = &settings->inputs;
    CLEANUP(filter_free) struct filter trial = {0};
    if (inputs->times &&
        !filter_parse_times(&trial, inputs->times, (struct time_range){0, NS_PER_SECOND}, err))
        return false;
    if (file_is_same(settings->output, RECORDING) || text_equal(settings->output, RECORDING))
        return error_set(err, "will not write over the input, %s", settings->output);
    return inputs_check_search(inputs, err) && draft_check(settings->output, err);
}

/* The old side is read first: a mistake there should not cost a run, and the run may replace it. */
static bool run(struct settings *settings, char **command, int *status, struct error *err)
{
    CLEANUP(comparison_free) struct comparison comparison = {0};
    if (*command && !check_before_recording(settings, err))
        return false;
    if (settings->base &&
        !comparison_read_old(&settings->inputs, settings->base, settings->event, &comparison, err))
        return false;
    if (*command && !record(settings, command, status))
        return true;
    return (!*command || inputs_add(&settings->inputs, settings->recorded, err)) &&
           draw(settings, &comparison, err);
}

int flame_main(int argc, char **argv)
{
    struct settings settings = {.output = "flame.html", .max_size = DEFAULT_MAX_SIZE};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          {record_options, take_record_option, &settings.for_record},
                                          inputs_weight_options(&settings.inputs),
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {
        "flame",
        " [-- COMMAND [ARGUMENT]...]",
        "Writes a flame graph as one web page that needs no network, with a timeline of threads,\n"
        "search, a table of functions, and each one's callers, callees and hottest lines. With\n"
        "a command, it first records that to perf.data, and exits with the command's status.",
        "  ringside flame -- ./server --port 8080\n"
        "  ringside flame -i other.data -o other.svg\n"
        "  ringside flame --base before.data -i after.data -o change.html\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS, first = options_parse(&usage, argc, argv, &status);
    struct error err;
    bool done = true;
    if (first >= 0 && !check_arguments(&settings, argv + first, &err))
        status = options_refuse(&usage, &err);
    else if (first >= 0)
        done = run(&settings, argv + first, &status, &err);
    string_vector_free(&settings.for_record);
    moments_free(&settings.moments);
    int own_status = inputs_finish(&settings.inputs, done ? NULL : &err);
    free(settings.recorded);
    return own_status ? own_status : status;
}
