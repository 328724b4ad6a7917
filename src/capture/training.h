/* What `record --pgo` samples: the CPU's branch record (LBR), or else a clock for one made in software. */
#pragma once

#include "capture/sampling.h"

#define TRAINING_DEFAULT_SHARE 10

enum training_source {
    TRAINING_NONE,
    TRAINING_BEST,
    TRAINING_HARDWARE,
    TRAINING_SOFTWARE,
};

/* Adds the event to an empty selection, and adjusts the sampling. `burst_share` is left 0 for hardware. */
bool training_choose(enum training_source source, struct catalog *catalog, selection *chosen,
                     struct sampling *sampling, struct error *err);
