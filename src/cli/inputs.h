/* What every command that reads a recording shares: the inputs, the filters, and where names come from. */
#pragma once

#include "base/output.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "input/extent.h"
#include "input/runs.h"
#include "input/totals.h"
#include "profile/activity.h"
#include "profile/event_fields.h"
#include "profile/merged_events.h"
#include "profile/profile.h"

/* All zeros is the defaults. */
struct inputs {
    VECTOR(const char *) paths; /* as given */
    const char *times;
    struct object_search search;
    struct filter filter;
    struct field_names fields;
    unsigned jobs;
    bool no_inline, verbose;
    bool times_from_start;     /* timestamps in `times` count from the first sample */
    bool shares_of_kept;       /* a profile forgets what the filters left out */
    bool is_quiet;             /* no warning is printed */
    bool spans_optional;       /* the command shows spans if there are any, and does not need them */
    bool reads_twice;          /* so pipes are copied to temporary files */
    bool is_compared;          /* so what means nothing for these inputs may still do so for the other side */
    bool needs_extents;        /* as inputs_measure() does; for a command that opens the inputs before that */
    uint64_t time_quantum;     /* for PROFILE_TIME. After inputs_measure(), buckets count from the start */
    bool buckets_by_timestamp; /* they count from 0 all the same, as perf's do */

    const string_vector *tag_keys; /* for PROFILE_TAGS: the only ones to tell apart, or NULL for all */

    struct moments *moments;   /* for inputs_profile() to fill in, after inputs_measure(); or NULL */
    struct activity *activity; /* if not NULL, inputs_profile() adds to it, by the time of day if it can */

    /* The name of an option of each kind that was given, or NULL; for the modes that cannot apply it. */
    const char *filter_option, *search_option, *inline_option;

    struct warnings warnings;
    struct progress progress;
    bool has_output_file, is_resolved;
    char *default_cache;

    /* From inputs_open() on. */
    member_vector members;
    char *name;                   /* of the input, or such as "12 inputs" */
    struct recording *recording;  /* the only input, or the one whose turn it is; or else NULL */
    struct input_extent *extents; /* by member, if they are needed */
    struct model *library;        /* what several inputs share */

    /* Of all the inputs together, once they have been read. */
    struct profile profile;
    struct merged_events merged_events;
    const struct events *events;
    struct totals totals;
    bool any_taken;   /* inputs_run() has had a sample that the filters keep */
    struct runs runs; /* of several inputs that were summed; not yet finished */

    struct event chosen_event; /* a copy, which owns only its name */
};

struct option_group inputs_source_options(struct inputs *inputs);
struct option_group inputs_view_options(struct inputs *inputs);

/* For some commands: --max-stack and --no-demangle; and --weight, which only inputs_profile() applies. */
struct option_group inputs_frame_options(struct inputs *inputs);
struct option_group inputs_weight_options(struct inputs *inputs);

/* The first two, as the last of a command's groups. */
#define INPUTS_OPTIONS(inputs) inputs_view_options(inputs), inputs_source_options(inputs)

/*
 * The whole of a command without operands: parses its options, calls run() with the first group's settings,
 * and finishes.
 */
int inputs_main(struct inputs *inputs, const struct usage *usage, int argc, char **argv,
                bool (*run)(void *settings, struct error *err));

/* For a mode that looks at no sample. `own_option` is one of the command's that it cannot apply, or NULL. */
bool inputs_refuse_sample_options(const struct inputs *inputs, const char *mode, const char *own_option,
                                  struct error *err);

/* Does what -i does. */
bool inputs_add(struct inputs *inputs, const char *path, struct error *err);

/* Does what --weight does. */
bool inputs_take_weight(struct inputs *inputs, const char *value, struct error *err);

/* For an option that names the one event to show. */
bool inputs_take_event(const char **event, const char *name, struct error *err);

/* A second reading, with the same options and no input yet. Make it before the first is read. */
struct inputs inputs_alike(const struct inputs *inputs);

/* Reads every input through the filters. `details` are PROFILE_*. The result lasts until inputs_finish(). */
struct profile *inputs_profile(struct inputs *inputs, unsigned details, struct error *err);

/*
 * Gives the nanoseconds from the start of the recording to its last sample, whatever the filters: the
 * longest, of several runs. That is 0 if any input has samples without times.
 */
bool inputs_measure(struct inputs *inputs, uint64_t *length, struct error *err);

/* PROFILE_INLINES, unless the user left inlined functions out. */
static inline unsigned inputs_inlines(const struct inputs *inputs)
{
    return inputs->no_inline ? 0 : PROFILE_INLINES;
}

/*
 * Weights of different events do not add up, so some views hold one: the named one, or else the first with
 * samples. After inputs_profile(), this returns a flag for each event, to be freed. Naming one that has no
 * samples is an error.
 */
bool *inputs_choose_event(struct inputs *inputs, const char *name, struct error *err);

/* The one event that those flags stand for, though several PMUs may have counted it; or NULL. */
const struct event *inputs_chosen_event(const struct inputs *inputs);

/*
 * Once the inputs are read: fails if a name that `script` prints is that of spans or marks, and not of
 * samples.
 */
bool inputs_check_event_name(const struct inputs *inputs, const char *name, struct error *err);

/* output_create(), but not over an input. */
bool inputs_create_output(struct inputs *inputs, const char *path, struct output *output, struct error *err);

/* Reads every input, for the totals alone. */
bool inputs_count(struct inputs *inputs, struct error *err);

/* Calls `visit` with each input in turn as inputs->recording, which it may inputs_run(). */
bool inputs_each(struct inputs *inputs, bool (*visit)(void *context, struct error *err), void *context,
                 struct error *err);
bool inputs_run(struct inputs *inputs, struct consumer *consumer, bool ordered, struct error *err);

/* Whether the places that the user gave to look for names exist. */
bool inputs_check_search(const struct inputs *inputs, struct error *err);

/* Checks that, and fills in the defaults for the search. inputs_open() does this itself. */
bool inputs_resolve(struct inputs *inputs, struct error *err);

/*
 * Lists the inputs, and opens the input if there is only one. The functions above do this if it is not done.
 */
bool inputs_open(struct inputs *inputs, struct error *err);

/*
 * Whether the samples have call stacks. It is true of text, or of several inputs, that have yet to be read.
 */
bool inputs_has_stacks(const struct inputs *inputs);

/* Prints the notes, and the error unless it is NULL; frees everything; and returns the exit status. */
int inputs_finish(struct inputs *inputs, const struct error *err);
