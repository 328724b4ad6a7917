/* The samples that fell in the functions of one name, by instruction. */
#pragma once

#include "binary/object.h"
#include "profile/profile.h"

struct hotspot {
    uint64_t into; /* the function */
    struct counts counts;
    const struct source_chain *source; /* or NULL */
};

struct hot_function {
    struct object *object;
    const char *name;
    uint64_t start, size; /* its offset in the object; the size is 0 if that is unknown */
    const char *inlined;  /* if not NULL, only the code of this name that was inlined into it counts */
    struct counts counts;
    VECTOR(struct hotspot) spots; /* in order */
};

struct hotspots {
    VECTOR(struct hot_function) functions; /* the hottest first */
    struct counts overall;
    struct arena sources;
};

/*
 * `name` may lack a C++ name's namespace and template arguments, be mangled, or be NULL for the hottest
 * function. `events` has a flag for each event to count. The error suggests what may have been meant.
 */
bool hotspots_find(struct hotspots *hotspots, const struct profile *profile, const bool *events,
                   const char *name, bool with_inlines, struct error *err);
void hotspots_free(struct hotspots *hotspots);

/* Where in a chain of places the code of an inlined function is, or -1. */
int hotspots_depth_of(const struct source_chain *source, const char *inlined);
