/*
 * A process's arguments and cgroup, shared by the versions that have them. The model's lock guards the
 * references.
 */
#pragma once

#include "base/memory.h"
#include "event/sideband.h"

struct cmdline {
    size_t references;
    uint64_t serial;                     /* no other of its model has the same */
    struct sideband_arguments arguments; /* whose words and cgroup follow */
};

struct cmdline *cmdline_new(const struct sideband_arguments *arguments, uint64_t serial);

/* These two take NULL too. */
static inline struct cmdline *cmdline_retain(struct cmdline *cmdline)
{
    if (cmdline)
        cmdline->references++;
    return cmdline;
}

void cmdline_release(struct cmdline *cmdline);

/* Appends each word. */
void cmdline_split(const struct sideband_arguments *arguments, string_vector *words);

/* Adds one line, in which an argument is quoted if it is empty or has a space. This is untrusted text. */
void cmdline_add_text(struct buffer *out, const string_vector *words, bool is_cut);
