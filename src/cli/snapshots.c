#include "cli/snapshots.h"

#include "base/text.h"
#include "cli/console.h"
#include "cli/record_summary.h"
#include "perfdata/write/destination.h"
#include "view/describe.h"

#include <unistd.h>

#define SHORTEST_PERIOD (100 * NS_PER_MS)
#define MAX_FILES 1000000

enum {
    OPTION_LAST = OPTION_LONG_ONLY,
    OPTION_MAX_MEMORY,
    OPTION_OVERWRITE,
    OPTION_SWITCH_OUTPUT,
    OPTION_SWITCH_OUTPUT_EVENT,
    OPTION_SWITCH_MAX_FILES,
    OPTION_TIMESTAMP_FILENAME,
    OPTION_ON_OUTPUT,
};

static const struct option options[] = {
    {OPTION_LAST, "last", ARGUMENT_REQUIRED, "TIME",
     "keep only this much history, such as 10s, in at most\n"
     "256M of memory. Write it to FILE.TIMESTAMP on SIGUSR2,\n"
     "and to FILE at the end"},
    {OPTION_MAX_MEMORY, "max-memory", ARGUMENT_REQUIRED, "SIZE", "the cap on that history (256M)"},
    {OPTION_OVERWRITE, "overwrite", ARGUMENT_NONE, NULL,
     "the same, but keep what fits the kernel's rings (-m),\n"
     "which costs least. Stacks default to fp"},
    {OPTION_SWITCH_OUTPUT, "switch-output", ARGUMENT_ATTACHED, "WHEN",
     "end the file as FILE.TIMESTAMP and start another: on\n"
     "SIGUSR2 (signal), or also after a size such as 100M\n"
     "or a time such as 30s, 10m or 1h"},
    {OPTION_SWITCH_OUTPUT_EVENT, "switch-output-event", ARGUMENT_REQUIRED, "EVENTS",
     "switch, or with --last take a snapshot, whenever one\n"
     "of these fires. A --filter may follow"},
    {OPTION_SWITCH_MAX_FILES, "switch-max-files", ARGUMENT_REQUIRED, "N",
     "keep only the latest N of those files"},
    {OPTION_TIMESTAMP_FILENAME, "timestamp-filename", ARGUMENT_NONE, NULL,
     "name even the last or only file FILE.TIMESTAMP"},
    {OPTION_ON_OUTPUT, "on-output", ARGUMENT_REQUIRED, "COMMAND",
     "run a shell command on each finished file, which is\n"
     "its $1, while recording goes on"},
    {0},
};

/* As in perf, M is megabytes and m is minutes. */
static bool take_switch(struct flight_options *flight, const char *value, struct error *err)
{
    bool has_unit = false;
    flight->switches = true;
    if (!value || text_equal(value, "signal"))
        return true;
    if (text_to_duration(value, &flight->period))
        return flight->period >= SHORTEST_PERIOD ||
               error_set(err, "--switch-output needs a time of at least 100ms, not '%s'", value);
    return (text_to_size(value, &flight->size, &has_unit) && has_unit && flight->size) ||
           error_set(err, "--switch-output takes signal, a size such as 100M or a time such as 30s; not '%s'",
                     value);
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct snapshots *snapshots = context;
    struct flight_options *flight = &snapshots->flight.options;
    uint64_t number;
    switch (id) {
    case OPTION_LAST:
        return (text_to_duration(value, &flight->duration) && flight->duration) ||
               error_set(err, "--last needs a time such as 500ms, 10s or 5m, not '%s'", value);
    case OPTION_MAX_MEMORY:
        if (!text_to_size(value, &number, NULL) || number < HISTORY_MIN_MEMORY)
            return error_set(err, "--max-memory needs a size of at least 1M, not '%s'", value);
        flight->memory = number;
        return true;
    case OPTION_SWITCH_OUTPUT:
        return take_switch(flight, value, err);
    case OPTION_SWITCH_OUTPUT_EVENT:
        flight->switches = true;
        return capture_options_add_events(snapshots->capture_options, &snapshots->trigger_events, value, err);
    case OPTION_TIMESTAMP_FILENAME:
        flight->stamps_last = true;
        return true;
    case OPTION_ON_OUTPUT:
        return output_hook_open(&snapshots->hook, value, err);
    case OPTION_SWITCH_MAX_FILES:
        if (!options_number("--switch-max-files", value, 0, MAX_FILES, &number, err))
            return false;
        flight->max_files = number;
        snapshots->limits_files = true;
        return true;
    default:
        snapshots->overwrite = true;
        return true;
    }
}

struct option_group snapshots_options(struct snapshots *snapshots)
{
    return (struct option_group){options, take_option, snapshots};
}

void snapshots_close(struct snapshots *snapshots)
{
    output_hook_close(&snapshots->hook);
    trigger_close(&snapshots->trigger);
    selection_free(&snapshots->trigger_events);
    flight_close(&snapshots->flight);
}

bool snapshots_are_wanted(const struct snapshots *snapshots)
{
    return snapshots->overwrite || snapshots->flight.options.duration || snapshots->flight.options.switches;
}

static void say_time_held(const struct snapshots *snapshots, const struct flight_file *file)
{
    const struct flight_options *flight = &snapshots->flight.options;
    uint64_t held = file->tally.times.last - file->tally.times.first;
    AUTO_BUFFER struct buffer line = {0};
    buffer_text(&line, snapshots->overwrite ? "the rings held " : "the history held ");
    describe_duration(&line, held);
    if (file->whole_time && file->whole_time < held - held / 10) {
        buffer_text(&line, ", and on every CPU only the last ");
        describe_duration(&line, file->whole_time);
    }
    if (file->whole_time)
        buffer_text(&line, "; a larger -m holds more");
    if (file->starved) {
        buffer_format(&line, "; the memory cap of %zu MiB shortened ", flight->memory / MIB);
        buffer_text(&line, snapshots->overwrite ? "the program's trace" : "it");
        buffer_text(&line, " (raise --max-memory)");
    }
    console_say("%s", buffer_terminate(&line));
}

static void say_file(void *context, const struct flight_file *file)
{
    struct snapshots *snapshots = context;
    if (file->failure) {
        snapshots->any_failed = true;
        console_fail(file->failure);
        return;
    }
    output_hook_add(&snapshots->hook, file->path);
    /* Warnings are about single processes and binaries, and would pile up. */
    struct warnings *warnings = snapshots->flight.capture->model->warnings;
    if (snapshots->quiet) {
        CLEANUP(string_vector_free) string_vector unwanted = {0};
        warnings_take(warnings, &unwanted);
        return;
    }
    console_warnings(warnings, false);
    if (file->is_snapshot)
        say_time_held(snapshots, file);
    record_summary_say_totals(&file->tally, file->path, file->size);
}

static void release_file(void *context, const char *path)
{
    struct snapshots *snapshots = context;
    if (snapshots_are_wanted(snapshots))
        flight_release(&snapshots->flight, path);
}

/* A piece of a wait goes whole to the file that it ends in, so pieces must be short beside a file. */
static uint64_t longest_wait(const struct flight_options *flight)
{
    uint64_t length = flight->period ? flight->period : flight->duration;
    return MIN(MAX(length / 50, SHORTEST_PERIOD), NS_PER_SECOND);
}

bool snapshots_resolve(struct snapshots *snapshots, const char *path, struct error *err)
{
    struct capture_options *capture_options = snapshots->capture_options;
    struct flight_options *flight = &snapshots->flight.options;
    if (flight->memory && !flight->duration && !snapshots->overwrite)
        return error_set(err, "--max-memory needs --last or --overwrite");
    if (snapshots->limits_files && !snapshots_are_wanted(snapshots))
        return error_set(err, "--switch-max-files needs --switch-output, --last or --overwrite");
    if (flight->switches && destination_is_stream(path))
        return error_set(err, "--switch-output makes files, so it cannot write to %s", path);
    if ((flight->stamps_last || snapshots->hook.script) && destination_is_stream(path))
        return error_set(err, "%s needs a file, and none is made when writing to %s",
                         flight->stamps_last ? "--timestamp-filename" : "--on-output", path);
    if (snapshots->limits_files && destination_is_stream(path))
        return error_set(err, "--switch-max-files counts files, and none is made when writing to %s", path);
    vector_each (choice, &capture_options->chosen)
        if (choice->reads_group && snapshots_are_wanted(snapshots))
            return error_set(err,
                             ":S cannot be combined with --last, --overwrite or --switch-output: a file's "
                             "first sample would weigh as much as all the time before it");
    if (!flight->memory)
        flight->memory = HISTORY_DEFAULT_MEMORY;
    if (capture_options->sampling.longest_wait && snapshots_are_wanted(snapshots))
        capture_options->sampling.longest_wait = longest_wait(flight);
    capture_options->sampling.overwrite = snapshots->overwrite;
    snapshots->flight.written = say_file;
    snapshots->hook.done = release_file;
    snapshots->flight.context = snapshots->hook.context = snapshots;
    return true;
}

bool snapshots_open_trigger(struct snapshots *snapshots, struct error *err)
{
    const struct capture_options *capture = snapshots->capture_options;
    const char *cgroup = capture->chosen.items[0].cgroup;
    vector_each (choice, &snapshots->trigger_events)
        choice->cgroup = cgroup ? memory_string(cgroup) : NULL;
    return trigger_open(&snapshots->trigger, &capture->catalog, &snapshots->trigger_events, &capture->target,
                        err) ||
           error_prefix(err, "--switch-output-event");
}

/* However often the trigger fires while a file is on its way, that makes one more. */
void snapshots_tick(struct snapshots *snapshots, bool asked)
{
    struct flight *flight = &snapshots->flight;
    output_hook_poll(&snapshots->hook);
    if (!snapshots_are_wanted(snapshots))
        return;
    bool has_fired = trigger_has_fired(&snapshots->trigger);
    snapshots->is_triggered |= has_fired && flight->capture->started_at != UINT64_MAX;
    asked |= snapshots->is_triggered && !flight->cuts.count;
    snapshots->is_triggered &= !asked;
    flight_tick(flight, asked);
}

void snapshots_say_plan(const struct snapshots *snapshots)
{
    const struct flight *flight = &snapshots->flight;
    if (!flight->history)
        return;
    AUTO_BUFFER struct buffer line = {0};
    if (snapshots->overwrite) {
        buffer_format(&line, "what fits %zu KiB for each CPU", flight->capture->rings.sample_size / KIB);
    } else {
        buffer_text(&line, "the last ");
        describe_duration(&line, flight->options.duration);
        buffer_format(&line, " in at most %zu MiB", flight->options.memory / MIB);
    }
    if (!flight->to_stream)
        buffer_format(&line, "; `kill -USR2 %d` takes a snapshot", getpid());
    console_say("keeping %s", buffer_terminate(&line));
}
