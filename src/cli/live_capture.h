/* How a ringside command starts and ends a capture, and what it says of that. For the main thread. */
#pragma once

#include "capture/capture.h"
#include "cli/capture_options.h"
#include "perfdata/features.h"

struct live_capture {
    /* The caller sets these, and zeros the rest. */
    struct capture_options *options;
    int argc;
    char **argv;      /* ringside's own, from the name of its command on */
    int secret_words; /* at the end of argv, which a recording must not hold */
    bool is_steered;  /* --control may disable the events */
    bool may_preempt; /* the target, to read what its stack copies lack */

    struct command command;
    struct capture capture;
    struct producer *pacers; /* or NULL */
    struct events stored;    /* the events as a file describes them */
    struct features features;
};

/*
 * Prepares the user's command, which may be empty, and opens the events that the resolved options ask for.
 * capture_run() then starts both. Close it even after a failure.
 */
bool live_capture_open(struct live_capture *live, char **command, struct warnings *warnings,
                       struct error *err);
void live_capture_close(struct live_capture *live);

/* Fills in `stored` and `features`, for the header of a file. */
bool live_capture_describe(struct live_capture *live, struct error *err);

/* Says what this user's rights and limits leave out, if anything. */
void live_capture_say_limits(const struct live_capture *live);

/* Warns if the kernel's clocks are too coarse for what the resolved options time. It needs no capture. */
void live_capture_say_clock(const struct capture_options *options);

/* Says how the command died, and what escaped: a program that the kernel would not follow, or a daemon. */
void live_capture_say_command(const struct live_capture *live);

/* These two need no capture. This says if the command was killed by a signal that did not come through us. */
void live_capture_say_signal(const struct command *command);

/* Reports our own failure, which is no reason to end the command, and waits for that. Returns the status. */
int live_capture_fail(struct command *command, const struct error *err);
