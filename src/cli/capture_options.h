/* The options that say what to sample and how, for commands that read live rings. */
#pragma once

#include "capture/session.h"
#include "capture/soft_lbr/training.h"
#include "cli/options.h"
#include "perfdata/features.h"

struct capture_options {
    struct catalog catalog;
    selection chosen;
    size_t last_added; /* where the events of the latest -e start */
    const char *cgroups;
    struct sampling sampling;
    enum training_source training; /* for the command to set */
    struct target target;
    struct trace_socket trace_socket;
    size_t ring_size;
    uint64_t delay;    /* nanoseconds */
    bool wants_stacks; /* -g */
    bool chose_inherit;
    bool only_counts; /* for the command to set, if it takes no samples */
    bool is_quiet;    /* likewise */
};

void capture_options_open(struct capture_options *capture_options);
void capture_options_close(struct capture_options *capture_options);
struct option_group capture_options_group(struct capture_options *capture_options);

/* Does what --filter does. */
bool capture_options_add_filter(struct capture_options *capture_options, const char *filter,
                                struct error *err);

/* Each event takes one for each thread and CPU. */
void capture_raise_descriptor_limit(void);

/* Fills in the defaults, refuses options that contradict each other, and invites a command's trace. */
bool capture_options_resolve(struct capture_options *capture_options, bool has_command, struct error *err);

/* Whether a command, if there is one, is what gets sampled. Otherwise it only says for how long. */
static inline bool capture_options_follows_command(const struct capture_options *capture_options)
{
    return !capture_options->target.pids.count && !capture_options->target.tids.count;
}

/* Reports our own failure, which is no reason to end the user's command, and waits for that. */
void capture_fail(struct session *session, const struct error *err);

struct capture_request capture_options_request(struct capture_options *capture_options);

/*
 * Fills in what a file's header says of the machine, the events and the command line, which argv is all of.
 */
bool capture_options_describe(struct capture_options *capture_options, const struct events *stored, int argc,
                              char **argv, struct features *features, struct error *err);
