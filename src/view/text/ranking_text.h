/* The words for a ranking, which the browser shares, and the plain table of `top --stdio`. */
#pragma once

#include "base/error.h"
#include "event/event.h"
#include "profile/ranking.h"

struct ranking_event {
    const struct event *event;
    uint64_t samples; /* in all; or if the source is live, in a second */
};

/* Where the ranked samples come from. */
struct ranking_source {
    const char *name;
    bool is_live, has_stacks;
    VECTOR(struct ranking_event) events;
    uint64_t lost, throttled;
};

struct ranking_style {
    enum subject_kind kind;
    enum ranking_order order;
    bool self_only, show_samples;
    double min_share;
};

/* Takes the kind from perf's --sort keys. */
bool ranking_text_parse_keys(struct ranking_style *style, const char *keys, struct error *err);

/* "Function", "Library" and so on. */
const char *ranking_text_heading(enum subject_kind kind);

/* This is untrusted text. */
void ranking_text_name(struct buffer *out, const struct rank_subject *subject);
void ranking_text_command(struct buffer *out, const struct rank *rank);

/* The samples that counts stand for, which have faded if the source is live. */
double ranking_text_samples(const struct ranking_source *source, struct counts counts);

/* "1,998 samples/s, 0 lost" */
void ranking_text_counts(struct buffer *out, const struct ranking_source *source, size_t event);

bool ranking_text_has_total(const struct ranking_source *source, const struct ranking_style *style);
bool ranking_text_shows(const struct ranking *ranking, const struct rank *rank,
                        const struct ranking_style *style);

/* A table of at most `max_rows` rows for each event. It is safe to print. */
void ranking_text_tables(struct buffer *out, const struct profile *profile,
                         const struct ranking_source *source, const struct ranking_style *style,
                         size_t max_rows);
