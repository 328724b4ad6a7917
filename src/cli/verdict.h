/* What `record` says about how well it went. */
#pragma once

#include "capture/command.h"
#include "cli/capture_options.h"
#include "perfdata/write/encoder.h"

/* One line on what this user's rights and limits leave out, if anything. */
void verdict_say_limits(const struct capture *capture);

/* Says if the command was killed by a signal that did not come through us. */
void verdict_say_signal(const struct session *session);

/* That, and what escaped the capture: a program that the kernel would not follow, or a daemon. */
void verdict_say_command(const struct session *session);

/* What to try, if many records were lost or many stacks cut short. */
void verdict_say_advice(const struct encoder_tally *tally);

/* What bursts gave and cost, if they were taken, and why any were refused. */
void verdict_say_bursts(const struct capture *capture);

/* The closing line. */
void verdict_say_totals(const struct encoder_tally *tally, const char *path, uint64_t size);

/* If the samples cover much less CPU time than the command used, says so and why. */
void verdict_say_coverage(const struct capture *capture, const struct capture_options *capture_options,
                          const struct encoder_tally *tally, const struct command *command);
