/*
 * Node's frames. Their names come from V8's map (capture/node), so this needs no version's layout. It knows
 * V8's conventions on x86-64, for where the native unwinder finds no proof of a caller.
 */
#pragma once

#include "unwind/runtime/runtime.h"

extern const struct runtime runtime_node;
