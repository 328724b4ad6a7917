/*
 * Sets of KEY=VALUE labels, such as those of `record --label`. They are called tags here, as in pprof's
 * options, since a `struct labels` is everything that tells samples apart.
 *
 * A set is a string with a line of "KEY\tVALUE\n" for each tag, in the order of the keys, so equal sets are
 * equal strings. Keys and values are printable and not empty. NULL is an empty set.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

#define TAG_HOST "host"
#define TAG_CGROUP "cgroup"
#define TAG_CONTAINER "container"

struct tag {
    struct bytes key, value;
};

/* Steps *set past its first tag. Returns false at its end. */
bool tags_next(const char **set, struct tag *tag);

/* The value of a key, whose size is 0 if there is none. */
struct bytes tags_find(const char *set, const char *key);

/* The set that is being built in a buffer. */
static inline const char *tags_in(const struct buffer *set)
{
    return set->size ? (const char *)set->data : NULL;
}

/* Adds a tag, made printable, unless its key is there already or either part is empty. */
void tags_add(struct buffer *set, const char *key, const char *value);

/* Adds a cgroup's path, and the ID of the container that the path names. */
void tags_add_cgroup(struct buffer *set, const char *path);

/* Whether a user may choose it as a key. */
bool tags_is_key(const char *text);

/* Splits an option's KEY=VALUE. The caller frees the key. */
bool tags_parse(const char *text, char **key, const char **value, struct error *err);

/* Writes the set as an object. */
void tags_add_json(struct json *json, const char *key, const char *set);
