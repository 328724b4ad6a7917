/* A consumer that stands before another. It passes on every call, except those that its owner replaces. */
#pragma once

#include "pipeline/pipeline.h"

struct relay {
    struct consumer consumer;
    struct consumer *next;
};

/* It wants what `next` wants. The owner sets its sample(). */
struct relay relay_to(struct consumer *next);
