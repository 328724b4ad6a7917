/* perf.data's feature sections (HEADER_*): what was recorded, where and how. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "binary/object.h"
#include "event/event.h"
#include "perfdata/format.h"
#include "pipeline/filter.h"

/* Each section as it is in the file. All zeros is none. */
struct features {
    uint64_t present; /* a bit for each */
    struct buffer sections[FEATURE_COUNT];
    struct buffer tags; /* a set (base/tags.h), which perf has no section for */
};

static inline bool features_has(const struct features *features, unsigned number)
{
    return features->present >> number & 1;
}

/* Marks a section present, and returns it empty. */
struct buffer *features_begin(struct features *features, unsigned number);
struct features features_copy(const struct features *features);
void features_free(struct features *features);

/* All the sections in one run of bytes, for our spare copy. */
void features_pack(const struct features *features, struct buffer *out);
void features_unpack(struct features *features, struct bytes packed);

/* Reading. A section that is absent or damaged reads as empty. */
const char *features_string(const struct features *features, unsigned number);
struct cursor features_cursor(const struct features *features, unsigned number);
const char *features_take_string(struct cursor *in);
struct time_range features_sample_times(const struct features *features);
uint64_t features_wall_shift(const struct features *features); /* from a timestamp to time since 1970, or 0 */
void features_name_events(const struct features *features, struct events *events);

/* Events that were recorded as a group, such as '{cycles,instructions}'. */
struct feature_group {
    const char *name; /* NULL if it was given none */
    uint32_t leader, count;
};

/* The group that an event leads. If there is none, the result has that event alone. */
struct feature_group features_group_of(const struct features *features, uint32_t leader);

/* Gives the objects the build IDs in a section of them, or in one record. */
void features_read_build_ids(struct bytes entries, struct objects *objects);

/* Writing. */
void features_describe_machine(struct features *features, int argc, char *const *argv);
void features_describe_events(struct features *features, const struct events *events);
void features_describe_compression(struct features *features, int level, size_t largest_unpacked);
void features_set_sample_times(struct features *features, struct time_range times);

/* Moves the moment that a header gives as "captured on". Each timestamp keeps its time of day. */
void features_set_capture_time(struct features *features, uint64_t timestamp);

/* Lists the build ID of each object that has a frame. */
void features_list_build_ids(struct features *features, const struct frames *frames);
