/* What the parts of `ringside latency` share. */
#pragma once

#include "binary/code/program.h"
#include "catalog/probe.h"
#include "cli/capture_options.h"
#include "cli/inputs.h"
#include "latency/finder.h"
#include "perfdata/write/writer.h"

/* An -e, or a --filter. */
struct extra_event {
    bool is_filter;
    const char *text;
};

struct latency {
    struct finder_options finding;
    const char *output_path;
    bool prints_all; /* even on a terminal */

    /* For a live source. */
    struct capture_options capture_options;
    VECTOR(struct extra_event) extra_events;
    VECTOR(const char *) binaries;
    struct probe_spec function; /* only its name and its arguments */
    uint64_t frequency, history_duration, history_memory;
    char **command; /* empty if there is none */

    struct inputs inputs; /* a live source uses its warnings */
    struct finder finder;
    struct writer *writer; /* from the replay until the conclusion, like the next */
    struct buffer names;
};

/* Returns the exit status, and has said what went wrong. */
int latency_run_live(struct latency *latency, int argc, char **argv);

bool latency_run_file(struct latency *latency, struct error *err);

/* Chooses the events that its kind needs, and those that explain it. */
bool latency_choose_events(struct latency *latency, struct error *err);

/* The records around the worst intervals, to be played once. */
struct replay {
    bool (*play)(struct replay *replay, struct consumer *consumer, struct error *err);
    const struct events *events;
    struct features *features; /* the writer's */
    struct model *model;
    size_t run;
    const char *name; /* for its traces to give, or NULL */
};

/* Makes the traces of one run's windows, and writes the windows to the output if there is one. */
bool latency_replay(struct latency *latency, struct replay *replay, struct error *err);

/* Prints the summary and the traces, and finishes the output. After a failed replay, it keeps that error. */
bool latency_conclude(struct latency *latency, bool replayed, struct error *err);
