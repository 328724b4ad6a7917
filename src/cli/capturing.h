/* The options that say what to sample and how, for commands that read live rings. */
#pragma once

#include "capture/session.h"
#include "capture/training.h"
#include "cli/options.h"
#include "recording/features.h"

struct capturing {
    struct catalog catalog;
    selection chosen;
    size_t last_added; /* where the events of the latest -e start */
    const char *cgroups;
    struct sampling sampling;
    enum training_source training; /* for the command to set */
    struct target target;
    struct doorway doorway;
    size_t ring_size;
    uint64_t delay;    /* nanoseconds */
    bool wants_stacks; /* -g */
    bool chose_inherit;
    bool only_counts; /* for the command to set, if it takes no samples */
    bool is_quiet;    /* likewise */
};

void capturing_open(struct capturing *capturing);
void capturing_close(struct capturing *capturing);
struct option_group capturing_options(struct capturing *capturing);

/* Does what --filter does. */
bool capturing_add_filter(struct capturing *capturing, const char *filter, struct error *err);

/* Each event takes one for each thread and CPU. */
void capturing_raise_descriptor_limit(void);

/* Fills in the defaults, refuses options that contradict each other, and invites a command's trace. */
bool capturing_settle(struct capturing *capturing, bool has_command, struct error *err);

/* Whether a command, if there is one, is what gets sampled. Otherwise it only says for how long. */
static inline bool capturing_follows_command(const struct capturing *capturing)
{
    return !capturing->target.pids.count && !capturing->target.tids.count;
}

/* Reports our own failure, which is no reason to end the user's command, and waits for that. */
void capturing_fail(struct session *session, const struct error *err);

struct capture_request capturing_request(struct capturing *capturing);

/* Fills in what a file's header says of the machine, the events and the command line, which argv is all of.
 */
bool capturing_describe(struct capturing *capturing, const struct events *stored, int argc, char **argv,
                        struct features *features, struct error *err);
