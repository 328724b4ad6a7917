/* What the parts of `ringside profgen` share. */
#pragma once

#include "cli/options.h"
#include "input/folder.h"
#include "pgo/collector.h"
#include "pgo/generate.h"

typedef VECTOR(const char *) path_vector;

struct profgen {
    path_vector binaries, debug_binaries, inputs, unsymbolized, build_id_lists;
    const char *output;
    int_vector pids;
    unsigned jobs;
    bool ignore_stacks;
    struct recipe recipe;
    int_vector tuning; /* the options that were given to tune a pass, other than to turn it off */

    struct warnings warnings;
    member_vector members; /* what the inputs stand for */
    struct objects *objects;
    VECTOR(struct subject) subjects;
    struct collector collector;
};

/* Returns false with *status set if the command should exit. */
bool profgen_parse(struct profgen *profgen, int argc, char **argv, int *status);

/* Names each option that was given for a pass that this profile does not go through. */
void profgen_say_idle_options(const struct profgen *profgen, const struct subject *subject,
                              bool has_contexts);

/* What became of all the samples, for one binary, and which of them its profile is made from. */
struct outcome {
    uint64_t fates[FATES], total;
    uint64_t used;
    enum fate best; /* FATE_PLAIN, FATE_FLAT or FATE_STACKED */
};

struct outcome outcome_of(const struct profgen *profgen, size_t index);

/* Sets the error for a binary that no sample could be used for. */
bool outcome_fail(const struct profgen *profgen, size_t index, const struct outcome *outcome,
                  struct error *err);

void outcome_say(const struct profgen *profgen, size_t index, const struct outcome *outcome);

/* Says what was written, and how to use it. */
void outcome_say_next(const struct profgen *profgen, const struct subject *subject, const char *path,
                      size_t functions);
