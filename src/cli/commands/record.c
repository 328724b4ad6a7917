#include "base/text.h"
#include "capture/session.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/snapshots.h"
#include "cli/verdict.h"
#include "perfdata/extension.h"
#include "perfdata/write/destination.h"

#include <errno.h>
#include <unistd.h>

#define HIGHEST_COMPRESSION_LEVEL 22
#define HIGHEST_BURST_SHARE 90

enum {
    OPTION_THREADS = OPTION_LONG_ONLY,
    OPTION_EMBED_LINES,
    OPTION_WALL,
    OPTION_PGO,
    OPTION_BURST_SHARE
};

static const struct option options[] = {
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "where to write, or - for a pipe (perf.data);\nwhat was there becomes FILE.old. %h, %p and %r "
     "stand\nfor the host, the pid, and the MPI or Slurm rank"},
    {'z', "compression-level", ARGUMENT_ATTACHED, "N", "compress with zstd, at level 1 to 22 (1)"},
    {OPTION_THREADS, "threads", ARGUMENT_ATTACHED, "cpu", "write a directory, with a file for each ring"},
    {OPTION_EMBED_LINES, "embed-lines", ARGUMENT_NONE, NULL,
     "store inline frames and lines, besides function names"},
    {OPTION_WALL, "wall", ARGUMENT_NONE, NULL,
     "also record where threads wait, blocked or\npreempted, so that reports show wall time"},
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
    {0},
};

struct recorder {
    struct capture_options capture_options;
    struct snapshots snapshots;
    struct writer_options output;
    char *expanded_path;
    char *written_path; /* set on success */
    bool threads, embed_lines;

    struct warnings warnings;
    struct model *model;
    struct command command;
    struct capture capture;
    struct events stored; /* the events as the file describes them */
    struct features features;
    struct writer *writer;
    struct encoder encoder;
    struct session session;
};

static bool take_training_option(struct capture_options *capture_options, int id, const char *value,
                                 struct error *err)
{
    uint64_t share;
    if (id == OPTION_PGO) {
        capture_options->training = !value                          ? TRAINING_BEST
                                    : text_equal(value, "hardware") ? TRAINING_HARDWARE
                                    : text_equal(value, "software") ? TRAINING_SOFTWARE
                                                                    : TRAINING_NONE;
        return capture_options->training ||
               error_set(err, "--pgo takes hardware or software, not '%s'", value);
    }
    if (!options_number("--burst-share", value, 1, HIGHEST_BURST_SHARE, &share, err))
        return false;
    capture_options->sampling.burst_share = (unsigned)share;
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct recorder *recorder = context;
    uint64_t level = 1;
    switch (id) {
    case 'o':
        recorder->output.path = value;
        return true;
    case 'z':
        if (value && !options_number("-z", value, 0, HIGHEST_COMPRESSION_LEVEL, &level, err))
            return false;
        recorder->output.compression_level = (int)level;
        return true;
    case OPTION_PGO:
    case OPTION_BURST_SHARE:
        return take_training_option(&recorder->capture_options, id, value, err);
    case OPTION_WALL:
        recorder->capture_options.sampling.longest_wait = WALL_LONGEST_WAIT;
        return true;
    case OPTION_THREADS:
        recorder->threads = true;
        return !value || text_equal(value, "cpu") ||
               error_set(err, "--threads=%s is not supported; there is always a thread for each CPU", value);
    default:
        recorder->embed_lines |= id == OPTION_EMBED_LINES;
        recorder->capture_options.is_quiet |= id == 'q';
        return true;
    }
}

static int recorded_pid(const struct target *target)
{
    if (target->pids.count || target->tids.count)
        return target->pids.count ? target->pids.items[0] : target->tids.items[0];
    return target->command_pid ? target->command_pid : getpid();
}

static bool mark_round(void *writer, struct error *err)
{
    return writer_mark_round(writer, err);
}

static bool open_file(struct recorder *recorder, struct error *err)
{
    struct capture *capture = &recorder->capture;
    struct session *session = &recorder->session;
    recorder->writer = writer_open(&recorder->output, &recorder->stored, &recorder->features, err);
    encoder_open(&recorder->encoder, &capture->event_fds.events, &recorder->stored, recorder->writer,
                 capture->jobs);
    session->consumer = &recorder->encoder.consumer;
    session->round_over = mark_round;
    session->context = recorder->writer;
    return recorder->writer != NULL;
}

static bool finish_file(struct recorder *recorder, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    extension_encode_watch_end(recorder->capture.stopped_at, &names);
    encoder_conclude(&recorder->encoder, recorder->model, recorder->embed_lines, &recorder->features, &names);
    if (!writer_finish(recorder->writer, buffer_bytes(&names), err))
        return false;
    const char *path = writer_path(recorder->writer);
    if (!text_equal(path, recorder->output.path))
        console_say("%s was moved or removed while it was being recorded; the recording is in %s",
                    recorder->output.path, path);
    recorder->written_path = memory_string(path);
    return true;
}

static bool open_flight(struct recorder *recorder, struct error *err)
{
    struct flight *flight = &recorder->snapshots.flight;
    struct session *session = &recorder->session;
    recorder->snapshots.quiet = recorder->capture_options.is_quiet;
    flight->options.file = recorder->output;
    flight->options.with_sources = recorder->embed_lines;
    flight->capture = &recorder->capture;
    flight->stored = &recorder->stored;
    flight->features = &recorder->features;
    session->consumer = &flight->encoder.consumer;
    session->round_over = flight_round_over;
    session->tick = flight_tick;
    session->context = flight;
    return flight_open(flight, err);
}

/* The previous recording is touched last, once nothing else can fail. */
static bool prepare(struct recorder *recorder, int argc, char **argv, char **command, struct error *err)
{
    struct target *target = &recorder->capture_options.target;
    session_block_signals();
    if (*command) {
        if (!command_prepare(&recorder->command, command,
                             destination_is_standard_output(recorder->output.path), err))
            return false;
        recorder->session.command = &recorder->command;
        target->command_pid =
            capture_options_follows_command(&recorder->capture_options) ? recorder->command.pid : 0;
        target->command_name = text_base_name(*command);
    }
    recorder->expanded_path = destination_expand(recorder->output.path, recorded_pid(target), err);
    if (!recorder->expanded_path)
        return false;
    recorder->output.path = recorder->expanded_path;
    recorder->output.warnings = &recorder->warnings;
    capture_raise_descriptor_limit();
    recorder->model = model_new(&(struct object_search){0}, &recorder->warnings);
    struct capture_request request = capture_options_request(&recorder->capture_options);
    if (!capture_open(&recorder->capture, &request, recorder->model, err))
        return false;
    capture_describe_events(&recorder->capture, &recorder->stored);
    if (!capture_options_describe(&recorder->capture_options, &recorder->stored, argc, argv,
                                  &recorder->features, err))
        return false;
    recorder->output.lanes = recorder->threads ? capture_lanes(&recorder->capture) : 0;
    return snapshots_are_wanted(&recorder->snapshots) ? open_flight(recorder, err) : open_file(recorder, err);
}

static void hint_at_what_is_left(struct recorder *recorder, struct error *err)
{
    const struct rotation_file *rotated = recorder->snapshots.flight.rotation.file;
    bool is_full = err->code == ENOSPC || err->code == EDQUOT || err->code == EFBIG;
    if (is_full && (recorder->writer || rotated))
        (void)error_hint(err, "what was written before can be read; `ringside repair` completes it");
    /* A rotation cannot go on once its folder has been removed. */
    if (err->code == ENOENT && rotated && writer_locate(rotated->writer, &(struct error){0}))
        (void)error_hint(err, "the latest file was saved to %s", writer_path(rotated->writer));
}

static bool record(struct recorder *recorder, struct error *err)
{
    struct capture *capture = &recorder->capture;
    if (!recorder->capture_options.is_quiet) {
        verdict_say_limits(capture);
        snapshots_say_plan(&recorder->snapshots);
    }
    recorder->session.capture = capture;
    recorder->session.delay = recorder->capture_options.delay;
    bool done = session_run(&recorder->session, err);
    /* Naming opens files, and the events may be holding every descriptor that we are allowed. */
    event_fds_release(&capture->event_fds);
    done = done &&
           (recorder->writer ? finish_file(recorder, err) : flight_finish(&recorder->snapshots.flight, err));
    if (!done)
        hint_at_what_is_left(recorder, err);
    return done;
}

static void say_verdict(struct recorder *recorder)
{
    struct encoder_tally tally =
        encoder_tally(recorder->writer ? &recorder->encoder : &recorder->snapshots.flight.encoder);
    console_warnings(&recorder->warnings, false);
    verdict_say_command(&recorder->session);
    if (!recorder->snapshots.overwrite)
        verdict_say_coverage(&recorder->capture, &recorder->capture_options, &tally, &recorder->command);
    verdict_say_bursts(&recorder->capture);
    verdict_say_advice(&tally);
    if (recorder->writer)
        verdict_say_totals(&tally, recorder->written_path, writer_size(recorder->writer));
}

static int run(struct recorder *recorder, int argc, char **argv, char **command)
{
    struct error err;
    /* The recording keeps the whole command line, which starts one word before ours. */
    bool prepared = prepare(recorder, argc + 1, argv - 1, command, &err);
    if (!prepared && recorder->capture.model && !recorder->features.present)
        console_suggest_sudo(argc, argv, &err);
    bool done = prepared && record(recorder, &err);
    int own_failure =
        recorder->command.pid || !recorder->command.status ? EXIT_FAILURE : recorder->command.status;
    if (!done) {
        capture_fail(&recorder->session, &err);
        return own_failure;
    }
    session_end_command(&recorder->session);
    if (!recorder->capture_options.is_quiet)
        say_verdict(recorder);
    if (recorder->snapshots.any_failed)
        return EXIT_FAILURE;
    /* A command that only sets the duration has no say if we ended it. */
    return recorder->session.ended_command ? EXIT_SUCCESS : recorder->command.status;
}

static void recorder_close(struct recorder *recorder)
{
    flight_close(&recorder->snapshots.flight);
    encoder_close(&recorder->encoder);
    writer_close(recorder->writer);
    features_free(&recorder->features);
    events_free(&recorder->stored);
    capture_close(&recorder->capture);
    model_free(recorder->model);
    warnings_free(&recorder->warnings);
    capture_options_close(&recorder->capture_options);
    free(recorder->expanded_path);
}

int record_run(int argc, char **argv, char **written_path)
{
    struct recorder recorder = {.output.path = "perf.data"};
    capture_options_open(&recorder.capture_options);
    const struct option_group groups[] = {capture_options_group(&recorder.capture_options),
                                          {options, take_option, &recorder},
                                          snapshots_options(&recorder.snapshots)};
    const struct usage usage = {
        "record",
        " [-- COMMAND [ARGUMENT]...]",
        "Samples a command with all its threads and children, running processes, or whole\n"
        "CPUs, and writes perf.data. With -p, -t, -a, -C or -G, a command only says when to\n"
        "stop. Ctrl-C stops it too. It exits with the command's status.",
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
    struct error err;
    if (first >= 0)
        status =
            snapshots_resolve(&recorder.snapshots, &recorder.capture_options, recorder.output.path, &err) &&
                    capture_options_resolve(&recorder.capture_options, first < argc, &err)
                ? run(&recorder, argc, argv, argv + first)
                : options_refuse(&usage, &err);
    *written_path = recorder.written_path;
    recorder_close(&recorder);
    return status;
}

int record_main(int argc, char **argv)
{
    AUTO_FREE char *written_path = NULL;
    return record_run(argc, argv, &written_path);
}
