/* What this machine lets this user do, found by trying each thing. One thread at a time. */
#pragma once

#include "catalog/catalog.h"

struct kernel_feature {
    const char *name, *use;
    bool present;
    struct error
        detail; /* how much there is, if anything; or why there is none, with the remedy as its hint */
};

/*
 * Returns false past the last. The first is sampling one's own programs, without which nothing can be
 * recorded.
 */
bool kernel_feature_probe(struct catalog *catalog, size_t index, struct kernel_feature *feature);
