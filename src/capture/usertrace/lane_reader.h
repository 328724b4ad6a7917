/*
 * One lane of a traced program, turned into synthetic samples: its two buffers merged, ticks made sample
 * time, and each end paired with its begin. One thread at a time.
 */
#pragma once

#include "capture/usertrace/traced.h"

/*
 * Maps the lane that an entry of the header describes. With `from_now`, the events that are there already are
 * left out. A lane that cannot be read gets a warning, and gives no events.
 */
struct lane_reader *lane_reader_open(const struct traced *traced, uint64_t entry, bool from_now);
void lane_reader_close(struct lane_reader *reader);

/* `flush` empties the pass's output when that is large, and ends the pass if it fails. */
bool lane_reader_read(struct lane_reader *reader, const struct trace_pass *pass, bool (*flush)(void *context),
                      void *context);
