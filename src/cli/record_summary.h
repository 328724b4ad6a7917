/* What `record` says about how well it went. */
#pragma once

#include "cli/live_capture.h"
#include "perfdata/write/encoder.h"

/* Once the command has ended: CPU time that has no samples, what bursts cost, and what to try after losses.
 */
void record_summary_say_quality(const struct live_capture *live, const struct encoder_tally *tally);

/* The closing line for a file. */
void record_summary_say_totals(const struct encoder_tally *tally, const char *path, uint64_t size);
