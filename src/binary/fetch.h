/* How a probe reads a value: a "fetcharg" of the kernel's, with its type. Any thread may call these. */
#pragma once

#include "arch/probe_abi.h"

struct fetch {
    char place[64];   /* such as "%di", "+8(%sp)" or "\5". The kernel takes none that is longer */
    const char *type; /* such as "s32" or "string"; or NULL if the kernel has none for it */
    bool is_array;    /* a string lies in that place, rather than where it points */
};

PRINTF_LIKE(3) bool fetch_set(struct fetch *fetch, struct error *err, const char *format, ...);

/* Makes it read what lies at an offset from the value that it read before. */
bool fetch_load(struct fetch *fetch, int64_t offset, struct error *err);

/* `form` is 's', 'u' or 'x'. Returns NULL unless the size is 1, 2, 4 or 8. */
const char *fetch_integer_type(char form, uint64_t size);

/* Nothing is read: the number, cut to the fetch's type, is part of the probe. */
void fetch_set_constant(struct fetch *fetch, uint64_t number);

static inline bool fetch_is_constant(const struct fetch *fetch)
{
    return fetch->place[0] == '\\';
}

/* At a function's entry: the word of its integer arguments with this index, from 0. */
struct fetch fetch_argument(const struct probe_abi *abi, unsigned index);
