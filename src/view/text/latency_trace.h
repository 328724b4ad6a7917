/* The text for one window, laid out as ftrace's latency tracers do. */
#pragma once

#include "view/text/latency_event.h"

/* It is number `rank` of `count`, from 1. `input` names where it came from, or is NULL. */
void latency_trace_add(struct latency_names *names, struct buffer *out, const struct window_trace *trace,
                       size_t rank, size_t count, const char *input);
