/* Long C++ and Rust names, cut down to what tells them apart at a glance. */
#pragma once

#include "base/buffer.h"

/* Adds the name, with an ellipsis for its template arguments and parameters if it is long. */
void short_name_add(struct buffer *out, const char *name);
