/* Function names and places in functions, as compilers know them. Each is interned. One thread at a time. */
#pragma once

#include "base/table.h"

struct name {
    const char *text;
    uint64_t guid; /* LLVM's number for it */
};

/* A line's distance from the top of its function, or a probe's index; and under it, a discriminator. */
typedef uint64_t location;

static inline location location_of(uint32_t line, uint32_t discriminator)
{
    return (uint64_t)line << 32 | discriminator;
}

static inline uint32_t location_line(location at)
{
    return (uint32_t)(at >> 32);
}

static inline uint32_t location_discriminator(location at)
{
    return (uint32_t)at;
}

/* One frame of a calling context. The last frame's location is 0. */
struct pgo_site {
    const struct name *function;
    location at;
};

struct names {
    struct table names, sites;
};

#define NAMES_EMPTY ((struct names){TABLE_OF(struct name)})
void names_free(struct names *names);
const struct name *names_intern(struct names *names, const char *text, size_t length);
uint64_t names_guid(const char *text, size_t length);

/* Sites are numbered, so that a context is an array of numbers. */
uint32_t names_site_number(struct names *names, struct pgo_site site);

static inline struct pgo_site names_site(const struct names *names, uint32_t number)
{
    return *(const struct pgo_site *)table_key(&names->sites, table_at(&names->sites, number));
}
