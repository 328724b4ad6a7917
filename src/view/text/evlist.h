/* A list of events, in the forms that `perf evlist` has. */
#pragma once

#include "base/buffer.h"
#include "event/event.h"

enum evlist_style {
    EVLIST_NAMES,
    EVLIST_ATTRS,  /* -v */
    EVLIST_GROUPS, /* -g */
    EVLIST_RATES,  /* -F */
};

void evlist_text(struct buffer *out, const struct events *events, enum evlist_style style);

/* Such as "IP|TID|TIME". */
void evlist_add_sample_type(struct buffer *out, uint64_t sample_type);
