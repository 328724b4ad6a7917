/* The options that say what to sample and how, for commands that read live rings. */
#pragma once

#include "capture/node/naming.h"
#include "capture/probes/context_guard.h"
#include "capture/target/target.h"
#include "capture/training.h"
#include "cli/options.h"

struct capture_options {
    struct catalog catalog;
    selection chosen;
    selection *unrecorded; /* another list that capture_options_add_events() was given, or NULL */
    struct context_guard guard;
    selection *filtered; /* the list that events were last added to, or NULL */
    size_t last_added;   /* where those start */
    const char *cgroups, *user;
    struct sampling sampling;
    struct target target;
    size_t ring_size;
    uint64_t delay;    /* nanoseconds, or CAPTURE_NO_START */
    bool wants_stacks; /* -g */
    bool all_user, all_kernel;
    bool chose_inherit, chose_clock, with_descendants;

    /* For the command to set. */
    enum training_source training;
    enum node_naming node_naming; /* its default */
    bool wants_traces;            /* of programs that use libringside */
    bool wants_cmdlines, wants_cgroups;
    bool only_counts, is_quiet;
};

/* For a command that lists some of the options in a table of its own. The others go by their letters. */
enum {
    CAPTURE_OPTION_CALL_GRAPH = OPTION_LONG_ONLY,
    CAPTURE_OPTION_FILTER,
    CAPTURE_OPTION_INHERIT,
    CAPTURE_OPTION_SWITCH_EVENTS,
    CAPTURE_OPTION_READ_MEMORY,
    CAPTURE_OPTION_INTERPRETER_FRAMES,
    CAPTURE_OPTION_NODE_OPTIONS,
    CAPTURE_OPTION_NO_NODE_OPTIONS,
    CAPTURE_OPTION_DESCENDANTS,
    CAPTURE_OPTION_ALL_USER,
    CAPTURE_OPTION_ALL_KERNEL,
    CAPTURE_OPTION_IGNORED
};

void capture_options_open(struct capture_options *options);
void capture_options_close(struct capture_options *options);
struct option_group capture_options_group(struct capture_options *options);

/* Parses events onto a list, where a --filter that follows finds them. */
bool capture_options_add_events(struct capture_options *options, selection *list, const char *text,
                                struct error *err);

/* Does what --filter does. */
bool capture_options_add_filter(struct capture_options *options, const char *filter, struct error *err);

/*
 * Fills in the defaults, refuses options that contradict each other, defines the probes, and raises our limit
 * on descriptors.
 */
bool capture_options_resolve(struct capture_options *options, char **command, struct error *err);

/* Call this between command_prepare() and the opening of the events. */
bool capture_options_guard_probes(struct capture_options *options, struct error *err);

/* Whether a command, if there is one, is what gets sampled. Otherwise it only says for how long. */
static inline bool capture_options_follows_command(const struct capture_options *options)
{
    return !target_attaches(&options->target);
}
