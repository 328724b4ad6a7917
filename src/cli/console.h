/* Everything that ringside says to the user goes through here, to standard error. */
#pragma once

#include "base/error.h"
#include "base/warnings.h"

#define EXIT_USAGE 2

/* What a failure exits with, even for lack of memory. It is 1 unless a command needs that for a result. */
void console_set_failure_status(int status);

/* One line, after "ringside: ". Names from a recording cannot break out of it. */
PRINTF_LIKE(1) void console_say(const char *format, ...);

/* Prints the error and its hint, and returns the exit status for it. */
int console_fail(const struct error *err);

/* The same, but silent if the cause is that standard output's reader has left, as after `| head`. */
int console_fail_unless_unread(const struct error *err);

/* If the error is a refusal that root would not meet, makes its hint the same command under sudo. */
void console_suggest_sudo(int argc, char **argv, struct error *err);

/* Prints and frees the warnings: all of them, or the first few and how many more there are. */
void console_warnings(struct warnings *warnings, bool all);

/* Says so and exits, without allocating. */
_Noreturn void console_out_of_memory(size_t size);
