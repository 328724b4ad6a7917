/* What the parts of `ringside profgen` share. */
#pragma once

#include "cli/inputs.h"
#include "pgo/collector.h"
#include "pgo/gcda/notes.h"

typedef VECTOR(const char *) path_vector;

struct profgen {
    struct inputs inputs;
    path_vector binary_paths, debug_paths, unsymbolized, build_id_lists;
    const char *output, *object_directory;
    bool ignore_stacks, skip_symbolization;
    struct pgo_options options;
    int_vector tuning;       /* the options that were given to tune a pass, other than to turn it off */
    bool reads_fleet_counts; /* on standard input, in place of recordings */
    bool merge_given, any_text;

    VECTOR(struct pgo_binary) binaries;
    struct branch_consumer *collector;
    struct notes notes;
};

static inline bool profgen_filters_only_pids(const struct profgen *profgen)
{
    struct filter others = profgen->inputs.filter;
    others.pids.count = 0;
    return !profgen->inputs.times && filter_is_empty(&others);
}

/* Returns false with *status set if the command should exit. */
bool profgen_parse(struct profgen *profgen, int argc, char **argv, int *status);

/* Names each option that was given for a pass that this profile does not go through. */
void profgen_say_unused_options(const struct profgen *profgen, const struct pgo_binary *binary,
                                bool has_contexts);

/* Says which samples were used and which were dropped. Fails if none was used. */
bool profgen_say_samples(const struct profgen *profgen, const struct pgo_binary *binary,
                         const struct collector_stats *stats, struct error *err);

/* Says what was written, and how to use it. */
void profgen_say_next(const struct profgen *profgen, const struct pgo_binary *binary, const char *path,
                      size_t functions);

/* The steps of --format gcda. All binaries add to one set of counts, since they may share an object file. */
bool profgen_read_notes(struct profgen *profgen, struct error *err);
bool profgen_replay(struct profgen *profgen, struct pgo_binary *binary, struct pgo_counts *counts,
                    struct error *err);
bool profgen_write_gcda(struct profgen *profgen, struct error *err);
