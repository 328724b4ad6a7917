/*
 * The maps that bpftrace prints, where a key holds a stack. bpftrace_format is their interface.
 *
 *     @name[comm,
 *         leaf+12
 *         root+5
 *     ]: 42
 */
#pragma once

#include "input/text/tokenizer.h"

/* Whether the line is bpftrace's greeting, or starts an entry of a map. */
bool bpftrace_recognizes(struct token line);
