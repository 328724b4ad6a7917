/* What this machine lets this user do, found by trying each thing. */
#pragma once

#include "event/kernel.h"

struct ability {
    const char *name, *use;
    bool present;
    char *detail; /* how much there is, or why there is none; may be NULL */
    char *remedy; /* the step that unlocks it; may be NULL */
};

typedef VECTOR(struct ability) ability_vector;

/* The first is sampling one's own programs, without which nothing can be recorded. */
void abilities_find(const struct kernel *kernel, ability_vector *abilities);
void abilities_free(ability_vector *abilities);
