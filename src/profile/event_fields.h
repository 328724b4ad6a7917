/*
 * The fields of tracepoints and probes, as the labels of a profile's samples or as their weight.
 *
 * Once they have been found, any number of threads may read samples through them.
 */
#pragma once

#include "catalog/tracepoints.h"
#include "pipeline/pipeline.h"
#include "profile/profile.h"

/* What is wanted. Each may be NULL, and labels are filled from the first. */
struct field_names {
    const char *labels[LABEL_FIELDS], *weight;
};

struct fields_of_event {
    struct tracepoint_field labels[LABEL_FIELDS], weight;
};

/* All zeros has no field. */
struct event_fields {
    VECTOR(struct fields_of_event) by_event;
    bool has_labels, has_weight;
    atomic_bool any_negative; /* a weight was, and counted as 0 */
};

/* The NAME of "field:NAME", or else NULL. */
const char *event_fields_name(const char *key);

/* Fails unless some event has each field. It sets the `weight` of those that have that one. */
bool event_fields_find(struct event_fields *fields, const struct field_names *names, struct events *events,
                       struct bytes tracing_data, struct error *err);
void event_fields_free(struct event_fields *fields);

/*
 * Returns false for a sample that does not count, since it lacks the weight or all of the labels. If there is
 * a weight, that replaces `period`.
 */
bool event_fields_take(struct event_fields *fields, const struct resolved_sample *resolved, uint64_t *period);

/* A label is one of these characters, and then the value as it is shown. */
enum field_kind {
    FIELD_IS_TEXT = '"',
    FIELD_IS_NUMBER = '+', /* in decimal, or in hexadecimal after "0x" */
    FIELD_IS_NEGATIVE = '-',
};

/* Adds nothing if the sample has no such field. */
void event_fields_add_label(struct buffer *out, const struct event_fields *fields, size_t index,
                            const struct resolved_sample *resolved);

/* Numbers go by their value, then strings, and then NULL. */
int event_fields_compare_labels(const char *a, const char *b);
