/* How to sample: perf's options for it, and the attrs that they lead to. */
#pragma once

#include "catalog/selection.h"

#include <time.h>

#define SAMPLING_DEFAULT_FREQUENCY 999

/* Asked of events that may have to take turns at the CPU's counters. */
#define SAMPLING_READ_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

enum call_graph_mode {
    CALL_GRAPH_DEFAULT, /* unwind, except for tracepoints */
    CALL_GRAPH_NONE,
    CALL_GRAPH_UNWIND, /* copy stacks, and store callchains */
    CALL_GRAPH_DWARF,  /* copy stacks, and store the copies */
    CALL_GRAPH_FRAME_POINTERS,
    CALL_GRAPH_BRANCHES,
};

struct call_graph {
    enum call_graph_mode mode;
    uint32_t size; /* the bytes to copy, or for frame pointers the most frames; 0 for the default */
};

struct sampling {
    uint64_t frequency, period; /* at most one is set */
    uint64_t default_frequency; /* in place of SAMPLING_DEFAULT_FREQUENCY, or 0 */
    struct call_graph call_graph;
    uint64_t branch_filter; /* PERF_SAMPLE_BRANCH_* bits */
    uint64_t sample_type;   /* PERF_SAMPLE_* bits to add to the usual ones */
    unsigned burst_share;   /* if not 0, bursts make the branch records, in this percentage of the time */
    uint64_t longest_wait; /* if not 0, waits are recorded, and longer ones in pieces of about this many ns */
    clockid_t clock;
    bool overwrite; /* sample rings are written backwards, and not drained */
    bool data_addresses, switch_events;
    bool interpreter_frames; /* keep them beside the frames of the language */
};

/* Unwinding, or frame pointers on a machine that we cannot unwind. */
enum call_graph_mode sampling_best_call_graph(void);

/* The same, but frame pointers also in rings that stack copies would soon overwrite. */
enum call_graph_mode sampling_usual_call_graph(const struct sampling *sampling);

bool sampling_parse_call_graph(const char *text, struct call_graph *out, struct error *err);
bool sampling_parse_branch_filter(const char *text, uint64_t *out, struct error *err);
bool sampling_parse_clock(const char *text, clockid_t *out, struct error *err);

/* An event that counts nothing, on the recording's clock: to carry other records, or to own a ring. */
struct perf_event_attr sampling_dummy_attr(const struct sampling *sampling);

/* Sets *unwinds if the samples' stack copies are to be replaced by callchains. Their size is left to fit. */
bool sampling_make_attr(const struct sampling *sampling, const struct choice *choice,
                        struct perf_event_attr *attr, bool *unwinds, struct error *err);

/* The size of ring that keeps up with an event through a stall of the recorder. */
size_t sampling_ring_wanted(const struct perf_event_attr *attr);

/* Chooses the largest stack copy that such a ring has room for, unless the user chose one. */
void sampling_fit_stack_copy(struct perf_event_attr *attr, size_t ring_size);

/* Samples a second on one CPU, or 0 if only the workload decides. */
uint64_t sampling_known_rate(const struct perf_event_attr *attr);
