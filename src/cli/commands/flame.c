#include "view/web/flame.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/comparison.h"
#include "cli/console.h"
#include "profile/compare/matching.h"
#include "profile/compare/threads.h"
#include "view/describe.h"

#include <signal.h>
#include <strings.h>
#include <unistd.h>

#define RECORDING "perf.data"

enum {
    OPTION_BASE = OPTION_LONG_ONLY,
    OPTION_TITLE,
    OPTION_CALL_GRAPH,
    OPTION_WALL,
    OPTION_NO_NODE_OPTIONS,
};

static const struct option options[] = {
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "the page, or - for standard output (flame.html);\na name that ends in .svg gives a static picture"},
    {OPTION_BASE, "base", ARGUMENT_REQUIRED, "OLD", "colour each box by how it changed since OLD"},
    {OPTION_TITLE, "title", ARGUMENT_REQUIRED, "TEXT", "the heading (the busiest thread's name)"},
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
    string_vector for_record;
    char *recorded; /* the file that the command was recorded to */
};

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct settings *settings = context;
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

static void say_written(const struct output *output, size_t size, double pruned_share)
{
    AUTO_BUFFER struct buffer text = {0};
    describe_size(&text, size);
    if (pruned_share > 0)
        buffer_format(&text, "; pruning the smallest boxes cut short %.1f%% of the profile",
                      100 * pruned_share);
    console_say("wrote %s, %s", output->name, buffer_terminate(&text));
}

static bool draw(struct settings *settings, struct comparison *comparison, struct error *err)
{
    struct inputs *inputs = &settings->inputs;
    if (!comparison_read(inputs, settings->event, SIDE_NEW, comparison, err))
        return false;
    if (settings->base && !matching_apply(comparison, &inputs->warnings, err))
        return false;
    if (comparison->profile.samples.count && !inputs_has_stacks(inputs))
        warnings_add(&inputs->warnings, "%s: it has no call stacks, so the graph is flat", inputs->name);
    const char *title = settings->title ? settings->title : threads_main_name(comparison);
    title = title ? title : text_base_name(inputs->name);

    AUTO_BUFFER struct buffer text = {0};
    double pruned_share = 0;
    if (has_extension(settings->output, ".svg"))
        flame_add_picture(&text, comparison, title);
    else
        pruned_share = flame_add_page(&text, comparison, title);
    size_t size = text.size;
    struct output output;
    if (!inputs_create_output(inputs, settings->output, &output, err) ||
        !output_finish(&output, output_write(&output, &text, err), err))
        return false;
    if (output.fd != STDOUT_FILENO)
        say_written(&output, size, pruned_share);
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
    struct settings settings = {.output = "flame.html"};
    const struct option_group groups[] = {{options, take_option, &settings},
                                          {record_options, take_record_option, &settings.for_record},
                                          INPUTS_OPTIONS(&settings.inputs)};
    const struct usage usage = {
        "flame",
        " [-- COMMAND [ARGUMENT]...]",
        "Writes a flame graph as one web page that needs no network, with zoom, search, an\n"
        "inverted view and a table of functions. With a command, it first records that to\n"
        "perf.data, and exits with the command's status.",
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
    int own_status = inputs_finish(&settings.inputs, done ? NULL : &err);
    free(settings.recorded);
    return own_status ? own_status : status;
}
