/* Gives profgen the sums of the table's `counts`. */
#pragma once

#include "pgo/collector.h"

#include <stdio.h>

/* The collector has this one binary. Each line is "KIND COUNT OFFSET...". */
bool fleet_read_counts(FILE *lines, struct branch_consumer *collector, const struct pgo_binary *binary,
                       struct error *err);
