/* Operations that change a finished profile's stacks in place. Samples that come out equal become one. */
#pragma once

#include "profile/profile.h"

/* All zeros changes no label and no function. */
struct flattening {
    /* Changes a set of labels, or returns false to drop their samples. */
    bool (*relabel)(void *context, struct labels *labels);

    /* Changes a function, whose new strings must outlast the call. Those that come out equal become one. */
    void (*rename)(void *context, uint32_t id, struct function *function);
    void *context;

    bool under_comm;       /* a stack starts with its thread's name, if it has one */
    bool ends_in_state;    /* the stack of a wait ends in "[blocked]" or "[preempted]" */
    bool joins_parts;      /* in a flat profile, a call between two functions that become one is dropped */
    bool keeps_empty;      /* a sample without a stack does not get that of its leaf */
    bool keeps_duplicates; /* few samples will come out equal, so it is not worth looking for them */
    bool keeps_lines; /* the profile is not quite flat: more locations follow, for the lines of functions */
    bool keeps_addresses; /* with that: one for each address */
};

/*
 * Makes the profile flat: each inlined call gets a place in the stack, and addresses are forgotten. Functions
 * are then numbered in order of name.
 */
void profile_flatten(struct profile *profile, struct flattening flattening);

/*
 * Keeps the samples of some events, and puts locations, labels and samples in an order that does not depend
 * on how threads happened to share the work. Locations go object by object, with the truncated one last.
 * Those with the same functions become one, unless they are told apart `by_address`. Every sample gets a
 * stack.
 */
void profile_sort(struct profile *profile, const bool *events, bool by_address);

/* Orders objects by what can be shown of them. */
int profile_compare_objects(struct object *a, struct object *b);
