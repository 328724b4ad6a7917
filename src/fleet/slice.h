/*
 * Writes the sums of a slice of the table as pprof. They come as lines of fields between tabs:
 *
 *     a frame:  ID  KERNEL  ADDRESS  OBJECT  BUILD_ID  INLINED...  FUNCTION
 *     a sample: SAMPLES  PERIOD  FRAME_IDS  STATE  COMM  SPAN  HOST  [KEY  VALUE]...
 */
#pragma once

#include "base/output.h"

/* Both texts are cut up in place. */
bool fleet_print_slice(const char *event, char *frames, char *samples, const struct output *output,
                       struct error *err);
