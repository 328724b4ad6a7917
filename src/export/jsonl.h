/*
 * JSON Lines for databases: a row for each distinct stack, or for each sample. docs/exports.md lists the
 * keys.
 */
#pragma once

#include "base/output.h"
#include "input/input.h"
#include "profile/profile.h"

/* What a row for a stack tells apart. */
#define JSONL_DETAILS                                                                           \
    (PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_SPAN | PROFILE_STATE | \
     PROFILE_HOST | PROFILE_FILE | PROFILE_TAGS)

/* The profile has been sorted. */
bool jsonl_print_stacks(const struct profile *profile, const struct events *events,
                        const struct output *output, struct error *err);

/* The consumer that prints a row for each sample. It needs an ordered pass. */
struct jsonl {
    struct consumer consumer;
    const char *host, *file;
    const struct event *clock; /* what waits count as */
    const char *event;         /* the only one to print, or NULL */
    atomic_bool event_shown;
    const struct output *output;
    uint64_t wall_shift;
    struct jsonl_worker *workers;
    unsigned jobs;
};

void jsonl_open(struct jsonl *jsonl, const struct recording *recording, const char *event, bool with_inlines,
                const struct output *output, unsigned jobs);
void jsonl_close(struct jsonl *jsonl);
