/* What this machine lets this user do, found by trying each thing. */
#pragma once

#include "event/kernel.h"

struct kernel_feature {
    const char *name, *use;
    bool present;
    char *detail; /* how much there is, or why there is none; may be NULL */
    char *remedy; /* the step that unlocks it; may be NULL */
};

typedef VECTOR(struct kernel_feature) kernel_feature_vector;

/* The first is sampling one's own programs, without which nothing can be recorded. */
void kernel_features_probe(const struct kernel *kernel, kernel_feature_vector *kernel_features);
void kernel_features_free(kernel_feature_vector *kernel_features);
