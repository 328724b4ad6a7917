/* The command that a recording was made of, going by the recorder's own command line in its header. */
#pragma once

#include "input/input.h"

/*
 * Once the records have been read. Returns untrusted text, to be freed; or NULL if the header does not say,
 * or if the command only set how long other processes were recorded for.
 */
char *recording_command(const struct recording *recording);
