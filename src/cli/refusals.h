/* What to use in place of the commands and flags of perf that ringside lacks. */
#pragma once

/* `argv` starts at a command of perf's, and ends in NULL. Returns NULL if it is none. */
const char *refusals_advise_on_command(char *const *argv);

/* `flag` is as typed, such as "-s", "--stat", or the "record" of `perf stat record`. Returns NULL if nothing
 * here does its job. */
const char *refusals_advise_on_flag(const char *command, const char *flag);
