/*
 * An address space as an immutable tree of mappings. NULL is the empty space.
 *
 * A change makes a new version that shares all but one path with the old, so a fork costs nothing and
 * readers need no lock. Reference counts are not atomic: the model's lock guards them.
 */
#pragma once

#include "binary/object.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* in the object, of `start` */
    struct object *object;
    bool executable;
};

struct address_range {
    uint64_t start, end;
};

typedef VECTOR(struct address_range) address_range_vector;

struct space;

struct space *space_retain(struct space *space);
void space_release(struct space *space);

/* These return a new reference, and leave `space` as it was. What was in the range before is cut away. */
struct space *space_with(struct space *space, const struct mapping *mapping);
struct space *space_without(struct space *space, uint64_t start, uint64_t end);

/* Likewise, with only the mappings that overlap one of some ranges, which are sorted by start. */
struct space *space_within(struct space *space, const address_range_vector *ranges);

const struct mapping *space_find(const struct space *space, uint64_t address);

/* The lowest mapping that overlaps [start, end), or NULL. */
const struct mapping *space_first_in(const struct space *space, uint64_t start, uint64_t end);

/* Where the highest mapping ends, or 0. */
uint64_t space_end(const struct space *space);

/* A mapping of the object with this path, or NULL. It visits them all. */
const struct mapping *space_find_path(const struct space *space, const char *path);

/* Visits, in order, the mappings that `before` does not have. */
void space_each_new(const struct space *space, const struct space *before,
                    void (*visit)(void *context, const struct mapping *mapping), void *context);

/* About how much memory it holds on to that `before` does not, with the objects of its new mappings. */
size_t space_size_beyond(const struct space *space, const struct space *before);
