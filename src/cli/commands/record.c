/* `ringside record`: a capture, with the encoder or the flight recorder as its consumer. */
#include "base/tags.h"
#include "base/text.h"
#include "capture/off_cpu/wall.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/control.h"
#include "cli/record_summary.h"
#include "cli/snapshots.h"
#include "input/pprof/source.h"
#include "perfdata/extension.h"
#include "perfdata/write/destination.h"
#include "view/describe.h"

#include <errno.h>
#include <unistd.h>

#define HIGHEST_COMPRESSION_LEVEL 22
#define HIGHEST_BURST_SHARE 90

enum {
    OPTION_THREADS = OPTION_LONG_ONLY,
    OPTION_EMBED_LINES,
    OPTION_NO_CMDLINE,
    OPTION_MAX_SIZE,
    OPTION_LABEL,
    OPTION_WALL,
    OPTION_PGO,
    OPTION_BURST_SHARE
};

static const struct option options[] = {
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "where to write, or - for a pipe (perf.data);\nwhat was there becomes FILE.old. %h, %p and %r "
     "stand\nfor the host, the pid, and the MPI or Slurm rank"},
    {'z', "compression-level", ARGUMENT_ATTACHED, "N",
     "compress with zstd, at level 1 to 22 (6, or 1 in a flood)"},
    {OPTION_MAX_SIZE, "max-size", ARGUMENT_REQUIRED, "SIZE",
     "stop once the file has reached a size such as 100M"},
    {OPTION_THREADS, "threads", ARGUMENT_ATTACHED, "cpu", "write a directory, with a file for each ring"},
    {OPTION_EMBED_LINES, "embed-lines", ARGUMENT_NONE, NULL,
     "store inline frames and lines, besides function names"},
    {OPTION_NO_CMDLINE, "no-cmdline", ARGUMENT_NONE, NULL,
     "leave out the arguments of every process, which may\nhold secrets"},
    {OPTION_LABEL, "label", ARGUMENT_REQUIRED, "KEY=VALUE",
     "keep a label, such as service=web, to sort and\nfilter by; may be repeated"},
    {OPTION_WALL, "wall", ARGUMENT_NONE, NULL,
     "also record where threads wait, blocked or\npreempted, so that reports show wall time"},
    {OPTION_WALL, "off-cpu"},
    {OPTION_PGO, "pgo", ARGUMENT_ATTACHED, "SOURCE",
     "record branches for `ringside profgen`, with stacks\n"
     "only under -g. SOURCE is hardware (the CPU's record,\n"
     "used if there is one) or software. That takes bursts,\n"
     "each of which stops a thread with ptrace for a few\n"
     "milliseconds. They slow the program by a tenth, and\n"
     "write a few MB a second for each busy CPU (see -z)"},
    {OPTION_BURST_SHARE, "burst-share", ARGUMENT_REQUIRED, "PERCENT",
     "the most of a thread's time to spend in bursts (10)"},
    {'q', "quiet", ARGUMENT_NONE, NULL, "print only errors"},
    {'v', "verbose", ARGUMENT_NONE, NULL, "list the events as they were opened, and every warning"},
    {0},
};

struct recorder {
    struct capture_options capture_options;
    struct snapshots snapshots;
    struct writer_options output;
    char *expanded_path;
    char *written_path; /* set on success */
    uint64_t max_size;  /* or 0 */
    bool threads, embed_lines, verbose;

    struct control control;
    uint64_t awaited_cut; /* if not 0, a snapshot's ack is owed once the flight has made so many */
    bool owes_stop;       /* its ack, once the file is finished */

    struct warnings warnings;
    struct live_capture live;
    struct writer *writer; /* NULL for a flight */
    struct encoder encoder;
};

static bool take_training_source(enum training_source *source, const char *value, struct error *err)
{
    if (!value)
        *source = TRAINING_BEST;
    else if (text_equal(value, "hardware"))
        *source = TRAINING_HARDWARE;
    else if (text_equal(value, "software"))
        *source = TRAINING_SOFTWARE;
    else
        return error_set(err, "--pgo takes hardware or software, not '%s'", value);
    return true;
}

static bool take_label(struct buffer *tags, const char *text, struct error *err)
{
    AUTO_FREE char *key = NULL;
    const char *value;
    if (!tags_parse(text, &key, &value, err))
        return false;
    if (!*value)
        return error_set(err, "--label '%s' has no value", text);
    if (pprof_label_role(key) != PPROF_TAG && !text_equal(key, TAG_HOST))
        return error_set(err, "--label '%s': in pprof, the key %s is a sample's own; choose another", text,
                         key);
    if (tags_find(tags_in(tags), key).size)
        return error_set(err, "--label %s is given twice", key);
    tags_add(tags, key, value);
    return tags->size <= FORMAT_MAX_TAGS || error_set(err, "the labels are over the limit of 32 KiB");
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct recorder *recorder = context;
    uint64_t number = 1;
    switch (id) {
    case 'o':
        recorder->output.path = value;
        return true;
    case 'z':
        if (value && !options_number("-z", value, 0, HIGHEST_COMPRESSION_LEVEL, &number, err))
            return false;
        recorder->output.compression_level = value ? (int)number : WRITER_DEFAULT_LEVEL;
        return true;
    case OPTION_PGO:
        return take_training_source(&recorder->capture_options.training, value, err);
    case OPTION_BURST_SHARE:
        if (!options_number("--burst-share", value, 1, HIGHEST_BURST_SHARE, &number, err))
            return false;
        recorder->capture_options.sampling.burst_share = (unsigned)number;
        return true;
    case OPTION_MAX_SIZE:
        return (text_to_size(value, &recorder->max_size, NULL) && recorder->max_size) ||
               error_set(err, "--max-size needs a size such as 100M, not '%s'", value);
    case OPTION_LABEL:
        return take_label(&recorder->live.features.tags, value, err);
    case OPTION_WALL:
        recorder->capture_options.sampling.longest_wait = WALL_LONGEST_WAIT;
        return true;
    case OPTION_THREADS:
        recorder->threads = true;
        return !value || text_equal(value, "cpu") ||
               error_set(err, "--threads=%s is not supported; there is always a file for each CPU", value);
    default:
        recorder->capture_options.wants_cmdlines &= id != OPTION_NO_CMDLINE;
        recorder->verbose |= id == 'v';
        recorder->embed_lines |= id == OPTION_EMBED_LINES;
        recorder->capture_options.is_quiet |= id == 'q';
        return true;
    }
}

static int recorded_pid(const struct target *target)
{
    if (target_attaches(target))
        return target->pids.count ? target->pids.items[0] : target->tids.items[0];
    return target->command_pid ? target->command_pid : getpid();
}

static void take_snapshot(struct recorder *recorder)
{
    const struct flight *flight = &recorder->snapshots.flight;
    if (recorder->writer) {
        console_say("no snapshot was taken: that needs --last, --overwrite or --switch-output");
        return;
    }
    snapshots_tick(&recorder->snapshots, true);
    recorder->awaited_cut = flight->cuts.count ? flight->cuts_made + flight->cuts.count : 0;
}

static void obey(struct recorder *recorder, struct control_request request)
{
    struct capture *capture = &recorder->live.capture;
    switch (request.verb) {
    case CONTROL_ENABLE:
    case CONTROL_DISABLE:
        control_say_switch(&recorder->control, request,
                           capture_enable(capture, request.argument, request.verb == CONTROL_ENABLE));
        break;
    case CONTROL_EVLIST:
        control_list_events(&capture->event_fds.events, request.argument);
        break;
    case CONTROL_SNAPSHOT:
        take_snapshot(recorder);
        break;
    case CONTROL_STOP:
        capture_stop(capture);
        recorder->owes_stop = true;
        break;
    case CONTROL_PING:
        break;
    }
}

static bool owes_ack(const struct recorder *recorder)
{
    return recorder->awaited_cut || recorder->owes_stop;
}

/* Acks come in the order of the requests, so none is taken while one is owed. */
static void serve_control(struct recorder *recorder)
{
    struct control *control = &recorder->control;
    if (recorder->awaited_cut && recorder->snapshots.flight.cuts_made >= recorder->awaited_cut) {
        recorder->awaited_cut = 0;
        control_ack(control);
    }
    control_read(control);
    for (struct control_request request; !owes_ack(recorder) && control_next(control, &request);) {
        obey(recorder, request);
        if (!owes_ack(recorder))
            control_ack(control);
    }
    recorder->live.command.waker = owes_ack(recorder) ? NULL : &control->fd;
}

static void stop_if_too_large(struct recorder *recorder)
{
    struct capture *capture = &recorder->live.capture;
    struct writer *writer =
        recorder->writer ? recorder->writer : recorder->snapshots.flight.rotation.file->writer;
    if (capture->stopping || writer_size(writer) < recorder->max_size)
        return;
    capture_stop(capture);
    AUTO_BUFFER struct buffer size = {0};
    describe_size(&size, recorder->max_size);
    if (!recorder->capture_options.is_quiet)
        console_say("size limit reached (%s), so recording stops", buffer_terminate(&size));
}

static void tick(void *context, bool asked)
{
    struct recorder *recorder = context;
    snapshots_tick(&recorder->snapshots, asked);
    serve_control(recorder);
    if (recorder->max_size)
        stop_if_too_large(recorder);
}

static bool end_round(void *context, struct error *err)
{
    struct recorder *recorder = context;
    return recorder->writer ? writer_mark_round(recorder->writer, err)
                            : flight_round_over(&recorder->snapshots.flight, err);
}

static bool open_file(struct recorder *recorder, struct capture_client *client, struct error *err)
{
    struct live_capture *live = &recorder->live;
    recorder->writer = writer_open(&recorder->output, &live->stored, &live->features, err);
    encoder_open(&recorder->encoder, &live->capture.event_fds.events, &live->stored, recorder->writer,
                 live->capture.jobs);
    client->consumer = &recorder->encoder.consumer;
    return recorder->writer != NULL;
}

static bool finish_file(struct recorder *recorder, struct error *err)
{
    struct live_capture *live = &recorder->live;
    AUTO_BUFFER struct buffer names = {0};
    extension_encode_totals(&live->capture.event_fds.events, &names);
    extension_encode_watch_end(live->capture.stopped_at, &names);
    encoder_conclude(&recorder->encoder, live->capture.model, recorder->embed_lines, &live->features, &names);
    if (!writer_finish(recorder->writer, buffer_bytes(&names), err))
        return false;
    const char *path = writer_path(recorder->writer);
    if (!text_equal(path, recorder->output.path))
        console_say("%s was moved or removed while it was being recorded; the recording is in %s",
                    recorder->output.path, path);
    CLEANUP(series_close) struct series series;
    series_open(&series, path, 0);
    if (recorder->snapshots.flight.options.stamps_last)
        path = series_publish(&series, path, err);
    if (!path)
        return false;
    recorder->written_path = memory_string(path);
    output_hook_add(&recorder->snapshots.hook, path);
    return true;
}

static bool open_flight(struct recorder *recorder, struct capture_client *client, struct error *err)
{
    struct flight *flight = &recorder->snapshots.flight;
    recorder->snapshots.quiet = recorder->capture_options.is_quiet;
    flight->options.file = recorder->output;
    flight->options.with_sources = recorder->embed_lines;
    flight->capture = &recorder->live.capture;
    flight->stored = &recorder->live.stored;
    flight->features = &recorder->live.features;
    client->consumer = &flight->encoder.consumer;
    return flight_open(flight, err);
}

/* The previous recording is touched last, once nothing else can fail. */
static bool prepare(struct recorder *recorder, char **command, struct capture_client *client,
                    struct error *err)
{
    struct live_capture *live = &recorder->live;
    if (destination_is_standard_output(recorder->output.path))
        live->command.stdio[STDOUT_FILENO] = STDERR_FILENO;
    live->may_preempt = true;
    live->is_steered = recorder->control.is_given;
    live->command.waker = &recorder->control.fd;
    if (*command && !recorder->capture_options.wants_cmdlines)
        live->secret_words = (int)(live->argv + live->argc - command) - 1;
    if (!live_capture_open(live, command, &recorder->warnings, err) || !live_capture_describe(live, err))
        return false;
    if (!snapshots_open_trigger(&recorder->snapshots, err))
        return false;
    recorder->expanded_path =
        destination_expand(recorder->output.path, recorded_pid(live->capture.target), err);
    if (!recorder->expanded_path)
        return false;
    recorder->output.path = recorder->expanded_path;
    recorder->output.warnings = &recorder->warnings;
    recorder->output.parts = recorder->threads ? capture_parts(&live->capture) : 0;
    return (snapshots_are_wanted(&recorder->snapshots) ? open_flight : open_file)(recorder, client, err);
}

static bool hint_at_what_is_left(struct recorder *recorder, struct error *err)
{
    const struct flight_writer *rotated = recorder->snapshots.flight.rotation.file;
    bool is_full = err->code == ENOSPC || err->code == EDQUOT || err->code == EFBIG;
    if (is_full && (recorder->writer || rotated))
        return error_hint(err, "what was written before can be read; `ringside repair` completes it");
    /* A rotation cannot go on once its folder has been removed. */
    if (err->code == ENOENT && rotated && writer_locate(rotated->writer, &(struct error){0}))
        return error_hint(err, "the latest file was saved to %s", writer_path(rotated->writer));
    return false;
}

static bool record(struct recorder *recorder, char **command, struct error *err)
{
    struct live_capture *live = &recorder->live;
    struct capture_client client = {.round_over = end_round, .tick = tick, .context = recorder};
    if (!prepare(recorder, command, &client, err))
        return false;
    if (!recorder->capture_options.is_quiet) {
        live_capture_say_limits(live);
        snapshots_say_plan(&recorder->snapshots);
    }
    if (recorder->verbose)
        control_list_events(&live->capture.event_fds.events, "-v");
    recorder->control.is_quiet = recorder->capture_options.is_quiet;
    control_say_start(&recorder->control, recorder->capture_options.delay);
    bool done = capture_run(&live->capture, &live->command, client, err);
    live->command.waker = NULL;
    /* Naming opens files, and the events may be holding every descriptor that we are allowed. */
    event_fds_release(&live->capture.event_fds);
    trigger_close(&recorder->snapshots.trigger);
    if (done)
        done =
            recorder->writer ? finish_file(recorder, err) : flight_finish(&recorder->snapshots.flight, err);
    if (owes_ack(recorder))
        control_ack(&recorder->control);
    return done || hint_at_what_is_left(recorder, err);
}

static void say_summary(struct recorder *recorder)
{
    const struct encoder *encoder =
        recorder->writer ? &recorder->encoder : &recorder->snapshots.flight.encoder;
    struct encoder_tally tally = encoder_tally(encoder);
    console_warnings(&recorder->warnings, recorder->verbose);
    live_capture_say_command(&recorder->live);
    record_summary_say_quality(&recorder->live, &tally);
    /* A flight recorder has let go of its earlier frames. */
    AUTO_FREE char *cuts =
        encoder_describe_cuts(encoder, recorder->writer ? recorder->live.capture.model->frames : NULL);
    if (cuts)
        console_say("%s", cuts);
    if (recorder->writer)
        record_summary_say_totals(&tally, recorder->written_path, writer_size(recorder->writer));
}

static bool resolve_options(struct recorder *recorder, char **command, struct error *err)
{
    struct snapshots *snapshots = &recorder->snapshots;
    if (recorder->max_size && (snapshots->overwrite || snapshots->flight.options.duration))
        return error_set(
            err, "--max-size cannot be combined with --last or --overwrite, whose files are bounded by "
                 "--max-memory and -m");
    recorder->capture_options.wants_traces = true;
    return snapshots_resolve(snapshots, recorder->output.path, err) &&
           capture_options_resolve(&recorder->capture_options, command, err);
}

static int run(struct recorder *recorder, const struct usage *usage, char **words)
{
    struct command *command = &recorder->live.command;
    struct error err;
    if (!resolve_options(recorder, words, &err))
        return options_refuse(usage, &err);
    if (!record(recorder, words, &err))
        return live_capture_fail(command, &err);
    command_end(command);
    if (!recorder->capture_options.is_quiet)
        say_summary(recorder);
    if (recorder->snapshots.any_failed)
        return EXIT_FAILURE;
    /* A command that only sets the duration has no say if we ended it. */
    return command->was_ended ? EXIT_SUCCESS : command->status;
}

int record_run(int argc, char **argv, char **written_path)
{
    struct recorder recorder = {.output.path = "perf.data", .live = {&recorder.capture_options, argc, argv}};
    capture_options_open(&recorder.capture_options);
    control_open(&recorder.control);
    recorder.snapshots.capture_options = &recorder.capture_options;
    recorder.capture_options.node_naming = NODE_NAMING_IF_SAFE;
    recorder.capture_options.wants_cmdlines = true;
    recorder.capture_options.wants_cgroups = true;
    const struct option_group groups[] = {capture_options_group(&recorder.capture_options),
                                          {options, take_option, &recorder},
                                          control_options(&recorder.control),
                                          snapshots_options(&recorder.snapshots)};
    const struct usage usage = {
        "record",
        " [-- COMMAND [ARGUMENT]...]",
        "Samples a command with all its threads and children, running processes, or whole\n"
        "CPUs, and writes perf.data. With -p, -t, -u, -a, -C or -G, a command only says when\n"
        "to stop. Ctrl-C stops it too. It exits with the command's status.",
        "  ringside record -- ./server --port 8080\n"
        "  ringside record -p 1234 -- sleep 10\n"
        "  ringside record --last 10s -p 1234    # kill -USR2 writes a snapshot\n"
        "  ringside record --switch-output=1m --switch-max-files 60 -p 1234\n"
        "  ringside record --wall -- ./client\n"
        "  ringside record --pgo -- ./app && ringside profgen --binary app --output app.prof\n"
        "  sudo ringside record -a -e sched:sched_switch -g -- sleep 1\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS, first = options_parse(&usage, argc, argv, &status);
    if (first >= 0)
        status = run(&recorder, &usage, argv + first);
    output_hook_finish(&recorder.snapshots.hook);
    if (recorder.snapshots.hook.any_failed)
        status = EXIT_FAILURE;
    *written_path = recorder.written_path;
    snapshots_close(&recorder.snapshots);
    control_close(&recorder.control);
    encoder_close(&recorder.encoder);
    writer_close(recorder.writer);
    live_capture_close(&recorder.live);
    warnings_free(&recorder.warnings);
    capture_options_close(&recorder.capture_options);
    free(recorder.expanded_path);
    return status;
}

int record_main(int argc, char **argv)
{
    AUTO_FREE char *written_path = NULL;
    return record_run(argc, argv, &written_path);
}
